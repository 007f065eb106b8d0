"""Trying a user's vector store with three rows, since Mem0's stores differ and several hide their failures."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from langgraph_memory.errors import StorageError, describe
from langgraph_memory.index.mem0.rows import Mem0Rows
from langgraph_memory.index.stores.base import Point

SETTLE_SECONDS = 10.0  # Hosted stores take a while to show a write.
_FIRST_PAUSE = 0.05


@dataclass(frozen=True, slots=True)
class Findings:
    """`keeps_mark` is false for a store that returns only Mem0's own fields, as Weaviate does."""

    keeps_mark: bool


def probe_store(rows: Mem0Rows, size: int) -> Findings:
    """Write, read, search and delete. Raise `unsupported_store` if the store would give wrong results."""
    scope = f"lgm_probe_{uuid.uuid4().hex}"
    up = [1.0] * size
    down = [-1.0] * size
    first = Point(str(uuid.uuid4()), scope, up)
    second = Point(str(uuid.uuid4()), scope, down)
    foreign = Point(str(uuid.uuid4()), f"lgm_probe_{uuid.uuid4().hex}", up)
    ids = [first.id, second.id, foreign.id]

    def search(point: Point) -> list[str]:
        try:
            return [str(row.id) for row in rows.search(scope, point.vector, len(ids))]
        except (TypeError, AttributeError, NotImplementedError) as error:  # no outage, so waiting would not help
            raise _refuse(rows, f"fails in a search by user ({describe(error)})") from error

    try:
        rows.insert([first, second, foreign])
        _require_soon(rows, lambda: all(map(rows.get, ids)), "does not return a row by the id that it was given")
        _require_soon(rows, lambda: {first.id, second.id} <= set(search(first)), "does not find the rows written to it")
        if foreign.id in search(first):
            raise _refuse(rows, "ignores the user in a search")
        if search(first)[:1] != [first.id] or search(second)[:1] != [second.id]:
            raise _refuse(rows, "does not rank rows by the vectors that it was given")
        keeps_mark = all("mark" in (row.payload or {}) for row in rows.search(scope, up, 1))
    except Exception:
        with suppress(Exception):
            rows.delete(ids)
        raise
    rows.delete(ids)
    _require_soon(rows, lambda: not any(map(rows.get, ids)) and not search(first), "does not delete rows")
    return Findings(keeps_mark)


def _require_soon(rows: Mem0Rows, holds: Callable[[], bool], fault: str) -> None:
    deadline = time.monotonic() + SETTLE_SECONDS
    pause = _FIRST_PAUSE
    while not holds():
        if time.monotonic() >= deadline:
            raise _refuse(rows, fault)
        time.sleep(pause)
        pause = min(pause * 2, 1)


def _refuse(rows: Mem0Rows, fault: str) -> StorageError:
    return StorageError(
        "unsupported_store",
        f"Your Mem0 client's vector store ({rows.store_name}) {fault}, so it would give wrong results. Give the client "
        "another store, or leave mem0= out; then call reindex(). The import command reads what get_all returns.",
    )
