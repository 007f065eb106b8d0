"""A Qdrant server, through `qdrant-client`."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from langgraph_memory.concurrency.forks import ForkSafeLock
from langgraph_memory.index.stores.base import PAGE, Listing, Point, Store, Vector, VectorRow, read
from langgraph_memory.index.stores.limits import RowLimit

T = TypeVar("T")


class QdrantStore(Store):
    """A collection of our own.

    `timeout` gives the seconds to wait for a server. It is called on connecting, when the memory's options are all set.
    """

    kind = "qdrant"

    def __init__(self, url: str, timeout: Callable[[], float]) -> None:
        self._url = url
        self._timeout = timeout
        self._client: Any = None
        self._name = ""
        self._size = 0
        self._was_created = False
        self._opening = ForkSafeLock()
        self._limit = RowLimit()

    def open(self, name: str, size: int) -> bool:
        with self._opening:
            if (self._name, self._size) != (name, size):
                self._client = self._client or self._connect()
                self._create_collection(name, size)
                self._name = name
                self._size = size
            was_created = self._was_created
            self._was_created = False
            return was_created

    def _create_collection(self, name: str, size: int) -> None:
        from qdrant_client import models

        client = self._client
        exists = client.collection_exists(name)
        if exists and client.get_collection(name).config.params.vectors.size != size:
            client.delete_collection(name)
            exists = False
        if not exists:
            self._was_created = True
            client.create_collection(name, models.VectorParams(size=size, distance=models.Distance.COSINE))
        tenant = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
        client.create_payload_index(name, "user_id", tenant)

    def _send(self, request: Callable[[], T]) -> T:
        """If the server has lost the collection, make it anew and send again. The next `open` then says so."""
        try:
            return request()
        except Exception:
            if self._client.collection_exists(self._name):
                raise
        with self._opening:
            self._create_collection(self._name, self._size)
        return request()

    def put(self, points: Sequence[Point]) -> None:
        from qdrant_client.models import PointStruct

        rows = [PointStruct(id=point.id, vector=point.vector, payload=point.payload) for point in points]
        self._send(lambda: self._client.upsert(self._name, rows))

    def drop(self, ids: Sequence[str]) -> None:
        self._send(lambda: self._client.delete(self._name, [int(id_) if id_.isdigit() else id_ for id_ in ids]))

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[str]:
        def ask(size: int) -> Any:
            return self._client.query_points(self._name, vector, query_filter=_filter_by_user(scope), limit=size)

        return [str(row.id) for row in self._send(lambda: self._limit.fetch(ask, limit)).points]

    def list_ids(self, scope: str, most: int) -> Listing:
        ids = self._send(lambda: {str(row.id) for row in scroll(self._client, self._name, self._limit, scope, False)})
        return Listing(ids, is_whole=True)

    def scan(self, scopes: Sequence[str], expected: Collection[str] = ()) -> Iterator[VectorRow]:
        def read_all() -> list[VectorRow]:
            return [read_point(row) for row in scroll(self._client, self._name, self._limit, None, True)]

        return iter(self._send(read_all))

    def close(self) -> None:
        with self._opening:
            if self._client is not None:
                self._client.close()
            self._client = None
            self._name = ""

    def _connect(self) -> Any:
        from qdrant_client import QdrantClient

        return QdrantClient(self._url, timeout=math.ceil(self._timeout()), check_compatibility=False)


def scroll(client: Any, collection: str, limit: RowLimit, user_id: str | None, with_vectors: bool) -> Iterator[Any]:
    """Every row of a collection, or of one user or scope in it, a page at a time."""
    within = None if user_id is None else _filter_by_user(user_id)
    offset = None

    def ask(size: int) -> Any:
        return client.scroll(collection, within, limit=size, offset=offset, with_vectors=with_vectors)

    while True:
        page, offset = limit.fetch(ask, PAGE)
        yield from page
        if offset is None:
            return


def read_point(row: Any) -> VectorRow:
    """A row, checked against its vector."""
    return read(row.id, row.payload, vector=row.vector.get("") if isinstance(row.vector, dict) else row.vector)


def _filter_by_user(user_id: str) -> Any:
    from qdrant_client.models import FieldCondition, Filter, MatchValue

    return Filter(must=[FieldCondition(key="user_id", match=MatchValue(value=user_id))])
