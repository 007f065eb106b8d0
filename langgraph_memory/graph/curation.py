"""The nodes that change facts: remember, review, resolve, link and revoke. They speak through `memory_facts`."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from langgraph_memory import compat
from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError
from langgraph_memory.events import emit_fallback, span
from langgraph_memory.facts import Facts, Review
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.capture import capture
from langgraph_memory.graph.state import FACTS_KEY, values_of
from langgraph_memory.graph.tools.facts import held_for_review
from langgraph_memory.graph.turn import Turn
from langgraph_memory.ids import digest
from langgraph_memory.masking import masking
from langgraph_memory.run_scope import thread_id

Update = dict[str, Any]
Reviewed = dict[str, str]  # a review's id by its fact's


def remember(binding: Binding, state: Any, config: RunnableConfig | None) -> Update:
    return remember_turn(Turn(binding, state, config, running=False, load_for=""), ends=True)


def remember_turn(turn: Turn, *, ends: bool) -> Update:
    """Capture the user's messages and, if the turn `ends` here, start the work that follows it."""
    binding = turn.binding
    with turn.reporting():
        with span("capture") as add:
            made = capture(turn)
            add(facts=len(made))
        pending = [fact.id for fact in made if fact.state == "pending"]
        if turn.facts and binding.options.review != "auto":
            pending += _still_pending(turn.facts, [*dict.fromkeys(held_for_review(turn))])
        if turn.facts and pending and binding.options.review == "ask" and _can_ask(turn.config):
            pending = _ask_until_answered(turn, turn.facts, pending)
        if ends:
            turn.end()
    # A state may not keep our keys to the next turn, as when it is nested or has no checkpointer.
    if (branch := turn.session.branch).position.path or not compat.has_checkpointer(turn.config):
        branch.keep_view()
        branch.write()
    result = {"remembered": [fact.id for fact in made], "pending": pending}
    return turn.update() | (_result(binding, **result) if FACTS_KEY in turn.values else {})


def review(binding: Binding, state: Any, config: RunnableConfig) -> Update:
    facts, entry = binding.facts(config), _entry(binding, state)
    pending = entry.get("pending") or [fact.id for fact in facts.list(state="pending")]
    with binding.reporting(config), masking(binding.redact):
        reviews = _reviews(facts, pending)
    plain = [{"id": each.id, "fact": {"id": each.fact.id}, "proposal": each.proposal} for each in reviews]
    return _result(binding, pending=[each.fact.id for each in reviews], reviews=plain)


def resolve(binding: Binding, state: Any, config: RunnableConfig) -> Update:
    facts, entry, policy = binding.facts(config), _entry(binding, state), binding.options.review
    reviewed = {each["fact"]["id"]: each["id"] for each in entry.get("reviews", ())}
    decisions = dict(entry.get("decisions", {}))
    with binding.reporting(config), masking(binding.redact):
        undecided = _reviews(facts, [id_ for id_ in reviewed if id_ not in decisions])
    if policy == "ask" and undecided and _can_ask(config):
        decisions |= _decisions(interrupt(_question(undecided)), [each.fact.id for each in undecided])
    elif callable(policy):
        decisions |= {each.fact.id: policy(each) for each in undecided}
    elif policy == "auto":
        decisions |= {each.fact.id: each.proposal for each in undecided if each.proposal != "conflict"}
    with binding.reporting(config), masking(binding.redact):
        _apply(facts, reviewed, decisions)
    ids = list(reviewed | decisions)
    pending = _still_pending(facts, ids)
    return _result(
        binding, resolved=[id_ for id_ in ids if id_ not in pending], pending=pending, reviews=[], decisions={}
    )


def link(binding: Binding, state: Any, config: RunnableConfig) -> Update:
    facts = binding.facts(config)
    links = [
        facts.link(**wanted, key="link:" + digest(thread_id(config), wanted, _receipts(facts, wanted)))
        for wanted in _requests(binding, state, "link", {"from_fact", "to_fact"}, {"relation", "note"})
    ]
    return _result(binding, link=[], linked=[each.id for each in links])


def revoke(binding: Binding, state: Any, config: RunnableConfig) -> Update:
    facts = binding.facts(config)
    changed = [
        fact.id
        for wanted in _requests(binding, state, "revoke", {"source_id"}, {"revision"})
        for fact in facts.revoke(**wanted, key="revoke:" + digest(wanted))
    ]
    return _result(binding, revoke=[], revoked=changed)


