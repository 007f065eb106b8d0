"""Rows of checkpoints and pending writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, writes_sort_key
from sqlalchemy import Integer, bindparam, literal_column, select

from langgraph_memory.checkpoint.blobs import BlobStore, Node, frozen
from langgraph_memory.checkpoint.codec import Codec, Piece
from langgraph_memory.db import Tx, upsert
from langgraph_memory.db.driver import Reply, Statement
from langgraph_memory.db.schema.checkpoints import checkpoints, writes
from langgraph_memory.db.threads import NAMED

_C, _W = checkpoints.c, writes.c
_ALL = select(_C.ns, _C.id, _C.parent, _C.run, _C.data).where(_C.thread == bindparam("thread"))
_IN_NS = _ALL.where(_C.ns == bindparam("ns"))
_ONE = _IN_NS.where(_C.id == bindparam("id"))
_LATEST = _IN_NS.order_by(_C.id.desc()).limit(1)
_SOME = _IN_NS.where(_C.id.in_(bindparam("ids", expanding=True)))
_UP_TO = _IN_NS.where(_C.id <= bindparam("id")).order_by(_C.id.desc()).limit(64)
_PUT = upsert(checkpoints, replace=["parent", "run", "data"])

_ALL_TASKS = select(_W.ns, _W.checkpoint, _W.task, _W.data).where(_W.thread == bindparam("thread"))
_TASKS = _ALL_TASKS.where(_W.ns == bindparam("ns"), _W.checkpoint == bindparam("id"))
_TASKS_OF_SOME = _ALL_TASKS.where(_W.ns == bindparam("ns"), _W.checkpoint.in_(bindparam("ids", expanding=True)))
_PUT_TASK = upsert(writes, replace=["data"])

# These name the thread, so they can be sent before its row has been read.
_NAMED = select(*_ALL.selected_columns).where(_C.thread == NAMED, _C.ns == bindparam("ns"))
_NAMED_ONE, _NAMED_LATEST = _NAMED.where(_C.id == bindparam("id")), _NAMED.order_by(_C.id.desc()).limit(1)
_NAMED_TASKS = select(*_ALL_TASKS.selected_columns).where(_W.thread == NAMED, _W.ns == bindparam("ns"))
_TASKS_OF_ONE = _NAMED_TASKS.where(_W.checkpoint == bindparam("id"))
_TASKS_OF_LATEST = _NAMED_TASKS.where(_W.checkpoint == _NAMED_LATEST.with_only_columns(_C.id).scalar_subquery())
_TASK = _TASKS.where(_W.task == bindparam("task"))
_IS_NEW_TASK = select(literal_column("1", Integer)).where(~_TASK.exists())


@dataclass(slots=True)
class CheckpointRow:
    """One checkpoint. Its values are pieces before storing and after loading, and nodes in the row (see blobs.py)."""

    ns: str
    id: str
    parent: str | None
    run: str | None
    header: bytes  # all of the checkpoint but its id and values
    metadata: bytes
    values: dict[str, Any]


class Write(NamedTuple):
    idx: int
    path: str
    channel: str
    value: Any


@dataclass(slots=True)
class Task:
    """What one task wrote after a checkpoint."""

    ns: str
    checkpoint: str
    id: str
    writes: list[Write]


def config_of(thread: str, ns: str, id_: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": id_}}


def get(blob_store: BlobStore, ns: str, id_: str | None) -> CheckpointRow | None:
    """The checkpoint with this id, or else the latest."""
    found = _records(blob_store, _ONE, ns=ns, id=id_) if id_ else _records(blob_store, _LATEST, ns=ns)
    return found[0] if found else None


def ask(tx: Tx, thread: str, ns: str, id_: str | None) -> tuple[Reply, Reply]:
    """Ask for the checkpoint with this id, or else the latest, and for its writes. `load_asked` takes the replies."""
    params = {"name": thread, "ns": ns, "id": id_}
    found = tx.ask(_NAMED_ONE if id_ else _NAMED_LATEST, params)
    return found, tx.ask(_TASKS_OF_ONE if id_ else _TASKS_OF_LATEST, params)


def some(blob_store: BlobStore, ns: str, ids: Sequence[str]) -> list[CheckpointRow]:
    return _records(blob_store, _SOME, ns=ns, ids=ids)


def up_to(blob_store: BlobStore, ns: str, id_: str) -> list[CheckpointRow]:
    """A checkpoint and a page of those before it."""
    return _records(blob_store, _UP_TO, ns=ns, id=id_)


def every(blob_store: BlobStore) -> list[CheckpointRow]:
    return _records(blob_store, _ALL)


def _select(blob_store: BlobStore, query: Statement, params: dict[str, Any]) -> Sequence[Sequence[Any]]:
    params["thread"] = blob_store.thread.id
    return blob_store.tx.rows(query, params)


def _records(blob_store: BlobStore, query: Statement, **params: Any) -> list[CheckpointRow]:
    return _decode_records(blob_store, _select(blob_store, query, params))


def _decode_records(blob_store: BlobStore, rows: Iterable[Sequence[Any]]) -> list[CheckpointRow]:
    records = []
    for ns, id_, parent, run, data in rows:
        header, metadata, values = blob_store.codec.unseal(data)
        records.append(CheckpointRow(ns, id_, parent, run, header, metadata, {k: frozen(v) for k, v in values.items()}))
    return records


def tasks(blob_store: BlobStore, ns: str, ids: Sequence[str]) -> list[Task]:
    return (
        _tasks(blob_store, _TASKS, ns=ns, id=ids[0])
        if len(ids) == 1
        else _tasks(blob_store, _TASKS_OF_SOME, ns=ns, ids=ids)
    )


def every_task(blob_store: BlobStore) -> list[Task]:
    return _tasks(blob_store, _ALL_TASKS)


def _tasks(blob_store: BlobStore, query: Statement, **params: Any) -> list[Task]:
    return _decode_tasks(blob_store, _select(blob_store, query, params))


def _decode_tasks(blob_store: BlobStore, rows: Iterable[Sequence[Any]]) -> list[Task]:
    return [
        Task(ns, checkpoint, id_, [Write(*write) for write in frozen(blob_store.codec.unseal(data))])
        for ns, checkpoint, id_, data in rows
    ]


def in_order(tasks: Iterable[Task]) -> list[tuple[str, Write]]:
    """One checkpoint's writes with their task ids, in the order in which LangGraph applied them."""
    pairs = [(task.id, write) for task in tasks for write in task.writes]
    return sorted(pairs, key=lambda pair: writes_sort_key(pair[1].path, pair[0], pair[1].idx))


