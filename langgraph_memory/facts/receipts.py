"""Checking receipts: whether the text that a receipt names may still be shown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx
from langgraph_memory.db.schema.facts import scopes, wordings
from langgraph_memory.facts import checks
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import briefs, reading
from langgraph_memory.facts.storage.briefs import FactSummary
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx, addresses

T = TypeVar("T")
_PAUSED = select(scopes.c.key).where(scopes.c.key.in_(bindparam("keys", expanding=True)), scopes.c.paused)


def ask_paused(tx: Tx, asked: Iterable[ScopeKey]) -> Callable[[], set[str]]:
    """Ask for the keys of those of these scopes that are paused. A project's pause covers its agents' scopes."""
    projects = {address.key: ScopeKey(address.user, address.project).key for address in asked}
    if not projects:
        return set
    reply = tx.ask(_PAUSED, {"keys": list({*projects, *projects.values()})})
    return lambda: {key for (paused,) in reply.rows for key, project in projects.items() if paused in (key, project)}


@dataclass(frozen=True, slots=True)
class Receipts:
    """The receipts of one scope. Prompts are checked against this each time that they are built."""

    services: Services
    address: ScopeKey

    @property
    def agent(self) -> str | None:
        return self.address.agent

    def current(self, receipts: Iterable[Any]) -> list[FactSummary | None]:
        """For each receipt, its fact if that is still usable and still has the same text."""
        return self._check(receipts, reading.current)

    def replaced(self, receipts: Iterable[Any]) -> list[FactSummary | None]:
        """For each receipt, its fact if a later one has replaced it, and nothing has withdrawn it."""
        return self._check(receipts, briefs.find_replaced)

    def ask_usable(self, tx: Tx, receipts: Sequence[Mapping[str, Any]]) -> Callable[[], list[FactSummary]]:
        """Ask, in the caller's round trip, for the usable facts among those that these receipts name."""
        ids_by_scope: dict[str, set[str]] = defaultdict(set)
        for receipt in receipts:
            ids_by_scope[receipt.get("scope", self.address.key)].add(receipt["id"])
        asked = [reading.ask_usable(tx, key, ids) for key, ids in ids_by_scope.items()]
        return lambda: [fact for read in asked for fact in read().values()]

    def withdrawn(self, receipts: Iterable[Any]) -> list[bool]:
        """For each receipt, whether that text was revoked, deleted or erased, and not merely replaced or expired."""
        return [withdrawn for _, withdrawn in self._check(receipts, reading.check)]

    def wording(self, receipt: Mapping[str, Any]) -> Wording | None:
        """The text that a receipt names, even if it was since replaced. None if it was withdrawn."""

        def work(tx: Tx) -> Wording | None:
            address = self._address(tx, receipt.get("scope"))
            if address is None or self.withdrawn([receipt])[0]:
                return None
            its = wordings.c.fact == receipt["id"], wordings.c.version == receipt["version"]
            return next(iter(ScopeTx.find(tx, address).wordings(*its)), None)

        return self.services.db.read(work)

    def _address(self, tx: Tx, key: str | None) -> ScopeKey | None:
        return self.address if key is None else addresses(tx, scopes.c.key == key).get(key)

    def _check(self, receipts: Iterable[Any], check: Callable[[Tx, str, list[tuple[str, int]]], list[T]]) -> list[T]:
        """A receipt with a `scope` is that of a shared fact, and is checked in the scope that has this key."""
        given = (
            list(receipts) if isinstance(receipts, Iterable) and not isinstance(receipts, Mapping | str) else receipts
        )
        pairs = checks.receipts(given)
        keys = [each.get("scope") if isinstance(each, Mapping) else None for each in given]

        def work(tx: Tx) -> list[T]:
            found: dict[tuple[str, int], T] = {}
            for key in set(keys):
                its = [pair for pair, each in zip(pairs, keys, strict=True) if each == key]
                found.update(zip(its, check(tx, self.address.key if key is None else key, its), strict=True))
            return [found[pair] for pair in pairs]

        return self.services.db.read(work) if pairs else []
