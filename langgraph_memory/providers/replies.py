"""The one reader for the replies to memory's own calls: summaries, notes, extraction and review."""

import re

from langchain_core.messages import AIMessage

from langgraph_memory.errors import ProviderError
from langgraph_memory.providers.content import standard_blocks, valid_unicode
from langgraph_memory.providers.inline import without_reasoning

_WHY_IT_ENDED = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status", "incomplete_details")
_CUT_OFF = re.compile(r"length|max_(output_)?tokens|context_window", re.IGNORECASE)
_STOPPED = re.compile(
    r"filter|refusal|guardrail|safety|recitation|blocklist|prohibited|spii|language|other|malformed"
    r"|incomplete|pause_turn|failed|cancelled|error",
    re.IGNORECASE,
)


def read_reply(message: AIMessage) -> str:
    """The text of a reply, without reasoning in any form.

    Raises `ProviderError` if the reply was cut off, filtered or refused, or ended before its reasoning did.
    """
    if is_cut_off(message):
        raise ProviderError("model_failed", "The model's reply was cut off at its output limit. Raise that limit.")
    blocks = standard_blocks(message)
    if (
        _STOPPED.search(_ending(message))
        or message.additional_kwargs.get("refusal")
        or (message.response_metadata.get("prompt_feedback") or {}).get("block_reason")
        or any(block.get("value", block).get("type") == "refusal" for block in blocks)
    ):
        raise ProviderError("model_failed", "The provider filtered or stopped the model's reply. Try another model.")
    # A provider may end a block in the middle of a word, so nothing is put between blocks.
    text = "".join(block.get("text") or "" for block in blocks if block.get("type") == "text")
    answer = without_reasoning(text)
    if text and not answer:
        raise ProviderError("model_failed", "The model's reply held reasoning, but no answer. Raise its output limit.")
    return valid_unicode(answer)


def is_cut_off(message: AIMessage) -> bool:
    """Whether the provider says that the reply ran into its output cap, or into the end of the window."""
    return bool(_CUT_OFF.search(_ending(message)))


def _ending(message: AIMessage) -> str:
    return " ".join(str(message.response_metadata.get(key) or "") for key in _WHY_IT_ENDED)
