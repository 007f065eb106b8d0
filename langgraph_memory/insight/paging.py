"""Reading listings to their end."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from langgraph_memory.facts import Fact, Facts, Page
from langgraph_memory.insight.directory import PendingFact

T = TypeVar("T")


def every(listing: Callable[..., Page[T]], *args: Any, **filters: Any) -> Iterator[T]:
    """The items on all pages of a method such as `memory.pending` or `facts.list`."""
    after = None
    while True:
        yield from (page := listing(*args, **filters, limit=1_000, after=after))
        if not (after := page.next):
            return


class _Memory(Protocol):
    def facts(self, user: str, project: str, agent: str | None) -> Facts: ...
    def pending(self) -> Page[PendingFact]: ...


def review_queue(source: Facts | _Memory) -> list[tuple[Facts, Fact]]:
    """The pending facts of one scope or of a whole `AgentMemory`, each after the scope in which to resolve it."""
    if isinstance(source, Facts):
        return [(source, fact) for fact in every(source.list, state="pending")]
    return [(source.facts(fact.user, fact.project, fact.agent), fact) for fact in every(source.pending)]
