"""Scoring the items under one prefix against a query, by their words and their vectors. Nothing here does I/O."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_DENSE = 0.6  # the weight of the vector score; the keyword score has the rest
_K1, _B = 1.2, 0.75
_ID_BYTES = 200  # what Python takes for an item's id and stamp


class Entry(NamedTuple):
    """The index of one item. db/schema/store.py describes the columns."""

    id: str
    stamp: int
    embedder: str | None
    terms: bytes
    vectors: bytes | None


def _nothing(kind: type) -> Any:
    return field(default_factory=lambda: np.zeros(0, kind))


@dataclass(frozen=True, eq=False)
class Corpus:
    """The indexes of the items under one prefix, end to end. It holds no text, and is never changed in place.

    Attributes:
        tag: The embedder whose vectors are kept. With None, the corpus is searched by keyword alone.
        stamps: Each item's stamp by its id, in the order of the arrays.
        lengths: How many of `terms` each item has.
        counts: How many of `vectors` each item has.
    """

    tag: str | None
    stamps: dict[str, int] = field(default_factory=dict)
    terms: NDArray[np.uint32] = _nothing(np.uint32)  # noqa: RUF009
    lengths: NDArray[np.int64] = _nothing(np.int64)  # noqa: RUF009
    vectors: NDArray[np.float32] = _nothing(np.float32)  # noqa: RUF009
    counts: NDArray[np.int64] = _nothing(np.int64)  # noqa: RUF009

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes."""
        return self.terms.nbytes + self.vectors.nbytes + _ID_BYTES * (len(self.stamps) + 10)

    def unembedded(self) -> list[str]:
        """The ids of the items that have no vectors from this embedder."""
        missing = np.flatnonzero(self.counts == 0) if self.tag else ()
        ids = list(self.stamps) if len(missing) else []
        return [ids[position] for position in missing]

    def changed(self, keep: Collection[str], added: Sequence[Entry]) -> "Corpus":
        """A corpus of the items whose ids are in `keep`, followed by those that are added."""
        kept = np.array([id_ in keep for id_ in self.stamps], bool)
        width = int(self.tag.rpartition(":")[2]) if self.tag else 1
        vectors = [each.vectors or b"" if each.embedder == self.tag else b"" for each in added]

        def joined(old: NDArray[Any], sizes: NDArray[np.int64], new: list[bytes], kind: str, width: int = 1) -> Any:
            more = np.frombuffer(b"".join(new), kind)
            more_sizes = np.array([len(each) // (more.itemsize * width) for each in new], np.int64)
            rows = old if kept.all() else old.reshape(-1, width)[kept.repeat(sizes)].ravel()
            return np.concatenate([rows, more], dtype=old.dtype), np.concatenate([sizes[kept], more_sizes])

        return Corpus(
            self.tag,
            {id_: stamp for id_, stamp in self.stamps.items() if id_ in keep} | {each.id: each.stamp for each in added},
            *joined(self.terms, self.lengths, [each.terms for each in added], "<u4"),
            *joined(self.vectors, self.counts, vectors, "<f2", width),
        )

    def ranked(self, terms: Sequence[int], vector: Sequence[float] | None) -> Iterator[tuple[str, float]]:
        """Ids and scores, the best first. With no vector, only the items that have one of the terms are given."""
        ids = list(self.stamps)
        scores = (1 - _DENSE) * self._keyword_scores(terms)
        if vector is not None and self.vectors.size:
            # BLAS would start threads for this, which costs more than it saves beside a busy application.
            cosines = np.einsum("ij,j->i", self.vectors.reshape(-1, len(vector)), np.array(vector, np.float32))
            starts = (self.counts.cumsum() - self.counts)[self.counts > 0]
            scores[self.counts > 0] += _DENSE * np.maximum.reduceat(cosines, starts).clip(-1, 1)
        order = np.argsort(-scores, kind="stable")
        start = 0
        while start < len(order) and (vector is not None or scores[order[start]] > 0):
            # Ties go by id, so that pages fit together whichever process serves them.
            score, end = scores[order[start]], start + 1
            while end < len(order) and scores[order[end]] == score:
                end += 1
            yield from ((id_, float(score)) for id_ in sorted(ids[position] for position in order[start:end]))
            start = end

    def _keyword_scores(self, terms: Sequence[int]) -> NDArray[np.float64]:
        """BM25, as a share of the best item's."""
        scores, ends = np.zeros(len(self.stamps)), self.lengths.cumsum()
        for term in terms:
            if len(places := np.flatnonzero(self.terms == term)):
                holders, times = np.unique(ends.searchsorted(places, "right"), return_counts=True)
                rarity = np.log1p((len(scores) - len(holders) + 0.5) / (len(holders) + 0.5))
                relative_length = self.lengths[holders] * len(scores) / len(self.terms)
                scores[holders] += rarity * times / (times + _K1 * (1 - _B + _B * relative_length))
        return scores / (scores.max(initial=0) or 1)
