"""Writing messages to history and reading them back."""

import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from sqlalchemy import BindParameter, and_, bindparam, func, select, update

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.messages import Item, encode
from langgraph_memory.db import Tx, batches, threads, upsert
from langgraph_memory.db.driver import Reply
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
_LAST = select(func.max(_M.seq)).where(_M.thread == _THREAD)
_ADD_MESSAGE, _ADD_ENTRY = upsert(messages, omit=["shown"]), upsert(entries)
_ENDS = select(
    *(select(func.max(column)).where(_M.thread == threads.NAMED).scalar_subquery() for column in (_M.seq, _M.origin)),
    select(func.max(_E.depth)).where(_E.thread == threads.NAMED, _E.branch == bindparam("branch")).scalar_subquery(),
)
_KNOWN_BY_NAME = select(_M.digest, _M.seq).where(_M.thread == threads.NAMED, _NAMED[1])
_USUALLY_NEW = 6  # messages at the end of a state


class Ends:
    """Where a thread's history ends. It is asked for with the thread's row, and so costs no round trip.

    `branch` and `latest` are guesses at the branch that will grow and at its new messages. If they are wrong, `append`
    reads what it needs.
    """

    def __init__(self, tx: Tx, name: str, branch: int, latest: Sequence[BaseMessage]) -> None:
        self._branch, self._ids = branch, {message.id for message in latest[-_USUALLY_NEW:] if message.id}
        self._ends = tx.ask(_ENDS, {"name": name, "branch": branch})
        self._known = tx.ask(_KNOWN_BY_NAME, {"name": name, "ids": list(self._ids)})

    @property
    def has_foreign(self) -> bool:
        """Whether any of the thread's messages was said in another."""
        return bool(self._ends.rows[0][1])

    def only_extends(self, chain: Chain, items: Sequence[Item]) -> bool:
        """Whether these are certainly new messages, and nothing follows `chain` on its last branch."""
        if (chain.branch, chain.depth - 1) != (self._branch, self._ends.rows[0][2]):
            return False
        stored = {digest for digest, _ in self._known.rows}
        return all(item.id in self._ids and item.digest not in stored for item in items)

    @property
    def last(self) -> Reply:
        """A reply whose first value is the highest seq."""
        return self._ends


def digests(tx: Tx, thread: int, chain: Chain, start: int, stop: int) -> list[int]:
    return [row[0] for reply in _ask_digests(tx, thread, chain, start, stop) for row in reply.rows]


def _ask_digests(tx: Tx, thread: int, chain: Chain, start: int, stop: int) -> list[Reply]:
    spans = chain.spans(start, stop)
    return [tx.ask(_DIGESTS, {"thread": thread, "branch": run, "start": at, "stop": end}) for run, at, end in spans]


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


def load(tx: Tx, thread: int, places: dict[int, int]) -> list[Item]:
    """The messages with these seqs, at these depths, in the order given."""
    rows = {
        row.seq: row for batch in batches(places) for row in tx.execute(_ROWS, {"thread": thread, "seqs": batch}).all()
    }
    return [_item(depth, rows[seq]) for seq, depth in places.items() if seq in rows]


def by_id(tx: Tx, thread: int, chain: Chain, ids: Collection[str]) -> dict[str, Item]:
    """The messages on `chain` that have these ids."""
    places = depths(tx, thread, chain, known(tx, thread, ids).values())
    return {item.id: item for item in load(tx, thread, places)}


def known(tx: Tx, thread: int, ids: Collection[str]) -> dict[int, int]:
    """The seq of each stored version of these messages, by digest."""
    return {
        row.digest: row.seq for batch in batches(ids) for row in tx.execute(_KNOWN, {"thread": thread, "ids": batch})
    }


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


def keep(tx: Tx, thread: int, items: Sequence[Item]) -> list[int]:
    """Store the messages that are not stored yet, and give each one's seq."""
    last = tx.ask(_LAST, {"thread": thread})
    return _keep(tx, thread, items, known(tx, thread, [item.id for item in items]), last)


