"""Checking the index against the journal, and rebuilding it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import Select, Table, bindparam, exists, func, select, union, update

from langgraph_memory.concurrency.background import report
from langgraph_memory.db import Tx, unindexing
from langgraph_memory.db.schema.core import FACTS, embeddings, postings
from langgraph_memory.db.schema.facts import captures, queue, scopes, wordings
from langgraph_memory.errors import AgentMemoryError, BudgetExceededError, StorageError
from langgraph_memory.facts.capture.retry import retry, state_of
from langgraph_memory.facts.indexing.backfill import IS_INCOMPLETE, label_some
from langgraph_memory.facts.indexing.purging import purge, purge_mark
from langgraph_memory.facts.indexing.vectors import FATAL, store_errors, upkeep
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import labels
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx, WordingAddress, addresses, enqueue
from langgraph_memory.facts.values import IndexReport
from langgraph_memory.search.vectors import WHOLE

_W = wordings.c
_HELD = select(_W.scope, _W.doc).where(_W.indexed)
_QUEUED = select(queue.c.scope, queue.c.doc)
_INCOMPLETE = _HELD.where(IS_INCOMPLETE)
_ITS_VECTOR = embeddings.c.kind == FACTS, embeddings.c.corpus == _W.scope, embeddings.c.doc == _W.doc
_UNEMBEDDED = _HELD.where(
    ~exists().where(*_ITS_VECTOR, embeddings.c.part == WHOLE, embeddings.c.model == bindparam("model"))
)


def _orphans(table: Table, *conditions: Any) -> Select[Any, Any]:
    is_held = exists().where(_W.scope == table.c.corpus, _W.doc == table.c.doc, _W.indexed)
    return select(table.c.corpus, table.c.doc).where(table.c.kind == FACTS, ~is_held, *conditions).distinct()


_ORPHANS = union(*(_orphans(table) for table in (embeddings, postings)))
_ORPHANS_HERE = union(*(_orphans(table, table.c.corpus == bindparam("here")) for table in (embeddings, postings)))


@dataclass
class _Findings:
    """What is wrong with the index.

    Attributes:
        incomplete: The wordings that lack labels or keywords.
        missing: Those that lack a vector, in the journal or in the outside store, and are not queued.
        altered: Those whose row in the outside store is not as we wrote it.
        orphans: The places that have keywords or vectors, and no wording.
        stray: The ids of the outside store's rows that should not be there.
    """

    checked: int
    queued: set[WordingAddress]
    incomplete: set[WordingAddress]
    missing: set[WordingAddress]
    orphans: set[WordingAddress]
    altered: set[WordingAddress] = field(default_factory=set)
    stray: list[str] = field(default_factory=list)


def _places(tx: Tx, query: Any, **params: object) -> set[WordingAddress]:
    return {(scope, doc) for scope, doc in tx.rows(query, params)}


def _compare(services: Services, spec: IndexSpec | None) -> _Findings:
    def survey(tx: Tx) -> _Findings:
        checked = tx.execute(select(func.count()).where(_W.indexed)).scalar_one()
        queued = _places(tx, _QUEUED)
        missing = _places(tx, _UNEMBEDDED, model=spec.model if spec else 0) - queued
        return _Findings(checked, queued, _places(tx, _INCOMPLETE), missing, _places(tx, _ORPHANS))

    findings = services.db.read(survey)
    if spec and spec.is_outside:
        _compare_outside(services, spec, findings)
    return findings


def _compare_outside(services: Services, spec: IndexSpec, findings: _Findings) -> None:
    def journal(tx: Tx) -> tuple[dict[int, str], set[WordingAddress], set[WordingAddress]]:
        keys = {row.id: row.key for row in tx.execute(select(scopes.c.id, scopes.c.key))}
        return keys, _places(tx, _HELD), _places(tx, _QUEUED)

    # The journal is read on both sides of the scan, so that writes made meanwhile are not taken for faults.
    store = services.vectors.open(spec)
    keys, held_before, waiting_before = services.db.read(journal)
    prefixes = {id_: spec.prefix(key) for id_, key in keys.items()}
    expected = [f"{prefixes[scope]}{doc:012x}" for scope, doc in held_before - waiting_before]
    with store_errors():
        rows = {row.id: row for row in store.scan([spec.scope(key) for key in keys.values()], expected)}
    keys, held, waiting = services.db.read(journal)
    prefixes = {id_: spec.prefix(key) for id_, key in keys.items()}
    settled = (held & held_before) - waiting - waiting_before
    for scope, doc in held | held_before | waiting | waiting_before:
        row = rows.pop(f"{prefixes[scope]}{doc:012x}", None)
        if (scope, doc) in settled and not (row and row.intact and row.scope == spec.scope(keys[scope])):
            (findings.altered if row else findings.missing).add((scope, doc))
    findings.stray = list(rows)


def _repair(services: Services, spec: IndexSpec | None, found: _Findings) -> None:
    """Set right all that needs no embedder, and queue the rest."""

    def start_again(scope: ScopeTx) -> None:
        labels.note_undivided(scope.tx, scope.id, scope.docs)

    def remove_orphans(tx: Tx, scope: int) -> None:
        tx.lock(f"scope:{tx.execute(select(scopes.c.key).where(scopes.c.id == scope)).scalar()}")
        unindexing.remove(tx, FACTS, scope, [doc for _, doc in _places(tx, _ORPHANS_HERE, here=scope)])

    for scope in {scope for scope, _ in found.incomplete}:
        for address in filter(None, services.db.read(partial(_address_of, scope=scope))):
            services.write(address, start_again, create=False)
            while label_some(services.indexer, address):
                pass
    for scope in {scope for scope, _ in found.orphans}:
        services.db.write(partial(remove_orphans, scope=scope))
    services.db.write(lambda tx: enqueue(tx, found.missing | found.altered))
    if spec and found.stray:
        services.vectors.drop(spec, found.stray)


def _address_of(tx: Tx, scope: int) -> list[ScopeKey | None]:
    return list(addresses(tx, scopes.c.id == scope).values())


def _count(services: Services, table: Table) -> int:
    return int(services.db.read(lambda tx: tx.execute(select(func.count()).select_from(table)).scalar_one()))


def _waiting(services: Services, table: Table = queue) -> dict[str, ScopeKey | None]:
    return services.db.read(lambda tx: addresses(tx, scopes.c.id.in_(select(table.c.scope))))


def reconcile(services: Services, repair: bool) -> IndexReport:
    """Compare the index with the journal. With `repair`, correct it and finish all queued work."""
    spec = services.db.read(IndexSpec.read)
    services.vectors.embedder.load()
    services.vectors.reach(spec)
    if spec:
        services.vectors.verify(spec)
    found = _compare(services, spec)
    counts = (
        len(found.missing | (found.incomplete - found.queued)),
        len(found.altered),
        len(found.stray) + len(found.orphans),
        _count(services, queue),
        _count(services, captures),
    )
    if not repair:
        return IndexReport(found.checked, *counts, remaining=sum(counts) + bool(services.db.read(purge_mark)))
    _repair(services, spec, found)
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
    is_purged = not purge(services.vectors, services.indexer)
    remaining = _count(services, queue) + _count(services, captures) + (not is_purged)
    return IndexReport(found.checked, *counts, remaining=remaining)


def reindex(services: Services, progress: Callable[[int, int], object] | None) -> int:
    """Embed every wording again. Rows are replaced in place, so search goes on, and a crash leaves the rest queued."""
    probes = services.vectors.probe()

    def start(tx: Tx) -> IndexSpec:
        # The rows are queued with the new spec, or a crash would leave old vectors that pass for new ones.
        spec = services.vectors.define(tx, probes, anew=True)
        tx.execute(update(scopes).where(scopes.c.holder.is_not(None)).values(holder=None))
        enqueue(tx, _places(tx, _HELD), rebuild=True)
        return spec

    spec = services.db.write(start)
    total = _count(services, queue)
    done = 0

    def advance(rows: int) -> None:
        nonlocal done
        done = min(done + rows, total)
        if progress:
            progress(done, total)

    def flush_all() -> None:
        refused = None
        for key in _waiting(services):
            try:
                services.indexer.flush(key, payer=upkeep(), seize=True, progress=advance)
            except BudgetExceededError as error:  # a scope too large for one allowance must not hold up the rest
                refused = error
        if refused:
            raise refused

    advance(0)
    flush_all()
    # A write that was under way at the start may have committed vectors of the earlier embedder.
    found = _compare(services, spec)
    _repair(services, spec, found)
    if found.missing:
        flush_all()
    if done < total:  # other writers did the rest
        advance(total)
    return total