def roots(records: Iterable[CheckpointRow], tasks: Iterable[Task]) -> list[Node]:
    return [node for r in records for node in r.values.values()] + [w.value for task in tasks for w in task.writes]


def save(blob_store: BlobStore, record: CheckpointRow) -> None:
    """Write a checkpoint whose values are nodes."""
    data = blob_store.codec.seal((record.header, record.metadata, record.values))
    row = {"ns": record.ns, "id": record.id, "parent": record.parent, "run": record.run, "data": data}
    blob_store.tx.run(_PUT, {"thread": blob_store.thread.id, **row})


def save_task(blob_store: BlobStore, task: Task) -> None:
    blob_store.tx.run(_PUT_TASK, _task_row(blob_store, task))


def add_task(blob_store: BlobStore, task: Task, *, assume_new: bool) -> None:
    """Store a task's writes, whose values are nodes. With `assume_new`, a guard takes the place of reading.

    If the task has written before, LangGraph's special writes, such as errors and interrupts, replace the earlier ones.
    Ordinary writes keep their first value.
    """
    address = {"ns": task.ns, "id": task.checkpoint, "task": task.id}
    merged: dict[int, Write] = {}
    if assume_new:
        blob_store.tx.require(_IS_NEW_TASK, {"thread": blob_store.thread.id, **address})
    else:
        merged = {write.idx: write for stored in _tasks(blob_store, _TASK, **address) for write in stored.writes}
    merged |= {write.idx: write for write in task.writes if write.idx < 0 or write.idx not in merged}
    save_task(blob_store, Task(task.ns, task.checkpoint, task.id, list(merged.values())))


def _task_row(blob_store: BlobStore, task: Task) -> dict[str, Any]:
    data = blob_store.codec.seal([tuple(write) for write in task.writes])
    return {"thread": blob_store.thread.id, "ns": task.ns, "checkpoint": task.checkpoint, "task": task.id, "data": data}


@dataclass(slots=True)
class Loaded:
    """A checkpoint and its writes as pieces, to be built into values once the transaction is over."""

    thread: str
    record: CheckpointRow
    writes: list[tuple[str, Write]]
    pieces: list[Piece]

    def build(self, codec: Codec) -> CheckpointTuple:
        record, values = self.record, map(codec.build, self.pieces)
        channels = {channel: next(values) for channel in record.values}
        return CheckpointTuple(
            config_of(self.thread, record.ns, record.id),
            codec.build(record.header) | {"id": record.id, "channel_values": channels},
            codec.build(record.metadata),
            config_of(self.thread, record.ns, record.parent) if record.parent else None,
            [(task, write.channel, next(values)) for task, write in self.writes],
        )


def load(blob_store: BlobStore, records: Sequence[CheckpointRow]) -> list[Loaded]:
    """Fetch the values and writes of checkpoints that share a namespace."""
    if not records:
        return []
    return _load(blob_store, records, tasks(blob_store, records[0].ns, [record.id for record in records]))


def load_asked(blob_store: BlobStore, found: Reply, written: Reply, *, cached_only: bool) -> list[Loaded]:
    return _load(
        blob_store, _decode_records(blob_store, found.rows), _decode_tasks(blob_store, written.rows), cached_only
    )


def _load(
    blob_store: BlobStore, records: Sequence[CheckpointRow], written: Sequence[Task], cached_only: bool = False
) -> list[Loaded]:
    loaded = []
    for record in records:
        pending = in_order(task for task in written if task.checkpoint == record.id)
        pieces = blob_store.load(
            [*record.values.values(), *(write.value for _, write in pending)], cached_only=cached_only
        )
        loaded.append(Loaded(blob_store.thread.name, record, pending, pieces))
    return loaded
