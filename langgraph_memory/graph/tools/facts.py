"""What the agent's tools for facts do: search, save and forget."""

import re
from collections.abc import Sequence
from typing import cast

from langgraph_memory import compat
from langgraph_memory.concurrency.background import report
from langgraph_memory.context.messages import Item, Refs, calls_of, text_of
from langgraph_memory.context.prompt.lines import fact_lines
from langgraph_memory.context.supply import FactRef, receipt_of
from langgraph_memory.context.text import one_line, tagged
from langgraph_memory.db import threads
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError
from langgraph_memory.facts import Fact, Facts, Source
from langgraph_memory.facts.search.sifting import Query
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.graph.tools import quoting, timing
from langgraph_memory.graph.tools.call import PAST, MemoryToolCall, Outcome
from langgraph_memory.graph.turn import Turn
from langgraph_memory.ids import digest
from langgraph_memory.labelling import Privacy, judge_privacy, split_sentences
from langgraph_memory.masking import mask
from langgraph_memory.providers import speech
from langgraph_memory.recall.timing import date_receipts
from langgraph_memory.run_scope import missing_user
from langgraph_memory.search import keywords
from langgraph_memory.search.values import repeats_value

_NOT_KEPT = "Nothing that was said there may be remembered. Tell the user that it was not saved."
_NOT_THEIR_WORDS = "That has words from a message that may not be remembered. Save only what the quote says."
_HELD = re.compile(r"Held for review as fact (\w+)")
_HITS, _LISTED = 8, 30
_MOST_IDS = 20
_LONGEST_LISTING = 10_000


