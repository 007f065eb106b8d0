"""Amazon Bedrock's two APIs. Claude has the same rules for thinking there as it has at Anthropic."""

import re
from collections.abc import Mapping
from typing import Any

from langgraph_memory.providers.anthropic import Anthropic
from langgraph_memory.providers.settings import CallSettings

# Bedrock refuses a cache mark for a model that has no cache, as Claude had none before 3.5 Haiku and 3.7 Sonnet.
_HAS_CACHE = re.compile(r"claude-(3-5-haiku|3-7|(?!instant)[a-z]+-\d)|amazon\.nova")
_DEFAULT_CLAUDE_CAP = 1_024  # what ChatBedrock sends if it is given none


class Bedrock(Anthropic):
    """The Converse API."""

    def mark_for_cache(self, block: dict[str, Any]) -> list[str | dict[str, Any]] | None:
        return [block, {"cachePoint": {"type": "default"}}] if _HAS_CACHE.search(self._name()) else None

    def _thinking(self) -> Mapping[str, Any]:
        name = "additional_model_request_fields"
        of_model = CallSettings(self.call.model, {}).setting(name) or {}
        fields = {**of_model, **(self.call.given.get(name) or {})}
        return fields.get("thinking") or fields.get("reasoningConfig") or {}

    def _name(self) -> str:
        return str(self.call.model.base_model_id or self.call.model.model_id)


class BedrockInvoke(Bedrock):
    """The InvokeModel API, which takes each maker's own form of request. `"bedrock:NAME"` uses it."""

    def current_cap(self) -> int | None:
        default = _DEFAULT_CLAUDE_CAP if "claude" in self._name() else None
        return self.call.model.max_tokens or super().current_cap() or default

    def capped(self, limit: int) -> dict[str, Any]:
        return {}  # a call's settings go into the request as they are, and the model's own cap replaces them

    def capped_fields(self, limit: int) -> dict[str, Any]:
        return super().capped(limit)

    def mark_for_cache(self, block: dict[str, Any]) -> list[str | dict[str, Any]] | None:
        if "claude" in self._name() and _HAS_CACHE.search(self._name()):
            return Anthropic.mark_for_cache(self, block)
        return None

    def _thinking(self) -> Mapping[str, Any]:
        return self.call.setting("thinking") or {}


def status_of(error: BaseException) -> int | None:
    """The HTTP status of one of botocore's errors, which have no `status_code`."""
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None
