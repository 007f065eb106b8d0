"""A bounded cache that does not hold on to its inputs."""

from typing import TypeVar

V = TypeVar("V")


class Memo(dict[int, V]):
    """Results by a number that stands for their input, such as its hash. It is emptied when it is full.

    `functools.lru_cache` would hold on to the input itself, and so keep erased text in the process's memory.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def keep(self, key: int, value: V) -> V:
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value
