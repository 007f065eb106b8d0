"""After an erasure, removing vectors from where its transaction could not reach: memory, and an outside store."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypedDict

from sqlalchemy import delete, select

from langgraph_memory.background import report
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.facts import scopes, wordings
from langgraph_memory.errors import AgentMemoryError, StorageError
from langgraph_memory.facts import leases
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.indexing.vectors import Vectors, store_errors
from langgraph_memory.facts.storage.spec import IndexSpec, set_setting, setting
from langgraph_memory.facts.storage.transaction import ScopeTx

PURGE = "facts_purge"


class PurgeMark(TypedDict):
    """The setting named `PURGE`, which says that erased vectors may still be in the outside store.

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


def ask_for_purge(tx: Tx, erased: Sequence[ScopeTx]) -> None:
    """In an erasure's transaction, record which of these scopes the outside store must be cleaned of."""
    outside = [scope for scope in erased if scope.may_be_outside]
    if not outside:
        return
    tx.lock("facts:purge")
    mark = purge_mark(tx) or PurgeMark(id="", scopes=[], writers=[])
    writers = [[scope.row.holder, scope.row.until] for scope in outside if scope.row and scope.row.holder]
    keys = sorted({*mark["scopes"], *(scope.address.key for scope in outside)})
    set_setting(tx, PURGE, PurgeMark(id=uuid.uuid4().hex, scopes=keys, writers=mark["writers"] + writers))


def remove_old_index(db: Database) -> bool:
    """Delete the files in which formats 1 and 2 kept a folder's vectors. False if some could not be deleted."""
    if db.backend.folder is None or not (index := db.backend.folder / "index").is_dir():
        return True
    try:
        with suppress(FileNotFoundError):
            shutil.rmtree(index / "data")
        for name in ("shape", "in-use", "lock"):
            (index / name).unlink(missing_ok=True)
    except OSError as error:
        cause = StorageError(
            "index_unavailable", f"{index} holds old vectors, and cannot be deleted ({error.strerror})."
        )
        report("index", cause, "Stop any process of an older release that uses this folder.")
        return False
    with suppress(OSError):  # Anything else in it is not ours.
        index.rmdir()
    return True


def purge(vectors: Vectors, indexer: Indexer) -> bool:
    """Remove erased vectors. The erasure's mark is cleared last, so a purge can be run again. False if it must be."""
    vectors.scanner.cache.clear()
    vectors.embedder.forget_queries()
    if not remove_old_index(vectors.db):
        return False
    while mark := vectors.db.read(purge_mark):
        try:
            if not _clean_outside(vectors, indexer, mark):
                return False
        except AgentMemoryError as error:
            report("erase", error, "The vector index will be cleaned later.")
            return False
        _clear(vectors.db, mark)
    return True


def _clean_outside(vectors: Vectors, indexer: Indexer, mark: PurgeMark) -> bool:
    def in_flight(tx: Tx) -> bool:
        # A writer that lost its lease can still write late, for as long as it lives.
        held = tx.execute(select(scopes.c.holder, scopes.c.until).where(scopes.c.key.in_(mark["scopes"]))).all()
        writers = [*([row.holder, row.until] for row in held), *mark["writers"]]
        return any(leases.held(name, until, tx.now()) for name, until in writers)

    vectors.reach(vectors.db.read(IndexSpec.read))
    emptied = [indexer.flush(key, drops_only=True) for key in mark["scopes"]]
    if not all(emptied) or vectors.db.read(in_flight):
        return False
    if (spec := vectors.db.read(IndexSpec.read)) and spec.is_outside:
        for key in mark["scopes"]:
            _drop_left_overs(vectors, spec, key)
    return True


def _drop_left_overs(vectors: Vectors, spec: IndexSpec, key: str) -> None:
    """Drop a scope's rows that the journal does not know. A writer leaves one by writing late and then dying."""
    docs = vectors.db.read(lambda tx: tx.execute(select(scopes.c.docs).where(scopes.c.key == key)).scalar_one())
    with store_errors():
        ids = vectors.open(spec).nearest(spec.scope(key), [1.0] * spec.size, 2 * docs)
    held = select(wordings.c.doc).where(wordings.c.scope == scopes.c.id, scopes.c.key == key, wordings.c.indexed)
    prefix = spec.prefix(key)
    wanted = {f"{prefix}{doc:012x}" for doc in vectors.db.read(lambda tx: tx.execute(held).scalars().all())}
    vectors.drop(spec, [id_ for id_ in ids if id_ not in wanted])


def _clear(db: Database, mark: PurgeMark) -> None:
    def work(tx: Tx) -> None:
        tx.lock("facts:purge")
        if purge_mark(tx) == mark:
            tx.execute(delete(settings).where(settings.c.name == PURGE))

    db.write(work)
