"""Ollama, whose limits are options of the request. It cuts a prompt that is too long without an error."""

from typing import Any

from langgraph_memory.providers.settings import Provider

DEFAULT_WINDOW = 4_096
"""The smallest window that a server gives a request which sets no `num_ctx`."""

_OPTIONS = (
    *("mirostat", "mirostat_eta", "mirostat_tau", "num_ctx", "num_gpu", "num_thread", "num_predict"),
    *("repeat_last_n", "repeat_penalty", "seed", "stop", "temperature", "tfs_z", "top_k", "top_p"),
)


class Ollama(Provider):
    def window(self) -> int | None:
        return min(filter(None, (super().window(), self._options().get("num_ctx"))), default=None)

    def current_cap(self) -> int | None:
        cap = self._options().get("num_predict", 0)
        return cap if cap > 0 else None  # a negative number means that there is no cap

    def capped(self, limit: int) -> dict[str, Any]:
        # A call's options replace all of the model's, so those are repeated.
        return {"options": self._options() | {"num_predict": limit}}

    def reasons(self) -> bool:
        chosen = self.call.setting("reasoning")
        return super().reasons() if chosen is None else bool(chosen)

    def _options(self) -> dict[str, Any]:
        options = self.call.given.get("options")
        if options is None:
            options = {name: self.call.setting(name) for name in _OPTIONS}
        return {name: value for name, value in dict(options).items() if value is not None}
