"""Calls to the vector store of a user's Mem0 client, with the differences between Mem0's stores evened out."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langgraph_memory.concurrency.forks import ForkSafeLock
from langgraph_memory.errors import StorageError
from langgraph_memory.index.stores.base import Point, Vector, VectorRow
from langgraph_memory.index.stores.limits import RowLimit
from langgraph_memory.index.stores.qdrant import read_point, scroll

_WAIT_SECONDS = 5
_FIRST_LISTING = 1_000
_ROUND = 100  # Stores that cut a list short without an error do so at a multiple of this.
_locks: "weakref.WeakKeyDictionary[Any, ForkSafeLock]" = weakref.WeakKeyDictionary()


class Mem0Rows:
    """A row is as Mem0 returns it, with an `id` and a `payload`."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._lock = _locks.setdefault(client, ForkSafeLock())
        self._list_limit = RowLimit()
        self.search_limit = RowLimit()

    @property
    def store_name(self) -> str:
        return type(self._client.vector_store).__name__

    @property
    def is_qdrant(self) -> bool:
        """Qdrant is the one store whose own client we can use, and so the one that we can page through."""
        return hasattr(getattr(self._client.vector_store, "client", None), "query_points")

    def insert(self, points: Sequence[Point]) -> None:
        ids = [point.id for point in points]
        with self._using() as store:
            if not self.is_qdrant:  # Qdrant replaces a row, but other stores may refuse a repeated id.
                _delete(store, ids)
            store.insert(
                vectors=[point.vector for point in points], ids=ids, payloads=[point.payload for point in points]
            )

    def delete(self, ids: Sequence[str]) -> None:
        with self._using() as store:
            _delete(store, ids)

    def get(self, id_: str) -> Any:
        with self._using() as store:
            return _get(store, id_)

    def search(self, user_id: str, vector: Vector, limit: int) -> list[Any]:
        """The nearest rows of one Mem0 user: `limit` of them, or as many as the store allows."""
        with self._using() as store:
            # FAISS filters only the rows that are nearest among all users', so it has to rank them all.
            everything = getattr(getattr(store, "index", None), "ntotal", None)
            depth = max(limit, everything) if isinstance(everything, int) else limit
            found = self.search_limit.fetch(
                lambda size: store.search(query="", vectors=vector, top_k=size, filters={"user_id": user_id}), depth
            )
        return list(found or ())[:limit]

    def scan_qdrant(self) -> list[VectorRow]:
        with self._using() as store:
            return [
                read_point(row) for row in scroll(store.client, store.collection_name, self._list_limit, None, True)
            ]

    def list_rows(self, user_id: str) -> list[Any]:
        """The rows of one user, as far as the store lists them."""
        if self.is_qdrant:
            with self._using() as store:
                return list(scroll(store.client, store.collection_name, self._list_limit, user_id, False))
        limit = _FIRST_LISTING
        while True:  # Mem0's stores cannot page, so the limit grows until all rows fit.
            with self._using() as store:
                found = self._list_limit.fetch(lambda size: store.list(filters={"user_id": user_id}, top_k=size), limit)
            rows = found[0] if found and isinstance(found[0], list | tuple) else found or []
            if len(rows) < limit:
                return _keep_own(rows, user_id)
            limit *= 8

    def list_every_row(self, user_id: str, size: int) -> list[Any]:
        """All rows of one user, or an error. `size` is the length of the store's vectors.

        A store may cut its list short, or answer a failure with an empty one. So the list is compared with two
        searches from opposite directions. If those meet in the middle, they have seen every row between them.
        """
        listed = {str(row.id): row for row in self.list_rows(user_id)}
        if self.is_qdrant:
            return list(listed.values())
        limit = len(listed) + _FIRST_LISTING
        near = _keep_own(self.search(user_id, [1.0] * size, limit), user_id)
        far = _keep_own(self.search(user_id, [-1.0] * size, limit), user_id)
        searched = {str(row.id): row for row in (*near, *far)}
        have_met = len(searched) < len(near) + len(far) and listed.keys() <= searched.keys()
        is_at_a_limit = bool(listed) and (len(listed) % _ROUND == 0 or len(listed) == self._list_limit.most)
        if have_met or (searched.keys() <= listed.keys() and not is_at_a_limit):
            return list((searched | listed).values())
        raise StorageError(
            "listing_incomplete",
            f"Your Mem0 client's vector store ({self.store_name}) lists {len(listed):,} of this user's memories, and "
            "may hold more. Nothing was adopted. Export them with the store's own tools, and use the import command.",
        )

    @contextmanager
    def _using(self) -> Iterator[Any]:
        """Lend the store to one caller at a time, because Mem0's embedded stores lose concurrent writes."""
        if not self._lock.acquire(timeout=_WAIT_SECONDS):
            raise StorageError("index_unavailable", "Mem0's vector store is stuck in an earlier call.")
        try:
            yield self._client.vector_store
        finally:
            self._lock.release()


def _keep_own(rows: Sequence[Any], user_id: str) -> list[Any]:
    """Mem0 takes the id `*` to mean every user."""
    return [row for row in rows if (row.payload or {}).get("user_id") == user_id]


def _get(store: Any, id_: str) -> Any:
    try:
        return store.get(vector_id=id_)
    except LookupError:  # Valkey's way to say that there is no such row
        return None


def _delete(store: Any, ids: Sequence[str]) -> None:
    for id_ in ids:
        if _get(store, id_) is not None:
            store.delete(vector_id=id_)
