"""Judging a cosine against the embedder's own spread. One model gives unrelated texts 0.05, and another 0.7."""

from typing import NamedTuple, Self

from langgraph_memory.arrays import Array, np

_USUAL_SPREAD = 0.085  # of the cosines of unrelated texts, as a share of the way from their mean to 1
_WIDEST = 1.6  # times the usual spread. A corpus spreads further only if much of it really is near the query.
_PRIOR_VECTORS = 16  # A corpus of this size has as much say as what is usual.
_SEEING, _BLIND = 0.2, 0.4  # how far a corpus's mean is towards 1 where the embedder knows its language, and where not
_LEAST_TRUST = 0.2


class Spread(NamedTuple):
    """The cosines that one query gets from texts that have nothing to do with it.

    Attributes:
        trust: Falls from 1 if all texts look alike to the embedder, as they do in a language that it does not know.
    """

    mean: float
    deviation: float
    trust: float

    @classmethod
    def of(cls, cosines: Array, unrelated: float, *, is_english: bool) -> Self:
        """Estimate it from a corpus. `unrelated` is the cosine that the embedder gave two unrelated English texts."""
        if not len(cosines):
            return cls(unrelated, 1, 0)
        ordered = np.sort(cosines)  # so that the sums are the same whichever way the database gave them
        say = len(ordered) / (len(ordered) + _PRIOR_VECTORS)
        middle = float(ordered[(len(ordered) - 1) // 2])
        mean = say * middle + (1 - say) * unrelated
        usual = _USUAL_SPREAD * (1 - unrelated)
        deviation = usual + say * min(max(float(ordered.std()) - usual, 0), (_WIDEST - 1) * usual)
        if is_english:
            return cls(mean, deviation, 1)
        raised = (middle - unrelated) / (1 - unrelated)
        return cls(mean, deviation, float(np.interp(raised, (_SEEING, _BLIND), (1, _LEAST_TRUST))))

    def standardise(self, cosines: Array) -> Array:
        """Return how many deviations each cosine stands out, as far as that can be trusted. NaN counts as 0."""
        scores: Array = np.nan_to_num((cosines - self.mean) * (self.trust / self.deviation))
        return scores