def memory_search(call: MemoryToolCall) -> Outcome:
    query, offset, session = (call.args["query"] or "").strip(), call.args["offset"], call.session
    if not 0 <= offset <= _LONGEST_LISTING:
        raise InvalidInputError("invalid_argument", f"offset must be 0 to {_LONGEST_LISTING:,}. Search with a query.")
    size = _HITS if query else _LISTED
    periods = timing.read_periods(call.args["when"], session.now)
    if query or periods:
        refs = _found(call, Query(query, offset + size + (not query), periods=periods))
    else:
        refs = _listed(call.turn.facts, offset + size + 1)
    refs = date_receipts(session, call.turn.sources.own, refs[offset:])
    shown = [(at, line) for at, line in enumerate(fact_lines(session, refs[:size])) if line]
    if not shown:
        return Outcome("No facts found.")
    longest = max(call.allowance // len(shown), min(call.allowance // 2, 200))
    lines = [f"{session.counter.shorten(line, longest - 25)} (id={refs[at]['id']})" for at, line in shown]
    count = call.fitting("facts", lines)
    receipts, end = [receipt_of(refs[at]) for at, _ in shown[:count]], shown[count - 1][0] + 1
    more = f"\nMore: offset={offset + end}" if refs[end:] else ""
    return Outcome(
        tagged("facts", "\n".join(lines[:count]), PAST) + timing.tell_today(call) + more, {"facts": receipts}
    )


def _found(call: MemoryToolCall, query: Query) -> list[FactRef]:
    own, shared = call.turn.sources.own, call.turn.sources.shared
    if shared:  # Record this before the search, so that an erasure which overtakes the search finds this thread.
        branch = call.session.branch
        branch.write(lambda tx: threads.borrow(tx, branch.thread, (each.address.key for each in shared)))
    hits = call.turn.parts.journal.search(own.address if own else None, shared, query)
    return [cast(FactRef, hit.receipt) for hit in hits]


def _listed(facts: Facts | None, most: int) -> list[FactRef]:
    """What is remembered of the user: the profile first, and then the other facts, oldest first."""
    found = [*facts.profile(), *facts.list(limit=most)] if facts else []
    return [cast(FactRef, fact.receipt) for fact in {fact.id: fact for fact in found}.values()][:most]


def memory_save(call: MemoryToolCall) -> Outcome:
    session, given = call.session, call.args
    if not (text := mask(given["text"])) and given["text"]:
        raise InvalidInputError("invalid_text", "The application does not allow this text to be stored.")
    request, quote = session.branch.request, given["quote"] or text
    if request and not call.turn.options.captures(request.message):
        raise InvalidInputError("source_revoked", _NOT_KEPT)
    if request and judge_privacy(speech(request.message)) != Privacy.NONE:
        raise InvalidInputError("source_revoked", _NOT_KEPT)
    said, policy = quoting.quoted_message(call, quote), call.turn.options.review
    if said and session.validity.is_private(session.transcript.origin(said.depth), said):
        raise InvalidInputError("source_revoked", _NOT_KEPT)
    withheld = session.branch.db.read(lambda tx: session.validity.ask_withheld_values(tx)())
    if repeats_value(withheld, text, " ".join(speech(item.message) for item in (said, request) if item)):
        raise InvalidInputError("source_revoked", _NOT_THEIR_WORDS)
    vouched = said is not None and quoting.is_supported(call, text, quote, said)
    source, active = _source(call, said if vouched else request), vouched and policy == "auto"
    replaces = _own_ids(call, given["replaces"] or [])
    try:
        saved = call.turn.parts.journal.save(
            _address(call),
            text,
            key=_key(call),
            source=source,
            message_ids=[source.revision] if source.revision else [],
            active=active,
            pinned=bool(given["pinned"]),
            replaces=replaces,
        )
    except ConflictError as error:
        raise ConflictError(error.code, _NOT_KEPT) if error.code == "source_revoked" else error from None
    fact = saved.fact
    if fact.state not in ("active", "pending"):
        return Outcome("That was saved before, and has since been removed or replaced. It was not saved again.")
    if fact.state == "active" and not active:
        return Outcome(f"That was already remembered, as fact {fact.id}. Nothing was pinned or replaced.")
    if fact.state == "active":
        return _saved(call, fact, len(saved.replaced))
    if vouched and call.turn.facts:
        return _put_to_review(call, call.turn.facts, fact, replaces)
    fault = "the quote is not from a message of the user's" if said is None else "it says more than the quote does"
    return Outcome(
        f"Held for review and not remembered, since {fault}. "
        "If the user did say it, save it again in their own words. Otherwise ask them."
    )


def _saved(call: MemoryToolCall, fact: Fact, replaced: int) -> Outcome:
    text = f"Saved{' and pinned' * fact.pinned} as fact {fact.id}."
    refs = Refs(facts=[dict(fact.receipt)], written=call.session.transcript.latest_reply)
    return Outcome(text + f" It replaces {replaced} earlier fact(s)." * bool(replaced), refs)


def _put_to_review(call: MemoryToolCall, facts: Facts, saved: Fact, replaces: list[str]) -> Outcome:
    """Leave a fact that the user did say to the application's `review` option, which also decides what it replaces."""
    fact, decide = facts.get(saved.id), call.turn.options.review  # A replayed call finds it already decided.
    if fact and fact.state == "pending":
        if call.args["pinned"] and not fact.pinned:
            fact = facts.pin(fact.id, version=fact.version)
        try:
            if callable(decide) and (decision := decide(review := facts.review(fact.id))) is not None:
                named = [each.fact.id for each in review.neighbours if each.fact.id in replaces]
                fact = facts.resolve(review, decision, targets=named if decision == "supersede" else None)
        except Exception as error:
            report("review", error, "The saved fact stays pending.")
    if fact and fact.state == "active":
        return _saved(call, fact, sum(fact.id in old.superseded_by for old in map(facts.get, replaces) if old))
    if fact and fact.state == "pending":
        return Outcome(f"Held for review as fact {fact.id}. Tell the user that it is remembered once it is approved.")
    return Outcome("Not saved, as the application's review turned it down. Do not try again.")


def held_for_review(turn: Turn) -> list[str]:
    """The ids of the facts that `memory_save` has left to the application's review in this turn."""
    branch = turn.session.branch
    results = (item.message for item in branch.span(branch.turn_start, branch.chain.depth) if item.role == "memory")
    return [held[1] for each in results if each.name == "memory_save" and (held := _HELD.match(each.text))]


def _source(call: MemoryToolCall, cited: Item | None) -> Source:
    """What a saved fact cites. A turn that asks to forget is revoked, so there the fact cites the model's own call."""
    session, branch = call.session, call.session.branch
    if cited is None:
        return Source(branch.thread.name)
    turn = session.transcript.span(branch.turn_start, branch.chain.depth) if cited.depth == branch.turn_start else []
    if any(each["name"] == "memory_forget" for item in turn for each in calls_of(item.message)):
        return Source(branch.thread.name, *session.transcript.latest_reply)
    return Source(session.transcript.origin(cited.depth), cited.id)


def memory_forget(call: MemoryToolCall) -> Outcome:
    """The request's own turn is revoked too. It tends to repeat the fact, and capturing it would bring that back."""
    turn, branch, ids = call.turn, call.session.branch, _own_ids(call, call.args["ids"] or [])
    address = _address(call)
    if ids and not quoting.may_forget(call):
        raise InvalidInputError("invalid_argument", "The user has not asked to forget anything. Ask them first.")
    gone = turn.parts.journal.forget(address, ids, key=_key(call), hints=_list_hints(call))
    request = Source(branch.thread.name, branch.request.id) if branch.request else None
    if request:
        turn.parts.journal.facts(address.user, address.project).revoke(request, key=f"forget:{digest(repr(request))}")
    if turn.options.forget == "erase":
        _erase(call, address.user, gone.facts, request)
    if not ids:
        return Outcome("This turn will not be remembered. No earlier fact was forgotten, since you gave no id.")
    text = f"Forgot {len(ids)} fact(s), with the turns that they came from. Nothing from this turn is kept unless you "
    text += "save it from now on."
    if gone.rests:
        kept = "\n".join(f"- {one_line(mask(fact.text))} (id={fact.id})" for fact in gone.rests)
        text += f" What else those messages said is still remembered:\n{tagged('facts', kept, PAST)}"
    elif any(fact.message_ids and not fact.inferred and len(split_sentences(fact.text)) > 1 for fact in gone.facts):
        text += " The rest of what the user said in those messages went too. Tell the user so."
    elif any(fact.message_ids and not fact.inferred for fact in gone.facts):
        text += " Each message went whole. If one also said something else, tell the user."
    if gone.others:
        text += f" {len(gone.others)} other fact(s) from the same turns said much the same, and went too."
    return Outcome(text, Refs(facts=[dict(fact.receipt) for fact in gone.rests]) if gone.rests else Refs())


def _list_hints(call: MemoryToolCall) -> list[str]:
    """What shows which part of a fact is to be forgotten: the call's own words, the turn's searches, the request."""
    branch = call.session.branch
    items = call.session.transcript.span(branch.turn_start, branch.chain.depth)
    searches = (made["args"] for item in items for made in calls_of(item.message) if made["name"] == "memory_search")
    queries = [str(args.get("query") or "") for args in searches if isinstance(args, dict)]
    request = text_of(branch.request.message) if branch.request else ""
    return [call.args["words"] or "", *reversed(queries), request]


def _erase(call: MemoryToolCall, user: str, facts: Sequence[Fact], request: Source | None) -> None:
    """If the running turn repeats the facts' words, it is erased too, but only once the model has answered."""
    turn, branch = call.turn, call.session.branch
    said = "\n".join(
        text_of(item.message) for item in call.session.transcript.span(branch.turn_start, branch.chain.depth)
    )
    words = {term for fact in facts for term in keywords.query_terms(fact.text)}
    repeats = not facts or not words.isdisjoint(map(keywords.term, keywords.words(said)))
    for fact in facts:
        turn.parts.eraser.erase(user, Selector(fact=fact.id), dry_run=False)

    def erase_turn(values: object = None) -> None:
        try:
            turn.parts.eraser.erase(user, Selector(source=request), dry_run=False)
        except AgentMemoryError as error:
            report("erase", error, "The turn that asked to forget is revoked, but was not erased.")

    if request and repeats:
        run = compat.Run.of(turn.config)
        run.at_end(("erase", request), erase_turn) if run else erase_turn()


def _address(call: MemoryToolCall) -> ScopeKey:
    if not call.turn.options.facts:
        raise InvalidInputError("source_revoked", "Memory is turned off. Tell the user that nothing was changed.")
    if call.turn.sources.own is None:
        raise missing_user()
    return call.turn.sources.own.address


def _key(call: MemoryToolCall) -> str:
    """The same for a call that is run again after a crash, a retry or a rewind."""
    return "tool:" + digest(call.session.branch.thread.name, call.session.transcript.latest_reply, call.id, call.args)


def _own_ids(call: MemoryToolCall, ids: list[str]) -> list[str]:
    if len(ids) > _MOST_IDS:
        raise InvalidInputError("invalid_argument", f"Give at most {_MOST_IDS} ids in one call.")
    shared = {receipt["id"] for receipt in call.session.transcript.in_view().get("facts", ()) if "scope" in receipt}
    if shared.intersection(ids):
        raise InvalidInputError("invalid_argument", "That fact is shared, and only the application can change it.")
    return list(dict.fromkeys(ids))
