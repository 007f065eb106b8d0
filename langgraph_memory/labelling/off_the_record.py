"""Telling whether a message asks to be kept out of memory."""

import re

from langgraph_memory.labelling.messages import privacy
from langgraph_memory.labelling.values import Privacy

# The labeller has no grammar, and takes the "don't" of "Remember: I don't eat meat" as aimed at the assistant.
_OWN_NEGATION = re.compile(r"\b(?:I|we) (?:don['’]?t|do not|never) (?!want|wish|need)[^.,;!?\n]*", re.IGNORECASE)
_OFF_THE_RECORD = re.compile(r"(?i)\boff[ -]the[ -]record\b")
_GOES_ON = re.compile(r"[:：?？]|[.!。]\s*\S")
_LONGEST_POINTER = 45  # characters of a message that only says "don't save that"


def judge_privacy(text: str) -> Privacy:
    """Whether a message asks to be kept out of memory. A short one with nothing else means the turn before."""
    judged = privacy(_OWN_NEGATION.sub("", text))
    if judged == Privacy.NONE:
        return Privacy.THIS if _OFF_THE_RECORD.search(text) else Privacy.NONE
    if len(text) > _LONGEST_POINTER or _GOES_ON.search(text):
        return Privacy.THIS
    return judged
