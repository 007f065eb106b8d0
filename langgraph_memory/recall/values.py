"""What recall is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph_memory.context.messages import Item
from langgraph_memory.context.supply import ExcerptRef, FactRef, Supply
from langgraph_memory.facts.receipts import Receipts


@dataclass(frozen=True, slots=True)
class Sources:
    """Where recall may look. Each scope's `Receipts` has its services and its address, whose thread pays.

    Attributes:
        own: The user's facts; None if the agent runs without facts.
        shared: Other scopes, which are only read.
        redact: Masks a text before it is shown or sent anywhere. It gives "" for a text that must be left out.
    """

    own: Receipts | None
    shared: Sequence[Receipts] = ()
    redact: Callable[[str], str] = str

    @property
    def distinct(self) -> list[Receipts]:
        """Each scope once, with the user's own first."""
        named: dict[str, Receipts] = {}
        for source in filter(None, (self.own, *self.shared)):
            named.setdefault(source.address.key, source)
        return list(named.values())

    @property
    def first(self) -> Receipts | None:
        """The scope that pays for a search."""
        return self.own or next(iter(self.shared), None)


@dataclass(frozen=True, slots=True)
class Need:
    """What to recall for.

    Attributes:
        request: The user's message, or within a turn the text of a new goal.
        before: The few messages before it, oldest first, for a request that leans on them.
        goals: The texts of the agent's open goals.
        tokens: The most that the new blocks may take, with their wording and the profile.
        profile_tokens: The most that the whole profile may take, with the lines of it that are in view.
        visible: The thread's messages whose text is all in the prompt, by id.
        shown: What earlier turns added, and is still in the prompt.
        read: Receipts of the facts that results of our tools show.
    """

    request: str
    before: Sequence[Item]
    goals: Sequence[str]
    tokens: int
    profile_tokens: int
    visible: Mapping[str, Item]
    shown: Sequence[Supply]
    read: Sequence[Mapping[str, Any]]


@dataclass(slots=True)
class Recalled:
    """What to add to the prompt, in the order of its lines.

    `left_out` are the best candidates that are not shown. The `why` of each gives the reason.
    """

    profile: list[FactRef] = field(default_factory=list)
    facts: list[FactRef] = field(default_factory=list)
    excerpts: list[ExcerptRef] = field(default_factory=list)
    left_out: list[FactRef | ExcerptRef] = field(default_factory=list)
