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
from langgraph_memory.dates.clock import offset_of
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.schema.recall import replies
from langgraph_memory.facts.storage.briefs import NOT_EXPIRED
from langgraph_memory.facts.storage.transaction import HERE, ScopeTx
from langgraph_memory.labelling import is_chatter, label_message, split_sentences
from langgraph_memory.recall.ranking import ScoredEntry
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.recall.values import Need, Sources
from langgraph_memory.search import Matches, ask, replies_of
from langgraph_memory.search.keywords import telling_terms

_MOST_TERMS = 24
_POSTINGS = 40  # for each term, so that a turn's cost does not grow with the thread
_REPLY_POSTINGS = 200
_MOST_MATCHES = 200
_LEAST_SCORE = 0.8  # a word that under half of the thread's messages hold
_COVERS = 0.75  # the share of the request's keywords that a reply must have
_COVERS_IF_ASKED = 0.3  # the same, if the request is about what the assistant said
_ANSWERED = 3.0  # how strongly a turn must match for its reply to be shown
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


def searches_thread(session: Session, need: Need, request: RecallRequest) -> bool:
    """Say whether some of this thread's messages have left the prompt, and there is something to look for in them."""
    view = session.view
    has_left = view.cut or view.stubbed or view.progress
    return bool(session.settings.recall.passages and has_left and (request.text or need.goals))


def index_thread(session: Session, need: Need) -> None:
    """Bring the thread's index up to date, but only if it lacks a message that is out of view, as it seldom does."""
    branch = session.branch
    if not search.is_indexed(branch.db, branch.thread, except_for=need.visible):
        search.catch_up(branch.db, _own_stretch(session))


def _own_stretch(session: Session) -> list[search.Stretch]:
    branch = session.branch
    return [search.Stretch(branch.thread, branch.chain, 0, branch.turn_start)]


