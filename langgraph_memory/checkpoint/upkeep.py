"""Copying and deleting checkpoints. The caller holds the threads' locks."""

from collections.abc import Callable, Collection

from sqlalchemy import bindparam, delete, func, select, update

from langgraph_memory.checkpoint import delta, records
from langgraph_memory.checkpoint.blobs import BlobStore
from langgraph_memory.checkpoint.delta import Key
from langgraph_memory.checkpoint.records import CheckpointRow
from langgraph_memory.db import Tx, threads
from langgraph_memory.db.schema.checkpoints import blobs, checkpoints, vaults, writes
from langgraph_memory.db.threads import Thread
from langgraph_memory.errors import ConflictError

_TABLES = (checkpoints, writes, blobs, vaults)
_CLEARS = [delete(table).where(table.c.thread == bindparam("of")) for table in _TABLES]
_COUNTS = [select(func.count()).where(table.c.thread == bindparam("of")) for table in (checkpoints, writes, blobs)]
_DELETES = [
    delete(table).where(table.c.thread == bindparam("thread"), table.c.ns == bindparam("ns"), id_ == bindparam("id"))
    for table, id_ in ((checkpoints, checkpoints.c.id), (writes, writes.c.checkpoint))
]


def clear(tx: Tx, thread: Thread) -> int:
    """Delete a thread's checkpoints and writes, but not its history. Return the number of checkpoints deleted."""
    results = [tx.execute(statement, {"of": thread.id}) for statement in _CLEARS]
    return results[0].rowcount


def count_rows(tx: Tx, thread: Thread) -> int:
    replies = [tx.ask(query, {"of": thread.id}) for query in _COUNTS]
    return sum(reply.rows[0][0] for reply in replies)


def superseded(stored: Collection[CheckpointRow]) -> set[Key]:
    """All but the latest checkpoint of each namespace."""
    keys = sorted((record.ns, record.id) for record in stored)
    return set(keys) - set(dict(keys).items())


def drop(blob_store: BlobStore, choose: Callable[[Collection[CheckpointRow]], set[Key]]) -> None:
    """Delete the chosen checkpoints with their writes and blobs, except those that a DeltaChannel still replays."""
    stored = {(record.ns, record.id): record for record in records.every(blob_store)}
    if not (doomed := choose(stored.values())):
        return
    tasks = records.every_task(blob_store)
    if channels := delta.channels_of(blob_store.codec, stored.values()):
        doomed -= delta.needed(blob_store.codec, stored, tasks, doomed, channels)
        # A DeltaChannel replays along parent links, so link each remaining checkpoint to its nearest remaining
        # ancestor.
        for key, record in stored.items():
            if key not in doomed and (record.ns, record.parent) in doomed:
                skipped = set()
                while (parent := (record.ns, record.parent or "")) in doomed and parent not in skipped:
                    skipped.add(parent)
                    record.parent = stored[parent].parent
                records.save(blob_store, record)
    for statement in _DELETES:
        blob_store.tx.execute_each(
            statement, [{"thread": blob_store.thread.id, "ns": ns, "id": id_} for ns, id_ in doomed]
        )
    kept = [record for key, record in stored.items() if key not in doomed]
    blob_store.sweep(records.roots(kept, [task for task in tasks if (task.ns, task.checkpoint) not in doomed]))


def copy(tx: Tx, source: Thread, target: Thread) -> Thread:
    """Copy the checkpoints, writes and blobs of `source` to an unused thread."""
    used = tx.execute(select(checkpoints.c.id).where(checkpoints.c.thread == target.id).limit(1)).first()
    if used or target.project or target.generation or target.owner not in (None, source.owner) or source == target:
        raise ConflictError("thread_exists", f"Thread {target.name!r} is in use. Copy to a new id, or delete it first.")
    clear(tx, target)
    for table in _TABLES:
        threads.copy_rows(tx, table, source, target)
    # The copy gets no run ids, so that deleting one of the original's runs leaves the copy alone.
    tx.execute(update(checkpoints).where(checkpoints.c.thread == target.id).values(run=None))
    return threads.copy(tx, source, target)


def rename(blob_store: BlobStore, old: str) -> None:
    """LangGraph's server repeats the thread id in the metadata, where a copy must show its own."""
    latest = records.get(blob_store, "", None)
    if latest and "thread_id" in blob_store.codec.build(latest.metadata):
        for record in records.every(blob_store):
            if str((metadata := blob_store.codec.build(record.metadata)).get("thread_id")) == old:
                record.metadata = blob_store.codec.leaf(metadata | {"thread_id": blob_store.thread.name})
                records.save(blob_store, record)
