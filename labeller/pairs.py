"""Fitting the networks that judge pairs: whether a statement ends an earlier one, and whether a request needs one.

Lives are stored in a real memory and their questions are asked of it, so that the networks are fitted on the very
candidates and features that they will meet. Each life is labelled by a model that has not seen it.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

import numpy as np
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, HumanMessage

from labeller.examples import Chat, Life, Message
from labeller.sentences import encode
from labeller.training import fit_network
from langgraph_memory import AgentMemory, RecallPolicy
from langgraph_memory.facts.api import address_of, services_of
from langgraph_memory.facts.indexing import rivals
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.storage.entries import Entry, Sentences
from langgraph_memory.insight.preview import preview
from langgraph_memory.labelling import model
from langgraph_memory.labelling.model import Model, Network
from langgraph_memory.recall.ranking import EVEN_SCORE, ODDS_PER_POINT, Ranker

_EARLY = 0, 3  # conversations, counted from 0
_FOR_PUBLIC = 6  # LongMemEval has a twentieth of the questions, and is the only source that others wrote.


@dataclass
class Pairs:
    """`base` is the log odds that the network adds to."""

    features: list[np.ndarray] = field(default_factory=list)
    targets: list[bool] = field(default_factory=list)
    base: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)

    def add(self, features: np.ndarray, target: bool | None, base: float = 0, weight: float = 1) -> None:
        if target is not None:
            self.features.append(features.astype(np.float32))
            self.targets.append(target)
            self.base.append(base)
            self.weights.append(weight)


def collect_pairs(lives: Sequence[Life], unseen: Sequence[Model]) -> tuple[Pairs, Pairs]:
    """Return the pairs for `fit_replacing` and for `fit_relevance`."""
    replacing = Pairs()
    relevance = Pairs()
    for fold, weights in enumerate(unseen):
        with _labelling_by(weights):
            for life in lives:
                if life.questions and life.chats[-1].fold == fold:
                    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder, embeddings=_Encoded()) as memory:
                        _Player(life, memory).play(replacing, relevance)
    return replacing, relevance


def fit_replacing(pairs: Pairs) -> Network:
    targets = np.array(pairs.targets, np.float32)[:, None]
    return fit_network(np.array(pairs.features), targets, np.ones(len(targets)), units=32, epochs=14, inputs_hidden=0)


def fit_relevance(pairs: Pairs) -> Network:
    targets = np.array(pairs.targets, np.float32)[:, None]
    base = np.array(pairs.base, np.float32)[:, None]
    features = np.array(pairs.features)
    return fit_network(features, targets, np.array(pairs.weights), units=32, epochs=12, base=base, inputs_hidden=0)


class _Encoded(Embeddings):
    def embed_query(self, text: str) -> list[float]:
        return encode(text).tolist()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


@contextmanager
def _labelling_by(weights: Model) -> Iterator[None]:
    model.load_model.cache_clear()
    with mock.patch.object(model, "_read_weights", return_value=weights.to_bytes()):
        yield
    model.load_model.cache_clear()


class _Labelled(NamedTuple):
    """What a life says of a stored sentence. `is_part` if it was labelled together with others."""

    names: set[str]
    ends: set[str]
    message_ends: set[str]
    is_part: bool


class _Player:
    """Plays one life, standing in for the two networks to record what they would be asked."""

    def __init__(self, life: Life, memory: AgentMemory) -> None:
        self._life = life
        self._facts = memory.facts("user")
        self._messages: dict[str, Message] = {}

    def play(self, replacing: Pairs, relevance: Pairs) -> None:
        """Some questions are also asked early on, as a new user's are: those that have an answer, and as many more."""
        questions = [chat for chat in self._life.questions if _find_needs(chat)]
        for thread, chat in enumerate(self._life.chats):
            self._tell(chat, thread, replacing)
            if thread in _EARLY and chat.source != "longmemeval":
                said = {sentence.name for message in self._messages.values() for sentence in message.sentences}
                answered = [question for question in questions if said & _find_needs(question)]
                others = [question for question in questions if question not in answered]
                self._ask(answered + others[: len(answered)], relevance)
        self._ask(questions, relevance)

    def _tell(self, chat: Chat, thread: int, pairs: Pairs) -> None:
        def record(new, entry, others, likeness) -> list:
            ours = self._find_labelled(entry, entry.find_sentence(new.sentence.start))
            for position, features in zip(*rivals.describe_pairs(new, entry, others, likeness), strict=True):
                other, index = others.locate(position)
                theirs = self._find_labelled(other, index)
                older, newer = (ours, theirs) if other.order > entry.order else (theirs, ours)
                pairs.add(features, _judge_ending(older, newer))
            return []

        turns = []
        for place, message in enumerate(chat.messages):
            self._messages[f"{thread}-{place}"] = message
            turns += [AIMessage(message.reply), HumanMessage(message.text, id=f"{thread}-{place}")]
        with mock.patch.object(rivals, "_find_rivals", record):
            self._facts.remember(turns, source=f"thread-{thread}", said_at=f"{chat.date}T12:00:00Z")

    def _ask(self, questions: list[Chat], pairs: Pairs) -> None:
        seen = {}

        def record(ranker: Ranker, sentences: Sentences) -> np.ndarray:
            likeness, features = ranker.describe(sentences)
            for position, row in enumerate(features):
                entry, index = sentences.locate(position)
                seen[entry.doc, index] = likeness[position], row, self._find_labelled(entry, index).names
            return likeness

        receipts = Receipts(services_of(self._facts), address_of(self._facts))
        ended = {name for sentence in self._life.sentences for name in sentence.ends}
        for chat in questions:
            seen.clear()
            with mock.patch.object(Ranker, "_weigh", record):
                preview(receipts, [], RecallPolicy(), chat.messages[0].text)
            # The public sets name a whole message. Its likeliest sentence is taken to be the one that is needed.
            found = set()
            for likeness, row, names in sorted(seen.values(), key=lambda item: -item[0]):
                needed = names & _find_needs(chat)
                is_unknown = needed <= found if needed else bool(names & ended)
                base = ODDS_PER_POINT * (likeness - EVEN_SCORE)
                weight = _FOR_PUBLIC if chat.source == "longmemeval" else 1
                pairs.add(row, None if is_unknown else bool(needed), base, weight)
                found |= needed

    def _find_labelled(self, entry: Entry, index: int) -> _Labelled:
        message = self._messages[entry.message_ids[0]]
        stored = entry.sentence(index)
        sentences = message.find_sentences(stored.start, stored.stop)
        is_part = sum(len(sentence.text) for sentence in sentences) > 2 * (stored.stop - stored.start)
        return _Labelled(
            {sentence.name for sentence in sentences if sentence.name},
            {name for sentence in sentences for name in sentence.ends},
            {name for sentence in message.sentences for name in sentence.ends},
            is_part,
        )


def _find_needs(question: Chat) -> set[str]:
    return set(question.messages[0].sentences[0].needs)


def _judge_ending(older: _Labelled, newer: _Labelled) -> bool | None:
    """None if the newer one's message ends the older one's, but perhaps not by these sentences."""
    if older.names & newer.ends and not (older.is_part or newer.is_part):
        return True
    return None if older.names & newer.message_ends else False
