"""Qdrant Edge: one shard in a folder. It is not thread-safe, so `EmbeddedStore` holds a lock around each call.

Edge only flags a deleted row, so a row is overwritten with zeros before it is deleted. For that to remove every trace,
the shard has no log of its own, and a row's checksum is kept as a second vector, because a payload is never
overwritten in place. The journal stands in for the log: after a crash, the rows that were not flushed are made again.
"""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from langgraph_memory.index.stores.base import PAGE, Match, Point, Store, Vector, read

_MARK = "mark"
_FLUSH_ROWS = 1_000  # A crash loses fewer rows than this.
_COPY_ROWS = 100  # Edge holds the GIL, so a copy goes in steps of a few milliseconds.

Row = tuple[Any, Any, dict[str, Any]]  # an id, a vector, and a payload that includes the checksum


class _Shard:
    def __init__(self, path: Path, size: int) -> None:
        if path.exists():
            self.edge = edge.EdgeShard.load(str(path))
        else:
            path.mkdir()
            vectors = {
                "": edge.EdgeVectorParams(size, edge.Distance.Cosine),
                _MARK: edge.EdgeVectorParams(1, edge.Distance.Dot),
            }
            config = edge.EdgeConfig(vectors, max_search_threads=1, wal_enabled=False)
            self.edge = edge.EdgeShard.create(str(path), config)
            self.edge.update(edge.UpdateOperation.create_field_index("user_id", edge.PayloadSchemaType.Keyword))
            self.edge.flush()
        self.is_format_1 = (path / "wal").exists()  # It has a log, and its checksums are in the payloads.
        self._size, self._unflushed = size, 0

    def put(self, rows: Sequence[Row]) -> None:
        self.edge.update(edge.UpdateOperation.upsert_points([self._point(*row) for row in rows]))
        self._unflushed += len(rows)
        if self._unflushed >= _FLUSH_ROWS:
            self.flush()

    def drop(self, ids: Sequence[Any]) -> None:
        if held := [row.id for row in self.edge.retrieve(list(ids), False, False)]:
            self.put([(id_, [0.0] * self._size, {}) for id_ in held])
            self.edge.update(edge.UpdateOperation.delete_points(held))
            self.flush()

    def page(self, offset: Any, limit: int) -> tuple[list[Row], Any]:
        """Rows in the order of their ids, and the offset of the next page, which is None after the last."""
        found, offset = self.edge.scroll(edge.ScrollRequest(offset, limit, with_payload=True, with_vector=True))
        rows: list[Row] = []
        for row in found:
            vectors: Any = row.vector if isinstance(row.vector, dict) else {"": row.vector}
            checksum = {_MARK: vectors[_MARK][0]} if _MARK in vectors else {}
            rows.append((row.id, vectors[""], {**(row.payload or {}), **checksum}))
        return rows, offset

    def flush(self) -> None:
        self.edge.flush()
        self._unflushed = 0

    def close(self) -> None:
        self.flush()
        self.edge.close()

    def _point(self, id_: Any, vector: Any, payload: dict[str, Any]) -> edge.Point:
        if self.is_format_1:
            return edge.Point(id_, vector, payload)
        rest = {name: value for name, value in payload.items() if name != _MARK}
        return edge.Point(id_, {"": vector, _MARK: [payload.get(_MARK, 0.0)]}, rest)


class EdgeStore(Store):
    """The file `tidy` says that the shard was closed with no bytes in it but those of its rows.

    A shard of format 1 lacks it, and so does one whose process was killed, which may hold vectors that belong to no
    row. The next purge copies such a shard's rows to a new one.
    """

    kind = "embedded"

    def __init__(self, folder: Path) -> None:
        self._path, self._new, self._old = (folder / name for name in ("edge", "edge.new", "edge.old"))
        self._tidy_file = folder / "tidy"
        self._copy: _Shard | None = None
        self._offset: Any = None

    def open(self, name: str, size: int) -> bool:
        self._size = size
        self._swap()
        is_new = not self._path.exists()
        self._is_tidy = is_new or self._tidy_file.exists()
        self._tidy_file.unlink(missing_ok=True)
        self._shard = _Shard(self._path, size)
        return is_new

    def put(self, points: Sequence[Point]) -> None:
        rows = [(point.id, point.vector, point.payload) for point in points]
        for shard in filter(None, (self._shard, self._copy)):
            shard.put(rows)

    def drop(self, ids: Sequence[str]) -> None:
        for shard in filter(None, (self._shard, self._copy)):
            shard.drop([int(id_) if id_.isdigit() else id_ for id_ in ids])

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        within = edge.Filter(must=[edge.FieldCondition("user_id", match=edge.MatchValue(scope))])
        request = edge.SearchRequest(edge.Query.Nearest(vector), limit, filter=within, with_payload=True)
        # A search fetches no vectors, so the checksum's value is not needed.
        return [read(row.id, {_MARK: 0, **(row.payload or {})}, row.score) for row in self._shard.edge.search(request)]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        offset = None
        while True:
            rows, offset = self._shard.page(offset, PAGE)
            yield from (read(id_, payload, vector=vector) for id_, vector, payload in rows)
            if offset is None:
                return

    def purge(self) -> None:
        while self.purge_some():
            pass

    def purge_some(self) -> bool:
        """Copy a few rows of a shard that is not tidy, and say whether there is more to do."""
        if self._is_tidy:
            return False
        try:
            if self._copy is None:
                shutil.rmtree(self._new, ignore_errors=True)
                self._copy, self._offset = _Shard(self._new, self._size), None
            rows, self._offset = self._shard.page(self._offset, _COPY_ROWS)
            self._copy.put(rows)
            if self._offset is not None:
                return True
            self._copy.close()
        except BaseException:
            self._copy = None
            raise
        self._copy = None
        self._shard.close()
        self._path.rename(self._old)
        self.open("", self._size)
        self._is_tidy = True
        return False

    def close(self) -> None:
        copy, self._copy = self._copy, None
        if copy:
            copy.close()
        self._shard.close()
        if self._is_tidy:
            self._tidy_file.touch()

    def _swap(self) -> None:
        """Finish a purge whose copy is complete, or undo one whose copy is not."""
        if self._old.exists() and not self._path.exists():
            self._new.rename(self._path)
        for path in (self._new, self._old):
            if path.exists():
                shutil.rmtree(path)
