"""Starting a capture, saying what became of it, and discarding it."""

import time
from typing import Any

from sqlalchemy import Row, insert

from langgraph_memory.budgets import Payer
from langgraph_memory.db.schema.facts import captures
from langgraph_memory.errors import ConflictError, InvalidInputError
from langgraph_memory.facts import leases
from langgraph_memory.facts.capture import job
from langgraph_memory.facts.capture.retry import state_of
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.services import Chooser, Services
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.operations import Request
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.turns import Turn, user_turns
from langgraph_memory.facts.values import Fact, Operation, Source

_ADD = insert(captures)


def remember(
    services: Services,
    address: ScopeKey,
    kind: str,
    messages: object,
    key: str | None,
    source: Source | None,
    said_at: int | None,
    policy: str,
    chooser: Chooser | None = None,
    background: bool = False,
    metadata: dict[str, Any] | None = None,
    expires_at: int | None = None,
) -> list[Fact]:
    """Store the user's turns as a capture, then run it. With `background`, return at once and run it there."""
    turns = user_turns(messages)
    policy += "" if services.has_model else job.VERBATIM
    extras = {"metadata": metadata, "expires_at": expires_at} if metadata or expires_at is not None else {}
    request = Request.of(
        address, key, kind, turns, source and (source.id, source.revision), said_at, *[extras] * bool(extras)
    )

    def result(scope: ScopeTx) -> list[Fact] | None:
        row = operations.earlier(scope, [request]).get(request.id)
        return _outcome(scope, row) if row and row.state != "queued" else None

    def run(me: str) -> None:
        job.finish(services, address, request.id, me, wait=True)
        recover(services, scope, hopeful=True)

    def later() -> None:
        with leases.holder() as me:
            run(me)

    if not request.generated and (done := services.read(address, result)) is not None:
        return done
    if chooser:
        services.choosers[request.id] = chooser
    with leases.holder() as me:
        holder = "" if background else me
        _, scope = services.write(
            address, lambda scope: _begin(scope, request, turns, source, said_at, policy, holder, extras)
        )
        if background:
            services.background.submit(f"capture:{address.key}", "capture", later)
            return []
        run(me)
    return services.read(address, lambda scope: _outcome(scope, operations.find(scope, [request.id])[request.id]))


def operation(services: Services, address: ScopeKey, key: str) -> Operation | None:
    id_ = operations.operation_id(address, key)
    scope, row, capture = services.read(
        address, lambda scope: (scope, operations.find(scope, [id_]).get(id_), job.find(scope, id_))
    )
    if row is None:
        return None
    if capture:  # Without this, a caller who polls after a restart would wait for ever.
        recover(services, scope)
    state, error = (state_of(capture, time.time()), capture.error) if capture else (row.state, None)
    return Operation(key, row.kind, state, tuple(dict(row.result)), error, services.ledger.usage(Payer(operation=id_)))


def discard(scope: ScopeTx, id_: str) -> None:
    row = operations.find(scope, [id_]).get(id_)
    if row is None:
        raise InvalidInputError("not_found", "This scope has no operation with that key. Check the key.")
    if row.state == "done":
        raise ConflictError("operation_done", "That operation has finished. Delete or revoke its facts instead.")
    if row.state == "queued":
        operations.end(scope, id_, "discarded")
        scope.operation = id_
        for record in scope.get_many(dict(row.result)).values():
            if record.state == "pending":
                lifecycle.disable(scope, record, "discarded")
                scope.save(record, "discard")


def _begin(
    scope: ScopeTx,
    request: Request,
    turns: list[Turn],
    source: Source | None,
    said_at: int | None,
    policy: str,
    me: str,
    extras: dict[str, Any],
) -> None:
    """Journal a capture, unless its key is known."""
    if operations.earlier(scope, [request]):
        return
    scope.refuse_revoked(source)
    operations.record(scope, request, [], "queued")
    cited = {"source": source.id if source else None, "revision": source.revision if source else None}
    lease = {"holder": me or None, "until": scope.now / 1e6 + job.LEASE_SECONDS * bool(me), "failures": 0}
    work = {"thread": scope.address.thread, "policy": policy, "turns": turns, **extras}
    said_at = scope.now if said_at is None else said_at
    scope.tx.execute(_ADD, {"scope": scope.id, "id": request.id, "said_at": said_at, **cited, **lease, **work})


def _outcome(scope: ScopeTx, row: Row[Any]) -> list[Fact]:
    """Give the result of a capture that has ended: its facts as they are now, less any that were withdrawn."""
    if row.state == "revoked":
        raise ConflictError("source_revoked", "That source was revoked, for good. Write from another.")
    if row.state == "discarded":
        raise ConflictError("discarded", "This key was discarded. Use a new key.")
    now = scope.get_many(id_ for id_, _ in row.result)
    return [now[id_].to_fact() for id_ in dict(row.result) if id_ in now and not now[id_].withdrawn]
