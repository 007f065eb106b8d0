"""Searching history: ranked by keywords, or literally."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from sqlalchemy import bindparam, exists, select, update

from langgraph_memory import search
from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import positions, store
from langgraph_memory.context.messages import NOT_SENT, OUR_TOOLS, Item, text_of
from langgraph_memory.db import Database, Tx, batches, threads
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.core import HISTORY
from langgraph_memory.db.schema.core import threads as threads_table
from langgraph_memory.db.schema.history import entries, lanes, messages
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure_filter import ERASED
from langgraph_memory.search import Matches, keywords, postings
from langgraph_memory.search.postings import Terms

MessageAddress = tuple[str, int, str]  # the name of a thread, and the seq and id of a message in it

_UNSEARCHED = ("memory", "note")  # derived text, which must not outlive what it rests on
_M = messages.c
_T = threads_table.c
_BATCH = 500
_NAMED = _T.id.in_(bindparam("ids", expanding=True))
_PENDING = (
    select(_M.thread, _M.seq, _M.role, _M.body, _M.shown)
    .where(_NAMED, _M.thread == _T.id, _M.seq > _T.indexed)
    .order_by(_T.id, _M.seq)
    .limit(_BATCH)
)
_PENDING_IDS = _PENDING.with_only_columns(_M.id)
_INDEXED = update(threads_table).where(_T.id == bindparam("of"))
_PLACED = select(entries.c.branch, entries.c.depth, messages).where(
    _M.thread == bindparam("thread"),
    _M.seq.in_(bindparam("seqs", expanding=True)),
    entries.c.thread == _M.thread,
    entries.c.seq == _M.seq,
)
_ELSEWHERE = (
    select(messages)
    .join(threads_table, threads_table.c.id == _M.thread)
    .where(*(threads_table.c[name] == bindparam(name) for name in ("name", "owner", "project")))
    .where(_M.seq == bindparam("seq"), _M.id == bindparam("id"))
)
_WHOLE_WORD = re.compile(r"(?<=[ -/:-@\[-`{-~])[A-Za-z0-9]+(?=[ -/:-@\[-`{-~])")
_PAGE = 64
_MOST_SCANNED = 1_000_000  # characters


@dataclass(frozen=True, slots=True)
class Stretch:
    """[start, stop) of one thread's chain, and what was trimmed from before it."""

    thread: Thread
    chain: Chain
    start: int
    stop: int
    trimmed: Sequence[Chain] = ()

    def holds(self, branch: int, depth: int) -> bool:
        is_on_chain = self.start <= depth < self.stop and self.chain.holds(branch, depth)
        return is_on_chain or any(chain.holds(branch, depth) for chain in self.trimmed)


@dataclass(frozen=True)
class HistoryMatch:
    """A message, the name of the thread that holds it, and the query's `terms` or the `place` of a literal match."""

    thread: str
    item: Item
    place: int = 0
    score: float = 0.0
    terms: Collection[int] = ()

    @cached_property
    def offset(self) -> int:
        """Where in its text the query matches. Finding that reads the whole text, and most matches are never shown."""
        return _densest(searched_text(self.item), set(self.terms)) if self.terms else self.place


def searched_text(item: Item) -> str:
    return "" if item.role in _UNSEARCHED else text_of(item.message, without=OUR_TOOLS)


def other_threads(tx: Tx, thread: Thread, *, holding: str | None = None) -> list[Stretch]:
    """The current branch of each other thread of this user and project, newest first.

    With `holding`, only those threads that have stored a message with this id.
    """
    if thread.owner is None:
        return []
    same = [_T.owner == thread.owner, _T.project == thread.project, _T.id != thread.id]
    if holding is not None:
        same.append(exists().where(_M.thread == _T.id, _M.id == holding))
    found = tx.execute(select(threads_table).where(*same).order_by(_T.id.desc()))
    mains = positions.mains(tx, lanes.c.thread.in_(select(_T.id).where(*same)))
    return [
        Stretch(Thread(**row._mapping), position.head, 0, position.head.depth, position.trimmed)
        for row in found.all()
        if (position := mains.get(row.id))
    ]


def elsewhere(tx: Tx, thread: Thread, places: Collection[MessageAddress]) -> dict[MessageAddress, Item]:
    """Read those of these messages that still stand in threads of this thread's user and project. Depths are unset."""
    owner = {"owner": thread.owner, "project": thread.project}
    asked = {
        place: tx.execute(_ELSEWHERE, {**owner, "name": place[0], "seq": place[1], "id": place[2]}) for place in places
    }
    return {place: _item(0, row) for place, result in asked.items() for row in result.all()}


def _item(depth: int, row: Any) -> Item:
    message = decode(row.shown or row.body)
    return Item(depth, message, row.id, row.digest, row.role, row.turn, row.origin, row.refs, row.at, row.prefix)


def catch_up(db: Database, stretches: Sequence[Stretch]) -> None:
    """Index what is new. This waits for the first search, so a thread that never searches never pays."""
    for ids in batches(stretch.thread.id for stretch in stretches):
        while rows := db.read(partial(_pending, ids=ids)):
            counted = {_stored_form(row): _count_terms(row) for row in rows}
            db.write(partial(_index, ids=sorted({row.thread for row in rows}), counted=counted))
            if len(rows) < _BATCH:
                break


def is_indexed(db: Database, thread: Thread, *, except_for: Collection[str]) -> bool:
    """Say whether all of a thread's messages are indexed, except perhaps some with these ids."""
    pending = db.read(lambda tx: tx.ask(_PENDING_IDS, {"ids": [thread.id]})).scalars()
    return len(pending) < _BATCH and all(id_ in except_for for id_ in pending)


