"""Fit the labeller's weights, and write them into the package: `python -m labeller.fit DATA_FOLDER`."""

import argparse
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from labeller.composing import compose_chats
from labeller.examples import FOLDS, Chat, Message, read_examples
from labeller.public import read_public
from labeller.targets import Row, find_name_rows, find_rows
from langgraph_memory.index.minilm import SHARED
from langgraph_memory.labelling import Frame, What, Whose, context, model
from langgraph_memory.labelling.features import BUCKETS, hash_features
from langgraph_memory.labelling.languages import ENGLISH, guess_language
from langgraph_memory.labelling.model import FRAME_HEADS, HEADS, WHAT_HEADS, WHOSE_HEADS, Encoder, Model
from langgraph_memory.labelling.structure import Piece, find_pieces

_NGRAMS_C, _VECTOR_C = 12, 6  # scikit-learn's inverse strengths of the penalty
_ENCODED_CHARS = 1_000
_LONE_SENTENCES = ("personas", "clinc", "joined")  # sources that say nothing of context
_SMALLEST = (
    0.12  # Smaller weights are dropped, and the others rounded to steps of about this size, so that they compress.
)
_MOST_BYTES = 2_000_000


@functools.cache
def encode(text: str) -> np.ndarray:
    return np.array(SHARED.embed_query(text[:_ENCODED_CHARS]), np.float32)


class Table:
    """Rows as a sparse matrix of n-grams and a dense one of vectors."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = [row for row in rows if row.text.strip()]
        self.weights = np.array([row.weight for row in self.rows])
        features = [hash_features(row.text) for row in self.rows]
        starts = np.cumsum([0, *(len(buckets) for buckets, _ in features)])
        buckets, values = map(np.concatenate, zip(*features, strict=True))
        self.ngrams = sparse.csr_matrix((values.astype(float), buckets, starts), (len(self.rows), BUCKETS))
        self.ngrams.sum_duplicates()
        self.is_english = np.array([guess_language(row.text) == ENGLISH for row in self.rows])
        english = zip(self.rows, self.is_english, strict=True)
        self.vectors = np.array([encode(row.text if is_english else "") for row, is_english in english])

    def fit(self, heads: Sequence[str], *, without_fold: int | None = None) -> Model:
        """Fit these heads. The others stay at zero."""
        ngrams = np.zeros((BUCKETS + 1, len(HEADS)), np.float32)
        meaning = np.zeros((self.vectors.shape[1] + 1, len(HEADS)), np.float32)
        for head in heads:
            known, targets, weights = self._select(head, without_fold)
            by_ngrams = LogisticRegression(C=_NGRAMS_C, solver="liblinear", dual=True, tol=0.3, random_state=0)
            by_meaning = LogisticRegression(C=_VECTOR_C, tol=3e-4)
            by_ngrams.fit(self.ngrams[known], targets, weights)
            english = self.is_english[known]
            by_meaning.fit(self.vectors[known[english]], targets[english], weights[english])
            ngrams[:, HEADS.index(head)] = np.append(by_ngrams.coef_, by_ngrams.intercept_)
            meaning[:, HEADS.index(head)] = np.append(by_meaning.coef_, by_meaning.intercept_)
        kept = np.where(np.abs(ngrams[:-1]) < _SMALLEST, 0, ngrams[:-1])
        scales = np.maximum(np.abs(kept).max(axis=0) / 127, _SMALLEST).astype(np.float32)
        return Model((kept / scales).round().astype(np.int8), scales, ngrams[-1], meaning, np.zeros(0, np.float32))

    def _select(self, head: str, without_fold: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the numbers of the rows to fit a head on, with their targets and weights."""
        known = np.array([i for i, row in enumerate(self.rows) if head in row.targets and row.fold != without_fold])
        targets = np.array([self.rows[index].targets[head] for index in known])
        if head in WHAT_HEADS:  # Each kind counts the same, however many examples it has.
            kinds = np.array([[self.rows[i].targets[kind] for kind in WHAT_HEADS].index(True) for i in known])
            totals = np.bincount(kinds, self.weights[known])
            return known, targets, self.weights[known] * (totals.mean() / totals)[kinds]
        # A rare label gets more weight, or the penalty on large weights would keep it from ever being likely.
        boost = np.clip((1 / targets.mean() / 2) ** 0.5, 1, 10)
        return known, targets, self.weights[known] * np.where(targets, boost, 1)


