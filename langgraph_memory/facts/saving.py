"""Saving a fact that the agent wrote, in one transaction and under a key."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from langgraph_memory.dates.clock import read_offset
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts import checks
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import lifecycle, operations, pins
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact, Source


@dataclass(frozen=True, slots=True)
class Saved:
    """The fact that holds a saved text, which may have been there already, and the facts that it replaced."""

    fact: Fact
    replaced: tuple[Fact, ...]


def save(
    services: Services,
    address: ScopeKey,
    text: str,
    *,
    key: str,
    source: Source | None,
    message_ids: Sequence[str] = (),
    active: bool = False,
    pinned: bool = False,
    replaces: Sequence[str] = (),
) -> Saved:
    """Store a text that the agent wrote. Unless it is `active`, it is pending, takes no pin and replaces nothing."""
    text, ids = checks.text(text), list(dict.fromkeys(map(checks.fact_id, replaces)))
    # Whether it is active, and its source, follow from the thread. They may differ when the call is replayed.
    request = ChangeRequest.of(address, checks.key(key), "save", text, pinned, ids)

    def work(scope: ScopeTx) -> list[FactRow]:
        scope.refuse_revoked(source)
        wording = Wording.of(text, source, message_ids=list(message_ids), inferred=True, at=scope.now)
        same = lifecycle.identical(scope, wording, or_pending=True)
        known = min(same, key=lambda record: record.state != "active", default=None)
        if not active:
            return [known or lifecycle.create(scope, FactRow(wording, uuid.uuid4().hex, "pending", scope.now))]
        older = [_replaceable(scope, id_) for id_ in ids if not known or id_ != known.id]
        return [_make_active(scope, known, wording, pinned, older), *older]

    def is_new(scope: ScopeTx) -> bool:
        return not operations.earlier(scope, [request]) and not (source and scope.is_revoked(source))

    fresh = [Wording(text, inferred=True)] if services.read(address, is_new) else []
    prepared = services.indexer.prepare(services.vectors.known_spec(), fresh, address.payer(request.id))
    done, scope = services.write(
        address,
        lambda scope: operations.once(scope, request, lambda: work(scope)),
        prepared=prepared,
        requests=[request],
    )
    services.index(scope, request.id)
    return Saved(done[0], tuple(done[1:]))


def _replaceable(scope: ScopeTx, id_: str) -> FactRow:
    record = scope.need(id_)
    if record.state != "active":
        raise ConflictError("not_usable", f"Fact {id_} is {record.state}. Only an active fact can be replaced.")
    return record


def _make_active(
    scope: ScopeTx, known: FactRow | None, wording: Wording, pinned: bool, older: Sequence[FactRow]
) -> FactRow:
    record = known or FactRow(wording, uuid.uuid4().hex, "pending", scope.now)
    was_active, was_pinned = record.state == "active", record.pinned
    is_new_source = not (was_active and lifecycle.cites(scope, record, wording))
    if known and not was_active:
        # Nobody vouched for the pending text, so the fact must not fall back on it if this source is revoked.
        unvouched = scope.wordings(wordings.c.fact == record.id)
        scope.mark([each.doc for each in unvouched], revoked=True)
        scope.unindex([each.doc for each in unvouched if each.indexed])
        record.valid_from = scope.now
        record.wording.utc_offset = read_offset(scope.tx.clock)
    record.pinned |= pinned
    lifecycle.supersede(scope, record, older)
    if is_new_source:
        scope.add_wording(record, wording, support=was_active)
    if not was_active or older:
        lifecycle.activate(scope, record, older)
    pins.require_room(scope, record)
    if is_new_source or older or record.pinned != was_pinned:
        scope.save(record, "save")
    return record
