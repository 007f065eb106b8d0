"""Storing each part of a thread's checkpoints only once.

codec.py splits a value into *pieces*. A *blob* is a piece that has a row of its own and a number, so that many
checkpoints can refer to it. A *node* is a piece as it is stored: any part of it may be replaced by a blob's number. A
list of three messages, for example, is stored as the node `(LIST, 1, 2, 3)`.

Two kinds of node exist only in storage. A RUN is a stretch of a long sequence, whose parts are spliced back in place
when it is loaded. A JOIN is a long byte string in chunks, which are concatenated. A keyed hash of each blob's content
shows whether a piece is already stored.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import ormsgpack
from sqlalchemy import ColumnElement, Integer, bindparam, delete, func, literal_column, select

from langgraph_memory.checkpoint import chunks
from langgraph_memory.checkpoint.cache import Cache, Known
from langgraph_memory.checkpoint.codec import JOIN, RUN, SMALL, Codec, Piece, damaged, is_encrypted, main_text
from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.driver import Statement
from langgraph_memory.db.schema.checkpoints import blobs, vaults
from langgraph_memory.db.threads import NAMED, Thread

Node = int | Piece

_FEW, _MANY = 4, 128


def _among(query: Any, column: ColumnElement[Any]) -> dict[int, Statement]:
    """Variants of `query` with IN lists of fixed lengths, so that each is compiled and prepared only once."""
    return {size: query.where(column.in_([bindparam(f"k{slot}") for slot in range(size)])) for size in (_FEW, _MANY)}


_INLINE = 64  # bytes; a shorter value stays in its parent, since a row's keys would take more space
_MINE = blobs.c.thread == bindparam("thread")
_NUMBERED = blobs.c.number.in_(bindparam("numbers", expanding=True))
_TOP = select(func.coalesce(func.max(blobs.c.number), 0)).where(blobs.c.thread == NAMED).scalar_subquery()
_STATE = select(vaults.c.epoch, vaults.c.secret, _TOP).where(vaults.c.thread == NAMED)
_EPOCH = select(vaults.c.epoch).where(vaults.c.thread == NAMED)
_HAS_STATE = _EPOCH.where(vaults.c.epoch == bindparam("epoch"), bindparam("top", type_=Integer) == _TOP)
_HAS_NO_STATE = select(literal_column("1", Integer)).where(~_EPOCH.exists())
_SET_STATE = upsert(vaults, replace=["epoch", "secret"])
_PUT = upsert(blobs, replace=["digest", "data"])
_DATA = select(blobs.c.number, blobs.c.data).where(_MINE)
_SOME = _among(_DATA, blobs.c.number)
_RANGE = _DATA.where(blobs.c.number.between(bindparam("low"), bindparam("high")))
# Adding 0 keeps Postgres from using the primary key, with which it would scan the whole thread while its statistics are
# out of date.
_FIND = _among(select(blobs.c.digest, blobs.c.number).where(blobs.c.thread + 0 == bindparam("thread")), blobs.c.digest)
_NUMBERS = select(blobs.c.number).where(_MINE)
_DELETE = delete(blobs).where(_MINE, _NUMBERED)


class NotCached(Exception):
    """A blob would have to be read from the database."""


class StoreState(NamedTuple):
    """A thread's epoch (see `BlobStore`), the sealed key of its blobs' hashes, and its highest blob number."""

    epoch: int | None = None
    secret: bytes = b""
    top: int = 0


def ask_state(tx: Tx, thread: str) -> Callable[[], StoreState]:
    """Submit the query that a `BlobStore` begins with, so that it shares a round trip with the thread's row."""
    reply = tx.ask(_STATE, {"name": thread})
    return lambda: StoreState(*reply.rows[0]) if reply.rows else StoreState()


def require_state(tx: Tx, thread: Thread, state: StoreState) -> None:
    """Make the transaction fail with `RequirementFailed` unless the thread's blobs are still as `state` says."""
    if state.epoch is None:
        tx.require(_HAS_NO_STATE, {"name": thread.name})
    else:
        tx.require(_HAS_STATE, {"name": thread.name, "epoch": state.epoch, "top": state.top})


