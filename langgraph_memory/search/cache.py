"""Scanning vectors with NumPy, from a bounded cache that each search checks against the database.

A corpus gets a new stamp with each change. A row of vectors is never changed, and its id is never used again. So when
the stamp differs, the cache drops the rows that are gone and reads only the new ones.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Select, Text, bindparam, cast, func, literal_column, select

from langgraph_memory.arrays import Array, np
from langgraph_memory.concurrency.forks import after_fork
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.core import corpora, embeddings
from langgraph_memory.search.corpora import Corpus, Selector
from langgraph_memory.search.vectors import IS_WANTED, ROWS, Wanted

CACHE_BYTES = 128_000_000
_ENTRY_BYTES = 1_000  # what Python takes for a corpus, apart from the contents of its arrays

_BY_ID = ROWS.where(embeddings.c.id.in_(bindparam("ids", expanding=True)))


class Cosines(NamedTuple):
    """The cosine of each vector of a corpus to a query's, in no particular order."""

    corpus: Array
    doc: Array
    part: Array
    cosine: Array


class Block(NamedTuple):
    """Vectors in memory, as columns. `squares` are the squares of their lengths. A block is never changed."""

    id: Array
    corpus: Array
    doc: Array
    part: Array
    vectors: Array
    squares: Array

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]], size: int) -> "Block":
        """Make a block from rows of `vectors.ROWS`."""
        *numbers, packed = zip(*rows, strict=True) if rows else [()] * 5
        id_, corpus, doc, part = np.array(numbers, np.int64)
        vectors = np.frombuffer(b"".join(packed), np.int8).reshape(-1, size)
        return cls(id_, corpus, doc, part, vectors, np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32))

    @property
    def bytes_taken(self) -> int:
        return _ENTRY_BYTES + sum(column.nbytes for column in self)

    def compare(self, packed: bytes) -> Cosines:
        """The products are whole numbers, so every process gets exactly the same cosines, whatever the rows' order."""
        query = np.frombuffer(packed, np.int8).astype(np.int32)
        products = np.einsum("ij,j->i", self.vectors, query)
        lengths = np.sqrt(self.squares * float(query @ query))
        return Cosines(self.corpus, self.doc, self.part, products / np.maximum(lengths, 1))


class _Entry(NamedTuple):
    stamp: Sequence[int | None]
    block: Block


class VectorCache:
    """The vectors of the corpora that were searched lately, within `CACHE_BYTES`. Thread-safe.

    Attributes:
        generation: Rises whenever the cache is cleared. A search that began earlier may have read erased vectors, so
            what it read is not kept.
    """

    def __init__(self) -> None:
        self.generation = 0
        self._start_afresh()
        after_fork(self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[tuple[Corpus, Wanted], _Entry] = {}  # the least recently used comes first
        self.bytes_taken = 0

    def clear(self) -> None:
        with self._lock:
            self.generation += 1
            self._entries.clear()
            self.bytes_taken = 0

    def ask(self, tx: Tx, corpus: Corpus, wanted: Wanted, size: int, generation: int) -> Callable[[], Block]:
        """Ask for a corpus's vectors as this transaction sees them. Read the answer before the transaction ends."""
        params = {**corpus.params, **wanted._asdict()}
        queries = _queries(corpus.selector, tx.dialect.name)
        cached = self._entries.get((corpus, wanted))
        stamp = tx.ask(queries.stamp, corpus.params)

        def read() -> Block:
            if cached is None:
                block = Block.of(tx.rows(queries.rows, params), size)
            elif cached.stamp == stamp.rows[0]:
                block = cached.block
            else:
                ids = tx.rows(queries.ids, params)[0][0] or ""
                block = _refresh(tx, cached.block, np.fromstring(ids, np.int64, sep=","))
            keep = partial(self._keep, (corpus, wanted), _Entry(stamp.rows[0], block), generation)
            if tx.writes:  # A write may be rolled back, and its ids are then used again.
                tx.after_commit.append(keep)
            else:
                keep()
            return block

        return read

    def _keep(self, key: tuple[Corpus, Wanted], entry: _Entry, generation: int) -> None:
        size = entry.block.bytes_taken
        with self._lock:
            if old := self._entries.pop(key, None):
                self.bytes_taken -= old.block.bytes_taken
            if generation != self.generation or size > CACHE_BYTES or not len(entry.block.id):
                return
            while self.bytes_taken + size > CACHE_BYTES:
                self.bytes_taken -= self._entries.pop(next(iter(self._entries))).block.bytes_taken
            self._entries[key] = entry
            self.bytes_taken += size


def _refresh(tx: Tx, block: Block, ids: Array) -> Block:
    """Give the block that has exactly the rows with these ids."""
    is_kept = np.isin(block.id, ids)
    if not is_kept.all():
        block = Block(*(column[is_kept] for column in block))
    replies = [tx.ask(_BY_ID, {"ids": batch}) for batch in batches(ids[~np.isin(ids, block.id)].tolist())]
    added = Block.of([row for reply in replies for row in reply.rows], block.vectors.shape[1])
    return Block(*(np.concatenate(columns) for columns in zip(block, added, strict=True)))


class _Queries(NamedTuple):
    rows: Select[Any]
    stamp: Select[Any, Any]
    ids: Select[Any]


@cache
def _queries(selector: Selector, dialect: str) -> _Queries:
    wanted = selector.rows_of(embeddings, dialect), IS_WANTED
    join = func.string_agg if dialect == "postgresql" else func.group_concat
    return _Queries(
        rows=ROWS.where(*wanted),
        stamp=select(func.count(), func.sum(corpora.c.stamp)).where(selector.rows_of(corpora, dialect)),
        ids=select(join(cast(embeddings.c.id, Text), literal_column("','"))).where(*wanted),
    )
