"""Judging what was said: whose words each sentence is, what it tells, and whether a request depends on the user.

Small linear models do this, with no embedder and no I/O beyond reading their weights. `labeller/` in the repository
has their examples and the script that fits them.
"""

from langgraph_memory.labelling.languages import is_readable
from langgraph_memory.labelling.messages import (
    divide_fact,
    divide_message,
    find_answer,
    find_next_frame,
    find_question,
    is_chatter,
    label_fact,
    label_message,
    privacy,
)
from langgraph_memory.labelling.model import Encoder, labeller_version
from langgraph_memory.labelling.off_the_record import find_private, judge_privacy
from langgraph_memory.labelling.requests import Intent, is_name, judge_request
from langgraph_memory.labelling.splitting import split_sentences
from langgraph_memory.labelling.structure import Piece
from langgraph_memory.labelling.values import Flag, Frame, Labelled, Privacy, Sentence, Subject, What, Whose

__all__ = [
    "Encoder",
    "Flag",
    "Frame",
    "Intent",
    "Labelled",
    "Piece",
    "Privacy",
    "Sentence",
    "Subject",
    "What",
    "Whose",
    "divide_fact",
    "divide_message",
    "find_answer",
    "find_next_frame",
    "find_private",
    "find_question",
    "is_chatter",
    "is_name",
    "is_readable",
    "judge_privacy",
    "judge_request",
    "label_fact",
    "label_message",
    "labeller_version",
    "privacy",
    "split_sentences",
]
