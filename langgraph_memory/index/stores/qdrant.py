"""Qdrant through `qdrant-client`: a server, or its local mode where Edge has no wheel."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from langgraph_memory.index.stores.base import PAGE, Match, Point, Store, Vector, read
from langgraph_memory.waiting import ForkSafeLock


class QdrantStore(Store):
    """A collection of our own. Local mode is not thread-safe, so there the caller holds a lock.

    `timeout` gives the seconds to wait for a server. It is called on connecting, when the memory's options are all set.
    """

    kind = "qdrant"

    def __init__(self, place: str | Path, timeout: Callable[[], float] | None = None) -> None:
        self._place, self._timeout = place, timeout
        self.remote = isinstance(place, str)
        self._client: Any = None
        self._opened: tuple[str, int] | None = None
        self._opening = ForkSafeLock()

    def open(self, name: str, size: int) -> bool:
        from qdrant_client import models

        with self._opening:
            if self._opened == (name, size):
                return False
            client = self._client = self._client or self._connect()
            self._name = name
            exists = client.collection_exists(name)
            if exists and client.get_collection(name).config.params.vectors.size != size:
                client.delete_collection(name)
                exists = False
            if not exists:
                client.create_collection(name, models.VectorParams(size=size, distance=models.Distance.COSINE))
            if isinstance(self._place, str):
                tenant = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
                client.create_payload_index(name, "user_id", tenant)
            self._opened = name, size
            return not exists

    def put(self, points: Sequence[Point]) -> None:
        from qdrant_client.models import PointStruct

        self._client.upsert(
            self._name, [PointStruct(id=point.id, vector=point.vector, payload=point.payload) for point in points]
        )

    def drop(self, ids: Sequence[str]) -> None:
        self._client.delete(self._name, [int(id_) if id_.isdigit() else id_ for id_ in ids])

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        from qdrant_client.models import FieldCondition, Filter, MatchValue

        within = Filter(must=[FieldCondition(key="user_id", match=MatchValue(value=scope))])
        found = self._client.query_points(self._name, vector, query_filter=within, limit=limit)
        return [read(row.id, row.payload, row.score) for row in found.points]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        return scroll(self._client, self._name)

    def purge(self) -> None:
        if isinstance(self._place, Path) and (opened := self._opened):
            self.close()
            for file in self._place.rglob("*.sqlite"):
                with closing(sqlite3.connect(file)) as connection:
                    connection.execute("VACUUM")
            self.open(*opened)

    def close(self) -> None:
        with self._opening:
            if self._client is not None:
                self._client.close()
            self._client = self._opened = None

    def _connect(self) -> Any:
        from qdrant_client import QdrantClient

        if isinstance(self._place, Path):
            return QdrantClient(path=str(self._place), force_disable_check_same_thread=True)
        seconds = math.ceil(self._timeout()) if self._timeout else None
        return QdrantClient(self._place, timeout=seconds, check_compatibility=False)


def scroll(client: Any, collection: str) -> Iterator[Match]:
    """Every row of a collection, checked against its vector."""
    offset = None
    while True:
        page, offset = client.scroll(collection, limit=PAGE, offset=offset, with_vectors=True)
        for row in page:
            yield read(row.id, row.payload, vector=row.vector.get("") if isinstance(row.vector, dict) else row.vector)
        if offset is None:
            return
