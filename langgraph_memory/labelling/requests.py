"""Judging whether a request depends on the user, and whether the label before a colon is a speaker's name."""

from typing import NamedTuple

from langgraph_memory.labelling.model import REQUEST_HEADS, SUBJECT_HEADS, Encoder, Model, load_model
from langgraph_memory.labelling.values import Subject

_UNFAMILIAR = 0.01  # A word that the model knows as a heading scores lower than one that it has never seen.
_PARTICLES = frozenset(
    ["al", "bin", "da", "das", "de", "del", "der", "di", "do", "dos", "du", "la", "le", "van", "von"]
)


class Intent(NamedTuple):
    """What a request wants of memory, as probabilities.

    Attributes:
        personal: A good answer depends on this user: it is about their past, or is advice that should fit them.
        past: It asks about something that the user said, did or has.
        reply: It asks about something that the assistant said.
        subjects: The parts of the user's life that bear on it, as their home does on "What's on near me?".
        subject_chances: The probability of each `Subject`, in order.
    """

    personal: float
    past: float
    reply: float
    subjects: Subject = Subject.NONE
    subject_chances: tuple[float, ...] = (0,) * len(Subject)


def judge_request(text: str, *, encode: Encoder | None = None, model: Model | None = None) -> Intent:
    scores = (model or load_model()).score([text], encode)
    personal, past, reply = scores.probabilities(REQUEST_HEADS)[0].tolist()
    chances = tuple(scores.probabilities(SUBJECT_HEADS)[0].tolist())
    return Intent(max(personal, past, reply), past, reply, scores.find_subjects()[0], chances)


def is_name(label: str) -> bool:
    """Tell "Maria do Carmo" from "Update", "Dear diary" and "Korrigiere diesen Satz"."""
    words = label.split()
    if words[-1][0].islower() or any(word[0].islower() and word not in _PARTICLES for word in words):
        return False
    return bool(load_model().score(words[:1]).probability("name")[0] > _UNFAMILIAR)
