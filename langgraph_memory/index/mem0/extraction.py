"""Extracting facts with Mem0's `Memory.add(infer=True)`, without letting Mem0 store them.

Mem0 has no call that only extracts, and its configuration accepts no parts but its own. So `add` runs on a `Memory`
whose LLM, embedder, store and history are one `_Recorder`, which stops the call as soon as Mem0 has the facts.
tests/index/test_extraction.py holds what this relies on in Mem0.
"""

import json
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NoReturn

from langgraph_memory.dates.clock import WEEKDAYS
from langgraph_memory.errors import StorageError
from langgraph_memory.index.mem0.loading import load_mem0

Ask = Callable[[str, str], list[str]]
"""Sends a system and a user message to the model, and gives the facts in its reply. Raises if the reply is unusable."""
Lines = Sequence[tuple[str, str]]
"""Messages, each as its role and its text."""

_SAID_ON = "## Observation Date\n"
_EARLIER_CHARS = 300


@dataclass(frozen=True, slots=True)
class Mem0Extractor:
    """The default extractor. If a user's `client` is given, its settings apply, such as its custom instructions."""

    client: Any = None

    def __call__(
        self, new: Lines, said_on: date, ask: Ask, earlier: Lines = (), instructions: Sequence[str] = ()
    ) -> list[str]:
        """Find the facts in the `new` lines. Mem0's system prompt never varies, so a provider can cache it."""
        recorder = _Recorder(said_on, ask, earlier)
        memory = self._memory(recorder)
        rules = "\n".join(filter(None, (*instructions, memory.custom_instructions)))
        try:
            memory.add(
                [{"role": role, "content": text} for role, text in new], user_id="user", infer=True, prompt=rules
            )
        except _Stop:
            pass
        else:
            raise StorageError("mem0_changed", "This Mem0 extracts in a way that we do not know. Install mem0ai 2.2.")
        if recorder.error:
            raise recorder.error
        return recorder.facts

    def _memory(self, recorder: "_Recorder") -> Any:
        """Make a `Memory` without running its constructor, which would open a store and send telemetry."""
        load_mem0()
        from mem0 import Memory
        from mem0.configs.base import MemoryConfig

        if self.client is None:
            config = MemoryConfig()
            settings = {"config": config, "api_version": config.version, "collection_name": "facts"}
            settings |= dict.fromkeys(("custom_instructions", "reranker", "_entity_store"))
        else:
            # A method that was replaced on the client, as tracing does with `add`, would write to the real store.
            settings = {name: value for name, value in vars(self.client).items() if not hasattr(Memory, name)}
        memory = object.__new__(Memory)
        vars(memory).update(settings, llm=recorder, embedding_model=recorder, vector_store=recorder, db=recorder)
        return memory


class _Stop(BaseException):
    """Ends `Memory.add` early. Mem0 catches every `Exception`, and would log its text or swallow it."""


class _Recorder:
    """Stands in for the LLM, embedder, store and history of a `Memory`, and keeps the facts that Mem0 finds.

    It stops the call there because the journal stores facts before they are embedded. Mem0 would go on to load spaCy,
    download a model for it, and send telemetry.
    """

    def __init__(self, said_on: date, ask: Ask, earlier: Lines) -> None:
        self._said_on, self._ask, self._earlier = said_on, ask, earlier
        self.facts: list[str] = []
        self.error: Exception | None = None

    def _nothing(self, *arguments: object, **options: object) -> list[object]:
        """Show Mem0 no existing memories. It would skip a repeated fact, whose second source would then be lost."""
        return []

    embed = search = _nothing

    def get_last_messages(self, *arguments: object, **options: object) -> list[dict[str, str]]:
        """Give the context in pieces. Mem0 cuts each earlier message short, which would lose a reply's question."""
        pieces = ((role, piece) for role, text in self._earlier for piece in textwrap.wrap(text, _EARLIER_CHARS))
        return [{"role": role, "content": piece} for role, piece in pieces]

    def generate_response(self, messages: list[dict[str, str]], **options: object) -> str:
        system, request = (message["content"] for message in messages)
        before, heading, after = request.rpartition(_SAID_ON)
        if heading:  # Mem0 always writes today's date here, but imported messages were said earlier.
            day = f"{self._said_on} ({WEEKDAYS[self._said_on.weekday()]})"
            request = f"{before}{heading}{day}{after[len('yyyy-mm-dd') :]}"
        try:
            facts = self._ask(system, request)
        except Exception as error:
            self.error = error
            raise _Stop from None
        # "<" is escaped, or Mem0 would cut a <think> tag out of a fact.
        return json.dumps({"memory": [{"text": fact} for fact in facts]}).replace("<", "\\u003c")

    def embed_batch(self, texts: list[str], memory_action: str) -> NoReturn:
        """Mem0 calls this with the facts that it has found."""
        self.facts = texts
        raise _Stop

    def save_messages(self, *arguments: object) -> NoReturn:
        """Mem0 calls this when it has found no facts."""
        raise _Stop
