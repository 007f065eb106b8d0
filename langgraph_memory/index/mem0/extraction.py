"""Mem0's extraction: `Memory.add(infer=True)`, on a copy of the client that captures the facts and stores nothing."""

import json
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, NoReturn

from langgraph_memory.errors import StorageError

Ask = Callable[[str, str], list[str]]
"""Sends a system and a user message to the model, and gives the facts in its reply. Raises if that is unusable."""

_SAID_ON = "## Observation Date\n"


def extract(memory: Any, turns: Sequence[str], said_on: date, ask: Ask) -> list[str]:
    """The facts that `memory`, a Mem0 client, finds in what a user said."""
    from mem0 import Memory

    copy, capture = object.__new__(Memory), _Capture(said_on, ask)
    vars(copy).update(vars(memory), llm=capture, embedding_model=capture, vector_store=capture, db=capture)
    try:
        Memory.add(copy, [{"role": "user", "content": turn} for turn in turns], user_id="user", infer=True)
    except _Ended:
        pass
    else:
        raise StorageError("mem0_changed", "This Mem0 extracts in a way that we do not know. Install mem0ai 2.2.")
    if capture.error:
        raise capture.error
    return capture.facts


class _Ended(BaseException):
    """Gets past Mem0's handlers, which would log an error's text or swallow it."""


class _Capture:
    """The copy's LLM, embedder, store and history.

    It ends the run once Mem0 has the facts, which are journaled before they are embedded. What Mem0 would do next
    is to load spaCy, downloading its model, and to send telemetry.
    """

    def __init__(self, said_on: date, ask: Ask) -> None:
        self._said_on, self._ask = said_on, ask
        self.facts: list[str] = []
        self.error: Exception | None = None

    def _nothing(self, *arguments: object, **options: object) -> list[object]:
        """Mem0 is shown no existing memories: it would skip them, and a second source would go unrecorded."""
        return []

    get_last_messages = embed = search = _nothing

    def generate_response(self, messages: list[dict[str, str]], **options: object) -> str:
        system, request = (message["content"] for message in messages)
        before, heading, after = request.rpartition(_SAID_ON)
        if heading:  # Mem0 knows only today's date
            request = f"{before}{heading}{self._said_on.isoformat()}{after[len('yyyy-mm-dd') :]}"
        try:
            facts = self._ask(system, request)
        except Exception as error:
            self.error = error
            raise _Ended from None
        # Escaped, or Mem0 would cut a <think> tag out of a fact.
        return json.dumps({"memory": [{"text": fact} for fact in facts]}).replace("<", "\\u003c")

    def embed_batch(self, texts: list[str], memory_action: str) -> NoReturn:
        self.facts = texts
        raise _Ended

    def save_messages(self, *arguments: object) -> NoReturn:
        """Reached when there are no facts."""
        raise _Ended
