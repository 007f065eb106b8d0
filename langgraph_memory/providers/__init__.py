"""What differs between model providers: their content blocks, limits, errors and rules for resending a reply.

No provider's package is imported, since that is slow and the package may be missing. A model or a message of an
unknown provider gets safe defaults.
"""

from langgraph_memory.providers.content import is_opaque, speech, stays_system, valid_unicode
from langgraph_memory.providers.inline import without_reasoning
from langgraph_memory.providers.limits import (
    assumed_window,
    cap_output,
    chosen_cap,
    is_deferred,
    is_overflow,
    least_output,
    reasons,
    window_of,
)
from langgraph_memory.providers.openai import can_be_chained
from langgraph_memory.providers.replies import is_cut_off, read_reply
from langgraph_memory.providers.resending import is_bound, unbound, with_calls
from langgraph_memory.providers.settings import given_cap, name_of

__all__ = [
    "assumed_window",
    "can_be_chained",
    "cap_output",
    "chosen_cap",
    "given_cap",
    "is_bound",
    "is_cut_off",
    "is_deferred",
    "is_opaque",
    "is_overflow",
    "least_output",
    "name_of",
    "read_reply",
    "reasons",
    "speech",
    "stays_system",
    "unbound",
    "valid_unicode",
    "window_of",
    "with_calls",
    "without_reasoning",
]
