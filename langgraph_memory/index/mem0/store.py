"""The vector store of a user's Mem0 client, as a `Store`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langgraph_memory.errors import StorageError
from langgraph_memory.index.stores.base import Match, Point, Store, Vector, read
from langgraph_memory.index.stores.qdrant import scroll
from langgraph_memory.waiting import ForkSafeLock, within

_WAIT_SECONDS = 5
_locks: "weakref.WeakKeyDictionary[Any, ForkSafeLock]" = weakref.WeakKeyDictionary()


class Mem0Store(Store):
    """Keeps our rows beside the client's own, which it never changes. Closing the client is left to its owner.

    `timeout` gives the seconds to wait for a write. One that is late keeps the store's lock, so none overtakes it.
    """

    kind = "mem0"

    def __init__(self, client: Any, timeout: Callable[[], float]) -> None:
        self._client, self._timeout = client, timeout
        self._lock = _locks.setdefault(client, ForkSafeLock())
        self._name = ""

    def open(self, name: str, size: int) -> bool:
        self._name = name
        return False

    def put(self, points: Sequence[Point]) -> None:
        within(self._timeout(), lambda: self._put(points))

    def _put(self, points: Sequence[Point]) -> None:
        ids = [point.id for point in points]
        with self._using() as store:
            if not _is_qdrant(store):  # Qdrant replaces a row, but other stores may refuse a repeated id.
                _delete(store, ids)
            store.insert(
                vectors=[point.vector for point in points], ids=ids, payloads=[point.payload for point in points]
            )

    def drop(self, ids: Sequence[str]) -> None:
        within(self._timeout(), lambda: self._drop(ids))

    def _drop(self, ids: Sequence[str]) -> None:
        with self._using() as store:
            _delete(store, ids)

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[str]:
        with self._using() as store:
            # FAISS filters only the rows that are nearest among all users', so it has to rank them all.
            everything = getattr(getattr(store, "index", None), "ntotal", None)
            depth = max(limit, everything) if isinstance(everything, int) else limit
            rows = store.search(query="", vectors=vector, top_k=depth, filters={"user_id": scope})[:limit]
        return [str(row.id) for row in rows]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        with self._using() as store:
            if _is_qdrant(store):
                rows = scroll(store.client, store.collection_name)
                return iter([row for row in rows if row.scope.startswith(self._name)])
        return (read(row.id, row.payload) for scope in scopes for row in self.rows(scope))

    def rows(self, user_id: str) -> list[Any]:
        """Give every row of one Mem0 user, as Mem0 returns it."""
        limit = 1_000
        while True:  # Mem0's stores cannot page, so the limit grows until all rows fit.
            with self._using() as store:
                found = store.list(filters={"user_id": user_id}, top_k=limit)
            rows = found[0] if found and isinstance(found[0], list | tuple) else found or []
            if len(rows) < limit:  # The id is checked again, because Mem0 takes `*` to mean every user.
                return [row for row in rows if (row.payload or {}).get("user_id") == user_id]
            limit *= 8

    @contextmanager
    def _using(self) -> Iterator[Any]:
        """Lend the store to one caller at a time, because Mem0's embedded stores lose concurrent writes."""
        if not self._lock.acquire(timeout=_WAIT_SECONDS):
            raise StorageError("index_unavailable", "Mem0's vector store is stuck in an earlier call.")
        try:
            yield self._client.vector_store
        finally:
            self._lock.release()


def _is_qdrant(store: Any) -> bool:
    return hasattr(getattr(store, "client", None), "query_points")


def _delete(store: Any, ids: Sequence[str]) -> None:
    for id_ in ids:
        if store.get(vector_id=id_) is not None:
            store.delete(vector_id=id_)
