"""The memory and the model of all three graphs, set up from the variables that docs/deployment.md lists."""

import os
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from langgraph_memory import AgentMemory

SYSTEM = "You are a helpful assistant. Use what you remember of the user where it helps."


@dataclass
class Context:
    """Whose run it is. With authentication on, the server's user takes its place."""

    user_id: str | None = None


class MissingModel(BaseChatModel):
    """Lets the server start, and Studio draw the graphs, before there is a key."""

    cause: str

    @property
    def _llm_type(self) -> str:
        return "missing"

    def bind_tools(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f'{self.cause} Set LANGGRAPH_MEMORY_MODEL to "provider:name", install that provider\'s LangChain package, '
            "set its key, and restart the server."
        )


def load_model(name: str | None) -> BaseChatModel:
    if not name:
        return MissingModel(cause="No model is named.")
    try:
        return init_chat_model(name)
    except Exception as error:  # its message may quote the key
        return MissingModel(cause=f"The model {name!r} could not be set up ({type(error).__name__}).")


model = load_model(os.environ.get("LANGGRAPH_MEMORY_MODEL"))
window = int(os.environ.get("LANGGRAPH_MEMORY_WINDOW") or (model.profile or {}).get("max_input_tokens") or 32_000)
memory = AgentMemory(os.environ.get("LANGGRAPH_MEMORY_LOCATION") or ".memory", model=model)
