"""Rows of the index, and what our stores do with them. No store is given a fact's text, or a user's id."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

Vector = list[float]
PAGE = 2_000


@dataclass(frozen=True, slots=True)
class Point:
    """A row to write. `id` is a UUID, and `scope` a hash that begins with the index's name."""

    id: str
    scope: str
    vector: Vector

    @property
    def payload(self) -> dict[str, Any]:
        # In Mem0's shape. Its own searches pass over a row whose `data` is empty.
        return {"user_id": self.scope, "data": "", "mark": mark(self.vector)}


class Row(NamedTuple):
    """As Mem0 gives a row to a store, with its vector, or takes one from it, with its score."""

    id: str
    payload: Any
    score: float = 0.0
    vector: Any = None


class Match(NamedTuple):
    """A row that was read. `score` is its cosine to the query; `intact` says that it is as we wrote it."""

    id: str
    scope: str
    score: float
    intact: bool


def read(id_: object, payload: Mapping[str, Any] | None, score: float = 0.0, vector: Any = None) -> Match:
    """Check a row's payload, and its vector if that was fetched."""
    payload = payload or {}
    expected = payload.get("mark")
    intact = payload.get("data") == "" and isinstance(expected, int | float)
    if intact and vector is not None:
        intact = abs(mark(vector) - payload["mark"]) < 1e-3
    return Match(str(id_), str(payload.get("user_id")), score, intact)


def mark(vector: Sequence[float]) -> float:
    """A checksum that survives a store's rounding and normalising: the projection on a fixed direction."""
    import numpy as np

    array = np.asarray(vector, dtype=np.float64)
    return round(float(array @ _direction(len(array)) / (np.linalg.norm(array) or 1)), 5)


@functools.cache
def _direction(size: int) -> "np.ndarray[Any, Any]":
    import numpy as np

    return np.frombuffer(hashlib.shake_128(b"mark").digest(size), np.int8) / 128


class Store(ABC):
    """Vectors by id, searched within a scope: what stands behind `Mem0Client`'s methods of the same names."""

    kind: str
    exclusive = False

    @abstractmethod
    def open(self, name: str, size: int) -> bool: ...

    @abstractmethod
    def put(self, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def drop(self, ids: Sequence[str]) -> None: ...

    @abstractmethod
    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Row]: ...

    @abstractmethod
    def scan(self) -> Iterator[Match]: ...

    @abstractmethod
    def close(self) -> None: ...

    def reach(self) -> None: ...  # noqa: B027

    def purge(self) -> None: ...  # noqa: B027
