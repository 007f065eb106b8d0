"""Marking a long, fixed system prompt so that the provider caches it.

OpenAI, Gemini and Ollama reuse a repeated prefix by themselves. Anthropic and Bedrock do so only up to a mark.
"""

import re
from typing import Any

from langchain_core.messages import SystemMessage

from langgraph_memory.providers.settings import Call
from langgraph_memory.tokens import count_text

_LEAST_CACHED = 1_024  # No provider caches fewer tokens.
# Bedrock refuses a cache point for a model that has no cache, as Claude had none before 3.5 Haiku and 3.7 Sonnet.
_CACHING_ON_BEDROCK = re.compile(r"claude-(3-5-haiku|3-7|(?!instant)[a-z]+-\d)|amazon\.nova")


def cached_system(model: Any, text: str) -> SystemMessage:
    """A system message with `text`, which carries a cache mark if `model` needs one."""
    call, block = Call.to(model), {"type": "text", "text": text}
    if count_text(text) < _LEAST_CACHED:
        return SystemMessage(text)
    if "ChatAnthropic" in call.classes:
        return SystemMessage([{**block, "cache_control": {"type": "ephemeral"}}])
    is_bedrock = "ChatBedrockConverse" in call.classes
    if is_bedrock and _CACHING_ON_BEDROCK.search(call.model.base_model_id or call.model.model_id):
        return SystemMessage([block, {"cachePoint": {"type": "default"}}])
    return SystemMessage(text)