def fit(examples: list[Chat], public: list[Chat]) -> Model:
    chats = examples + compose_chats(examples) + public
    _settle_labels(public, Table(list(find_rows(chats))).fit(WHAT_HEADS))
    table = Table([*find_rows(chats), *find_name_rows(chats)])
    return replace(table.fit(HEADS), context=_fit_context(chats, table))


def _settle_labels(chats: list[Chat], first: Model) -> None:
    """Give each sentence the likeliest of the labels that its source allows."""
    for message in (message for chat in chats for message in chat.messages):
        doubtful = [sentence for sentence in message.sentences if len(sentence.what) > 1]
        shares = first.score([sentence.text for sentence in doubtful], encode).shares(WHAT_HEADS)
        for sentence, row in zip(doubtful, shares, strict=True):
            sentence.what = frozenset([What(max(sorted(sentence.what), key=row.__getitem__))])


def _fit_context(chats: list[Chat], table: Table) -> np.ndarray:
    """Fit the second stage on the scores of models that have not seen the chat, so that it learns their errors."""
    features, targets, weights = [], [], []
    for fold in range(FOLDS):
        unseen = table.fit([*WHOSE_HEADS, *WHAT_HEADS, *FRAME_HEADS], without_fold=fold)
        for number, chat in enumerate(chats):
            if chat.fold != fold or chat.source in _LONE_SENTENCES:
                continue
            # It must work both with vectors and without.
            for row, whose in _describe_chat(chat, unseen, encode if number % 3 else None):
                features.append(row)
                targets.append(whose)
                weights.append(chat.weight)
    regression = LogisticRegression(C=3, fit_intercept=False, max_iter=400).fit(np.array(features), targets, weights)
    return regression.coef_.T.astype(np.float32)


def _describe_chat(chat: Chat, unseen: Model, encoder: Encoder | None) -> Iterator[tuple[np.ndarray, Whose]]:
    frame = Frame.NONE
    for message in chat.messages:
        speakers = [sentence.whose for sentence in message.sentences]
        if not speakers or None in speakers:
            return
        pieces = _find_labelled_pieces(message)
        scores = unseen.score([sentence.text for sentence in message.sentences], encoder)
        rows = context.describe_context(message.text, pieces, scores, frame)
        previous = Whose.OWN
        for piece, gap, row, whose in zip(pieces, context.find_gaps(message.text, pieces), rows, speakers, strict=True):
            if piece.whose is None:
                yield np.append(row, np.eye(context.TRANSITIONS)[context.find_transition(previous, gap)]), whose
            previous = Whose.OWN if piece.whose == Whose.PROGRAM else whose
        # A turn works out its frame before it has vectors.
        frame = context.find_next_frame(
            frame, unseen.score([sentence.text for sentence in message.sentences]), speakers
        )


def _find_labelled_pieces(message: Message) -> list[Piece]:
    """Return the example's own sentences, each with what the layout settles of it."""
    settled = [piece for piece in find_pieces(message.text) if piece.whose is not None]
    return [
        Piece(start, stop, next((piece.whose for piece in settled if piece.start <= start < piece.stop), None))
        for start, stop in message.find_bounds()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    warnings.simplefilter("ignore", ConvergenceWarning)
    data = fit(read_examples(), read_public(parser.parse_args().data)).to_bytes()
    if len(data) > _MOST_BYTES:
        raise SystemExit(f"The weights take {len(data):,} bytes, and may take {_MOST_BYTES:,}. Raise _SMALLEST.")
    Path(model.__file__).with_name(model.WEIGHTS_FILE).write_bytes(data)
    print(f"Wrote {len(data):,} bytes.")


if __name__ == "__main__":
    main()
