"""OpenAI's Chat Completions and Responses APIs, and the servers that imitate them."""

import re
from typing import Any

from langchain_core.messages import AIMessage

from langgraph_memory import compat
from langgraph_memory.providers.settings import CAPS, Provider, given_cap

TOOL_CHANGES = ("additional_tools", "configuration_update")
CALL_ITEM_IDS = "__openai_function_call_ids__"
"""The key of `additional_kwargs` that maps each tool call's id to its item's id, with `output_version="v0"`."""

_RENAMING = {"ChatOpenAI", "AzureChatOpenAI"}  # these send max_tokens as max_completion_tokens
_LEAST_RESPONSES_CAP = 16  # the smallest cap that the Responses API takes
_REASONING_NAME = re.compile(r"(^|/)(o\d|gpt-([5-9]|oss))(?!.*chat)")
# These profiles give the input and output limits added together, and the output's share is never lent to the input.
_WINDOWS_WITH_OUTPUT = {(400_000, 128_000), (1_050_000, 128_000)}


class OpenAI(Provider):
    def window(self) -> int | None:
        window, output = super().window() or 0, self.call.profile.get("max_output_tokens", 0)
        return window - output if (window, output) in _WINDOWS_WITH_OUTPUT else window or None

    def current_cap(self) -> int | None:
        return given_cap(self._settings())

    def capped(self, limit: int) -> dict[str, Any]:
        settings = self._settings()
        if compat.uses_responses_api(self.call.model, settings):
            limit = max(limit, _LEAST_RESPONSES_CAP)
        # The request builders rename one spelling to another, so each that is in use must be lowered.
        usual = "max_completion_tokens" if self.call.classes & _RENAMING else "max_tokens"
        return dict.fromkeys([name for name in CAPS if settings.get(name)] or [usual], limit)

    def reasons(self) -> bool:
        effort = self.call.setting("reasoning_effort") or (self.call.setting("reasoning") or {}).get("effort")
        if effort:
            return bool(effort != "none")
        return super().reasons() or bool(_REASONING_NAME.search(self.call.model.model_name or ""))

    def _settings(self) -> dict[str, Any]:
        model, given, classes = self.call.model, self.call.given, self.call.classes
        own = {name: value for name in CAPS if (value := getattr(model, name, None)) is not None}
        if classes & _RENAMING and "max_tokens" in own:
            own["max_completion_tokens"] = own.pop("max_tokens")
        settings = {**own, **model.model_kwargs, **given}
        if "max_tokens" in given and "ChatOpenAI" in classes:
            settings.pop("max_completion_tokens", None)  # the call's own setting is sent in its place
        return settings


def can_be_chained(message: AIMessage) -> bool:
    """Whether `use_previous_response_id` would send this reply's id in place of it and of all that came before."""
    return str(message.response_metadata.get("id")).startswith("resp_")
