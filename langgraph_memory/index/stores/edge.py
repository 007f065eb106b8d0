"""Qdrant Edge: one shard in a folder. It is not thread-safe, so `EmbeddedStore` holds a lock around each call."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import qdrant_edge as edge

from langgraph_memory.index.stores.base import PAGE, Match, Point, Store, Vector, read


class EdgeStore(Store):
    kind = "embedded"

    def __init__(self, folder: Path) -> None:
        self._path, self._new, self._old = (folder / name for name in ("edge", "edge.new", "edge.old"))

    def open(self, name: str, size: int) -> bool:
        self._size = size
        self._swap()
        if self._path.exists():
            self._shard = edge.EdgeShard.load(str(self._path))
            return False
        self._shard = self._create(self._path)
        return True

    def put(self, points: Sequence[Point]) -> None:
        rows = [edge.Point(point.id, point.vector, point.payload) for point in points]
        self._shard.update(edge.UpdateOperation.upsert_points(rows))

    def drop(self, ids: Sequence[str]) -> None:
        self._shard.update(edge.UpdateOperation.delete_points([int(id_) if id_.isdigit() else id_ for id_ in ids]))

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        within = edge.Filter(must=[edge.FieldCondition("user_id", match=edge.MatchValue(scope))])
        request = edge.SearchRequest(edge.Query.Nearest(vector), limit, filter=within, with_payload=True)
        return [read(row.id, row.payload, row.score) for row in self._shard.search(request)]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        return (read(row.id, row.payload, vector=row.vector) for page in self._pages() for row in page)

    def purge(self) -> None:
        # Edge keeps deleted points in its segments and its log, so the live ones move to a new shard.
        shutil.rmtree(self._new, ignore_errors=True)
        copy = self._create(self._new)
        try:
            for page in self._pages():
                rows = [edge.Point(row.id, row.vector or [], row.payload) for row in page]
                copy.update(edge.UpdateOperation.upsert_points(rows))
            copy.flush()
        finally:
            copy.close()
        self._shard.close()
        self._path.rename(self._old)
        self.open("", self._size)

    def close(self) -> None:
        self._shard.flush()
        self._shard.close()

    def _swap(self) -> None:
        """Finish a purge whose copy is complete, or undo one whose copy is not."""
        if self._old.exists() and not self._path.exists():
            self._new.rename(self._path)
        for path in (self._new, self._old):
            if path.exists():
                shutil.rmtree(path)

    def _create(self, path: Path) -> edge.EdgeShard:
        path.mkdir()
        vectors = edge.EdgeVectorParams(self._size, edge.Distance.Cosine)
        shard = edge.EdgeShard.create(str(path), edge.EdgeConfig(vectors, max_search_threads=1, wal_enabled=True))
        shard.update(edge.UpdateOperation.create_field_index("user_id", edge.PayloadSchemaType.Keyword))
        return shard

    def _pages(self) -> Iterator[list[edge.Record]]:
        offset = None
        while True:
            page, offset = self._shard.scroll(edge.ScrollRequest(offset, PAGE, with_payload=True, with_vector=True))
            yield page
            if offset is None:
                return
