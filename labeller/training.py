"""Fitting many heads at once by gradient descent. A target that is NaN is not known, and is not fitted on.

Most rows have targets for only some heads, which scikit-learn's estimators cannot express.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from langgraph_memory.labelling.model import Network

_BATCH = 256
_NGRAM_EPOCHS, _NGRAM_STEP = 7, 1.7
_FIRST_SQUARES = 0.4  # The larger, the less weight an n-gram gets from a single example.
_NGRAMS_HIDDEN = 0.3  # the share of a text's n-grams that is hidden each time, so that no single one decides
_STEP, _DECAY = 3e-3, 0.05
_INPUTS_HIDDEN, _UNITS_HIDDEN = 0.1, 0.2


def fit_linear(ngrams: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the biases of a logistic regression for each head. This is Adagrad."""
    chance = np.random.default_rng(0)
    targets, weights = _mask(targets, weights)
    biases = _find_base_rates(targets, weights)
    fitted = np.zeros((ngrams.shape[1], targets.shape[1]), np.float32)
    squares = np.full_like(fitted, _FIRST_SQUARES)
    for rows in _shuffle(len(targets), _NGRAM_EPOCHS, chance):
        batch = ngrams[rows]
        used, columns = np.unique(batch.indices, return_inverse=True)
        values = batch.data * _draw_dropout(batch.data.shape, _NGRAMS_HIDDEN, chance)
        batch = sparse.csr_matrix((values, columns, batch.indptr), (len(rows), len(used)))
        current = fitted[used]
        gradient = batch.T @ ((expit(batch @ current + biases) - targets[rows]) * weights[rows])
        squares[used] = total = squares[used] + gradient**2
        fitted[used] = current - _NGRAM_STEP * gradient / np.sqrt(total)
    return fitted, biases


def fit_network(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    units: int,
    epochs: int,
    base: np.ndarray | None = None,
    inputs_hidden: float = _INPUTS_HIDDEN,
) -> Network:
    """Fit a network by AdamW. If `base` is given, the network learns what to add to those log odds."""
    chance = np.random.default_rng(0)
    targets, weights = _mask(targets, weights)
    mean = features.mean(axis=0)
    deviation = features.std(axis=0) + 0.02
    inputs = ((features - mean) / deviation).astype(np.float32)
    hidden = chance.normal(0, 0.5 * inputs.shape[1] ** -0.5, (inputs.shape[1], units)).astype(np.float32)
    output = np.zeros((units, targets.shape[1]), np.float32)
    hidden_biases = np.zeros(units, np.float32)
    output_biases = _find_base_rates(targets, weights) * (base is None)
    optimiser = _Adam([hidden, hidden_biases, output, output_biases], steps=epochs * -(-len(inputs) // _BATCH))
    for rows in _shuffle(len(inputs), epochs, chance):
        batch = inputs[rows] * _draw_dropout((len(rows), len(mean)), inputs_hidden, chance)
        sums = batch @ hidden + hidden_biases
        passed = (sums > 0) * _draw_dropout(sums.shape, _UNITS_HIDDEN, chance)
        active = sums * passed
        logits = active @ output + output_biases + (0 if base is None else base[rows])
        errors = (expit(logits) - targets[rows]) * weights[rows]
        back = errors @ output.T * passed
        optimiser.step([batch.T @ back, back.sum(axis=0), active.T @ errors, errors.sum(axis=0)])
    unscaled = hidden / deviation[:, None]  # so that the network takes features as they come
    return Network(np.vstack([unscaled, hidden_biases - mean @ unscaled]), np.vstack([output, output_biases]))


class _Adam:
    """Its step falls to zero over `steps`."""

    def __init__(self, parameters: list[np.ndarray], steps: int) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(parameter) for parameter in parameters]
        self._squares = [np.zeros_like(parameter) for parameter in parameters]
        self._steps = steps
        self._taken = 0

    def step(self, gradients: list[np.ndarray]) -> None:
        self._taken += 1
        size = _STEP * (1 - self._taken / self._steps)
        unbiased = (1 - 0.999**self._taken) ** 0.5 / (1 - 0.9**self._taken)
        for values, mean, square, gradient in zip(self._parameters, self._means, self._squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            values -= size * (unbiased * mean / (np.sqrt(square) + 1e-8) + _DECAY * values)


def _mask(targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`weights` has one for each row, or for each row and head."""
    known = ~np.isnan(targets)
    return np.nan_to_num(targets).astype(np.float32), (known * weights.reshape(len(known), -1)).astype(np.float32)


def _find_base_rates(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return logit(((targets * weights).sum(axis=0) + 1) / (weights.sum(axis=0) + 2))


def _shuffle(count: int, epochs: int, chance: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in range(epochs):
        yield from np.array_split(chance.permutation(count), -(-count // _BATCH))


def _draw_dropout(shape: tuple[int, ...], share: float, chance: np.random.Generator) -> np.ndarray:
    return (chance.random(shape, np.float32) >= share) / np.float32(1 - share)
