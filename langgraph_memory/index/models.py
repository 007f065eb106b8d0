"""The two roles that a language model has in a capture: finding facts, and answering a prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Protocol

from langgraph_memory.budgets import Payer, SideModel
from langgraph_memory.providers import valid_unicode

MODEL_SECONDS = 180.0

Ask = Callable[[str, str], list[str]]
"""Sends a system and a user message to the model, and gives the facts in its reply. Raises if the reply is unusable."""

Extractor = Callable[[Sequence[str], date, Ask], list[str]]
"""Finds the facts in a user's messages, given the date when they were said and a way to ask the model."""


class Model(Protocol):
    """A model that is asked to extract or review facts."""

    def ask(self, purpose: str, system: str, request: str, payer: Payer) -> str:
        """Make one call, charge it to `payer` under `purpose`, and give the text of the reply."""


@dataclass(frozen=True, slots=True)
class ChatModel:
    """The side model, which is the chat model given as `model=`. It meters its own calls."""

    model: SideModel

    def ask(self, purpose: str, system: str, request: str, payer: Payer) -> str:
        return self.model.ask(prompt(system, request), payer=payer, purpose=purpose, timeout=MODEL_SECONDS)


def prompt(system: str, request: str) -> list[dict[str, str]]:
    """The two messages of a call. Lone surrogates are replaced, since providers cannot encode them."""
    return [{"role": "system", "content": valid_unicode(system)}, {"role": "user", "content": valid_unicode(request)}]
