"""Google's Gemini API."""

from typing import Any

from langgraph_memory.providers.settings import Provider

CALL_SIGNATURES = "__gemini_function_call_thought_signatures__"
"""The key of `additional_kwargs` that maps each tool call's id to the signature that must be sent back with it."""


class Gemini(Provider):
    def capped(self, limit: int) -> dict[str, Any]:
        return {"max_output_tokens": limit}

    def reasons(self) -> bool:
        # Gemini's chat models think by default, so one with no profile is taken to think too.
        return self.call.setting("thinking_budget") != 0 and self.call.profile.get("reasoning_output") is not False

    def thinking_budget(self) -> int:
        return max(self.call.setting("thinking_budget") or 0, 0)  # with -1, the model chooses
