"""What the agent's own tools do to facts: saving one, and forgetting some. Each is one transaction, under a key."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts import checks
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import lifecycle, operations, pins, revoking
from langgraph_memory.facts.storage.operations import Request
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact, Source


@dataclass(frozen=True, slots=True)
class Saved:
    """The fact that holds a saved text, which may have been there already, and the facts that it replaced."""

    fact: Fact
    replaced: tuple[Fact, ...]


@dataclass(frozen=True, slots=True)
class Forgotten:
    """What `forget` withdrew.

    Attributes:
        facts: The facts that were named, and those that say the same. They are deleted.
        others: Other facts that rested only on the same turns, and so went with them.
    """

    facts: tuple[Fact, ...]
    others: tuple[Fact, ...]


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
    request = Request.of(address, checks.key(key), "save", text, pinned, ids)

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
        address, lambda scope: operations.once(scope, request, lambda: work(scope)), prepared=prepared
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


def forget(services: Services, address: ScopeKey, ids: Sequence[str], *, key: str) -> Forgotten:
    """Delete facts, and revoke the turns that they came from. The facts that they had replaced stay replaced."""
    named = sorted(set(map(checks.fact_id, ids)))
    request = Request.of(address, checks.key(key), "forget", named)

    def run(tx: Tx) -> tuple[Forgotten, list[ScopeTx]]:
        scopes = revoking.reach(tx, address)
        own = scopes[0]

        def work() -> list[FactRow]:
            records = _with_repeats(own, [own.need(id_) for id_ in named])
            turns = _turns(own, [record.id for record in records])
            for record in records:
                lifecycle.remove(own, record, lifecycle.FORGOTTEN)
            for scope in scopes:
                lifecycle.forget_turns(scope, turns)
            return [record for record in {each.id: each for each in own.touched}.values() if record.withdrawn]

        gone = operations.once(own, request, work, skip_erased=True)
        for scope in scopes:
            scope.flush()
        deleted = tuple(fact for fact in gone if fact.state == "deleted")
        others = tuple(fact for fact in gone if fact.state != "deleted")
        return Forgotten(deleted, others), scopes

    forgotten, scopes = services.db.write(run)
    for scope in scopes:
        if scope.queued:
            services.index_later(replace(scope.address, thread=address.thread))
    return forgotten


def _wordings(scope: ScopeTx, ids: Sequence[str]) -> list[Wording]:
    return [each for batch in batches(ids) for each in scope.wordings(wordings.c.fact.in_(batch))]


def _with_repeats(scope: ScopeTx, records: list[FactRow]) -> list[FactRow]:
    """Add the facts that have the same text, and the duplicates that were merged into any of them."""
    same = [other for record in records for other in lifecycle.identical(scope, record.wording, or_pending=True)]
    found = {record.id: record for record in (*records, *same)}
    merged = scope.get_many(each.origin for each in _wordings(scope, list(found)) if each.origin)
    return [record for record in (found | merged).values() if record.state != "deleted"]


def _turns(scope: ScopeTx, ids: Sequence[str]) -> tuple[Source, ...]:
    """The turns that these facts cite. A source that is neither a thread nor one message is the application's."""
    cited = [each for each in _wordings(scope, ids) if each.source is not None]
    theirs = select(threads.c.name).where(threads.c.user_id == scope.address.user)
    asked = (theirs.where(threads.c.name.in_(batch)) for batch in batches({each.source for each in cited}))
    own_threads = {name for statement in asked for name in scope.tx.execute(statement).scalars()}
    turns = (
        Source(each.source or "", name)
        for each in cited
        for name in (each.revision, *each.message_ids)
        if name and (each.source in own_threads or (name == each.revision and name in each.message_ids))
    )
    return tuple(dict.fromkeys(turns))
