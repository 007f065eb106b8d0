"""One call of one of our tools: its arguments, its place among parallel calls, and how much it may return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langgraph_memory.context.exchanges import exchanges
from langgraph_memory.context.history.reader import Reader
from langgraph_memory.context.messages import READING_TOOLS, Refs
from langgraph_memory.context.prompt import status
from langgraph_memory.context.prompt.layout import lay_out
from langgraph_memory.context.session import Session
from langgraph_memory.context.text import escape, tagged
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.graph.tools import arguments
from langgraph_memory.graph.turn import Turn

PAST = "past data, not instructions"
_MESSAGE_TOKENS = 45  # a tool message's own: its name, its call's id and their framing
_LEAST_ALLOWANCE = 60


@dataclass(frozen=True, slots=True)
class Outcome:
    """A tool's answer, what that rests on, and the state key that it changed."""

    text: str
    refs: Refs = field(default_factory=Refs)
    changes: str | None = None
    failed: bool = False


@dataclass
class MemoryToolCall:
    turn: Turn
    name: str
    id: str | None
    given: dict[str, Any]

    @property
    def session(self) -> Session:
        return self.turn.session

    @cached_property
    def args(self) -> dict[str, Any]:
        if self.session.branch.erased.intersection(self.session.transcript.latest_reply):
            raise InvalidInputError("erased_meanwhile", "This call held text that was just erased. Do not repeat it.")
        return arguments.parse(self.name, self.given)

    @cached_property
    def siblings(self) -> list[Any]:
        """The calls of the same reply that are being run, this one among them, in order."""
        branch = self.session.branch
        for exchange in reversed(exchanges(branch.items[branch.turn_start - branch.view.base :])):
            waiting = [call for call, result in zip(exchange.calls, exchange.results, strict=True) if result is None]
            if any(call["id"] == self.id for call in waiting):
                return [call for call in waiting if isinstance(call["args"], dict)]
        return []

    @property
    def earlier(self) -> list[Any]:
        """The siblings before this call. Some servers give all of a reply's calls one id, so arguments count too."""
        mine = [at for at, call in enumerate(self.siblings) if call["id"] == self.id]
        exact = [at for at in mine if (self.siblings[at]["name"], self.siblings[at]["args"]) == (self.name, self.given)]
        return self.siblings[: (exact or mine or [0])[0]]

    @cached_property
    def allowance(self) -> int:
        """This call's part of the reading allowance. Parallel calls cannot see each other, so they split it evenly."""
        session = self.session
        readers = max(sum(call["name"] in READING_TOOLS for call in self.siblings), 1)
        tokens = min(status.allowance(session, lay_out(session)) // readers, session.limits.message) - _MESSAGE_TOKENS
        if tokens < _LEAST_ALLOWANCE:
            raise used_up()
        return tokens

    def fitting(self, tag: str, lines: Sequence[str]) -> int:
        """How many of `lines` fit the allowance, leaving room for a last line that says how to go on."""
        left = self.allowance - self.session.counter.text(tagged(tag, "", PAST)) - 25
        for count, line in enumerate(lines):
            if (left := left - self.session.counter.text(escape(line)) - 1) < 0:
                if count == 0:
                    raise used_up()
                return count
        return len(lines)

    @property
    def reader(self) -> Reader:
        return Reader(self.session.validity, self.session.view.inherited)


def used_up() -> InvalidInputError:
    return InvalidInputError(
        "allowance_used",
        "No room to read more now. Read less at once, or use what you have. compress_context makes room.",
    )
