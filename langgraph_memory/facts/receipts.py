"""Checking receipts: whether the text that a receipt names may still be shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from langgraph_memory.facts import checks
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import reading
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.facts.values import Fact


@dataclass(frozen=True, slots=True)
class Receipts:
    """The receipts of one scope. Prompts are checked against this each time that they are built."""

    services: Services
    address: ScopeKey

    @property
    def agent(self) -> str | None:
        return self.address.agent

    def current(self, receipts: Iterable[Any]) -> list[Fact | None]:
        """For each receipt, its fact if that is still usable and still has the same text."""
        return [record.to_fact() if record else None for record, _ in self._check(receipts)]

    def withdrawn(self, receipts: Iterable[Any]) -> list[bool]:
        """For each receipt, whether that text was revoked, deleted or erased, and not merely replaced or expired."""
        return [withdrawn for _, withdrawn in self._check(receipts)]

    def _check(self, receipts: Iterable[Any]) -> list[tuple[FactRow | None, bool]]:
        given = checks.receipts(receipts)
        return self.services.read(self.address, lambda scope: reading.check(scope, given)) if given else []
