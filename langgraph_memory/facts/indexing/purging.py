"""After an erasure, removing vectors from where its transaction could not reach: memory, and an outside store."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypedDict

from sqlalchemy import delete, select

from langgraph_memory.concurrency.background import report
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.facts import scopes, wordings
from langgraph_memory.db.threads import owner_of
from langgraph_memory.errors import AgentMemoryError, StorageError
from langgraph_memory.facts import leases
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.indexing.vectors import Vectors, store_errors
from langgraph_memory.facts.storage.spec import IndexSpec, set_setting, setting
from langgraph_memory.facts.storage.transaction import ScopeTx

PURGE = "facts_purge"
_OLD_FILES = "the vector files of an earlier release, which could not be deleted"
_BEING_WRITTEN = "the vector index, to which a worker is still writing this user's vectors"
_SPARE_ROWS = 100  # asked for beyond those that a scope should have


class PurgeMark(TypedDict):
    """The setting named `PURGE`, which says that erased vectors may still be in the outside store.

    Attributes:
        id: New with each erasure, so that a purge does not clear the mark of an erasure that came after it began.
        scopes: The keys of the scopes to clean.
        writers: `[holder, until, key]` for each index lease that was held during an erasure. Format 2 has no key.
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
    writers = [
        [scope.row.holder, scope.row.until, scope.address.key] for scope in outside if scope.row and scope.row.holder
    ]
    keys = sorted({*mark["scopes"], *(scope.address.key for scope in outside)})
    set_setting(tx, PURGE, PurgeMark(id=uuid.uuid4().hex, scopes=keys, writers=mark["writers"] + writers))


def remove_old_index(db: Database) -> bool:
    """Delete the files in which formats 1 and 2 kept a folder's vectors. False if some could not be deleted."""
    if db.backend.folder is None or db.backend.is_read_only or not (index := db.backend.folder / "index").is_dir():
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


def purge(vectors: Vectors, indexer: Indexer, user: str | None = None) -> list[str]:
    """Remove the erased vectors of one user, or of all. Give what is left for another purge, each with its cause.

    A scope is taken off the mark only once it is clean, and one that fails holds up no other.
    """
    vectors.scanner.cache.clear()
    vectors.embedder.forget_queries()
    left = [] if remove_old_index(vectors.db) else [_OLD_FILES]
    failed: set[str] = set()
    while mark := vectors.db.read(purge_mark):
        keys = [key for key in _list_due_scopes(vectors.db, mark, user) if key not in failed]
        if not keys:
            break
        for key in keys:
            try:
                if not _clean_scope(vectors, indexer, mark, key):
                    failed.add(key)
                    left.append(_BEING_WRITTEN)
            except AgentMemoryError as error:
                failed.add(key)
                if (cause := f"the vector index, which could not be cleaned: {error}".rstrip(".")) not in left:
                    report("erase", error, "The vector index will be cleaned later.")
                    left.append(cause)
        _unmark(vectors.db, mark, set(keys) - failed)
    return list(dict.fromkeys(left))


def _list_due_scopes(db: Database, mark: PurgeMark, user: str | None) -> list[str]:
    if user is None:
        return mark["scopes"]
    owned = select(scopes.c.key).where(scopes.c.owner == owner_of(user))
    return [key for key in db.read(lambda tx: tx.execute(owned)).scalars() if key in mark["scopes"]]


def _clean_scope(vectors: Vectors, indexer: Indexer, mark: PurgeMark, key: str) -> bool:
    """False if a writer is in the way."""

    def is_being_written(tx: Tx) -> bool:
        # A writer that lost its lease can still write late, for as long as it lives.
        writers = [writer[:2] for writer in mark["writers"] if writer[2:] in ([], [key])]
        writers.append(list(tx.execute(select(scopes.c.holder, scopes.c.until).where(scopes.c.key == key)).one()))
        return any(leases.held(name, until, tx.now()) for name, until in writers)

    vectors.reach(vectors.db.read(IndexSpec.read))
    if not indexer.flush(key, drops_only=True) or vectors.db.read(is_being_written):
        return False
    if (spec := vectors.db.read(IndexSpec.read)) and spec.is_outside:
        _drop_left_overs(vectors, spec, key)
    return True


def _drop_left_overs(vectors: Vectors, spec: IndexSpec, key: str) -> None:
    """Drop a scope's rows that the journal does not know. A writer leaves one by writing late and then dying."""
    prefix = spec.prefix(key)
    held = select(wordings.c.doc).where(wordings.c.scope == scopes.c.id, scopes.c.key == key, wordings.c.indexed)

    def read_ids(tx: Tx) -> tuple[set[str], int]:
        wanted = {f"{prefix}{doc:012x}" for doc in tx.execute(held).scalars()}
        return wanted, tx.execute(select(scopes.c.docs).where(scopes.c.key == key)).scalar_one()

    wanted, last_doc = vectors.db.read(read_ids)
    dropped: set[str] = set()
    while True:
        with store_errors():
            listing = vectors.open(spec).list_ids(spec.scope(key), len(wanted) + _SPARE_ROWS)
        wanted, last_doc = vectors.db.read(read_ids)  # after the listing, so that a new row is not taken for a stray
        if not (strays := listing.ids - wanted - dropped):
            break
        vectors.drop(spec, sorted(strays))
        dropped |= strays
    if not (listing.is_whole and wanted <= listing.ids):
        # The store shows only some of the scope's rows. Each row that we could have written is then dropped by its id.
        ever_used = (f"{prefix}{doc:012x}" for doc in range(1, last_doc + 1))
        vectors.drop(spec, [id_ for id_ in ever_used if id_ not in wanted])


def _unmark(db: Database, mark: PurgeMark, cleaned: set[str]) -> None:
    def work(tx: Tx) -> None:
        tx.lock("facts:purge")
        current = purge_mark(tx)
        if current is None or current["id"] != mark["id"]:
            return
        if keys := [key for key in current["scopes"] if key not in cleaned]:
            writers = [writer for writer in current["writers"] if cleaned.isdisjoint(writer[2:])]
            set_setting(tx, PURGE, PurgeMark(id=mark["id"], scopes=keys, writers=writers))
        else:
            tx.execute(delete(settings).where(settings.c.name == PURGE))

    if cleaned:
        db.write(work)
