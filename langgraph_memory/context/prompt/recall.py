"""Choosing what comes with a user's message: whole facts, and excerpts of history that has left the prompt."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from langgraph_memory.context.history import search
from langgraph_memory.context.history.search import Match, Stretch
from langgraph_memory.context.messages import speech
from langgraph_memory.context.notes.editor import is_active
from langgraph_memory.context.prompt import blocks
from langgraph_memory.context.prompt.layout import Layout, lay_out
from langgraph_memory.context.session import Session
from langgraph_memory.db import Tx, keywords

_QUERY_CHARS = 2_000
_MOST_TERMS = 16
_POSTINGS = 40  # for each term, so that a turn's cost does not grow with the thread
_LEAST_SCORE = 0.8  # a word that under half of the messages hold


def query(session: Session) -> str:
    """The request, or both ends of a long one: the question follows a pasted text as often as it leads."""
    text = speech(request.message).strip() if (request := session.branch.request) else ""
    return text if len(text) <= _QUERY_CHARS else f"{text[: _QUERY_CHARS // 2]}\n{text[-_QUERY_CHARS // 2 :]}"


def choose(session: Session, hits: Sequence[Any]) -> None:
    """Set the view's receipts and passages. `hits` are facts' search hits, best first."""
    view, policy, counter = session.view, session.settings.recall, session.counter
    view.recalled, view.receipts, view.passages = True, [], []
    has_left = policy.passages and (view.cut or view.stubbed or view.progress)
    if not hits and not has_left:
        return
    layout = lay_out(session)
    budget = min(policy.tokens, session.limits.recalled) - counter.text(blocks.PREAMBLE)
    if view.rounds:  # just compacted: do not undo that
        budget = min(budget, session.limits.trigger - layout.tokens)
    visible = layout.visible
    said = "\n".join(speech(item.message) for item in visible.values() if item.role == "user")
    matches = _related(session, layout) if has_left else []
    facts: list[str] = []
    passages: list[str] = []
    covered: set[str] = set()

    def fits(more_facts: list[str], more_passages: list[str], tokens: int) -> bool:
        return counter.text(blocks.recalled_block(facts + more_facts, passages + more_passages)) <= tokens

    for hit in hits:
        line = blocks.fact_line(hit.fact)
        is_new = hit.fact.text not in said and line not in facts and not _said_here(session, hit.fact, visible)
        if (
            hit.relevant
            and is_new
            and len(facts) < (policy.k or 8)
            and fits([line], [], budget * 2 // 3 if matches else budget)
        ):
            facts.append(line)
            view.receipts.append(dict(hit.receipt))
            covered.update(hit.fact.message_ids)
    for match in matches:
        line = blocks.passage_line(match.item, match.offset)
        if match.item.id not in covered and len(passages) < policy.passages and fits([], [line], budget):
            passages.append(line)
            view.passages.append([match.item.id, match.offset])


def _said_here(session: Session, fact: Any, visible: dict[str, Any]) -> bool:
    is_ours = fact.source is not None and fact.source.id == session.branch.thread.name
    return is_ours and bool(fact.message_ids) and all(id_ in visible for id_ in fact.message_ids)


def _related(session: Session, layout: Layout) -> list[Match]:
    branch, visible = session.branch, layout.visible
    goals = [note["text"] for note in session.notes.standing() if note.get("kind") == "goal" and is_active(note)]
    words = [
        sorted(set(keywords.words(text)) - keywords.STOP_WORDS, key=lambda word: (-len(word), word))[:most]
        for text, most in ((query(session), _MOST_TERMS), (" ".join(goals), _MOST_TERMS // 2))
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
