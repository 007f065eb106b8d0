"""Reading a listing to its end."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from langgraph_memory.facts import Page

T = TypeVar("T")


def every(listing: Callable[..., Page[T]], *args: Any, **filters: Any) -> Iterator[T]:
    """The items on all pages of a method such as `memory.pending` or `facts.list`."""
    after = None
    while True:
        yield from (page := listing(*args, **filters, limit=1_000, after=after))
        if not (after := page.next):
            return
