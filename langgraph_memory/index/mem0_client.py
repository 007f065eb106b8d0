"""The user's own `mem0.Memory`: its store, embedder and LLM, and nothing of its history or its rows."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from langgraph_memory.errors import InvalidInputError, StorageError
from langgraph_memory.index.qdrant import scroll
from langgraph_memory.index.store import Match, Point, Store, Vector, read

if TYPE_CHECKING:
    from mem0 import Memory

_WAIT_SECONDS = 5
_locks: "weakref.WeakKeyDictionary[Any, threading.Lock]" = weakref.WeakKeyDictionary()


class Mem0Client:
    def __init__(self, memory: "Memory") -> None:
        if not all(hasattr(memory, part) for part in ("vector_store", "embedding_model", "llm")):
            raise InvalidInputError("invalid_option", f"mem0 must be a mem0.Memory; got {type(memory).__name__}.")
        self.memory = memory
        self._lock = _locks.setdefault(memory, threading.Lock())

    @property
    def instructions(self) -> str | None:
        return getattr(self.memory, "custom_instructions", None)

    def chat(self, system: str, user: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        reply = self.memory.llm.generate_response(messages=messages, response_format={"type": "json_object"})
        if isinstance(reply, list):
            return "".join(block if isinstance(block, str) else block.get("text", "") for block in reply)
        return reply if isinstance(reply, str) else ""

    @contextmanager
    def store(self) -> Iterator[Any]:
        """Its vector store, for one caller at a time: the embedded ones lose concurrent writes."""
        if not self._lock.acquire(timeout=_WAIT_SECONDS):
            raise StorageError("index_unavailable", "Mem0's vector store is stuck in an earlier call.")
        try:
            yield self.memory.vector_store
        finally:
            self._lock.release()

    def rows(self, user_id: str) -> list[Any]:
        """Every row of one Mem0 user. Its stores cannot page, and take `*` for everyone."""
        limit = 1_000
        while True:
            with self.store() as store:
                found = store.list(filters={"user_id": user_id}, top_k=limit)
            rows = found[0] if found and isinstance(found[0], list | tuple) else found or []
            if len(rows) < limit:
                return [row for row in rows if (row.payload or {}).get("user_id") == user_id]
            limit *= 8


class Mem0Store(Store):
    kind = "mem0"

    def __init__(self, client: Mem0Client) -> None:
        self._client = client
        self._name = ""

    def open(self, name: str, size: int) -> bool:
        self._name = name
        return False

    def put(self, points: Sequence[Point]) -> None:
        with self._client.store() as store:
            if not _is_qdrant(store):  # others may refuse a repeated id
                _delete(store, [point.id for point in points])
            store.insert(
                vectors=[point.vector for point in points],
                ids=[point.id for point in points],
                payloads=[point.payload for point in points],
            )

    def drop(self, ids: Sequence[str]) -> None:
        with self._client.store() as store:
            _delete(store, ids)

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        with self._client.store() as store:
            rows = store.search(query="", vectors=vector, top_k=limit, filters={"user_id": scope})
        return [read(row.id, row.payload, row.score or 0.0) for row in rows]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        with self._client.store() as store:
            if _is_qdrant(store):
                rows = scroll(store.client, store.collection_name)
                return iter([row for row in rows if row.scope.startswith(self._name)])
        return (read(row.id, row.payload) for scope in scopes for row in self._client.rows(scope))


def _is_qdrant(store: Any) -> bool:
    return hasattr(getattr(store, "client", None), "query_points")


def _delete(store: Any, ids: Sequence[str]) -> None:
    for id_ in ids:
        if store.get(vector_id=id_) is not None:
            store.delete(vector_id=id_)
