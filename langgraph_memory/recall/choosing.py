"""Choosing what comes with a user's message: whole facts, and excerpts of history that has left the prompt."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from langgraph_memory.context.history import search
from langgraph_memory.context.history.search import Match, Stretch
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import ExcerptRef, FactRef, Supply, fact_refs
from langgraph_memory.db import Tx, keywords
from langgraph_memory.errors import AgentMemoryError, describe
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.facts import Facts, Hit
from langgraph_memory.providers import speech
from langgraph_memory.recall.values import Need, Recalled, Sources

_QUERY_CHARS = 2_000
_MOST_TERMS = 16
_POSTINGS = 40  # for each term, so that a turn's cost does not grow with the thread
_LEAST_SCORE = 0.8  # a word that under half of the messages hold


def choose(session: Session, sources: Sources, need: Need) -> Recalled:
    """The lines to add for one request. A failure of the search is an event."""
    view, policy, chosen = session.view, session.settings.recall, Recalled()
    has_left = policy.passages and (view.cut or view.stubbed or view.progress)
    excerpts = _related(session, need) if has_left else []
    said = "\n".join(speech(item.message) for item in need.visible.values() if item.role == "user")
    in_view = {ref["id"] for ref in fact_refs(list(need.shown))} | {receipt["id"] for receipt in need.read}
    covered = {ref["id"] for supply in need.shown for ref in supply.get("excerpts", ())}

    def fits(more: Supply, tokens: int) -> bool:
        both = Supply(facts=chosen.facts + more.get("facts", []), excerpts=chosen.excerpts + more.get("excerpts", []))
        return session.counter.text(lines.PREAMBLE + lines.recalled_block(session, both)) <= tokens

    for hit in _hits(sources, need) if policy.k != 0 else ():
        ref = FactRef(id=hit.fact.id, version=hit.receipt["version"])
        is_new = (
            hit.fact.text not in said and hit.fact.id not in in_view and not _said_here(session, hit.fact, need.visible)
        )
        has_room = len(chosen.facts) < (policy.k or 8)
        if hit.relevant and is_new and has_room and fits({"facts": [ref]}, need.tokens * (2 if excerpts else 3) // 3):
            chosen.facts.append(ref)
            covered.update(hit.fact.message_ids)
    for match in excerpts:
        part = ExcerptRef(id=match.item.id, span=[match.offset, match.offset + 400])
        has_room = len(chosen.excerpts) < policy.passages
        if match.item.id not in covered and has_room and fits({"excerpts": [part]}, need.tokens):
            chosen.excerpts.append(part)
    return chosen


def _query(need: Need) -> str:
    """The request, or both ends of a long one: the question follows a pasted text as often as it leads."""
    text = need.request
    return text if len(text) <= _QUERY_CHARS else f"{text[: _QUERY_CHARS // 2]}\n{text[-_QUERY_CHARS // 2 :]}"


def _hits(sources: Sources, need: Need) -> Sequence[Hit]:
    try:
        return Facts(sources.own.services, sources.own.address).search(_query(need), k=24) if sources.own else ()
    except AgentMemoryError as error:
        emit(MemoryEvent("fallback", "recall", detail=f"{describe(error)}: no facts were recalled. {error}"))
        return ()


def _said_here(session: Session, fact: Any, visible: Mapping[str, Any]) -> bool:
    is_ours = fact.source is not None and fact.source.id == session.branch.thread.name
    return is_ours and bool(fact.message_ids) and all(id_ in visible for id_ in fact.message_ids)


def _related(session: Session, need: Need) -> list[Match]:
    branch, visible, goals = session.branch, need.visible, need.goals
    words = [
        sorted(set(keywords.words(text)) - keywords.STOP_WORDS, key=lambda word: (-len(word), word))[:most]
        for text, most in ((_query(need), _MOST_TERMS), (" ".join(goals), _MOST_TERMS // 2))
    ]
    terms = list(dict.fromkeys(map(keywords.term, words[0] + words[1])))
    stretch = [Stretch(branch.thread, branch.chain, 0, branch.turn_start)]
    search.catch_up(branch.db, stretch)

    def find(tx: Tx) -> list[Match]:
        matches = search.ranked(tx, stretch, terms, newest=_POSTINGS)
        unseen = (match for match in matches if match.item.id not in visible)
        return list(islice(unseen, session.settings.recall.passages * 2))

    found = branch.db.read(find)
    gone = session.validity.withdrawn([session.validity.quote(match.thread, match.item) for match in found])
    floor = max(_LEAST_SCORE, found[0].score / 2) if found else 0
    return [match for match, is_gone in zip(found, gone, strict=True) if not is_gone and match.score >= floor]
