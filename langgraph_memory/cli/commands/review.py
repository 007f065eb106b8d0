"""`review`: pending facts beside their neighbours, and a decision on each."""

from collections.abc import Sequence
from typing import Any

from langgraph_memory.cli import terminal
from langgraph_memory.cli.commands.facts import SHORT_ID, whole_id
from langgraph_memory.cli.terminal import brief, say
from langgraph_memory.display.words import count, whose
from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError
from langgraph_memory.facts import Fact, Facts, Review
from langgraph_memory.insight.paging import review_queue
from langgraph_memory.memory import AgentMemory

_ALONE = {"a": "activate", "r": "reject"}
_WITH_NEIGHBOURS = {"s": "supersede", "d": "duplicate", "c": "conflict"}
_WAY_OUT = "Decisions made so far are kept. From a script, use --decision, --accept or --json."


class _Quit(Exception):
    pass


def check_options(fact: str | None, decision: str | None, targets: Sequence[str] | None, accept: bool) -> None:
    if (decision and (accept or not fact)) or (targets and not decision):
        raise InvalidInputError(
            "invalid_option", "--decision is for one FACT, --target goes with it, and --accept with neither."
        )


def run(
    source: Facts | AgentMemory,
    fact: str | None,
    decision: str | None,
    targets: Sequence[str],
    *,
    accept: bool,
    as_json: bool,
) -> None:
    """Work through one scope's pending facts, or those of all a memory's users."""
    queue = review_queue(source)
    if fact is not None:
        chosen = whole_id(fact, [each.id for _, each in queue], "the pending facts")
        queue = [(facts, each) for facts, each in queue if each.id == chosen]
    if decision or accept or as_json:
        results = []
        with terminal.progress("Reviewing", len(queue)) as advance:
            for facts, each in queue:
                results += [(each, result) for result in _apply(facts, each.id, decision, targets, accept)]
                advance(len(results))
        if as_json:
            terminal.show_json({"reviews": [_scope(each) | result for each, result in results]})
            return
        for each, result in results:
            text = ": ".join(filter(None, (whose(each), result["fact"]["text"])))
            say((f"{result['decision'] or 'left pending':<13}", "bold"), brief(text, 66))
    else:
        try:
            for number, (facts, each) in enumerate(queue, 1):
                owner = f", user {name}" if (name := whose(each)) else ""
                _ask_about(facts, each.id, f"{number} of {len(queue)}{owner}")
        except _Quit:
            pass
    say(f"{count(len(review_queue(source)), 'fact')} pending.")


def _scope(fact: Fact) -> dict[str, str | None]:
    return {name: getattr(fact, name) for name in ("user", "project", "agent") if hasattr(fact, name)}


def _review(facts: Facts, id_: str) -> Review | None:
    """The fact's review, or None if the application has decided on the fact meanwhile."""
    try:
        return facts.review(id_)
    except AgentMemoryError as error:
        if error.code not in ("not_pending", "not_found"):
            raise
        return None


def _apply(facts: Facts, id_: str, decision: str | None, targets: Sequence[str], accept: bool) -> list[dict[str, Any]]:
    if not (review := _review(facts, id_)):
        return []
    neighbours = [each.fact.id for each in review.neighbours]
    named = [whole_id(each, neighbours, "its neighbours") for each in targets] or None
    chosen = decision or (review.proposal if accept else None)
    kept = facts.resolve(review, decision, targets=named).to_dict() if chosen else None
    return [review.to_dict() | {"decision": chosen, "result": kept}]


def _ask_about(facts: Facts, id_: str, place: str) -> None:
    while review := _review(facts, id_):
        _show(review, place)
        if (decision := _decision(review)) is None:
            return
        targets = _targets(review, decision) if decision in _WITH_NEIGHBOURS.values() else None
        try:
            # An accepted proposal takes the facts' dates into account. An explicit decision is applied as given.
            facts.resolve(review, None if decision == "proposal" else decision, targets=targets)
        except ConflictError as error:
            if error.code not in ("stale_review", "not_pending"):
                raise
            say(("The facts changed while you were deciding. Nothing was applied.", "yellow"))
        else:
            say((f"Applied: {review.proposal if decision == 'proposal' else decision}.", "green"))
            say()
            return


def _show(review: Review, place: str) -> None:
    fact = review.fact
    origin = f", from {fact.source.id}" if fact.source else ""
    say((f"Pending fact {place}", "bold"), (f"  {fact.id[:SHORT_ID]}, {fact.valid_from:%Y-%m-%d}{origin}", "dim"))
    say((brief(fact.text, 2_000), "cyan"), indent=2)
    if review.neighbours:
        say()
        rows = (
            (number, brief(each.fact.text), f"{each.fact.valid_from:%Y-%m-%d}", each.label)
            for number, each in enumerate(review.neighbours, 1)
        )
        terminal.table([">#", "Neighbour", "=Since", "=Label"], rows, indent=2)
        say()
        say("Supersede disables a neighbour, duplicate keeps it, conflict disables both.", indent=2)


def _decision(review: Review) -> str | None:
    """A decision, `proposal` to accept that, or None to skip."""
    choices = _ALONE | (_WITH_NEIGHBOURS if review.neighbours else {}) | {"n": "next", "q": "quit"}
    menu = " ".join(f"[{key}]{word[1:]}" for key, word in choices.items())
    if review.proposal:
        choices["y"] = "yes"
        menu = f"The proposal is to {review.proposal}: [y]es, or\n{menu}"
    while True:
        answer = terminal.ask(f"{menu}:", _WAY_OUT).lower()
        if (word := choices.get(answer, answer)) == "quit":
            raise _Quit
        if word in choices.values():
            return {"yes": "proposal", "next": None}.get(word, word)


def _targets(review: Review, decision: str) -> list[str]:
    ids = {str(number): each.fact.id for number, each in enumerate(review.neighbours, 1)}
    if len(ids) == 1:
        return list(ids.values())
    several = decision != "duplicate"
    while True:
        question = f"Which neighbour{'s' * several}, from 1 to {len(ids)}?"
        numbers = terminal.ask(question, _WAY_OUT).replace(",", " ").split()
        if numbers and set(numbers) <= ids.keys() and (several or len(numbers) == 1):
            return [ids[number] for number in numbers]
