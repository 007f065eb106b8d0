"""Searching by a query, and indexing the items that lack keywords or vectors."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from langgraph.store.base import SearchOp
from sqlalchemy import Select, bindparam, exists, select, update

from langgraph_memory import search
from langgraph_memory.arrays import np
from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.db import Database, Tx, batches, unindexing
from langgraph_memory.db.schema.core import ITEMS, corpora, postings
from langgraph_memory.db.schema.store import IS_OLD_FORMAT
from langgraph_memory.db.schema.store import items as table
from langgraph_memory.errors import BudgetExceededError, ProviderError, StorageError
from langgraph_memory.index import Backends
from langgraph_memory.memo import Memo
from langgraph_memory.search import Matches, QueryVector, keywords
from langgraph_memory.search.vectors import pack
from langgraph_memory.store import indexing, items
from langgraph_memory.store.filters import Filter
from langgraph_memory.store.indexing import Embedded, Entry
from langgraph_memory.store.items import ItemRow

CATCH_UP = 64  # how many items one search embeds at most
_PAUSE_SECONDS = 60
_BEHIND = "Some items are found by keyword alone, until later searches or reindex() have embedded them."

_INDEXED = select(table.c.id).where(table.c.stamp.is_not(None))
_ANY_INDEXED = _INDEXED.where(*items.UNDER).limit(1)
_ITS_CORPUS = corpora.c.kind == ITEMS, corpora.c.name == table.c.namespace
_ITS_POSTING = (
    postings.c.kind == ITEMS,
    postings.c.corpus == corpora.c.corpus,
    postings.c.doc == table.c.doc,
)
_INCOMPLETE = _INDEXED.where(table.c.embedder.is_(None) | ~exists().where(*_ITS_CORPUS, *_ITS_POSTING))
_ORPHANS = (
    select(postings.c.corpus, postings.c.doc)
    .where(postings.c.kind == ITEMS, ~exists(_INDEXED.where(table.c.doc == postings.c.doc)))
    .distinct()
)
_OLD_FORMAT = select(table.c.id).where(IS_OLD_FORMAT, *items.UNDER)
_UNEMBEDDED = _INDEXED.where(*items.UNDER, table.c.embedder.is_distinct_from(bindparam("tag")))
_SOURCES = _INDEXED.add_columns(*table.c["stamp", "namespace", "value", "fields", "embedder", "vectors"])
_SOURCES = _SOURCES.where(items.AMONG)
_STAMPS = select(table.c.id, table.c.stamp).where(items.AMONG).order_by(table.c.id).with_for_update()
_MARK_INDEXED = update(table).where(table.c.id == bindparam("item")).values(terms=None, vectors=None)


class _Page(NamedTuple):
    """What one search found. `unembedded` are the ids of the items that have no vectors from this embedder."""

    hits: list[tuple[ItemRow, float]]
    unembedded: list[str]


class Searcher:
    """Answers the queries of one store. Thread-safe."""

    def __init__(self, db: Database, backends: Backends) -> None:
        self._db = db
        self._embedder = backends.embedder
        self._scanner = backends.scanner
        self._stocked = Memo[bool](10_000)  # by its hash, each prefix that was seen to have items
        self._paused_until = 0.0

    def search(self, op: SearchOp, wanted: Filter, payer: Payer) -> list[tuple[ItemRow, float]]:
        bounds = items.bounds(op.namespace_prefix)
        if not op.limit or not self._has_items(bounds):
            return []
        query = (op.query or "")[: indexing.EMBEDDED_CHARS]
        terms = keywords.query_terms(query)
        tag, vector = self._embed_query(query, payer)
        corpus = search.items_between(**bounds)

        def find(tx: Tx) -> _Page:
            matches = search.ask(tx, [corpus], terms, vector)()
            unembedded = []
            if vector and np.isfinite(matches.dense).sum() < matches.postings.docs:
                unembedded = [id_ for (id_,) in tx.rows(_UNEMBEDDED, {**bounds, "tag": tag})]
            scores: dict[int, float] = {}
            rows = items.passing_docs(
                tx, bounds, _best_first(matches, unembedded, scores), wanted, op.offset + op.limit
            )
            hits = [(row, scores[indexing.doc_of(row.id)]) for row in items.page_of(rows, op.offset, op.limit)]
            return _Page(hits, unembedded)

        page = self._db.read(find)
        if page.unembedded and self._catch_up(page.unembedded, payer):
            page = self._db.read(find)
        return page.hits

    def _has_items(self, bounds: dict[str, str]) -> bool:
        """Say whether a prefix may have indexed items, so that no query is embedded in vain. Convert any old ones."""
        key = hash(bounds["low"])
        if key not in self._stocked and self._db.read(lambda tx: tx.rows(_ANY_INDEXED, bounds)):
            self._convert(bounds)
            self._stocked.keep(key, True)
            return True
        return key in self._stocked

    def _embed_query(self, query: str, payer: Payer) -> tuple[str | None, QueryVector | None]:
        try:
            (vector,) = self._embedder.embed([query.strip() or "-"], payer, query=True)
        except (ProviderError, BudgetExceededError) as error:
            report("store", error, "The items were searched by keyword alone.")
            return None, None
        tag = indexing.tag(self._embedder, vector)
        return tag, self._scanner.query(indexing.model_of(tag), pack(vector))

    def embed(self, texts_by_item: Sequence[Sequence[str]], payer: Payer) -> list[Embedded]:
        self._scanner.set_up()
        return indexing.embed(self._embedder, texts_by_item, payer)

    def _catch_up(self, behind: list[str], payer: Payer) -> bool:
        """Embed some of these items, and say whether that was done."""
        if time.monotonic() < self._paused_until:
            return False
        try:
            self._index(behind[:CATCH_UP], payer)
        except (ProviderError, BudgetExceededError, StorageError) as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            report("store", error, _BEHIND)
            return False
        if len(behind) > CATCH_UP:
            report("store", StorageError("index_behind", "The index is catching up."), _BEHIND)
        return True

    def _ids(self, query: Select[Any], params: dict[str, str]) -> list[str]:
        return [id_ for (id_,) in self._db.read(lambda tx: tx.rows(query, params))]

    def _convert(self, bounds: dict[str, str]) -> None:
        """Move the keywords and vectors that an older release kept in items' rows to the search index."""
        for batch in batches(self._ids(_OLD_FORMAT, bounds), CATCH_UP):
            self._index(batch, None)

    def repair(self) -> None:
        """Unindex what is no item, and index each that lacks keywords or vectors. A failing embedder is an event."""
        if orphans := self._db.read(lambda tx: tx.rows(_ORPHANS, {})):
            self._db.write(partial(_unindex, places=orphans))  # If one is put again meanwhile, it is indexed below.
        self._convert(items.bounds(()))
        try:
            for batch in batches(self._ids(_INCOMPLETE, {}), CATCH_UP):
                self._index(batch, Payer())
        except (ProviderError, BudgetExceededError) as error:
            report("store", error, _BEHIND)

    def reindex(self, progress: Callable[[int, int], object] | None) -> int:
        ids = self._ids(_INDEXED, {})
        done = 0
        for batch in batches(ids, CATCH_UP):
            self._index(batch, Payer())
            done += len(batch)
            if progress:
                progress(done, len(ids))
        return done

    def _index(self, ids: Sequence[str], payer: Payer | None) -> None:
        """Index these items anew. With no payer, those of an older format are indexed with the vectors that they have.

        An item that is rewritten or erased meanwhile is left as it then is.
        """
        query = _SOURCES if payer else _SOURCES.where(IS_OLD_FORMAT)
        rows = self._db.read(lambda tx: tx.execute(query, {"ids": ids}).all())
        texts = [indexing.texts_of(json.loads(row.value), row.fields) for row in rows]
        entries = [Entry(row.id, row.namespace, indexing.terms_of(its)) for row, its in zip(rows, texts, strict=True)]
        made = self.embed(texts, payer) if payer else [indexing.from_old_format(row) for row in rows]
        entries = [replace(entry, embedded=embedded) for entry, embedded in zip(entries, made, strict=True)]
        self._db.write(partial(_store_unchanged, entries=entries, stamps={row.id: row.stamp for row in rows}))

    def close(self) -> None:
        self._stocked.clear()
        self._scanner.close()


def _unindex(tx: Tx, places: Sequence[Sequence[int]]) -> None:
    for corpus, doc in places:
        unindexing.remove(tx, ITEMS, corpus, [doc])


def _store_unchanged(tx: Tx, entries: Sequence[Entry], stamps: dict[str, int]) -> None:
    now = {row.id: row.stamp for row in tx.execute(_STAMPS, {"ids": list(stamps)})}
    unchanged = [entry for entry in entries if now.get(entry.id) == stamps[entry.id]]
    tx.execute_each(_MARK_INDEXED, [{"item": entry.id, **entry.columns()} for entry in unchanged])
    indexing.replace(tx, unchanged)


def _best_first(matches: Matches, unembedded: Sequence[str], given: dict[int, float]) -> Iterator[int]:
    """Give the numbers of the items, and note in `given` the score of each. An item with no evidence scores 0."""
    others = np.setdiff1d(np.array([indexing.doc_of(id_) for id_ in unembedded], np.int64), matches.doc)
    docs = np.concatenate([matches.doc, others])
    scores = np.concatenate([matches.scores(), np.zeros(len(others))])
    for place in matches.best_first(scores):
        given[doc := int(docs[place])] = float(scores[place])
        yield doc
