"""A branch of history, as the runs of entries that make it up."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Chain:
    """Each run is (branch, end): that branch holds the entries from the previous run's end up to `end`.

    Entries never move, so a branch and a depth name everything before them too, and membership needs no walk.
    """

    runs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, plain: Iterable[Sequence[int]]) -> Self:
        return cls(tuple((branch, end) for branch, end in plain))

    def plain(self) -> list[list[int]]:
        return [list(run) for run in self.runs]

    @property
    def depth(self) -> int:
        return self.runs[-1][1] if self.runs else 0

    @property
    def branch(self) -> int:
        return self.runs[-1][0] if self.runs else 0

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """(branch, from, to) for each run's part of [start, stop)."""
        begin = 0
        for branch, end in self.runs:
            if max(begin, start) < min(end, stop):
                yield branch, max(begin, start), min(end, stop)
            begin = end

    def prefix(self, depth: int) -> "Chain":
        return Chain(tuple((branch, end) for branch, _, end in self.spans(0, depth)))

    def extend(self, branch: int, end: int) -> "Chain":
        return Chain((*(self.runs[:-1] if branch == self.branch else self.runs), (branch, end)))

    def holds(self, branch: int, depth: int) -> bool:
        return any(found == branch for found, _, _ in self.spans(depth, depth + 1))

    def common(self, other: "Chain") -> int:
        """How many entries the two share."""
        shared = 0
        for (mine, my_end), (theirs, their_end) in zip(self.runs, other.runs, strict=False):
            if mine != theirs:
                break
            shared = min(my_end, their_end)
            if my_end != their_end:
                break
        return shared