def _pending(tx: Tx, ids: list[int]) -> Sequence[Any]:
    return tx.execute(_PENDING, {"ids": ids}).all()


def _stored_form(row: Any) -> tuple[str, bytes]:
    return row.role, row.shown or row.body


def _count_terms(row: Any) -> Terms:
    text = "" if row.role in _UNSEARCHED else text_of(decode(row.shown or row.body), without=OUR_TOOLS)
    return keywords.count_terms("" if text.startswith((ERASED, NOT_SENT)) else text)


def _index(tx: Tx, ids: list[int], counted: dict[tuple[str, bytes], Terms]) -> None:
    """The messages are read again under their threads' locks, since an erasure may have changed them."""
    threads.hold(tx, _T.id.in_(ids))
    by_thread: dict[int, dict[int, Terms]] = defaultdict(dict)
    for row in _pending(tx, ids):
        terms = counted.get(_stored_form(row))
        by_thread[row.thread][row.seq] = _count_terms(row) if terms is None else terms
    for thread, documents in by_thread.items():
        postings.add(tx, HISTORY, thread, {seq: terms for seq, terms in documents.items() if terms})
        tx.execute(_INDEXED, {"of": thread, "indexed": max(documents)})


def _match(
    tx: Tx, stretches: Sequence[Stretch], terms: list[int], beside: Thread | None, newest: int | None = None
) -> Matches:
    if beside and beside.owner:
        corpora = [search.histories_of(beside.owner, beside.project, without=beside.id)]
    else:
        corpora = [search.history_of(stretch.thread.id) for stretch in stretches]
    return search.ask(tx, corpora, terms, per_term=newest)()


def ranked(
    tx: Tx,
    stretches: Sequence[Stretch],
    terms: list[int],
    *,
    beside: Thread | None = None,
    newest: int | None = None,
    least_score: float = 0,
    most: int | None = None,
    without: Collection[str] = (),
) -> Iterator[HistoryMatch]:
    """Best first, with its BM25 score. Only as much is read as the caller takes.

    `beside` says that the stretches are that thread's `other_threads`, which one query can then search.
    Only the `most` best matches are looked at, and messages with an id in `without` are passed over.
    """
    matches = _match(tx, stretches, terms, beside, newest)
    matches = matches.only(matches.keyword >= least_score)
    order = matches.best_first(matches.scores())[:most]
    places = list(zip(matches.corpus[order].tolist(), matches.doc[order].tolist(), strict=True))
    scores = matches.keyword[order].tolist()
    for position, name, item in _load(tx, stretches, places, without):
        yield HistoryMatch(name, item, score=scores[position], terms=terms)


def literal(
    tx: Tx, stretches: Sequence[Stretch], query: str, *, beside: Thread | None = None
) -> Iterator[HistoryMatch]:
    """Newest first, ignoring case. A query with a whole word inside it uses the index; any other reads the threads."""
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    if word := max(_WHOLE_WORD.findall(query), key=len, default=""):
        matches = _match(tx, stretches, [keywords.term(word.lower())], beside)
        places = list(zip(matches.corpus.tolist(), matches.doc.tolist(), strict=True))[::-1]
        candidates = ((name, item) for _, name, item in _load(tx, stretches, places))
    else:
        candidates = ((stretch.thread.name, item) for stretch in stretches for item in _backwards(tx, stretch))
    for name, item in candidates:
        if found := pattern.search(searched_text(item)):
            yield HistoryMatch(name, item, found.start())


def _backwards(tx: Tx, stretch: Stretch) -> Iterator[Item]:
    for stop in range(stretch.stop, stretch.start, -_PAGE):
        yield from store.read(tx, stretch.thread.id, stretch.chain, max(stop - _PAGE, stretch.start), stop)[::-1]


def _load(
    tx: Tx, stretches: Sequence[Stretch], places: Sequence[tuple[int, int]], without: Collection[str] = ()
) -> Iterator[tuple[int, str, Item]]:
    """Read the messages, named by thread and seq, that stand in the stretches. Each page takes one round trip.

    Give the position of each among `places`, and the name of its thread.
    """
    by_id = {stretch.thread.id: stretch for stretch in stretches}
    start = 0
    while page := places[start : start + min(start + 8, _PAGE)]:
        seqs = defaultdict(list)
        for thread, seq in page:
            if thread in by_id:
                seqs[thread].append(seq)
        results = [tx.execute(_PLACED, {"thread": thread, "seqs": its}) for thread, its in seqs.items()]
        rows = {
            (row.thread, row.seq): row
            for result in results
            for row in result.all()
            if by_id[row.thread].holds(row.branch, row.depth) and row.id not in without
        }
        for position, place in enumerate(page, start):
            if row := rows.get(place):
                yield position, by_id[row.thread].thread.name, _item(row.depth, row)
        start += len(page)


def _densest(text: str, terms: set[int], width: int = 120) -> int:
    """Where the line-sized window with the most of the terms begins."""
    if len(text) <= 2 * width:
        return 0
    starts = range(0, min(len(text), _MOST_SCANNED), width)
    windows = [keywords.words(text[start : start + width + 30]) for start in starts]
    wanted = {word: term for word in set().union(*windows) if (term := keywords.term(word)) in terms}
    counts = [len({wanted[word] for word in wanted.keys() & window}) for window in windows]
    return starts[counts.index(max(counts))]
