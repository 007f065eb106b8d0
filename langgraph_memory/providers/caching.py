"""Marking a long, fixed system prompt so that the provider caches it.

OpenAI, Gemini and Ollama reuse a repeated prefix by themselves. Anthropic and Bedrock do so only up to a mark.
"""

from typing import Any

from langchain_core.messages import SystemMessage

from langgraph_memory.providers.limits import find_provider
from langgraph_memory.tokens import count_text

_LEAST_CACHED = 1_024  # No provider caches fewer tokens.


def cached_system(model: Any, text: str) -> SystemMessage:
    """A system message with `text`, which carries a cache mark if `model` needs one."""
    if count_text(text) < _LEAST_CACHED:
        return SystemMessage(text)
    return SystemMessage(find_provider(model).mark_for_cache({"type": "text", "text": text}) or text)