def of_this_thread(tx: Tx, session: Session, need: Need, request: RecallRequest) -> list[Found]:
    if not searches_thread(session, need, request):
        return []
    terms = [*request.terms[:_MOST_TERMS], *RecallRequest(" ".join(need.goals)).terms[: _MOST_TERMS // 3]]
    seen = {*need.visible, *(ref["id"] for supply in need.shown for ref in supply.get("excerpts", ()))}
    matches = search.ranked(
        tx,
        _own_stretch(session),
        list(dict.fromkeys(terms)),
        newest=_POSTINGS,
        least_score=_LEAST_SCORE,
        most=_MOST_MATCHES,
        without=seen,
    )
    telling = (match for match in matches if _is_telling(match.item, request))
    found = list(islice(telling, session.settings.recall.passages * 2))
    return [Found(match.item, offset=match.offset) for match in found if match.score >= found[0].score / 2]


def ask_replies(tx: Tx, session: Session, sources: Sources, request: RecallRequest) -> Callable[[], Matches] | None:
    """Ask for the `matches` that `of_other_threads` takes. An old reply helps only with a request about the user."""
    policy = session.settings.recall
    if not (sources.own and policy.threads and policy.passages and request.is_personal and request.terms):
        return None
    return ask(tx, [replies_of(sources.own.address.key)], request.terms[:_MOST_TERMS], per_term=_REPLY_POSTINGS)


def of_other_threads(
    scope: ScopeTx,
    session: Session,
    need: Need,
    request: RecallRequest,
    best_turn: ScoredEntry | None,
    matches: Matches,
) -> list[Found]:
    """Find replies by their own words and, if the request asks what the assistant said, by the turn they answer."""
    least = matches.full * (_COVERS_IF_ASKED if request.asks_assistant else _COVERS)
    order = matches.best_first(matches.keyword)[:40]
    scores = dict(zip(matches.doc[order].tolist(), matches.keyword[order].tolist(), strict=True))
    best = [doc for doc, score in scores.items() if score >= least]
    places = {row.doc: row for row in scope.run(_PLACES, docs=best, own=session.branch.thread.id)} if best else {}
    best = [doc for doc in best if doc in places]
    best = [doc for doc in best if scores[doc] >= _OF_BEST * scores[best[0]]]
    seen = {*need.visible, *(ref["id"] for supply in need.shown for ref in supply.get("excerpts", ()))}
    asked = request.telling
    matching = [places[doc] for doc in best[: 3 if request.asks_assistant else 1]]
    answers = _answers(scope, session, best_turn) if request.asks_assistant else []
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


def quote(
    session: Session, sources: Sources, found: list[Found], request: RecallRequest, room: int
) -> tuple[list[ExcerptRef], int]:
    """Return as many excerpts as may be shown and fit in `room`, oldest first, and their tokens."""
    if not found:
        return [], 0
    here = session.branch.thread.name
    quotes = [session.validity.quote(one.elsewhere[0] if one.elsewhere else here, one.item) for one in found]
    found = [one for one, is_gone in zip(found, session.validity.withdrawn(quotes), strict=True) if not is_gone]
    found.sort(key=lambda one: bool(one.elsewhere) != request.asks_assistant)
    refs = [_make_ref(one, request, sources.redact) for one in found]
    for ref in refs:
        ref["offset"] = offset_of(session.now)
    chosen: list[tuple[tuple[float, int], ExcerptRef]] = []
    tokens = session.counter.text(lines.HISTORY_WRAPPING)
    for one, ref, line in zip(found, refs, lines.excerpt_lines(session, refs), strict=True):
        cost = session.counter.text(line or "") + 1
        if line and tokens + cost <= room and len(chosen) < session.settings.recall.passages:
            chosen.append(((one.item.at or 0, one.item.depth), ref))
            tokens += cost
    return [ref for _, ref in sorted(chosen, key=lambda pair: pair[0])], tokens if chosen else 0


def _make_ref(found: Found, request: RecallRequest, redact: Callable[[str], str]) -> ExcerptRef:
    if found.elsewhere is None:
        start = max(0, min(found.offset - _CHARS // 4, len(search.searched_text(found.item)) - _CHARS))
        return ExcerptRef(id=found.item.id, span=[start, start + _CHARS], why="matched")
    text, chars = redact(lines.text_of_reply(found.item)), _ASKED_CHARS if request.asks_assistant else _CHARS
    name, seq = found.elsewhere
    return ExcerptRef(id=found.item.id, thread=name, seq=seq, span=_window(text, request, chars), why="matched")


def _answers(scope: ScopeTx, session: Session, best: ScoredEntry | None) -> Sequence[Row[Any]]:
    """Give the last reply to the user's turn that best matches the request. An answer seldom repeats its question."""
    if best is None or best.score < _ANSWERED or not best.entry.message_ids:
        return []
    return scope.run(_ANSWER, name=best.entry.source, turn=best.entry.message_ids[-1], own=session.branch.thread.id)


def _on_branch(tx: Tx, thread: int, seq: int) -> Iterator[Item]:
    """Give the message, unless its thread has left it behind, as by regenerating it."""
    if position := positions.main(tx, thread):
        chains = [position.head, *position.trimmed]
        for place in store.places_of(tx, thread, seq):
            if any(chain.holds(place.branch, place.depth) for chain in chains):
                yield from store.load(tx, thread, {seq: place.depth})
                return


def _is_telling(item: Item, request: RecallRequest) -> bool:
    text = search.searched_text(item)
    if len(text) > _SHORT or item.role not in ("user", "assistant"):
        return True
    if item.role == "assistant" or request.looks_back:
        return not is_chatter(text)
    return any(sentence.may_tell for sentence in label_message(text).sentences)


def _window(text: str, request: RecallRequest, chars: int) -> list[int]:
    """Give the run of whole sentences, within `chars`, that has the most of the request's rarer words."""
    bounds, asked = split_sentences(text)[:400], request.telling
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
