"""Choosing excerpts of messages: this thread's that have left the prompt, and the assistant's from other threads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Row, and_, bindparam, select

from langgraph_memory.context.history import positions, search, store
from langgraph_memory.context.messages import Item
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import ExcerptRef
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.schema.recall import replies
from langgraph_memory.facts.search.ranking import best_first, strength, telling_terms
from langgraph_memory.facts.sentences import Kind, divide, is_small_talk, sentences
from langgraph_memory.facts.storage.briefs import NOT_EXPIRED
from langgraph_memory.facts.storage.transaction import HERE, ScopeTx
from langgraph_memory.recall.candidates import Pool, Scores
from langgraph_memory.recall.request import Request
from langgraph_memory.recall.values import Need
from langgraph_memory.search import ask, replies_of

_MOST_TERMS = 24
_POSTINGS = 40  # for each term, so that a turn's cost does not grow with the thread
_REPLY_POSTINGS = 200
_LEAST_SCORE = 0.8  # a word that under half of the thread's messages hold
_COVERS = 0.6  # the share of the request's keywords that a reply must have
_COVERS_IF_ASKED = 0.3  # the same, if the request is about what the assistant said
_ANSWERED = 0.4  # how strongly a turn must match for its reply to be shown
_OF_BEST = 0.75
_CHARS, _ASKED_CHARS = 400, 1_000
_SHORT = 300  # characters; a longer message says something, whatever its form

_R, _W, _M = replies.c, wordings.c, messages.c
_PLACES = (
    select(_R.doc, _R.thread, threads.c.name, _R.seq)
    .join(threads, threads.c.id == _R.thread)
    .where(_R.scope == HERE, _R.doc.in_(bindparam("docs", expanding=True)), _R.thread != bindparam("own"))
)
_ANSWER = (
    select(_R.doc, _R.thread, threads.c.name, _R.seq)
    .where(threads.c.name == bindparam("name"), threads.c.id != bindparam("own"), _M.thread == threads.c.id)
    .where(_M.origin.is_(None), _M.turn == bindparam("turn"))
    .where(_R.thread == _M.thread, _R.seq == _M.seq, _R.scope + 0 == HERE)  # `+ 0` keeps SQLite off the scope's index
    .order_by(_M.seq.desc())
    .limit(1)
)
_HOLDS = and_(facts.c.state.in_(["active", "pending"]), facts.c.doc == _W.doc, NOT_EXPIRED)
_TURNS = (
    select(_W.source, _W.revision, _HOLDS.label("holds"))
    .where(_W.scope == HERE, facts.c.scope == HERE, facts.c.id == _W.fact, _W.indexed | (facts.c.state == "deleted"))
    .where(_W.source.in_(bindparam("names", expanding=True)), _W.revision.in_(bindparam("turns", expanding=True)))
    .where(facts.c.reason.is_distinct_from("duplicate"))
)


class Found(NamedTuple):
    """A message that matches. `elsewhere` is its thread's name and its seq there, if that is another thread."""

    item: Item
    elsewhere: tuple[str, int] | None = None
    offset: int = 0


def has_left(session: Session) -> bool:
    view = session.view
    return bool(session.settings.recall.passages and (view.cut or view.stubbed or view.progress))


def own_stretch(session: Session) -> list[search.Stretch]:
    branch = session.branch
    return [search.Stretch(branch.thread, branch.chain, 0, branch.turn_start)]


