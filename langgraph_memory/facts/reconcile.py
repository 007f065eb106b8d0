"""Checking the vector index against the journal, rebuilding it, and cleaning it after an erasure."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypedDict

from sqlalchemy import Table, delete, func, select, update

from langgraph_memory.background import report
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.facts import captures, queue, scopes, wordings
from langgraph_memory.errors import AgentMemoryError, BudgetExceededError, StorageError
from langgraph_memory.facts import leases
from langgraph_memory.facts.capture.retry import retry, state_of
from langgraph_memory.facts.indexing.backfill import divide_some
from langgraph_memory.facts.indexing.vectors import FATAL, IndexSpec, setting, store_errors, upkeep
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.transaction import Place, ScopeKey, addresses, enqueue
from langgraph_memory.facts.values import IndexReport

PURGE = "facts_purge"


class PurgeMark(TypedDict):
    """The setting named `PURGE`, which says that erased vectors may still be in the index.

    Attributes:
        id: New with each erasure, so that a purge does not clear the mark of an erasure that came after it began.
        scopes: The keys of the scopes to clean.
        writers: `[holder, until]` for each index lease that was held during an erasure.
    """

    id: str
    scopes: list[str]
    writers: list[list[Any]]


def purge_mark(tx: Tx) -> PurgeMark | None:
    mark: PurgeMark | None = setting(tx, PURGE)
    return mark


@dataclass
class _Findings:
    checked: int = 0
    missing: list[Place] = field(default_factory=list)
    altered: list[Place] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)


def _compare(services: Services, spec: IndexSpec) -> _Findings:
    def journal(tx: Tx) -> tuple[dict[int, str], set[Place], set[Place]]:
        keys = {row.id: row.key for row in tx.execute(select(scopes.c.id, scopes.c.key))}
        held = tx.execute(select(wordings.c.scope, wordings.c.doc).where(wordings.c.indexed))
        waiting = tx.execute(select(queue.c.scope, queue.c.doc))
        return keys, {(row.scope, row.doc) for row in held}, {(row.scope, row.doc) for row in waiting}

    # The journal is read on both sides of the scan, so that writes made meanwhile are not taken for faults.
    store = services.vectors.open(spec)
    keys, held_before, waiting_before = services.db.read(journal)
    with store_errors():
        rows = {row.id: row for row in store.scan([spec.scope(key) for key in keys.values()])}
    keys, held, waiting = services.db.read(journal)
    prefixes = {id_: spec.prefix(key) for id_, key in keys.items()}
    settled = (held & held_before) - waiting - waiting_before
    findings = _Findings(len(held))
    for scope, doc in held | held_before | waiting | waiting_before:
        row = rows.pop(f"{prefixes[scope]}{doc:012x}", None)
        if (scope, doc) in settled and not (row and row.intact and row.scope == spec.scope(keys[scope])):
            (findings.altered if row else findings.missing).append((scope, doc))
    findings.stray = list(rows)
    return findings


def _count(services: Services, table: Table) -> int:
    return int(services.db.read(lambda tx: tx.execute(select(func.count()).select_from(table)).scalar_one()))


def _drop(services: Services, spec: IndexSpec, ids: list[str]) -> None:
    with store_errors():
        for batch in batches(ids):
            services.vectors.open(spec).drop(batch)


def _waiting(services: Services, table: Table = queue) -> dict[str, ScopeKey | None]:
    return services.db.read(lambda tx: addresses(tx, scopes.c.id.in_(select(table.c.scope))))


def reconcile(services: Services, repair: bool) -> IndexReport:
    """Compare the index with the journal. With `repair`, correct it and finish all queued work."""
    spec = services.db.read(IndexSpec.read)
    services.vectors.embedder.load()
    services.vectors.reach(spec)
    if spec:
        services.vectors.verify(spec)
    found = _compare(services, spec) if spec else _Findings()
    counts = (
        len(found.missing),
        len(found.altered),
        len(found.stray),
        _count(services, queue),
        _count(services, captures),
    )
    if not repair:
        return IndexReport(found.checked, *counts, remaining=sum(counts) + services.db.read(_purge_is_due))
    services.db.write(lambda tx: enqueue(tx, found.missing + found.altered))
    if spec:
        _drop(services, spec, found.stray)
    services.db.write(lambda tx: tx.execute(update(queue).where(queue.c.failures > 0).values(failures=0)))
    for address in _waiting(services, captures).values():
        if address:
            retry(services, address, lambda row, now: state_of(row, now) != "running")
    for key in _waiting(services):
        try:
            services.indexer.flush(key, seize=True)
        except AgentMemoryError as error:
            if error.code in FATAL or isinstance(error, StorageError):
                raise
            report("index", error, "This scope's index writes stay queued.")
    remaining = _count(services, queue) + _count(services, captures) + (not purge(services))
    return IndexReport(found.checked, *counts, remaining=remaining)


def reindex(services: Services, progress: Callable[[int, int], object] | None) -> int:
    """Embed every wording again. Rows are replaced in place, so search goes on, and a crash leaves the rest queued."""
    services.vectors.reach(None)
    probes = services.vectors.probe()
    for address in filter(None, services.db.read(addresses).values()):
        while services.write(address, divide_some, create=False)[0]:
            pass

    def start(tx: Tx) -> IndexSpec:
        # The rows are queued with the new spec, or a crash would leave old vectors that pass for new ones.
        spec = services.vectors.define(tx, probes, anew=True)
        tx.execute(update(scopes).where(scopes.c.holder.is_not(None)).values(holder=None))
        held = tx.execute(select(wordings.c.scope, wordings.c.doc).where(wordings.c.indexed))
        enqueue(tx, [(row.scope, row.doc) for row in held])
        return spec

    spec = services.db.write(start)
    total, done = _count(services, queue), 0

    def advance(rows: int) -> None:
        nonlocal done
        done = min(done + rows, total)
        if progress:
            progress(done, total)

    advance(0)
    refused = None
    for key in _waiting(services):
        try:
            services.indexer.flush(key, payer=upkeep(), seize=True, progress=advance)
        except BudgetExceededError as error:  # a scope too large for one allowance must not hold up the rest
            refused = error
    if refused:
        raise refused
    _drop(services, spec, _compare(services, spec).stray)
    if done < total:  # other writers did the rest
        advance(total)
    return total


def _purge_is_due(tx: Tx) -> bool:
    return bool(purge_mark(tx))


def _drop_left_overs(services: Services, spec: IndexSpec, key: str) -> None:
    """Drop a scope's rows that the journal does not know. A writer leaves one by writing late and then dying."""
    docs = services.db.read(lambda tx: tx.execute(select(scopes.c.docs).where(scopes.c.key == key)).scalar_one())
    with store_errors():
        rows = services.vectors.open(spec).nearest(spec.scope(key), [1.0] * spec.size, 2 * docs)
    held = select(wordings.c.doc).where(wordings.c.scope == scopes.c.id, scopes.c.key == key, wordings.c.indexed)
    prefix = spec.prefix(key)
    wanted = {f"{prefix}{doc:012x}" for doc in services.db.read(lambda tx: tx.execute(held).scalars().all())}
    _drop(services, spec, [row.id for row in rows if row.id not in wanted])


