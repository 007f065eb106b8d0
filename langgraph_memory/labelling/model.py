"""The fitted weights, and scoring texts with them. Each *head* is a logistic regression on a text's n-grams.

Where the default embedder is in use, a second regression on an English text's vector adds to each head.
"""

import functools
import io
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from importlib import resources
from typing import Self

from langgraph_memory.arrays import Array, np
from langgraph_memory.labelling.features import hash_features
from langgraph_memory.labelling.languages import ENGLISH, guess_language
from langgraph_memory.labelling.values import Subject, What, Whose

Encoder = Callable[[str], "Array | None"]
"""Returns the default embedder's vector for a text, of length 1, or None if there is none."""

WEIGHTS_FILE = "weights.npz"
_FROM_NGRAMS, _FROM_VECTOR = 0.6, 0.55  # The two err differently, so together they may be surer than either.
# Probabilities. A wrong subject costs a line, and a missed one leaves something stale.
_FIRST_SUBJECT, _SURE_SUBJECT = 0.1, 0.3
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
_COLUMNS = {head: column for column, head in enumerate(HEADS)}


@dataclass(frozen=True)
class Scores:
    """What each head says of some texts: a row of log odds for each text."""

    logits: Array

    def probability(self, head: str) -> Array:
        return _sigmoid(self.logits[:, _COLUMNS[head]])

    def probabilities(self, heads: Sequence[str]) -> Array:
        return _sigmoid(self.logits[:, [_COLUMNS[head] for head in heads]])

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

    def lower(self, head: str, amounts: Array) -> None:
        self.logits[:, _COLUMNS[head]] -= amounts

    def take_over(self, row: int, other: Self, heads: Sequence[str]) -> None:
        """Replace what some heads say of one text with what they say of the first text of `other`."""
        columns = [_COLUMNS[head] for head in heads]
        self.logits[row, columns] = other.logits[0, columns]


@dataclass(frozen=True)
class Model:
    """The weights.

    Attributes:
        ngrams: A row for each bucket and a column for each head, in multiples of `scales`.
        meaning: A row for each dimension of a vector, and then one of biases.
        context: The second stage, which decides whose words a sentence is. See `context.py`.
    """

    ngrams: Array
    scales: Array
    biases: Array
    meaning: Array
    context: Array

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data)) as arrays:
            return cls(**{name: np.ascontiguousarray(arrays[name].T) for name in arrays})

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        # One head's weights compress better when they stand together.
        by_head = {field.name: getattr(self, field.name).T.copy() for field in fields(self)}
        np.savez_compressed(file, **by_head)
        return file.getvalue()

    def score(self, texts: Sequence[str], encode: Encoder | None = None) -> Scores:
        sums = np.zeros((len(texts), len(HEADS)), np.float32)
        for row, text in enumerate(texts):
            buckets, values = hash_features(text)
            sums[row] = np.einsum("i,ij->j", values, self.ngrams[buckets].astype(np.float32))
        logits = sums * self.scales + self.biases
        for row, text in enumerate(texts):
            if encode and guess_language(text) == ENGLISH and (vector := encode(text)) is not None:
                by_meaning = np.einsum("i,ij->j", vector, self.meaning[:-1]) + self.meaning[-1]
                logits[row] = _FROM_NGRAMS * logits[row] + _FROM_VECTOR * by_meaning
        return Scores(logits)


@functools.cache
def load_model() -> Model:
    return Model.from_bytes(_read_weights())


@functools.cache
def labeller_version() -> int:
    """Return a number that changes whenever labels might. Stored labels of another version are made again."""
    return zlib.crc32(_read_weights(), _CODE_VERSION) >> 1


def _read_weights() -> bytes:
    return resources.files(__package__).joinpath(WEIGHTS_FILE).read_bytes()


def _sigmoid(logits: Array) -> Array:
    probabilities: Array = 1 / (1 + np.exp(-logits.clip(-20, 20)))
    return probabilities
