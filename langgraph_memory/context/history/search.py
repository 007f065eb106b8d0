"""Searching history: ranked by keywords, or literally."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import bindparam, select

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import positions, store
from langgraph_memory.context.messages import NOT_SENT, OUR_TOOLS, Item, text_of
from langgraph_memory.db import Database, Tx, keywords, threads
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.core import threads as threads_table
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.threads import Thread
from langgraph_memory.redaction import ERASED

Place = tuple[str, int, str]  # the name of a thread, and the seq and id of a message in it

_UNSEARCHED = ("memory", "note")  # derived text, which must not outlive what it rests on
_M = messages.c
_PENDING = (
    select(_M.seq, _M.role, _M.body, _M.shown)
    .where(_M.thread == bindparam("thread"), _M.seq > bindparam("after"))
    .order_by(_M.seq)
    .limit(500)
)
_ELSEWHERE = (
    select(messages)
    .join(threads_table, threads_table.c.id == _M.thread)
    .where(*(threads_table.c[name] == bindparam(name) for name in ("name", "owner", "project")))
    .where(_M.seq == bindparam("seq"), _M.id == bindparam("id"))
)
_WHOLE_WORD = re.compile(r"(?<=[ -/:-@\[-`{-~])[A-Za-z0-9]+(?=[ -/:-@\[-`{-~])")
_PAGE = 64


@dataclass(frozen=True, slots=True)
class Stretch:
    """[start, stop) of one thread's chain."""

    thread: Thread
    chain: Chain
    start: int
    stop: int


@dataclass(frozen=True, slots=True)
class Match:
    """A message, the name of the thread that holds it, and where in its text the query matches."""

    thread: str
    item: Item
    offset: int
    score: float = 0.0


def searched_text(item: Item) -> str:
    return "" if item.role in _UNSEARCHED else text_of(item.message, without=OUR_TOOLS)


def other_threads(tx: Tx, thread: Thread) -> list[Stretch]:
    """The current branch of each other thread of this user and project, newest first."""
    if thread.owner is None:
        return []
    columns = threads_table.c
    same = (columns.owner == thread.owner, columns.project == thread.project, columns.id != thread.id)
    found = [
        Thread(**row._mapping)
        for row in tx.execute(select(threads_table).where(*same).order_by(columns.id.desc())).all()
    ]
    return [
        Stretch(other, position.head, 0, position.head.depth)
        for other in found
        if (position := positions.main(tx, other.id))
    ]


def elsewhere(tx: Tx, thread: Thread, places: Collection[Place]) -> dict[Place, Item]:
    """Read those of these messages that still stand in threads of this thread's user and project. Depths are unset."""
    owner = {"owner": thread.owner, "project": thread.project}
    asked = {
        place: tx.execute(_ELSEWHERE, {**owner, "name": place[0], "seq": place[1], "id": place[2]}) for place in places
    }
    return {
        place: Item(
            0, decode(row.shown or row.body), row.id, row.digest, row.role, row.turn, row.origin, row.refs, row.at
        )
        for place, result in asked.items()
        for row in result.all()
    }


def catch_up(db: Database, stretches: Sequence[Stretch]) -> None:
    """Index what is new. This waits for the first search, so a thread that never searches never pays."""

    def index_some(tx: Tx, name: str) -> bool:
        threads.lock(tx, name)
        thread = threads.find(tx, name)
        rows = tx.execute(_PENDING, {"thread": thread.id, "after": thread.indexed}).all() if thread else []
        if thread and rows:
            texts = {
                row.seq: text_of(decode(row.shown or row.body), without=OUR_TOOLS)
                for row in rows
                if row.role not in _UNSEARCHED
            }
            keywords.HISTORY.add(
                tx, thread.id, {seq: text for seq, text in texts.items() if not text.startswith((ERASED, NOT_SENT))}
            )
            threads.change(tx, thread, indexed=rows[-1].seq)
        return len(rows) == 500

    def behind(tx: Tx) -> list[str]:
        return [each.thread.name for each in stretches if store.last_seq(tx, each.thread.id) > each.thread.indexed]

    for name in db.read(behind):
        while db.write(lambda tx, name=name: index_some(tx, name)):  # type: ignore[misc]
            pass


def ranked(tx: Tx, stretches: Sequence[Stretch], terms: list[int], *, newest: int | None = None) -> Iterator[Match]:
    """Best first. Only as much is read as the caller takes."""
    scored = [
        (-score, which, -seq)
        for which, stretch in enumerate(stretches)
        for seq, score in keywords.HISTORY.scores(tx, stretch.thread.id, terms, newest=newest).items()
    ]
    order = iter(sorted(scored))
    size = 8
    while batch := list(islice(order, size)):
        items = {
            which: _load(tx, stretches[which], [-seq for _, each, seq in batch if each == which])
            for which in {which for _, which, _ in batch}
        }
        for score, which, seq in batch:
            if item := items[which].get(-seq):
                yield Match(stretches[which].thread.name, item, _densest(searched_text(item), set(terms)), -score)
        size = min(size * 2, _PAGE)


def literal(tx: Tx, stretches: Sequence[Stretch], query: str) -> Iterator[Match]:
    """Newest first, ignoring case. A query with a whole word inside it uses the index; any other reads the thread."""
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    word = max(_WHOLE_WORD.findall(query), key=len, default="")
    for stretch in stretches:
        for items in _candidates(tx, stretch, word.lower()):
            for item in items:
                if found := pattern.search(searched_text(item)):
                    yield Match(stretch.thread.name, item, found.start())


def _candidates(tx: Tx, stretch: Stretch, word: str) -> Iterator[list[Item]]:
    if word:
        seqs = sorted(keywords.HISTORY.scores(tx, stretch.thread.id, [keywords.term(word)]), reverse=True)
        for at in range(0, len(seqs), _PAGE):
            yield list(_load(tx, stretch, seqs[at : at + _PAGE]).values())
    else:
        for stop in range(stretch.stop, stretch.start, -_PAGE):
            yield store.read(tx, stretch.thread.id, stretch.chain, max(stop - _PAGE, stretch.start), stop)[::-1]


def _load(tx: Tx, stretch: Stretch, seqs: list[int]) -> dict[int, Item]:
    depths = store.depths(tx, stretch.thread.id, stretch.chain, seqs)
    places = {seq: depths[seq] for seq in seqs if stretch.start <= depths.get(seq, -1) < stretch.stop}
    return dict(zip(places, store.load(tx, stretch.thread.id, places), strict=True))


def _densest(text: str, terms: set[int], width: int = 120) -> int:
    """Where the line-sized window with the most of the terms begins."""
    if len(text) <= 2 * width:
        return 0
    windows = range(0, min(len(text), 1_000_000), width)
    return max(
        windows, key=lambda at: len(terms.intersection(map(keywords.term, keywords.words(text[at : at + width + 30]))))
    )
