"""Fitting the second stage, on the scores of models that have not seen the chat, so that it learns their errors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labeller.examples import Chat, Example, Message
from labeller.sentences import encode
from labeller.targets import find_context_targets
from labeller.training import fit_network
from langgraph_memory.labelling import Frame, Piece, context, find_question
from langgraph_memory.labelling.context import CORRECTED_HEADS
from langgraph_memory.labelling.messages import score_message
from langgraph_memory.labelling.model import Encoder, Model, Network, Scores
from langgraph_memory.labelling.structure import find_pieces

_LONE_SENTENCES = ("personas", "clinc", "joined")  # sources that say nothing of context
_MISSED = (Frame.NONE, Frame.DOUBTFUL_INVENTION, Frame.DOUBTFUL_MATERIAL)
_ROUNDS = 4
_UNITS, _EPOCHS = 128, 8
_FOR_CONTEXT = 2  # the weight of lives, which have each label as often as a real chat does, and of composed frames


class Described(NamedTuple):
    """A message as the second stage sees it."""

    features: np.ndarray
    scores: Scores


class Case(NamedTuple):
    """A message without vectors and, if it is in English, with them. The second stage must work both ways.

    Attributes:
        needs_frame: Only the frame shows whose it is. If that was missed, it would teach distrust of plain statements.
    """

    ways: list[Described]
    targets: np.ndarray
    weight: float
    needs_frame: bool


def describe_chats(chats: Sequence[Chat], unseen: Sequence[Model]) -> list[list[Case]]:
    """`unseen` has, for each fold, a first stage that was fitted without it."""
    return [list(_describe_chat(chat, unseen[chat.fold])) for chat in chats if chat.source not in _LONE_SENTENCES]


def fit_context(chats: list[list[Case]]) -> Network:
    """Each round uses the frames that the last one's network leaves, so it learns how far to trust them."""
    cases = [case for chat in chats for case in chat]
    targets = np.vstack([case.targets for case in cases for _ in case.ways])
    base = np.vstack([way.scores.select(CORRECTED_HEADS) for case in cases for way in case.ways])
    network = None
    for _ in range(_ROUNDS):
        framed = [found for chat in chats for found in _add_frames(chat, network)]
        features = np.vstack([rows for rows, _ in framed])
        weights = np.concatenate([np.full(len(rows), weight) for rows, weight in framed])
        network = fit_network(features, targets, weights, units=_UNITS, epochs=_EPOCHS, base=base, inputs_hidden=0)
    return network


def _add_frames(chat: list[Case], network: Network | None) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the features and the weight of each way of each case."""
    frame = Frame.NONE
    for case in chat:
        framed = [context.add_frame(way.features, frame) for way in case.ways]
        for rows in framed:
            yield rows, 0 if case.needs_frame and frame in _MISSED else case.weight / len(framed)
        if network and case is not chat[-1]:  # A turn works out its frame before it has vectors.
            frame = context.find_next_frame(case.ways[0].scores.plus(CORRECTED_HEADS, network.apply(framed[0])))


def _describe_chat(chat: Chat, model: Model) -> Iterator[Case]:
    for place, message in enumerate(chat.messages):
        if pieces := find_pieces(message.text):
            found = [find_context_targets(chat, place, find_example(message, piece)) for piece in pieces]
            targets = np.array([[known.get(head, np.nan) for head in CORRECTED_HEADS] for known in found], np.float32)
            ways = [_describe(message, pieces, model, None), _describe(message, pieces, model, encode)]
            weight = chat.weight * (_FOR_CONTEXT if chat.date or chat.source == "composed" else 1)
            needs_frame = all(sentence.is_borrowed and sentence.whose for sentence in message.sentences)
            yield Case(ways if ways[1].scores.had_vector.any() else ways[:1], targets, weight, needs_frame)


def _describe(message: Message, pieces: list[Piece], model: Model, encoder: Encoder | None) -> Described:
    scores, answer = score_message(message.text, pieces, find_question(message.reply), encoder, model)
    return Described(context.describe_message(message.text, pieces, scores, answer), scores)


def find_example(message: Message, piece: Piece) -> Example:
    """Return the labelled sentence at a piece. Of several that run on without a full stop, the most lasting counts."""
    return min(message.find_sentences(piece.start, piece.stop), key=_order_by_interest)


def _order_by_interest(sentence: Example) -> tuple[int, int]:
    return -(sentence.whose or 0), min(sentence.what, default=0)