def of_this_thread(tx: Tx, session: Session, need: Need, request: Request) -> list[Found]:
    terms = [*request.terms[:_MOST_TERMS], *Request(" ".join(need.goals)).terms[: _MOST_TERMS // 3]]
    matches = search.ranked(tx, own_stretch(session), list(dict.fromkeys(terms)), newest=_POSTINGS)
    seen = {*need.visible, *(ref["id"] for supply in need.shown for ref in supply.get("excerpts", ()))}
    unseen = (each for each in islice(matches, 200) if each.item.id not in seen and _is_telling(each.item, request))
    found = list(islice(unseen, session.settings.recall.passages * 2))
    floor = max(_LEAST_SCORE, found[0].score / 2) if found else 0
    return [Found(each.item, offset=each.offset) for each in found if each.score >= floor]


def ask_replies(scope: ScopeTx, request: Request) -> Callable[[], Scores]:
    """Ask for the `scores` that `of_other_threads` takes."""
    matches = ask(scope.tx, [replies_of(scope.address.key)], request.terms[:_MOST_TERMS], per_term=_REPLY_POSTINGS)
    return lambda: Scores(matches())


def of_other_threads(
    scope: ScopeTx, session: Session, need: Need, request: Request, pool: Pool, scores: Scores
) -> list[Found]:
    """Find replies by their own words and, if the request asks what the assistant said, by the turn they answer."""
    least = _COVERS_IF_ASKED if request.asks_assistant else _COVERS
    best = [doc for doc in best_first(scores)[:40] if scores.share(doc) >= least]
    places = {row.doc: row for row in scope.run(_PLACES, docs=best, own=session.branch.thread.id)} if best else {}
    best = [doc for doc in best if doc in places]
    best = [doc for doc in best if scores[doc] >= _OF_BEST * scores[best[0]]]
    seen = {*need.visible, *(ref["id"] for supply in need.shown for ref in supply.get("excerpts", ()))}
    asked = request.telling
    matching = [places[doc] for doc in best[: 3 if request.asks_assistant else 1]]
    answers = _answers(scope, session, pool) if request.asks_assistant else []
    found = [
        Found(item, (place.name, place.seq))
        for place in dict.fromkeys([*matching[:1], *answers, *matching[1:]])
        for item in _on_branch(scope.tx, place.thread, place.seq)
        if item.id not in seen
        and (place in answers or len(asked & telling_terms(lines.text_of_reply(item))) > (not request.asks_assistant))
    ]
    if not found:
        return []
    # A reply repeats what the user said, so it goes when a fact from its turn is deleted, replaced or out of date.
    turns = [(each.elsewhere and each.elsewhere[0], each.item.turn) for each in found]
    rows = scope.run(_TURNS, names=[name for name, _ in turns], turns=[turn for _, turn in turns], at=scope.now)
    outdated = {(row.source, row.revision) for row in rows if not row.holds}
    return [each for each, turn in zip(found, turns, strict=True) if turn not in outdated]


def reference(found: Found, request: Request, redact: Callable[[str], str]) -> ExcerptRef:
    if found.elsewhere is None:
        start = max(0, min(found.offset - _CHARS // 4, len(search.searched_text(found.item)) - _CHARS))
        return ExcerptRef(id=found.item.id, span=[start, start + _CHARS], why="matched")
    text, chars = redact(lines.text_of_reply(found.item)), _ASKED_CHARS if request.asks_assistant else _CHARS
    name, seq = found.elsewhere
    return ExcerptRef(id=found.item.id, thread=name, seq=seq, span=_window(text, request, chars), why="matched")


def _answers(scope: ScopeTx, session: Session, pool: Pool) -> Sequence[Row[Any]]:
    """Give the last reply to the user's turn that best matches the request. An answer seldom repeats its question."""
    turns = {each: strength(each.near, each.covers) for each in pool.candidates if not each.shared}
    best = max(turns, key=turns.__getitem__, default=None)
    if best is None or turns[best] < _ANSWERED:
        return []
    return scope.run(_ANSWER, name=best.fact.source, turn=best.fact.revision, own=session.branch.thread.id)


def _on_branch(tx: Tx, thread: int, seq: int) -> Iterator[Item]:
    """Give the message, unless its thread has left it behind, as by regenerating it."""
    if position := positions.main(tx, thread):
        yield from store.load(tx, thread, store.depths(tx, thread, position.head, [seq]))


def _is_telling(item: Item, request: Request) -> bool:
    text = search.searched_text(item)
    if len(text) > _SHORT or item.role not in ("user", "assistant"):
        return True
    if item.role == "assistant" or request.looks_back:
        return not is_small_talk(text)
    return any(span.kind >= Kind.TELLS for span in divide(text))


def _window(text: str, request: Request, chars: int) -> list[int]:
    """Give the run of whole sentences, within `chars`, that has the most of the request's rarer words."""
    bounds, asked = list(islice(sentences(text), 400)), request.telling
    having = [asked & telling_terms(text[start:stop]) for start, stop in bounds]
    rarity = {term: 1 / count for term in asked if (count := sum(term in each for each in having))}
    best = (-1.0, [0, 0])
    for first, (start, _) in enumerate(bounds):
        last = first
        while last + 1 < len(bounds) and bounds[last + 1][1] - start <= chars:
            last += 1
        # What answers a question tends to follow its words, so a run that opens with them wins a tie.
        score = sum(rarity[term] for term in set().union(*having[first : last + 1])) + 0.01 * len(having[first])
        if score > best[0] and (not first or bounds[last][1] - start > chars // 2 or last + 1 < len(bounds)):
            best = score, [start, bounds[last][1]]
    return [0, len(text)] if len(text) <= chars else best[1]
