"""Telling whether a message asks to be kept out of memory."""

import re
from collections.abc import Iterable

from langgraph_memory.labelling.messages import privacy
from langgraph_memory.labelling.values import Privacy

_OFF_THE_RECORD = re.compile(r"(?i)\boff[ -]the[ -]record\b")
# "Forget that" may mean one part of the turn before, so it is left to `memory_forget`, which cuts exactly.
_ASKS_TO_FORGET = re.compile(
    r"(?i)\b(?:forget|delete|erase|remove|olv[ií]d|b[oó]rr|vergiss|lösch|oubli|effac|supprim|esque[cç]|apag)|忘|删|消[除去し]"
)
_GOES_ON = re.compile(r"[:：?？]|[.!。]\s*\S")
_LONGEST_POINTER = 45  # characters of a message that only says "don't save that"


def judge_privacy(text: str) -> Privacy:
    """Whether a message asks to be kept out of memory. A short one with nothing else means the turn before."""
    judged = privacy(text)
    if judged == Privacy.NONE:
        return Privacy.THIS if _OFF_THE_RECORD.search(text) else Privacy.NONE
    is_for_the_tool = _ASKS_TO_FORGET.search(text) and not _OFF_THE_RECORD.search(text)
    if len(text) > _LONGEST_POINTER or _GOES_ON.search(text) or is_for_the_tool:
        return Privacy.THIS
    return judged


def find_private(texts: Iterable[str]) -> set[int]:
    """Return the positions of those among a user's consecutive messages that are to be kept out of memory."""
    private = set()
    for position, text in enumerate(texts):
        judged = judge_privacy(text)
        if judged != Privacy.NONE:
            private.add(position)
        if judged == Privacy.PREVIOUS_TOO and position:
            private.add(position - 1)
    return private