def _entry(binding: Binding, state: Any) -> Mapping[str, Any]:
    values = values_of(state)
    if FACTS_KEY not in values:
        raise InvalidInputError(
            "missing_state", f"The state has no {FACTS_KEY}. Extend MemoryState or MemoryStateModel."
        )
    entry: Mapping[str, Any] = values[FACTS_KEY].get(binding.options.agent, {})
    return entry


def _result(binding: Binding, **fields: Any) -> Update:
    return {FACTS_KEY: {binding.options.agent: fields}}


def _requests(binding: Binding, state: Any, name: str, needed: set[str], optional: set[str]) -> list[dict[str, Any]]:
    requests = _entry(binding, state).get(name, [])
    if not isinstance(requests, list) or not all(
        isinstance(each, dict) and needed <= each.keys() <= needed | optional for each in requests
    ):
        raise InvalidInputError(
            "invalid_argument",
            f"{name!r} in {FACTS_KEY} is a list of dicts with {sorted(needed)}, and perhaps {sorted(optional)}.",
        )
    return requests


def _receipts(facts: Facts, wanted: Mapping[str, Any]) -> list[Any]:
    """Part of a link's key, so that the same request links anew once a text has changed."""
    ends = (facts.get(end) for end in (wanted["from_fact"], wanted["to_fact"]) if isinstance(end, str))
    return [fact.receipt for fact in ends if fact]


def _can_ask(config: RunnableConfig) -> bool:
    return thread_id(config) is not None and compat.has_checkpointer(config)


def _still_pending(facts: Facts, ids: Sequence[str]) -> list[str]:
    return [id_ for id_ in ids if (fact := facts.get(id_)) and fact.state == "pending"]


def _reviews(facts: Facts, ids: Sequence[str]) -> list[Review]:
    reviews = []
    for id_ in _still_pending(facts, ids):
        try:
            reviews.append(facts.review(id_))
        except AgentMemoryError as error:
            emit_fallback("review", error, "the fact stays pending")
    return reviews


def _question(reviews: Sequence[Review]) -> dict[str, Any]:
    return {"type": "memory_review", "reviews": [each.to_dict() for each in reviews]}


def _decisions(answer: Any, ids: Sequence[str]) -> dict[str, Any]:
    """A resume value is one answer for all, or a list of them in the reviews' order.

    Not a dict by fact id: LangGraph would take those keys for the ids of interrupts.
    """
    answer = answer["decisions"] if isinstance(answer, Mapping) and "decisions" in answer else answer
    return dict(zip(ids, answer, strict=False)) if isinstance(answer, list) else dict.fromkeys(ids, answer)


def _apply(facts: Facts, reviewed: Reviewed, decisions: Mapping[str, Any]) -> bool:
    """A decision is True (the proposal), False or None (leave it), a word, or a dict. False if one was refused."""
    accepted = True
    for id_, decision in decisions.items():
        if not decision:
            continue
        given = decision if isinstance(decision, Mapping) else {"decision": None if decision is True else decision}
        subject = {"id": reviewed[id_], "fact": {"id": id_}} if id_ in reviewed else id_
        try:
            facts.resolve(subject, given.get("decision"), targets=given.get("targets"))
        except AgentMemoryError as error:
            if error.code != "not_pending":
                emit_fallback("resolve", error, f"the fact stays pending. {error}")
                accepted &= error.code == "no_proposal" or not isinstance(error, ConflictError | InvalidInputError)
    return accepted


def _ask_until_answered(turn: Turn, facts: Facts, pending: list[str]) -> list[str]:
    """Ask again if an answer is refused. A resume runs this anew, so the position keeps what each question showed."""
    branch = turn.session.branch
    asked: list[Reviewed] = branch.position.data.get("asked", [])
    for round_ in count():
        if not (reviews := _reviews(facts, pending)):
            break
        current = {each.fact.id: each.id for each in reviews}
        try:
            answer = interrupt(_question(reviews))
        except GraphInterrupt:
            branch.position.data["asked"] = [*asked[:round_], current]
            branch.write(branch.position.save)
            raise
        shown = asked[round_] if round_ < len(asked) else current
        if _apply(facts, shown, _decisions(answer, list(shown))):
            break
    return _still_pending(facts, pending)
