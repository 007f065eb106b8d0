"""Checking the vector index against the journal, rebuilding it, and cleaning it after an erasure."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import Table, delete, func, select, update

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.facts import captures, queue, scopes, wordings
from langgraph_memory.errors import AgentMemoryError, BudgetExceededError, StorageError
from langgraph_memory.facts import capturing, leases
from langgraph_memory.facts.background import report
from langgraph_memory.facts.core import Core
from langgraph_memory.facts.scope import Address, Place, addresses, enqueue
from langgraph_memory.facts.values import IndexReport
from langgraph_memory.facts.vectors import FATAL, Layout, setting, store_errors, upkeep

PURGE = "facts_purge"


@dataclass
class _Findings:
    checked: int = 0
    missing: list[Place] = field(default_factory=list)
    altered: list[Place] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)


def _compare(core: Core, layout: Layout) -> _Findings:
    def journal(tx: Tx) -> tuple[dict[int, str], set[Place], set[Place]]:
        keys = {row.id: row.key for row in tx.execute(select(scopes.c.id, scopes.c.key))}
        held = tx.execute(select(wordings.c.scope, wordings.c.doc).where(wordings.c.indexed))
        waiting = tx.execute(select(queue.c.scope, queue.c.doc))
        return keys, {(row.scope, row.doc) for row in held}, {(row.scope, row.doc) for row in waiting}

    # The journal is read on both sides of the scan, so that writes made meanwhile are not taken for faults.
    store = core.vectors.open(layout)
    keys, held_before, waiting_before = core.db.read(journal)
    with store_errors():
        rows = {row.id: row for row in store.scan([layout.scope(key) for key in keys.values()])}
    keys, held, waiting = core.db.read(journal)
    prefixes = {id_: layout.prefix(key) for id_, key in keys.items()}
    settled = (held & held_before) - waiting - waiting_before
    findings = _Findings(len(held))
    for scope, doc in held | held_before | waiting | waiting_before:
        row = rows.pop(f"{prefixes[scope]}{doc:012x}", None)
        if (scope, doc) in settled and not (row and row.intact and row.scope == layout.scope(keys[scope])):
            (findings.altered if row else findings.missing).append((scope, doc))
    findings.stray = list(rows)
    return findings


def _count(core: Core, table: Table) -> int:
    return int(core.db.read(lambda tx: tx.execute(select(func.count()).select_from(table)).scalar_one()))


def _drop(core: Core, layout: Layout, ids: list[str]) -> None:
    with store_errors():
        for batch in batches(ids):
            core.vectors.open(layout).drop(batch)


def _waiting(core: Core, table: Table = queue) -> dict[str, Address | None]:
    return core.db.read(lambda tx: addresses(tx, scopes.c.id.in_(select(table.c.scope))))


def reconcile(core: Core, repair: bool) -> IndexReport:
    layout = core.db.read(Layout.read)
    core.vectors.embedder.load()
    core.vectors.reach(layout)
    if layout:
        core.vectors.verify(layout)
    found = _compare(core, layout) if layout else _Findings()
    counts = len(found.missing), len(found.altered), len(found.stray), _count(core, queue), _count(core, captures)
    if not repair:
        return IndexReport(found.checked, *counts, remaining=sum(counts) + core.db.read(_purge_is_due))
    core.db.write(lambda tx: enqueue(tx, found.missing + found.altered))
    if layout:
        _drop(core, layout, found.stray)
    core.db.write(lambda tx: tx.execute(update(queue).where(queue.c.failures > 0).values(failures=0)))
    for address in _waiting(core, captures).values():
        if address:
            capturing.retry(core, address, lambda row, now: capturing.state_of(row, now) != "running")
    for key in _waiting(core):
        try:
            core.indexer.flush(key, seize=True)
        except AgentMemoryError as error:
            if error.code in FATAL or isinstance(error, StorageError):
                raise
            report("index", error, "This scope's index writes stay queued.")
    remaining = _count(core, queue) + _count(core, captures) + (not purge(core))
    return IndexReport(found.checked, *counts, remaining=remaining)


def reindex(core: Core, progress: Callable[[int, int], object] | None) -> int:
    """Rows are written over, so search goes on meanwhile, and after a crash the queue holds what is left."""
    core.vectors.reach(None)
    probes = core.vectors.probe()

    def start(tx: Tx) -> Layout:
        # In one transaction with the new layout, or a crash would leave old vectors that pass for new ones.
        layout = core.vectors.lay_out(tx, probes, anew=True)
        tx.execute(update(scopes).where(scopes.c.holder.is_not(None)).values(holder=None))
        held = tx.execute(select(wordings.c.scope, wordings.c.doc).where(wordings.c.indexed))
        enqueue(tx, [(row.scope, row.doc) for row in held])
        return layout

    layout = core.db.write(start)
    total, done = _count(core, queue), 0

    def advance(rows: int) -> None:
        nonlocal done
        done = min(done + rows, total)
        if progress:
            progress(done, total)

    advance(0)
    refused = None
    for key in _waiting(core):
        try:
            core.indexer.flush(key, payer=upkeep(), seize=True, progress=advance)
        except BudgetExceededError as error:  # a scope too large for one allowance must not hold up the rest
            refused = error
    if refused:
        raise refused
    _drop(core, layout, _compare(core, layout).stray)
    if done < total:  # other writers did the rest
        advance(total)
    return total


def _purge_is_due(tx: Tx) -> bool:
    return bool(setting(tx, PURGE))


def _drop_left_overs(core: Core, layout: Layout, key: str) -> None:
    """Rows of one scope that a writer left by writing late, and then dying."""
    docs = core.db.read(lambda tx: tx.execute(select(scopes.c.docs).where(scopes.c.key == key)).scalar_one())
    with store_errors():
        rows = core.vectors.open(layout).nearest(layout.scope(key), [1.0] * layout.size, 2 * docs)
    held = select(wordings.c.doc).where(wordings.c.scope == scopes.c.id, scopes.c.key == key, wordings.c.indexed)
    prefix = layout.prefix(key)
    wanted = {f"{prefix}{doc:012x}" for doc in core.db.read(lambda tx: tx.execute(held).scalars().all())}
    _drop(core, layout, [row.id for row in rows if row.id not in wanted])


def purge(core: Core) -> bool:
    """The erasure's transaction named the scopes that it touched. Their mark goes last, so this can be run again."""
    mark, layout = core.db.read(lambda tx: (setting(tx, PURGE), Layout.read(tx)))
    if not mark:
        return True

    def in_flight(tx: Tx) -> bool:
        # A writer that lost its lease can still write late, for as long as it lives.
        held = tx.execute(select(scopes.c.holder, scopes.c.until).where(scopes.c.key.in_(mark["scopes"]))).all()
        writers = [*([row.holder, row.until] for row in held), *mark["writers"]]
        return any(
            leases.held(name, until, tx.now(), here_only=core.vectors.store.exclusive) for name, until in writers
        )

    try:
        if layout:
            core.vectors.reach(layout)
        emptied = [core.indexer.flush(key, drops_only=True) for key in mark["scopes"]]
        if not all(emptied) or core.db.read(in_flight):
            return False
        if layout := core.db.read(Layout.read):
            for key in mark["scopes"]:
                _drop_left_overs(core, layout, key)
            with store_errors():
                core.vectors.open(layout).purge()
    except AgentMemoryError as error:
        report("erase", error, "The vector index will be cleaned later.")
        return False

    def clear(tx: Tx) -> bool:
        tx.lock("facts:purge")
        if setting(tx, PURGE) == mark:
            tx.execute(delete(settings).where(settings.c.name == PURGE))
        return not _purge_is_due(tx)

    return core.db.write(clear) or purge(core)