def _keep(tx: Tx, thread: int, items: Sequence[Item], seqs: dict[int, int], last: Reply) -> list[int]:
    if new := {item.digest: item for item in items if item.digest not in seqs}:
        now = time.time()
        seqs = seqs | {digest: seq for seq, digest in enumerate(new, (last.rows[0][0] or 0) + 1)}
        rows = [
            {
                "thread": thread,
                "seq": seqs[item.digest],
                "id": item.id,
                "digest": item.digest,
                "role": item.role,
                "turn": item.turn,
                "origin": item.origin,
                "refs": item.refs or None,
                "at": item.at or now,
                "prefix": item.prefix,
                "body": encode(item.message),
            }
            for item in new.values()
        ]
        tx.run(_ADD_MESSAGE, *rows)
    return [seqs[item.digest] for item in items]


def follow(tx: Tx, thread: int, chain: Chain, items: Sequence[Item], hint: Chain) -> Chain:
    """The chain that continues `chain` with `items`, made if it is new. `hint` probably shares most of it."""
    base = chain.depth
    if hint.common(chain) == base:
        chain = hint.prefix(base + _matching(digests(tx, thread, hint, base, base + len(items)), items))
    return append(tx, thread, chain, items[chain.depth - base :])


def append(tx: Tx, thread: int, chain: Chain, items: Sequence[Item], ends: Ends | None = None) -> Chain:
    """Continue `chain`, along entries that exist (a retry, a replay) and then with new ones."""
    if not items:
        return chain
    if ends and ends.only_extends(chain, items):
        return _extend(tx, thread, chain, chain.branch, items, _keep(tx, thread, items, {}, ends.last))
    given, last = chain, tx.ask(_LAST, {"thread": thread})
    following = _ask_following(tx, thread, chain)
    seqs = known(tx, thread, [item.id for item in items])
    while items and (seq := seqs.get(items[0].digest)):
        places = tx.execute(_PLACES, {"thread": thread, "seqs": [seq]}).all()
        child = next((place for place in places if (place.parent, place.depth) == (chain.branch, chain.depth)), None)
        if child is None:
            break
        ahead = chain.extend(child.branch, chain.depth + len(items))
        count = _matching(digests(tx, thread, ahead, chain.depth, ahead.depth), items)
        chain, items = ahead.prefix(chain.depth + count), items[count:]
    if not items:
        return chain
    following = following if chain is given else _ask_following(tx, thread, chain)
    is_tip = chain.depth and not following[0].rows
    branch = chain.branch if is_tip else secrets.randbits(48) + 1
    return _extend(tx, thread, chain, branch, items, _keep(tx, thread, items, seqs, last))


def _extend(tx: Tx, thread: int, chain: Chain, branch: int, items: Sequence[Item], seqs: list[int]) -> Chain:
    rows = [
        {
            "thread": thread,
            "branch": branch,
            "depth": depth,
            "parent": chain.branch if depth == chain.depth else branch,
            "seq": seq,
            "digest": item.digest,
        }
        for depth, (item, seq) in enumerate(zip(items, seqs, strict=True), chain.depth)
    ]
    tx.run(_ADD_ENTRY, *rows)
    return chain.extend(branch, chain.depth + len(items))


def _ask_following(tx: Tx, thread: int, chain: Chain) -> list[Reply]:
    """Ask for the entry that follows `chain` on its last branch. If there is one, new messages need a new branch."""
    return _ask_digests(tx, thread, chain.extend(chain.branch, chain.depth + 1), chain.depth, chain.depth + 1)


def _matching(stored: list[int], items: Sequence[Item]) -> int:
    pairs = enumerate(zip(stored, items, strict=False))
    return next((at for at, (digest, item) in pairs if digest != item.digest), min(len(stored), len(items)))