class BlobStore:
    """Reads and writes one thread's blobs within one transaction. The cache is updated only after the commit.

    The thread's *epoch* is a random number that is replaced whenever a blob is changed or deleted. A process trusts its
    cached blobs only while the epoch is the one that it cached them under.
    """

    def __init__(
        self,
        tx: Tx,
        thread: Thread,
        codec: Codec,
        cache: Cache,
        *,
        read_only: bool = False,
        state: StoreState | None = None,
    ) -> None:
        self.tx, self.thread, self.codec = tx, thread, codec
        self._cache = cache
        self._key = {"thread": thread.id}
        self._learnt: dict[int, Piece] = {}
        self._rows: dict[int, bytes] = {}
        self._found: dict[Piece, int] = {}
        self._new: dict[Piece, tuple[int, Node]] = {}

        epoch, self._sealed, self._top = state or ask_state(tx, thread.name)()
        if tx.writes and not read_only and (epoch is None or (codec.cipher and not is_encrypted(self._sealed))):
            # A new key also keeps encrypted checkpoints from sharing the blobs that were written in the clear.
            self._sealed = codec.seal(secrets.token_bytes(16))
            epoch = self._new_epoch()
        self._epoch = epoch
        stamp = (epoch, thread.generation, codec.cipher)
        known = cache.get(thread.id)
        # `top` is the highest blob number. Within an epoch it falls only if the database was restored from a backup.
        if known is None or known.stamp != stamp or (tx.writes and known.top > self._top):
            known = Known(stamp, codec.unseal(self._sealed) if self._sealed else b"")
        self._known = known
        # Blobs are numbered from 1, so a cache that has `top` of them has them all.
        self._all_known = not self._top or (known.top == self._top and len(known.contents) == self._top)
        tx.after_commit.append(lambda: cache.keep(thread.id, known, self._learnt))

    @property
    def state(self) -> StoreState:
        return StoreState(self._epoch, self._sealed, self._top)

    def store(self, pieces: Sequence[Piece], replace: Mapping[int, Piece] | None = None) -> list[Node]:
        """Store the parts of `pieces` that are new, and return a node for each piece.

        `replace` maps the numbers of existing blobs to their new content.
        """
        while True:
            # Assume that every piece missing from the cache is new, and check that with one query. If the database
            # already has some of them, lay the pieces out again with their numbers.
            self._new = {}
            nodes = [self._node(piece) for piece in pieces]
            changed = {content: self._layout(content) for content in (replace or {}).values()}
            digests = {self._digest(content): content for content in self._new}
            unsure = [] if self._all_known else [*digests]
            found = {digests[digest]: number for digest, number in self._select(_FIND, unsure)}
            if not found:
                break
            self._found |= found
        rows = [(digest, *self._new[content]) for digest, content in digests.items()]
        rows += [(self._digest(content), number, changed[content]) for number, content in (replace or {}).items()]
        seal = self.codec.seal
        self.tx.run(_PUT, *({**self._key, "digest": d, "number": n, "data": seal(node)} for d, n, node in rows))
        self._top += len(self._new)
        self._found |= {content: number for content, (number, _) in self._new.items()}
        self._learnt |= {number: content for content, number in self._found.items()}
        return nodes

    def _node(self, piece: Piece) -> Node:
        if isinstance(piece, bytes):
            return piece if len(piece) < _INLINE else self._number(piece)
        number = self._known.numbers.get
        parts = [(type(part) is bytes and number(part)) or self._node(part) for part in piece[1:]]
        node = (piece[0], *chunks.fold(parts, self._number))
        return node if len(ormsgpack.packb(node)) < SMALL else self._number(node)

    def _number(self, content: Piece, whole: bool = False) -> int:
        if number := self._known.numbers.get(content) or self._found.get(content):
            return number
        if content not in self._new:
            node = content if whole else self._layout(content)
            self._new[content] = (self._top + len(self._new) + 1, node)
        return self._new[content][0]

    def _layout(self, content: Piece) -> Node:
        """The node to store for a blob. A long text is split from the fields around it, and huge data is chunked."""
        if not isinstance(content, bytes) or len(content) < SMALL:
            return content
        text = main_text(content)
        if not text and len(content) <= chunks.LONGEST_CHUNK:
            return content
        parts = [
            chunk if len(chunk) < SMALL else self._number(chunk, whole=True)
            for section in (content.partition(text) if text else [content])
            for chunk in chunks.cut(section)
        ]
        return (JOIN, *chunks.fold(parts, self._number))

    def _digest(self, content: Piece) -> bytes:
        return hashlib.blake2b(ormsgpack.packb(content), digest_size=16, key=self._known.secret).digest()

    def load(self, nodes: Sequence[Node], *, cached_only: bool = False) -> list[Piece]:
        """The pieces that `nodes` stand for."""
        known, learnt = self._known.contents, self._learnt
        fetched: dict[int, Piece] = {}
        level, seen = list(nodes), set[int]()
        while numbers := references(level) - seen:
            seen |= numbers
            missing = [number for number in numbers if number not in known and number not in learnt]
            if missing and cached_only:
                raise NotCached
            fetched |= self.fetch(missing)
            level = [node for n in numbers if type(node := known.get(n) or learnt.get(n) or fetched[n]) is tuple]

        def resolve(number: int) -> Piece:
            content = learnt.get(number) or fetched[number]
            if type(content) is tuple and content[0] == JOIN:
                content = b"".join(expand(content[1:], keep=False))
            learnt[number] = content
            return content

        def expand(parts: Sequence[Any], keep: bool = True) -> list[Any]:
            pieces: list[Any] = []
            for part in parts:
                if type(part) is int:
                    part = known.get(part) or (resolve(part) if keep else learnt.get(part) or fetched[part])
                if type(part) is bytes:
                    pieces.append(part)
                elif part[0] == RUN:
                    pieces += expand(part[1:], keep)
                elif part[0] == JOIN:
                    pieces.append(b"".join(expand(part[1:], keep=False)))
                else:
                    pieces.append((part[0], *expand(part[1:])))
            return pieces

        return expand(nodes)

    def fetch(self, numbers: Sequence[int]) -> dict[int, Piece]:
        """Read blobs by number, as stored: the numbers inside them are not resolved."""
        rows = self._rows
        if missing := [number for number in numbers if number not in rows]:
            # A message's text is numbered just before the message, so reading a dense range fetches the texts too.
            low, high = min(missing) - 1, max(missing)
            if high - low <= 5 * len(missing):
                rows |= {row[0]: row[1] for row in self.tx.rows(_RANGE, {**self._key, "low": low, "high": high})}
            else:
                rows |= {row[0]: row[1] for row in self._select(_SOME, missing)}
            if not rows.keys() >= set(missing):
                raise damaged("is missing")
        unseal = self.codec.unseal
        return {number: frozen(unseal(rows.pop(number))) for number in numbers}

    def _select(self, queries: Mapping[int, Statement], keys: Sequence[Any]) -> Iterator[Sequence[Any]]:
        for batch in batches(keys, _MANY):
            size = _FEW if len(batch) <= _FEW else _MANY
            slots = {f"k{slot}": batch[slot % len(batch)] for slot in range(size)}
            yield from self.tx.rows(queries[size], self._key | slots)

    def sweep(self, roots: Iterable[Node]) -> None:
        """Delete the blobs that cannot be reached from `roots`."""
        self._rows.clear()
        level, live = list(roots), set[int]()
        while numbers := references(level) - live:
            live |= numbers
            fetched = (self.fetch(batch).values() for batch in batches(sorted(numbers)))
            level = [node for nodes in fetched for node in nodes if isinstance(node, tuple)]
        for batch in batches(set(self.tx.execute(_NUMBERS, self._key).scalars()) - live):
            self.tx.execute(_DELETE, {**self._key, "numbers": batch})
        self.invalidate()

    def invalidate(self) -> None:
        """Make every process drop these blobs from its cache. This object must not store or load afterwards."""
        self._new_epoch()
        self.tx.after_commit.append(lambda: self._cache.forget(self.thread.id))

    def _new_epoch(self) -> int:
        epoch = secrets.randbits(63)
        self.tx.run(_SET_STATE, {**self._key, "epoch": epoch, "secret": self._sealed})
        return epoch


def references(nodes: Sequence[Any]) -> set[int]:
    """The blob numbers that appear directly in `nodes`, without following them."""
    numbers: set[int] = set()
    while nodes:
        numbers.update([node for node in nodes if type(node) is int])
        nodes = [part for node in nodes if type(node) is tuple for part in node[1:]]
    return numbers


def frozen(node: Any) -> Any:
    """Turn the lists in a node that msgpack decoded back into tuples."""
    if type(node) is not list:
        return node
    return tuple(map(frozen, node) if list in map(type, node) else node)
