"""Reading messages from history. `additions.py` writes them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from sqlalchemy import BindParameter, and_, bindparam, func, select, update

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.messages import Item, encode
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.history import entries, messages

_E, _M = entries.c, messages.c
_THREAD: BindParameter[int] = bindparam("thread")
_SPAN = (
    _E.thread == _THREAD,
    _E.branch == bindparam("branch"),
    _E.depth >= bindparam("start"),
    _E.depth < bindparam("stop"),
)
_JOINED = entries.join(messages, and_(_M.thread == _E.thread, _M.seq == _E.seq))
_DIGESTS = select(_E.digest).where(*_SPAN).order_by(_E.depth)
_IDENTITIES = select(_M.id, _M.digest).select_from(_JOINED).where(*_SPAN).order_by(_E.depth)
_READ = select(_E.depth, messages).select_from(_JOINED).where(*_SPAN).order_by(_E.depth)
_NAMED = (_M.thread == _THREAD, _M.id.in_(bindparam("ids", expanding=True)))
_KNOWN = select(_M.digest, _M.seq).where(*_NAMED)
_SEQS = select(_M.id, _M.seq).where(*_NAMED).order_by(_M.seq)
_PREFIXES = select(_M.id, _M.prefix, _M.digest).where(*_NAMED).order_by(_M.seq.desc())
_SHOW = (
    update(messages)
    .where(_M.thread == bindparam("of"), _M.id == bindparam("named"), _M.digest == bindparam("hashed"))
    .values(shown=bindparam("form"))
)
_PLACES = select(_E.seq, _E.branch, _E.depth, _E.parent).where(
    _E.thread == _THREAD, _E.seq.in_(bindparam("seqs", expanding=True))
)
_ROWS = select(messages).where(_M.thread == _THREAD, _M.seq.in_(bindparam("seqs", expanding=True)))
# Adding 0 keeps the planner from starting with the entries, which would read the whole thread.
_BY_ID = select(_E.branch, _E.depth, messages).where(*_NAMED, _E.thread == _THREAD, _E.seq == _M.seq + 0)
_LAST = select(func.max(_M.seq)).where(_M.thread == _THREAD)


def digests(tx: Tx, thread: int, chain: Chain, start: int, stop: int) -> list[int]:
    spans = chain.spans(start, stop)
    replies = [tx.ask(_DIGESTS, {"thread": thread, "branch": run, "start": at, "stop": end}) for run, at, end in spans]
    return [row[0] for reply in replies for row in reply.rows]


def identities(tx: Tx, thread: int, chain: Chain, start: int, stop: int) -> list[tuple[str, int]]:
    """The id and digest of each entry of `chain` in [start, stop)."""
    return list(_over(tx, _IDENTITIES, thread, chain, start, stop))


def read(tx: Tx, thread: int, chain: Chain, start: int, stop: int, *, original: bool = False) -> list[Item]:
    """The entries of `chain` in [start, stop). Unless `original`, each is in the form that the model was shown."""
    return [_item(row.depth, row, original) for row in _over(tx, _READ, thread, chain, start, stop)]


def _over(tx: Tx, statement: Any, thread: int, chain: Chain, start: int, stop: int) -> Iterator[Any]:
    for branch, begin, end in chain.spans(start, stop):
        yield from tx.execute(statement, {"thread": thread, "branch": branch, "start": begin, "stop": end}).all()


def _item(depth: int, row: Any, original: bool = False) -> Item:
    message = decode(row.body if original else row.shown or row.body)
    return Item(depth, message, row.id, row.digest, row.role, row.turn, row.origin, row.refs, row.at, row.prefix)


def depths(tx: Tx, thread: int, chain: Chain, seqs: Collection[int]) -> dict[int, int]:
    """Where those of `seqs` that are on `chain` stand."""
    return {
        place.seq: place.depth
        for batch in batches(seqs)
        for place in tx.execute(_PLACES, {"thread": thread, "seqs": batch}).all()
        if chain.holds(place.branch, place.depth)
    }


def places_of(tx: Tx, thread: int, seq: int) -> Sequence[Any]:
    """The `branch`, `depth` and `parent` of each entry for one message."""
    return tx.execute(_PLACES, {"thread": thread, "seqs": [seq]}).all()


def load(tx: Tx, thread: int, places: dict[int, int]) -> list[Item]:
    """The messages with these seqs, at these depths, in the order given."""
    rows = {
        row.seq: row for batch in batches(places) for row in tx.execute(_ROWS, {"thread": thread, "seqs": batch}).all()
    }
    return [_item(depth, rows[seq]) for seq, depth in places.items() if seq in rows]


def by_id(tx: Tx, thread: int, chain: Chain, ids: Collection[str]) -> dict[str, Item]:
    """The messages on `chain` that have these ids."""
    return ask_by_id(tx, thread, chain, ids)()


def ask_by_id(tx: Tx, thread: int, chain: Chain, ids: Collection[str]) -> Callable[[], dict[str, Item]]:
    """Begin `by_id`. If the result is called after the transaction, the query and the commit share a round trip."""
    replies = [tx.ask(_BY_ID, {"thread": thread, "ids": batch}) for batch in batches(ids)]

    def read() -> dict[str, Item]:
        rows = (row for reply in replies for row in reply if chain.holds(row.branch, row.depth))
        return {row.id: _item(row.depth, row) for row in rows}

    return read


def known(tx: Tx, thread: int, ids: Collection[str]) -> dict[int, int]:
    """The seq of each stored version of these messages, by digest."""
    return {
        row.digest: row.seq for batch in batches(ids) for row in tx.execute(_KNOWN, {"thread": thread, "ids": batch})
    }


def latest_seqs(tx: Tx, thread: int, ids: Collection[str]) -> dict[str, int]:
    """The seq of the latest stored version of each of these messages."""
    return {row[0]: row[1] for batch in batches(ids) for row in tx.rows(_SEQS, {"thread": thread, "ids": batch})}


def prefixes(tx: Tx, thread: int, ids: Collection[str]) -> dict[tuple[str, int], int]:
    """By a reply's id and the digest of a prompt that it answered: the digest of that reply as it was first stored."""
    return {
        (row.id, row.prefix): row.digest
        for batch in batches(ids)
        for row in tx.execute(_PREFIXES, {"thread": thread, "ids": batch})
    }


def copies(tx: Tx, thread: int, uids: Collection[str]) -> dict[str, BaseMessage]:
    """The copies that history keeps of these versions of notes. A copy's content is the text, and its name the key."""
    return {item.id: item.message for item in load(tx, thread, dict.fromkeys(known(tx, thread, uids).values(), -1))}


def keep_shown(tx: Tx, thread: int, shown: Sequence[Item]) -> None:
    """Record the form in which stored messages were sent. Each item has the original's id and digest."""
    rows = [{"of": thread, "named": item.id, "hashed": item.digest, "form": encode(item.message)} for item in shown]
    tx.execute_each(_SHOW, rows)


def last_seq(tx: Tx, thread: int) -> int:
    return tx.execute(_LAST, {"thread": thread}).scalar() or 0
