"""The interface of a vector store outside the journal, and its rows. No store is given a fact's text or a user's id."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langgraph_memory.arrays import Array, np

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
        # The payload has Mem0's shape. Mem0's own searches skip a row whose `data` is empty, so they never give ours.
        return {"user_id": self.scope, "data": "", "mark": mark(self.vector)}


class VectorRow(NamedTuple):
    """A row that was read. `intact` says that it is as we wrote it."""

    id: str
    scope: str
    intact: bool


class Listing(NamedTuple):
    """Ids of a scope's rows. Unless it `is_whole`, the store may have more."""

    ids: set[str]
    is_whole: bool


def read(id_: object, payload: Mapping[str, Any] | None, vector: Any = None, *, has_mark: bool = True) -> VectorRow:
    """Make a `VectorRow` from a stored row, checking its payload, and its vector too if that was fetched."""
    payload = payload or {}
    intact = not payload.get("data") and (isinstance(payload.get("mark"), int | float) or not has_mark)
    if intact and vector is not None:
        intact = abs(mark(vector) - payload["mark"]) < 1e-3
    return VectorRow(str(id_), str(payload.get("user_id")), intact)


def mark(vector: Sequence[float]) -> float:
    """A checksum that survives a store's rounding and normalising: the projection on a fixed direction."""
    array = np.asarray(vector, dtype=np.float64)
    return round(float(array @ _direction(len(array)) / (np.linalg.norm(array) or 1)), 5)


@functools.cache
def _direction(size: int) -> Array:
    return np.frombuffer(hashlib.shake_128(b"mark").digest(size), np.int8) / 128


class Store(ABC):
    """Vectors by id, searched within a scope. A store is thread-safe, and usable again after `close`.

    Attributes:
        kind: The name under which the journal records where its vectors are.
    """

    kind: str

    def check(self, size: int, seconds: float) -> None:  # noqa: B027
        """Raise `unsupported_store` if this store would give wrong results, or `TimeoutError` after `seconds`."""

    @abstractmethod
    def open(self, name: str, size: int) -> bool:
        """Get ready for vectors of `size`. Repeating this is cheap. Returns True, once, if rows may have been lost."""

    @abstractmethod
    def put(self, points: Sequence[Point]) -> None:
        """Insert rows, replacing any that have the same id."""

    @abstractmethod
    def drop(self, ids: Sequence[str]) -> None:
        """Delete rows. An id that does not exist is ignored."""

    @abstractmethod
    def nearest(self, scope: str, vector: Vector, limit: int) -> list[str]:
        """Give the ids of the rows of one scope that are closest to `vector`."""

    @abstractmethod
    def list_ids(self, scope: str, most: int) -> Listing:
        """Give the ids of one scope's rows. A store that cannot page gives no more than `most`."""

    @abstractmethod
    def scan(self, scopes: Sequence[str], expected: Collection[str] = ()) -> Iterator[VectorRow]:
        """Give all rows of this index. A store that cannot page gives those of `scopes`, and the `expected` ids."""

    def close(self) -> None:  # noqa: B027
        """Release the files and connections that are ours."""
