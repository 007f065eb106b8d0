"""A Qdrant server, through `qdrant-client`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langgraph_memory.index.stores.base import PAGE, Match, Point, Store, Vector, read
from langgraph_memory.waiting import ForkSafeLock


class QdrantStore(Store):
    """A collection of our own.

    `timeout` gives the seconds to wait for a server. It is called on connecting, when the memory's options are all set.
    """

    kind = "qdrant"

    def __init__(self, url: str, timeout: Callable[[], float]) -> None:
        self._url = url
        self._timeout = timeout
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

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[str]:
        from qdrant_client.models import FieldCondition, Filter, MatchValue

        within = Filter(must=[FieldCondition(key="user_id", match=MatchValue(value=scope))])
        found = self._client.query_points(self._name, vector, query_filter=within, limit=limit)
        return [str(row.id) for row in found.points]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        return scroll(self._client, self._name)

    def close(self) -> None:
        with self._opening:
            if self._client is not None:
                self._client.close()
            self._client = self._opened = None

    def _connect(self) -> Any:
        from qdrant_client import QdrantClient

        return QdrantClient(self._url, timeout=math.ceil(self._timeout()), check_compatibility=False)


def scroll(client: Any, collection: str) -> Iterator[Match]:
    """Every row of a collection, checked against its vector."""
    offset = None
    while True:
        page, offset = client.scroll(collection, limit=PAGE, offset=offset, with_vectors=True)
        for row in page:
            yield read(row.id, row.payload, vector=row.vector.get("") if isinstance(row.vector, dict) else row.vector)
        if offset is None:
            return
