"""The fitted weights, and scoring texts with them. Each *head* is a logistic regression on a text's n-grams.

Where the default embedder is in use, a small network on an English text's vector adds to each head.
"""

import functools
import io
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple, Self

from langgraph_memory.arrays import Array, np
from langgraph_memory.labelling.features import hash_features
from langgraph_memory.labelling.languages import ENGLISH, guess_language
from langgraph_memory.labelling.values import Subject, What, Whose
from langgraph_memory.memo import Memo

Encoder = Callable[[str], "Array | None"]
"""Returns the default embedder's vector for a text, of length 1, or None if there is none."""

WEIGHTS_FILE = "weights.npz"
# Probabilities. A wrong subject costs a line, and a missed one leaves something stale.
_FIRST_SUBJECT, _SURE_SUBJECT = 0.2, 0.3
_CODE_VERSION = 3  # Raise this when the code labels differently with the same weights.

WHOSE_HEADS = [f"whose:{whose.name.lower()}" for whose in Whose]
WHAT_HEADS = [f"what:{what.name.lower()}" for what in What]
SUBJECT_HEADS = [f"about:{str(subject.name).lower()}" for subject in Subject]
FRAME_HEADS = ["material", "invention", "above", "next_material", "next_invention", "unframe"]
"""A sentence announces material or invention in its message, points to material above it, announces one of the two
for the next message, or ends a frame."""
REQUEST_HEADS = ["personal", "past", "reply"]
HEADS = [*WHOSE_HEADS, *WHAT_HEADS, *SUBJECT_HEADS, *FRAME_HEADS, *REQUEST_HEADS]
HEADS += ["answers", "changes", "private", "name", "keep"]
# The two err differently, so together they may be surer than either. A subject shows more in meaning than in form.
_FROM_NGRAMS = [0.35 if head in SUBJECT_HEADS else 0.6 for head in HEADS]
_FROM_VECTOR = [0.75 if head in SUBJECT_HEADS else 0.55 for head in HEADS]
_NETWORKS = ("meaning", "context", "replacing", "relevance")
_COLUMNS = {head: column for column, head in enumerate(HEADS)}


@dataclass(frozen=True)
class Scores:
    """What each head says of some texts: a row of log odds for each text."""

    logits: Array
    had_vector: Array

    def select(self, heads: Sequence[str]) -> Array:
        return self.logits[:, [_COLUMNS[head] for head in heads]]

    def probability(self, head: str) -> Array:
        return to_probability(self.logits[:, _COLUMNS[head]])

    def probabilities(self, heads: Sequence[str]) -> Array:
        return to_probability(self.select(heads))

    def shares(self, heads: Sequence[str]) -> Array:
        """Return the probabilities of heads that exclude each other, scaled so that each row adds up to 1."""
        found = self.probabilities(heads)
        shares: Array = found / found.sum(axis=1, keepdims=True)
        return shares

    def find_subjects(self, *, only_sure: bool = False) -> list[Subject]:
        """Return, for each text, its sure subjects or, failing that, the likeliest one that it may have."""
        chances = self.probabilities(SUBJECT_HEADS)
        needed = chances.max(axis=1, keepdims=True).clip(_SURE_SUBJECT if only_sure else _FIRST_SUBJECT, _SURE_SUBJECT)
        masks = (chances >= needed) @ (1 << np.arange(len(SUBJECT_HEADS)))
        return [Subject(mask) for mask in masks.tolist()]

    def plus(self, heads: Sequence[str], amounts: Array) -> "Scores":
        logits = self.logits.copy()
        logits[:, [_COLUMNS[head] for head in heads]] += amounts
        return Scores(logits, self.had_vector)

    def take_over(self, row: int, other: Self, heads: Sequence[str]) -> None:
        """Replace what some heads say of one text with what they say of the first text of `other`."""
        columns = [_COLUMNS[head] for head in heads]
        self.logits[row, columns] = other.logits[0, columns]


class Network(NamedTuple):
    """One hidden layer of rectified units. The last row of each matrix is the biases."""

    hidden: Array
    output: Array

    def apply(self, features: Array) -> Array:
        """Return a row of log odds for each row of features."""
        # `einsum` uses no threads, whose spinning would cost more than sums this small.
        active = (np.einsum("ij,jk->ik", features.astype(np.float32), self.hidden[:-1]) + self.hidden[-1]).clip(0)
        logits: Array = np.einsum("ij,jk->ik", active, self.output[:-1]) + self.output[-1]
        return logits


_UNFITTED: Any = None


@dataclass(frozen=True)
class Model:
    """The weights. The fitting script adds the networks one after another.

    Attributes:
        ngrams: A row for each bucket and a column for each head, in multiples of `scales`.
        meaning: Scores a text's vector.
        context: The second stage, which corrects a sentence's scores. See `context.py`.
        replacing: Judges whether one statement ends another. See `facts/indexing/rivals.py`.
        relevance: Judges whether a request needs a sentence. See `recall/ranking.py`.
    """

    ngrams: Array
    scales: Array
    biases: Array
    meaning: Network
    context: Network = _UNFITTED
    replacing: Network = _UNFITTED
    relevance: Network = _UNFITTED

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data)) as arrays:
            networks = {
                name: Network(*(arrays[f"{name}_{layer}"].astype(np.float32) for layer in Network._fields))
                for name in _NETWORKS
                if f"{name}_hidden" in arrays
            }
            return cls(np.ascontiguousarray(arrays["ngrams"].T), arrays["scales"], arrays["biases"], **networks)

    def to_bytes(self) -> bytes:
        # One head's weights compress better when they stand together.
        arrays: dict[str, Any] = {"ngrams": self.ngrams.T.copy(), "scales": self.scales, "biases": self.biases}
        for name in _NETWORKS:
            for layer, weights in zip(Network._fields, getattr(self, name) or (), strict=False):
                arrays[f"{name}_{layer}"] = weights.astype(np.float16)
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        return file.getvalue()

    def score(self, texts: Sequence[str], encode: Encoder | None = None) -> Scores:
        sums = np.zeros((len(texts), len(HEADS)), np.float32)
        for row, text in enumerate(texts):
            sums[row] = self._sum_ngrams(text)
        logits = sums * self.scales + self.biases
        had_vector = np.zeros(len(texts), bool)
        for row, text in enumerate(texts):
            if encode and guess_language(text) == ENGLISH and (vector := encode(text)) is not None:
                logits[row] = _FROM_NGRAMS * logits[row] + _FROM_VECTOR * self.meaning.apply(vector[None])[0]
                had_vector[row] = True
        return Scores(logits, had_vector)

    def _sum_ngrams(self, text: str) -> Array:
        """A turn scores its message several times: as a request, for its frame, for a wish for privacy, to store it."""
        if (sums := self._sums.get(hash(text))) is None:
            buckets, values = hash_features(text)
            sums = self._sums.keep(hash(text), np.einsum("i,ij->j", values, self.ngrams[buckets].astype(np.float32)))
        return sums

    @functools.cached_property
    def _sums(self) -> Memo[Array]:
        return Memo(2_048)


@functools.cache
def load_model() -> Model:
    return Model.from_bytes(_read_weights())


@functools.cache
def labeller_version() -> int:
    """Return a number that changes whenever labels might. Stored labels of another version are made again."""
    return zlib.crc32(_read_weights(), _CODE_VERSION) >> 1


def _read_weights() -> bytes:
    return resources.files(__package__).joinpath(WEIGHTS_FILE).read_bytes()


def to_probability(logits: Array) -> Array:
    probabilities: Array = 1 / (1 + np.exp(-logits.clip(-20, 20)))
    return probabilities
