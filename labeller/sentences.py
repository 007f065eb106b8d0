"""Fitting the first stage, which scores a text by itself: by its n-grams, and by its vector."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from labeller.targets import Row
from labeller.training import fit_linear, fit_network
from langgraph_memory.index.minilm import SHARED
from langgraph_memory.labelling.features import BUCKETS, hash_features
from langgraph_memory.labelling.languages import ENGLISH, guess_language
from langgraph_memory.labelling.model import HEADS, WHAT_HEADS, Model

_ENCODED_CHARS = 1_000
_UNITS, _EPOCHS = 256, 8
_KEPT = 0.25  # the share of the weights of n-grams that is kept. They are rounded to steps too, so that they compress.
_STEP = 0.6  # times the smallest that is kept


@functools.cache
def encode(text: str) -> np.ndarray:
    return np.array(SHARED.embed_query(text[:_ENCODED_CHARS]), np.float32)


class Table:
    """Rows as a sparse matrix of n-grams and a dense one of vectors."""

    def __init__(self, rows: Sequence[Row]) -> None:
        rows = [row for row in rows if row.text.strip()]
        self.folds = np.array([row.fold for row in rows])
        self.targets = np.array([[row.targets.get(head, np.nan) for head in HEADS] for row in rows], np.float32)
        self.weights = np.array([row.weight for row in rows])[:, None] * _favour_rare(self.targets)
        features = [hash_features(row.text) for row in rows]
        starts = np.cumsum([0, *(len(buckets) for buckets, _ in features)])
        buckets, values = map(np.concatenate, zip(*features, strict=True))
        self.ngrams = sparse.csr_matrix((values, buckets, starts), (len(rows), BUCKETS))
        self.ngrams.sum_duplicates()
        self.is_english = np.array([guess_language(row.text) == ENGLISH for row in rows])
        english = zip(rows, self.is_english, strict=True)
        self.vectors = np.array([encode(row.text if is_english else "") for row, is_english in english])

    def fit(self, *, without_fold: int | None = None) -> Model:
        rows = self.folds != without_fold
        ngrams, biases = fit_linear(self.ngrams[rows], self.targets[rows], self.weights[rows])
        smallest = np.quantile(np.abs(ngrams), 1 - _KEPT)
        step = _STEP * smallest
        steps = np.where(np.abs(ngrams) < smallest, 0, ngrams / step).round().clip(-127, 127)
        rows &= self.is_english
        meaning = fit_network(self.vectors[rows], self.targets[rows], self.weights[rows], units=_UNITS, epochs=_EPOCHS)
        return Model(steps.astype(np.int8), np.full(len(HEADS), step, np.float32), biases, meaning)


def _favour_rare(targets: np.ndarray) -> np.ndarray:
    """Give a rare label more weight, or it would never be likely. The kinds of sentence compete, and need none."""
    rates = (targets == 1).sum(axis=0) / (~np.isnan(targets)).sum(axis=0).clip(1)
    boosts = np.clip((2 * rates + 1e-6) ** -0.5, 1, 10)
    boosts[[HEADS.index(head) for head in WHAT_HEADS]] = 1
    return np.where(targets == 1, boosts, 1)
