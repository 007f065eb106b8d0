"""Revoking a source in a scope, and from a project's scope in those of its agents too."""

from dataclasses import replace

from langgraph_memory.db import Tx, threads
from langgraph_memory.db.schema.facts import scopes
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx, addresses
from langgraph_memory.facts.values import Fact


def revoke(
    tx: Tx, address: ScopeKey, request: ChangeRequest, source: str, revision: str | None
) -> dict[ScopeTx, list[Fact]]:
    """Revoke a source, and give the changed facts by scope. Each scope records its part, in case the key recurs."""

    def withdraw(scope: ScopeTx) -> list[Fact]:
        def work() -> list[FactRow]:
            lifecycle.revoke(scope, source, revision)
            return list({record.id: record for record in scope.touched if not record.is_words}.values())

        key = f"revoke:{request.id}"
        part = replace(request, id=operations.operation_id(scope.address, key), key=key)
        changed = operations.once(scope, request if scope.address == address else part, work, skip_erased=True)
        scope.flush()
        return changed

    return {scope: withdraw(scope) for scope in reach(tx, address)}


def reach(tx: Tx, address: ScopeKey) -> list[ScopeTx]:
    """Lock the scopes that a revocation covers: this one, which comes first, and those of a project's agents."""
    reached = [address, *([] if address.agent else _agents(tx, address))]
    locked = {each: ScopeTx.acquire(tx, each) for each in sorted(reached, key=lambda each: each.key)}
    return [locked[each] for each in reached]


def _agents(tx: Tx, project: ScopeKey) -> list[ScopeKey]:
    tx.lock(f"agents:{project.space}")
    its = scopes.c.owner == threads.owner_of(project.user), scopes.c.project == project.project
    return [each for each in addresses(tx, *its).values() if each and each.agent]
