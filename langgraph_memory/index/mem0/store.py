"""The vector store of a user's Mem0 client, as a `Store`."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from langgraph_memory.concurrency import forks, waiting
from langgraph_memory.errors import StorageError
from langgraph_memory.index.mem0.probe import Findings, probe_store
from langgraph_memory.index.mem0.rows import Mem0Rows
from langgraph_memory.index.stores.base import Listing, Point, Store, Vector, VectorRow, read

_REFUSAL_SECONDS = 60  # for how long a store that was refused is not tried again


class Mem0Store(Store):
    """Keeps our rows beside the client's own, which it never changes. Closing the client is left to its owner.

    `timeout` gives the seconds to wait for a write. One that is late keeps the store's lock, so none overtakes it.
    Deleting needs no probe, so that an erasure reaches the rows of a store that is now refused.
    """

    kind = "mem0"

    def __init__(self, client: Any, timeout: Callable[[], float]) -> None:
        self.rows = Mem0Rows(client)
        self._timeout = timeout
        self._name = ""
        self._size = 0
        self._starting = forks.ForkSafeLock()
        self._probe: Future[Findings] | None = None
        self._probe_began = 0.0
        forks.after_fork(self._forget_running_probe)

    def check(self, size: int, seconds: float) -> None:
        self._wait_for_probe(size, seconds)

    def _wait_for_probe(self, size: int, seconds: float) -> Findings:
        with self._starting:
            if self._probe is None or self._needs_another_probe(self._probe):
                self._probe = waiting.start(partial(probe_store, self.rows, size))
                self._probe_began = time.monotonic()
            probe = self._probe
        return probe.result(seconds)

    def _needs_another_probe(self, probe: Future[Findings]) -> bool:
        if not probe.done() or (error := probe.exception()) is None:
            return False
        is_refusal = isinstance(error, StorageError) and error.code == "unsupported_store"
        return not is_refusal or time.monotonic() > self._probe_began + _REFUSAL_SECONDS

    def _forget_running_probe(self) -> None:
        if self._probe and not self._probe.done():
            self._probe = None

    def open(self, name: str, size: int) -> bool:
        self._name = name
        self._size = size
        return False

    def put(self, points: Sequence[Point]) -> None:
        self.check(self._size, self._timeout())
        waiting.within(self._timeout(), partial(self.rows.insert, points))

    def drop(self, ids: Sequence[str]) -> None:
        waiting.within(self._timeout(), partial(self.rows.delete, ids))

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[str]:
        self.check(self._size, self._timeout())
        return [str(row.id) for row in self.rows.search(scope, vector, limit)]

    def list_ids(self, scope: str, most: int) -> Listing:
        if self.rows.is_qdrant:
            return Listing({str(row.id) for row in self.rows.list_rows(scope)}, is_whole=True)
        # A search, since some stores cannot list, and others hide a failure to.
        found = waiting.within(self._timeout(), partial(self.rows.search, scope, [1.0] * self._size, most))
        own = {str(row.id) for row in found if (row.payload or {}).get("user_id") == scope}
        return Listing(own, is_whole=len(found) < min(most, self.rows.search_limit.most))

    def scan(self, scopes: Sequence[str], expected: Collection[str] = ()) -> Iterator[VectorRow]:
        findings = self._wait_for_probe(self._size, self._timeout())
        if self.rows.is_qdrant:
            yield from (row for row in self.rows.scan_qdrant() if row.scope.startswith(self._name))
            return
        found = {str(row.id): row for scope in scopes for row in self.rows.list_rows(scope)}
        found |= {id_: self.rows.get(id_) for id_ in expected if id_ not in found}
        for id_, row in found.items():
            if row is not None:
                yield read(id_, row.payload, has_mark=findings.keeps_mark)
