"""Withdrawing what came from a message that the user has edited. Unlike a revocation, this can be undone."""

from sqlalchemy import delete

from langgraph_memory.db.schema import facts as tables
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Source


def withdraw_version(services: Services, address: ScopeKey, source: Source, *, key: str, keeps_id: bool) -> None:
    """Withdraw the facts of one version of a message, and forget its capture's `key`, so that it can be captured again.

    With `keeps_id`, the new version has the same source. Only the key then shows that the facts are the old one's.
    """
    operation = operations.operation_id(address, key)

    def work(scope: ScopeTx) -> None:
        captured = operations.find(scope, [operation]).get(operation)
        if keeps_id and (captured is None or captured.state == "revoked"):
            return
        made = scope.get_many(dict(captured.result)) if captured else {}
        lifecycle.withdraw(scope, source.id, source.revision)
        # A fact that was deleted or erased must not come back with its message.
        may_return = captured and captured.state == "done" and captured.input is not None
        if may_return and all(record.state != "deleted" for record in made.values()):
            table = tables.operations
            scope.run(delete(table).where(table.c.scope == HERE, table.c.id == operation))

    _, scope = services.write(address, work, create=False)
    if scope.queued:
        services.index_later(address)