def purge(services: Services) -> bool:
    """Remove erased vectors from the index. The erasure's mark is cleared last, so a purge can be run again."""
    mark, spec = services.db.read(lambda tx: (purge_mark(tx), IndexSpec.read(tx)))
    if not mark:
        return True

    def in_flight(tx: Tx) -> bool:
        # A writer that lost its lease can still write late, for as long as it lives.
        held = tx.execute(select(scopes.c.holder, scopes.c.until).where(scopes.c.key.in_(mark["scopes"]))).all()
        writers = [*([row.holder, row.until] for row in held), *mark["writers"]]
        return any(
            leases.held(name, until, tx.now(), here_only=services.vectors.store.exclusive) for name, until in writers
        )

    try:
        if spec:
            services.vectors.reach(spec)
        emptied = [services.indexer.flush(key, drops_only=True) for key in mark["scopes"]]
        if not all(emptied) or services.db.read(in_flight):
            return False
        if spec := services.db.read(IndexSpec.read):
            for key in mark["scopes"]:
                _drop_left_overs(services, spec, key)
            with store_errors():
                services.vectors.open(spec).purge()
    except AgentMemoryError as error:
        report("erase", error, "The vector index will be cleaned later.")
        return False

    def clear(tx: Tx) -> bool:
        tx.lock("facts:purge")
        if purge_mark(tx) == mark:
            tx.execute(delete(settings).where(settings.c.name == PURGE))
        return not _purge_is_due(tx)

    return services.db.write(clear) or purge(services)
