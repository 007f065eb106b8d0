"""What to erase: the checked arguments of `AgentMemory.erase`."""

from dataclasses import dataclass, fields
from typing import Any, get_args

from langgraph_memory.context.messages import OUR_TOOLS
from langgraph_memory.context.view import View
from langgraph_memory.erasure.origins import Orphan
from langgraph_memory.erasure_filter import ERASED, spellings
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Source, checks
from langgraph_memory.facts.erase import Stale
from langgraph_memory.ids import check_id
from langgraph_memory.notes import Note, NoteKind, NoteStatus

_LITERAL_CHARS = range(3, 32_001)
_KEYS = """memory_context memory_notes memory_facts default next uid cites epoch before version ids quotes written
    prepared content role type name args tool_calls tools model human user assistant system"""
# The words of our own in stored state. Erasing a text that is part of one would leave threads unreadable.
_STRUCTURE = (
    *(field.name for kind in (View, Note) for field in fields(kind)),
    *get_args(NoteKind),
    *get_args(NoteStatus),
    *OUR_TOOLS,
    *_KEYS.split(),
    ERASED,
)


@dataclass(frozen=True, slots=True)
class Selector:
    fact: str | None = None
    source: Source | None = None
    thread: str | None = None
    text: str | None = None
    everything: bool = False
    stale: Stale | None = None  # one batch of a purge
    orphans: frozenset[Orphan] = frozenset()  # in such a batch, the conversations that have no thread

    @classmethod
    def of(cls, fact: object, source: object, thread: object, text: object, everything: object) -> "Selector":
        if sum(each is not None for each in (fact, source, thread, text)) + bool(everything) != 1 or (
            everything and everything is not True
        ):
            raise InvalidInputError(
                "invalid_selector", "Give exactly one of fact=, source=, thread=, text= or everything=True."
            )
        if text is not None and not (isinstance(text, str) and text.strip() and len(text) in _LITERAL_CHARS):
            raise InvalidInputError("invalid_selector", "The text to erase must have 3 to 32,000 characters.")
        if text is not None and any(text in word for word in _STRUCTURE):
            raise InvalidInputError(
                "invalid_selector",
                "That text is part of how threads are stored, so erasing it would break them. Give more of it.",
            )
        return cls(
            None if fact is None else check_id(getattr(fact, "id", fact), "fact id"),
            checks.source(source),
            None if thread is None else check_id(thread, "thread id"),
            text,
            everything is True,
        )

    @property
    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "orphans"}

    @property
    def threads(self) -> frozenset[str]:
        """The names of the threads to erase whole."""
        return self.stale.threads if self.stale else frozenset(filter(None, [self.thread]))

    @property
    def literals(self) -> tuple[str, ...]:
        return spellings(self.text)
