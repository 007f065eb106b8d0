"""Adding messages to a thread's history. Working out the new rows only reads, so they can be written later."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from sqlalchemy import bindparam, func, select

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import store
from langgraph_memory.context.messages import Item, encode
from langgraph_memory.dates.clock import read_local_time
from langgraph_memory.db import Tx, threads, upsert
from langgraph_memory.db.schema.history import entries, messages

_E, _M = entries.c, messages.c
_ADD_MESSAGE = upsert(messages, omit=["shown"])
_ADD_ENTRY = upsert(entries)
_ENDS = select(
    *(select(func.max(column)).where(_M.thread == threads.NAMED).scalar_subquery() for column in (_M.seq, _M.origin)),
    select(func.max(_E.depth)).where(_E.thread == threads.NAMED, _E.branch == bindparam("branch")).scalar_subquery(),
)
_KNOWN_BY_NAME = select(_M.digest, _M.seq).where(
    _M.thread == threads.NAMED, _M.id.in_(bindparam("ids", expanding=True))
)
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
    def last_seq(self) -> int:
        return self._ends.rows[0][0] or 0


class Additions:
    """New messages and entries for one thread, whose highest seq is `last_seq`.

    They are right only while nothing else is added, so the caller holds the thread or checks its `revision`.
    """

    def __init__(self, thread: int, last_seq: int) -> None:
        self._thread = thread
        self._last_seq = last_seq
        self._messages: dict[int, dict[str, Any]] = {}  # by digest
        self._entries: list[dict[str, Any]] = []

    def __bool__(self) -> bool:
        return bool(self._messages or self._entries)

    def write(self, tx: Tx) -> None:
        if self:
            now = read_local_time(tx.clock).timestamp()
            tx.run(_ADD_MESSAGE, *(row | {"at": row["at"] or now} for row in self._messages.values()))
            tx.run(_ADD_ENTRY, *self._entries)
            threads.raise_revision(tx, self._thread)

    def clear(self) -> None:
        self._messages.clear()
        self._entries.clear()

    def keep(self, tx: Tx, items: Sequence[Item]) -> list[int]:
        """Add the messages that are not stored yet, outside any chain, and return each one's seq."""
        return self._number(items, store.known(tx, self._thread, [item.id for item in items]))

    def follow(self, tx: Tx, chain: Chain, items: Sequence[Item], hint: Chain) -> Chain:
        """The chain that continues `chain` with `items`, made if it is new. `hint` probably shares most of it."""
        base = chain.depth
        if hint.common(chain) == base:
            stored = store.digests(tx, self._thread, hint, base, base + len(items))
            chain = hint.prefix(base + _count_matching(stored, items))
        return self.append(tx, chain, items[chain.depth - base :])

    def append(self, tx: Tx, chain: Chain, items: Sequence[Item], ends: Ends | None = None) -> Chain:
        """Continue `chain`, along entries that exist (a retry, a replay) and then with new ones."""
        if not items:
            return chain
        if ends and ends.only_extends(chain, items):
            return self._extend(chain, chain.branch, items, {})
        seqs = store.known(tx, self._thread, [item.id for item in items])
        while items and (seq := seqs.get(items[0].digest)):
            places = store.places_of(tx, self._thread, seq)
            children = [place for place in places if (place.parent, place.depth) == (chain.branch, chain.depth)]
            if not children:
                break
            ahead = chain.extend(children[0].branch, chain.depth + len(items))
            count = _count_matching(store.digests(tx, self._thread, ahead, chain.depth, ahead.depth), items)
            chain = ahead.prefix(chain.depth + count)
            items = items[count:]
        if not items:
            return chain
        branch = chain.branch if self._is_tip(tx, chain) else secrets.randbits(48) + 1
        return self._extend(chain, branch, items, seqs)

    def _is_tip(self, tx: Tx, chain: Chain) -> bool:
        """Whether nothing follows `chain` on its last branch. Otherwise new messages need a new branch."""
        one_more = chain.extend(chain.branch, chain.depth + 1)
        return chain.depth > 0 and not store.digests(tx, self._thread, one_more, chain.depth, one_more.depth)

    def _extend(self, chain: Chain, branch: int, items: Sequence[Item], stored: dict[int, int]) -> Chain:
        parent = chain.branch
        for depth, (item, seq) in enumerate(zip(items, self._number(items, stored), strict=True), chain.depth):
            place = {"thread": self._thread, "branch": branch, "depth": depth, "parent": parent}
            self._entries.append({**place, "seq": seq, "digest": item.digest})
            parent = branch
        return chain.extend(branch, chain.depth + len(items))

    def _number(self, items: Sequence[Item], stored: dict[int, int]) -> list[int]:
        """Each item's seq. `stored` has those of the stored ones by digest, and the others get a row."""
        for item in items:
            if item.digest not in stored and item.digest not in self._messages:
                self._last_seq += 1
                self._messages[item.digest] = {
                    "thread": self._thread,
                    "seq": self._last_seq,
                    "id": item.id,
                    "digest": item.digest,
                    "role": item.role,
                    "turn": item.turn,
                    "origin": item.origin,
                    "refs": item.refs or None,
                    "at": item.at,
                    "prefix": item.prefix,
                    "body": encode(item.message),
                }
        return [stored.get(item.digest) or self._messages[item.digest]["seq"] for item in items]

    def list_requests(self) -> dict[str, dict[str, Any]]:
        """The rows of the user's new messages, by id."""
        return {row["id"]: row for row in self._messages.values() if row["role"] == "user"}

    def has_any(self, ids: Collection[str]) -> bool:
        return any(row["id"] in ids for row in self._messages.values())


def keep(tx: Tx, thread: int, items: Sequence[Item]) -> None:
    """Store messages outside any chain, now. The caller holds the thread."""
    additions = Additions(thread, store.last_seq(tx, thread))
    additions.keep(tx, items)
    additions.write(tx)


def append(tx: Tx, thread: int, chain: Chain, items: Sequence[Item]) -> Chain:
    """Continue a chain, now. The caller holds the thread."""
    additions = Additions(thread, store.last_seq(tx, thread))
    longer = additions.append(tx, chain, items)
    additions.write(tx)
    return longer


def _count_matching(stored: list[int], items: Sequence[Item]) -> int:
    pairs = enumerate(zip(stored, items, strict=False))
    return next((at for at, (digest, item) in pairs if digest != item.digest), min(len(stored), len(items)))
