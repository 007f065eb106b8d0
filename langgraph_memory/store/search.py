"""Searching by a query, and giving vectors to the items that lack them.

An item's hashed words and vectors are in its own row, so they are written and erased with it. A process keeps those of
the prefixes that it has searched lately, and each search first checks them against the stamps in the database.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from langgraph.store.base import SearchOp
from sqlalchemy import bindparam, func, select, update

from langgraph_memory.background import report
from langgraph_memory.budgets import Payer
from langgraph_memory.db import Database, Tx, batches, keywords
from langgraph_memory.db.schema.store import items as table
from langgraph_memory.errors import BudgetExceededError, ProviderError, StorageError
from langgraph_memory.index import Embedder, Vector
from langgraph_memory.store import indexing, items
from langgraph_memory.store.filters import Filter
from langgraph_memory.store.items import Row
from langgraph_memory.waiting import after_fork

if TYPE_CHECKING:
    from langgraph_memory.store.ranking import Corpus

CACHE_BYTES = 128_000_000
CATCH_UP = 64  # how many items one search embeds at most
_PAUSE_SECONDS = 60
_BEHIND = "Some items are found by keyword alone, until later searches or reindex() have embedded them."

_INDEXED = table.c.stamp.is_not(None)
_TOTALS = select(func.count(table.c.stamp), func.coalesce(func.sum(table.c.stamp), 0)).where(*items.UNDER)
_STAMPS = select(table.c.id, table.c.stamp).where(*items.UNDER, _INDEXED)
_ENTRIES = select(table.c.id, table.c.stamp, table.c.embedder, table.c.terms, table.c.vectors)
_ENTRIES = _ENTRIES.where(items.AMONG, _INDEXED)
_SOURCES = select(table.c.id, table.c.stamp, table.c.value, table.c.fields).where(items.AMONG, _INDEXED)
_UNCHANGED = update(table).where(table.c.id == bindparam("item"), table.c.stamp == bindparam("was"))


class Searcher:
    """Answers the queries of one store. Thread-safe."""

    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db = db
        self._embedder = embedder
        self._cache: dict[tuple[str, ...], Corpus] = {}  # the least recently used comes first
        self._cached_bytes = 0
        self._lock = threading.Lock()
        self._paused_until = 0.0
        after_fork(self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def search(self, op: SearchOp, wanted: Filter, payer: Payer) -> list[tuple[Row, float]]:
        prefix, query = tuple(op.namespace_prefix), (op.query or "")[: indexing.EMBEDDED_CHARS]
        if not op.limit or (prefix not in self._cache and not self._db.read(lambda tx: _totals(tx, prefix))[0]):
            return []
        terms, vector = indexing.short(keywords.query_terms(query)), self._query_vector(query, payer)
        tag = None if vector is None else indexing.tag(self._embedder, vector)

        def work(tx: Tx) -> tuple[list[tuple[Row, float]], list[str]]:
            corpus, scores = self._corpus(tx, prefix, tag), {}

            def ids() -> Iterator[str]:
                for id_, score in corpus.ranked(terms, vector):
                    scores[id_] = score
                    yield id_

            page = items.page_of(items.passing(tx, ids(), wanted, op.offset + op.limit), op.offset, op.limit)
            return [(row, scores[row.id]) for row in page], corpus.unembedded()

        found, behind = self._db.read(work)
        return self._db.read(work)[0] if tag and behind and self._catch_up(behind, payer) else found

    def _query_vector(self, query: str, payer: Payer) -> Vector | None:
        try:
            return indexing.unit(self._embedder.embed([query.strip() or "-"], payer, query=True)[0])
        except (ProviderError, BudgetExceededError) as error:
            report("store", error, "The items were searched by keyword alone.")
            return None

    def _catch_up(self, behind: list[str], payer: Payer) -> bool:
        """Embed some of these items, and say whether that was done."""
        if time.monotonic() < self._paused_until:
            return False
        try:
            self._embed(behind[:CATCH_UP], payer)
        except (ProviderError, BudgetExceededError, StorageError) as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            report("store", error, _BEHIND)
            return False
        if len(behind) > CATCH_UP:
            report("store", StorageError("index_behind", "The index is catching up."), _BEHIND)
        return True

    def reindex(self, progress: Callable[[int, int], object] | None) -> int:
        ids = self._db.read(lambda tx: tx.execute(select(table.c.id).where(_INDEXED)).scalars().all())
        done = 0
        for batch in batches(ids, CATCH_UP):
            self._embed(batch, Payer())
            done += len(batch)
            if progress:
                progress(done, len(ids))
        return done

    def _embed(self, ids: Sequence[str], payer: Payer) -> None:
        """Give these items new vectors. One that is rewritten or erased meanwhile is left as it then is."""
        rows = self._db.read(lambda tx: tx.execute(_SOURCES.order_by(table.c.id), {"ids": ids}).all())
        texts = [indexing.texts_of(json.loads(row.value), row.fields) for row in rows]
        changes = [
            {"item": row.id, "was": row.stamp, "stamp": indexing.new_stamp(), **made._asdict()}
            for row, made in zip(rows, indexing.embed(self._embedder, texts, payer), strict=True)
        ]
        self._db.write(lambda tx: tx.execute_each(_UNCHANGED, changes))

    def _corpus(self, tx: Tx, prefix: tuple[str, ...], tag: str | None) -> "Corpus":
        """The corpus of a prefix as this transaction sees it. Only what has changed is read."""
        from langgraph_memory.store.ranking import Corpus, Entry  # NumPy is slow to import

        corpus = self._cache.get(prefix)
        if corpus is None or tag not in (None, corpus.tag):
            corpus = Corpus(tag)
        if _totals(tx, prefix) != (len(corpus.stamps), sum(corpus.stamps.values())):
            stored = tx.rows(_STAMPS, items.bounds(prefix))
            keep = {id_ for id_, stamp in stored if corpus.stamps.get(id_) == stamp}
            pages = batches(id_ for id_, _ in stored if id_ not in keep)
            added = [Entry._make(row) for page in pages for row in tx.execute(_ENTRIES, {"ids": page}).all()]
            corpus = corpus.changed(keep, added)
        with self._lock:
            if old := self._cache.pop(prefix, None):
                self._cached_bytes -= old.size
            while self._cache and self._cached_bytes + corpus.size > CACHE_BYTES:
                self._cached_bytes -= self._cache.pop(next(iter(self._cache))).size
            self._cache[prefix] = corpus
            self._cached_bytes += corpus.size
        return corpus

    def clear(self) -> None:
        with self._lock:
            self._cache, self._cached_bytes = {}, 0


def _totals(tx: Tx, prefix: Sequence[str]) -> tuple[int, int]:
    """The number of indexed items under a prefix, and the sum of their stamps."""
    count, total = tx.rows(_TOTALS, items.bounds(prefix))[0]
    return count, int(total)
