"""Grouping messages so that a tool call and its results stay or go together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage

from langgraph_memory.context.messages import Item, calls_of


@dataclass(slots=True)
class Exchange:
    """A message and, if it calls tools, the result of each call, or None where there is none."""

    item: Item
    calls: Sequence[Any] = ()
    results: Sequence[Item | None] = ()


def exchanges(items: Iterable[Item]) -> list[Exchange]:
    """Pair each result with the nearest open call of its id, since ids repeat. A result with no call is left out."""
    found: list[Exchange] = []
    waiting: dict[str, list[tuple[list[Item | None], int]]] = {}
    for item in items:
        if item.role in ("tool", "memory") and isinstance(item.message, ToolMessage):
            if places := waiting.get(item.message.tool_call_id):
                results, position = places.pop()
                results[position] = item
        elif calls := calls_of(item.message):
            found.append(Exchange(item, calls, results := [None] * len(calls)))
            for position in reversed(range(len(calls))):
                waiting.setdefault(calls[position]["id"], []).append((results, position))
        else:
            found.append(Exchange(item))
    return found
