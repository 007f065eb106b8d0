"""Moving a folder into Postgres.

Rows go in batches to staging tables, and one last transaction puts them all in place. So an application that opens the
target meanwhile never sees half a memory.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from langchain_core.embeddings import Embeddings
from sqlalchemy import Table, delete, func, select

from langgraph_memory.budgets import Accounts, Payer
from langgraph_memory.db import Tx, bulk_copy
from langgraph_memory.db.database import Database, Location
from langgraph_memory.db.encryption.locking import Encryption, read_state
from langgraph_memory.db.format import FORMAT
from langgraph_memory.db.schema import carry_over, metadata
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.facts import queue, scopes, wordings
from langgraph_memory.errors import BudgetExceededError, ConflictError, InvalidInputError, StorageError
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.indexing.vectors import Vectors
from langgraph_memory.facts.storage.spec import STORED_SPEC, IndexSpec, set_setting, setting
from langgraph_memory.index import choose_backends
from langgraph_memory.index.mem0.store import Mem0Store
from langgraph_memory.index.stores.qdrant import QdrantStore

Progress = Callable[[str, int, int], object]
_STATE = "moved_in"
_OUTSIDE = (QdrantStore.kind, Mem0Store.kind)


@dataclass(frozen=True)
class _State:
    """How far the target has got with the source that has this fingerprint."""

    source: str
    staged: dict[str, int] = field(default_factory=dict)
    published: bool = False
    format: int = 1  # of the staging tables


def migrate(
    source: Location, target: Location, *, embeddings: Embeddings | None = None, progress: Progress | None = None
) -> dict[str, int]:
    """Copy a folder into a Postgres database that holds no memory yet, and give the number of rows in each table.

    Stop whatever writes to the folder first. The folder is only read. After an interruption, call this again.

    Args:
        source: The folder.
        target: A `postgresql://` URL.
        embeddings: The embedder that the folder was used with, if not the default. Vectors are copied, and any that
            the folder lacks are made. Without the right embedder, those are left queued for the application.
        progress: Called with a table's name, or `"vectors"`, the rows done, and their total.
    """
    folder, db = Database(source).backend.folder, Database(target, Encryption(is_opaque=True))
    if folder is None or db.backend.folder is not None:
        raise InvalidInputError("invalid_location", "A migration goes from a folder to a postgresql:// URL.")
    vectors = Vectors(db, choose_backends(db, Accounts(db), embeddings=embeddings))
    report = progress or (lambda *_: None)
    with closing(db):
        with bulk_copy.snapshot(folder) as rows:
            spec = rows.connection.scalar(select(STORED_SPEC))
            state = db.write(lambda tx: _begin(tx, rows.fingerprint, db.backend.label))
            if rows.counts[wordings.name] and not (spec and spec["store"] in _OUTSIDE):
                vectors.reach(None)  # without pgvector, fail before the long part
            if not state.published:
                for table in metadata.sorted_tables:
                    state = _stage(db, rows, table, state, report)
                _publish(db, folder, rows, state)
        _embed(vectors, embeddings is not None, report)
    return rows.counts


def _state(tx: Tx) -> _State | None:
    tx.lock(_STATE)
    stored = setting(tx, _STATE)
    return _State(**stored) if stored else None


def _advance(tx: Tx, old: _State, new: _State) -> None:
    if _state(tx) != old:
        raise ConflictError("migration_running", "Another migration is writing to this database. Let it finish.")
    set_setting(tx, _STATE, asdict(new))


def _begin(tx: Tx, source: str, label: str) -> _State:
    state = _state(tx)
    if state and state.published:
        if state.source == source:
            return state
        raise ConflictError(
            "target_not_empty",
            f"{label} was filled from another folder, or from this one before it changed. Nothing was copied, as "
            "memories are not merged. Migrate to an empty database or schema.",
        )
    if bulk_copy.occupied(tx, [_STATE]):
        raise _not_empty(label)
    if state is None or (state.source, state.format) != (source, FORMAT):  # what was staged is of no use
        state = _State(source, format=FORMAT)
        bulk_copy.drop_staging(tx)
        bulk_copy.create_staging(tx)
        set_setting(tx, _STATE, asdict(state))
    return state


def _not_empty(label: str) -> ConflictError:
    return ConflictError(
        "target_not_empty",
        f"{label} already holds a memory, which was left as it is. Migrate to an empty database or schema.",
    )


def _stage(db: Database, rows: bulk_copy.Snapshot, table: Table, state: _State, report: Progress) -> _State:
    def work(tx: Tx, batch: bulk_copy.Rows, old: _State, new: _State) -> None:
        _advance(tx, old, new)
        bulk_copy.stage(tx, table, batch, rows.columns(table))

    done, total = state.staged.get(table.name, 0), rows.counts[table.name]
    if total:
        report(table.name, done, total)
    for batch in rows.batches(table, skip=done):
        done += len(batch)
        new = replace(state, staged={**state.staged, table.name: done})
        db.write(partial(work, batch=batch, old=state, new=new))
        state = new
        report(table.name, done, total)
    return state


def _publish(db: Database, folder: Path, rows: bulk_copy.Snapshot, state: _State) -> None:
    def put_in_place(tx: Tx) -> None:
        _advance(tx, state, state)
        bulk_copy.exclude_writers(tx)
        if bulk_copy.occupied(tx, [_STATE]):
            raise _not_empty(db.backend.label)
        counts = bulk_copy.publish(tx, rows.last_keys())
        if wrong := [name for name, count in rows.counts.items() if counts[name] != count]:
            raise StorageError(
                "count_mismatch",
                f"The rows that arrived in {', '.join(wrong)} are not as many as were sent. Try again.",
            )
        set_setting(tx, _STATE, asdict(replace(state, staged={}, published=True)))
        carry_over.queue_unembedded(tx.connection)
        carry_over.name_store_writers(tx.connection)
        if rows.is_before_format_3:
            carry_over.hide_refused_turns(tx.connection)

    def abandon(tx: Tx) -> None:
        if _state(tx) == state:
            bulk_copy.drop_staging(tx)
            tx.execute(delete(settings).where(settings.c.name == _STATE))

    try:
        with bulk_copy.snapshot(folder) as now:
            if now.fingerprint != state.source:
                raise ConflictError(
                    "source_changed",
                    f"{folder} changed while it was copied, so the copy was dropped. Stop what writes to it, and "
                    "migrate again.",
                )
        db.write(put_in_place)
    except (ConflictError, StorageError) as error:
        if error.code in ("source_changed", "target_not_empty", "count_mismatch"):
            db.write(abandon)
        raise


def _embed(vectors: Vectors, is_given: bool, report: Progress) -> None:
    waiting = (
        select(scopes.c.key, func.count().label("size"))
        .join(queue, queue.c.scope == scopes.c.id)
        .group_by(scopes.c.key)
    )
    spec = vectors.db.read(IndexSpec.read)
    queued = vectors.db.read(lambda tx: {row.key: row.size for row in tx.execute(waiting)})
    if spec and spec.is_outside:
        return
    if vectors.db.read(read_state):
        if queued:
            _leave_queued("undecodable", "the folder is encrypted")
        return
    if spec and is_given:
        vectors.verify(spec)
    if queued and not is_given and (spec is None or spec.signature != vectors.embedder.signature):
        _leave_queued("embedder_mismatch", "the folder's vectors were not made by the default embedder")
        return
    total = vectors.db.read(lambda tx: tx.execute(select(func.count()).where(wordings.c.indexed)).scalar_one())
    done = max(total - sum(queued.values()), 0)  # These vectors came with the rows.

    def advance(rows: int) -> None:
        nonlocal done
        done = min(done + rows, total)
        report("vectors", done, total)

    if total:
        advance(0)
    indexer, refused = Indexer(vectors), None
    for key in queued:
        try:
            # The move is not the users' doing, so it counts in the overall spending and not in theirs.
            indexer.flush(key, payer=Payer(f"migration:{key}"), seize=True, progress=advance)
        except BudgetExceededError as error:
            refused = error
    if refused:
        _leave_queued(refused.code, f"budget {refused.budget!r} is used up")


def _leave_queued(code: str, cause: str) -> None:
    detail = f"{cause}: facts are found by keyword until the application has indexed them. Its reconcile() does so now."
    emit(MemoryEvent("fallback", "index", detail=detail, code=code))
