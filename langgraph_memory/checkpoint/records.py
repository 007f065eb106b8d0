"""Rows of checkpoints and pending writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, writes_sort_key
from sqlalchemy import bindparam, select

from langgraph_memory.checkpoint.blobs import NAMED, Node, Vault, frozen
from langgraph_memory.checkpoint.codec import Codec, Piece
from langgraph_memory.db import Tx, upsert
from langgraph_memory.db.driver import Reply, Statement
from langgraph_memory.db.schema.checkpoints import checkpoints, writes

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
_TASK = _TASKS_OF_ONE.where(_W.task == bindparam("task"))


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


def get(vault: Vault, ns: str, id_: str | None) -> CheckpointRow | None:
    """The checkpoint with this id, or else the latest."""
    found = _records(vault, _ONE, ns=ns, id=id_) if id_ else _records(vault, _LATEST, ns=ns)
    return found[0] if found else None


def ask(tx: Tx, thread: str, ns: str, id_: str | None) -> tuple[Reply, Reply]:
    """Ask for the checkpoint with this id, or else the latest, and for its writes. `load_asked` takes the replies."""
    params = {"name": thread, "ns": ns, "id": id_}
    found = tx.ask(_NAMED_ONE if id_ else _NAMED_LATEST, params)
    return found, tx.ask(_TASKS_OF_ONE if id_ else _TASKS_OF_LATEST, params)


def ask_task(tx: Tx, thread: str, ns: str, checkpoint: str, task: str) -> Reply:
    """Ask for what a task has written before. `add_task` takes the reply."""
    return tx.ask(_TASK, {"name": thread, "ns": ns, "id": checkpoint, "task": task})


def some(vault: Vault, ns: str, ids: Sequence[str]) -> list[CheckpointRow]:
    return _records(vault, _SOME, ns=ns, ids=ids)


def up_to(vault: Vault, ns: str, id_: str) -> list[CheckpointRow]:
    """A checkpoint and a page of those before it."""
    return _records(vault, _UP_TO, ns=ns, id=id_)


def every(vault: Vault) -> list[CheckpointRow]:
    return _records(vault, _ALL)


def _select(vault: Vault, query: Statement, params: dict[str, Any]) -> Sequence[Sequence[Any]]:
    params["thread"] = vault.thread.id
    return vault.tx.rows(query, params)


def _records(vault: Vault, query: Statement, **params: Any) -> list[CheckpointRow]:
    return _decode_records(vault, _select(vault, query, params))


def _decode_records(vault: Vault, rows: Iterable[Sequence[Any]]) -> list[CheckpointRow]:
    records = []
    for ns, id_, parent, run, data in rows:
        header, metadata, values = vault.codec.unseal(data)
        records.append(CheckpointRow(ns, id_, parent, run, header, metadata, {k: frozen(v) for k, v in values.items()}))
    return records


def tasks(vault: Vault, ns: str, ids: Sequence[str]) -> list[Task]:
    return _tasks(vault, _TASKS, ns=ns, id=ids[0]) if len(ids) == 1 else _tasks(vault, _TASKS_OF_SOME, ns=ns, ids=ids)


def every_task(vault: Vault) -> list[Task]:
    return _tasks(vault, _ALL_TASKS)


def _tasks(vault: Vault, query: Statement, **params: Any) -> list[Task]:
    return _decode_tasks(vault, _select(vault, query, params))


def _decode_tasks(vault: Vault, rows: Iterable[Sequence[Any]]) -> list[Task]:
    return [
        Task(ns, checkpoint, id_, [Write(*write) for write in frozen(vault.codec.unseal(data))])
        for ns, checkpoint, id_, data in rows
    ]


def in_order(tasks: Iterable[Task]) -> list[tuple[str, Write]]:
    """One checkpoint's writes with their task ids, in the order in which LangGraph applied them."""
    pairs = [(task.id, write) for task in tasks for write in task.writes]
    return sorted(pairs, key=lambda pair: writes_sort_key(pair[1].path, pair[0], pair[1].idx))


def roots(records: Iterable[CheckpointRow], tasks: Iterable[Task]) -> list[Node]:
    return [node for r in records for node in r.values.values()] + [w.value for task in tasks for w in task.writes]


def save(vault: Vault, record: CheckpointRow) -> None:
    """Write a checkpoint whose values are nodes."""
    data = vault.codec.seal((record.header, record.metadata, record.values))
    row = {"ns": record.ns, "id": record.id, "parent": record.parent, "run": record.run, "data": data}
    vault.tx.run(_PUT, {"thread": vault.thread.id, **row})


def save_task(vault: Vault, task: Task) -> None:
    vault.tx.run(_PUT_TASK, _task_row(vault, task))


def add_task(vault: Vault, task: Task, earlier: Reply) -> None:
    """Store a task's writes, whose values are nodes.

    If the task has written before, LangGraph's special writes, such as errors and interrupts, replace the earlier ones.
    Ordinary writes keep their first value.
    """
    merged = {write.idx: write for stored in _decode_tasks(vault, earlier.rows) for write in stored.writes}
    merged |= {write.idx: write for write in task.writes if write.idx < 0 or write.idx not in merged}
    save_task(vault, Task(task.ns, task.checkpoint, task.id, list(merged.values())))


def _task_row(vault: Vault, task: Task) -> dict[str, Any]:
    data = vault.codec.seal([tuple(write) for write in task.writes])
    return {"thread": vault.thread.id, "ns": task.ns, "checkpoint": task.checkpoint, "task": task.id, "data": data}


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


def load(vault: Vault, records: Sequence[CheckpointRow]) -> list[Loaded]:
    """Fetch the values and writes of checkpoints that share a namespace."""
    if not records:
        return []
    return _load(vault, records, tasks(vault, records[0].ns, [record.id for record in records]))


def load_asked(vault: Vault, found: Reply, written: Reply) -> list[Loaded]:
    return _load(vault, _decode_records(vault, found.rows), _decode_tasks(vault, written.rows))


def _load(vault: Vault, records: Sequence[CheckpointRow], written: Sequence[Task]) -> list[Loaded]:
    loaded = []
    for record in records:
        pending = in_order(task for task in written if task.checkpoint == record.id)
        pieces = vault.load([*record.values.values(), *(write.value for _, write in pending)])
        loaded.append(Loaded(vault.thread.name, record, pending, pieces))
    return loaded
