"""Anthropic: its output cap, and Claude's thinking, on whichever platform Claude runs."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage

from langgraph_memory.providers.settings import Provider

TOOL_CHANGES = ("tool_addition", "tool_removal")
GATEWAY_THINKING = ("thinking", "thinking_blocks", "reasoning_details")
"""The keys of `additional_kwargs` under which gateways such as LiteLLM and OpenRouter keep Claude's thinking."""

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)")
_FIRST_TO_CHECK_PREFIXES = 5
_OTHER_MAKERS = ("google_genai", "google_vertexai", "mistralai", "ollama", "openai")


class Anthropic(Provider):
    def capped(self, limit: int) -> dict[str, Any]:
        # The cap must exceed the thinking budget, and the request builder lets no call lower the model's.
        return {"max_tokens": max(limit, self.thinking_budget() + 1)}

    def mark_for_cache(self, block: dict[str, Any]) -> list[str | dict[str, Any]] | None:
        return [{**block, "cache_control": {"type": "ephemeral"}}]

    def reasons(self) -> bool:
        if kind := self._thinking().get("type"):
            return bool(kind != "disabled")
        return not _is_older(self._name()) and ("claude" in self._name() or super().reasons())

    def thinking_budget(self) -> int:
        return int(self._thinking().get("budget_tokens", 0))

    def _thinking(self) -> Mapping[str, Any]:
        return self.call.model.thinking or self.call.given.get("thinking") or {}

    def _name(self) -> str:
        return str(self.call.model.model)


def holds_bound_thinking(message: AIMessage) -> bool:
    """Whether this reply has thinking that Claude accepts only while everything before it is unchanged."""
    in_content = not isinstance(message.content, str) and any(map(is_thinking, message.content))
    if not in_content and not any(map(message.additional_kwargs.get, GATEWAY_THINKING)):
        return False
    metadata = message.response_metadata
    name = str(metadata.get("model_name") or metadata.get("model") or metadata.get("model_id") or "")
    if "claude" not in name and (not in_content or metadata.get("model_provider") in _OTHER_MAKERS):
        return False
    # Older models check no prefix, but refuse a tool loop whose calls have lost their thinking.
    return not (_is_older(name) and (message.tool_calls or message.invalid_tool_calls))


def is_thinking(block: Any) -> bool:
    """Whether a block is thinking in Anthropic's form, in Bedrock's, or signed in LangChain's standard form."""
    if not isinstance(block, dict):
        return False
    kind = block.get("type")
    if kind == "non_standard":
        return is_thinking(block.get("value"))
    if kind == "reasoning":
        return not {"signature", "redacted_content"}.isdisjoint(block.get("extras") or ())
    return kind in ("thinking", "redacted_thinking", "reasoning_content") or "reasoningContent" in block


def _is_older(name: str) -> bool:
    version = _VERSION.search(name)
    return version is not None and int(version[1]) < _FIRST_TO_CHECK_PREFIXES
