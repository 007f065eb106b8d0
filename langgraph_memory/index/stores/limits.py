"""Staying within the most rows that a store returns for one request, which no store tells."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from langgraph_memory.errors import AgentMemoryError

T = TypeVar("T")


class RowLimit:
    """Learns a store's limit from its refusals. Milvus allows 16,384 rows, and a strict Qdrant what its owner chose."""

    def __init__(self) -> None:
        self.most = sys.maxsize

    def fetch(self, ask: Callable[[int], T], wanted: int) -> T:
        """Call `ask` with `wanted`, or with as many rows as the store turns out to allow."""
        refused = min(wanted, self.most)
        try:
            return ask(refused)
        except AgentMemoryError:
            raise
        except Exception:
            if refused == 1:
                raise
        result = ask(1)  # If this fails too, the store is down, and the size was not the cause.
        with suppress(Exception):
            return ask(refused)  # The failure may have been a passing one.
        allowed = 1
        while refused - allowed > 1:
            middle = (allowed + refused) // 2
            try:
                result = ask(middle)
                allowed = middle
            except Exception:
                refused = middle
        self.most = allowed
        return result
