"""Editing a thread's checkpoints for erasure, and reading them for export, in the caller's transaction."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from sqlalchemy import select

from langgraph_memory.checkpoint import records
from langgraph_memory.checkpoint.blobs import BlobStore, Node, references
from langgraph_memory.checkpoint.cache import Cache
from langgraph_memory.checkpoint.codec import JOIN, LIST, RUN, SEND, Codec
from langgraph_memory.checkpoint.records import CheckpointRow, Task
from langgraph_memory.checkpoint.upkeep import clear, count_rows
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.checkpoints import checkpoints as table
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure_filter import (
    ERASED,
    SCALARS,
    apply_to_metadata,
    call_marker,
    descend,
    dict_marker,
    is_message_dict,
    marker,
)
from langgraph_memory.errors import StorageError

__all__ = ["Rewritten", "clear", "contents", "last_written", "rewrite"]

Change = Callable[[Any], Any]

_USER = ("user", "human")
_ROLES = (*_USER, "assistant", "ai", "system", "developer", "tool")
_DISTINCTIVE = 16  # characters; a shorter bare string that equals an erased message may be anything
_BY_CHANCE = re.compile(r"[-0-9a-f.:]{1,7}")  # a literal that ids and times are bound to hold


@dataclass(frozen=True, slots=True)
class Rewritten:
    """What `rewrite` changed.

    Attributes:
        values: Distinct messages and other values.
        checkpoints: Checkpoints that held a changed value, in their state or metadata.
        writes: Pending writes that held a changed value.
        undecodable: Rows or values that this serde cannot read, and that were left as they are.
        left: A literal that was looked for is still there, in a name or in a value that cannot be edited.
    """

    values: int = 0
    checkpoints: int = 0
    writes: int = 0
    undecodable: int = 0
    left: bool = False


def rewrite(
    tx: Tx,
    thread: Thread,
    change: Change,
    serde: SerializerProtocol,
    erased: Iterable[BaseMessage] = (),
    literals: Collection[str] = (),
) -> Rewritten:
    """Apply `change` to all that a thread's checkpoints and writes hold, and delete what it replaces.

    `change` gives back the same object if it has nothing to do. It sees each distinct value on its own: a list's
    elements and a large dict's keys and values come one by one, and a message or a note whole. Where it replaces a
    message, the copies of that message which have no id go too, as do those of `erased`. What remains is then
    searched for `literals`. The caller holds the thread.
    """
    if not (rows := count_rows(tx, thread)):
        return Rewritten()
    codec = Codec(serde)
    try:
        stored = _Stored(BlobStore(tx, thread, codec, Cache(), read_only=True))
    except StorageError as error:
        if error.code != "undecodable":
            raise
        return Rewritten(undecodable=rows)
    values, undecodable = stored.values()
    copies = _Copies(change)
    for value in (*erased, *values.values()):
        copies.note(value)
    edits = {
        leaf: codec.leaf(new) for leaf, value in values.items() if (new := change(copies.erase(value))) is not value
    }
    edit = _Edit(stored, edits)
    blob_store = BlobStore(tx, thread, codec, Cache())
    checkpoints = writes = 0
    for record in stored.records:
        before = record.metadata, record.run
        record.run = record.run if change(record.run) is record.run else None
        try:
            old = codec.build(record.metadata)
        except StorageError:
            undecodable += 1
        else:
            if (new := apply_to_metadata(old, lambda value: change(copies.erase(value)))) is not old:
                record.metadata = codec.leaf(new)
        if (record.metadata, record.run) != before or any(map(edit.touches, record.values.values())):
            record.values = {channel: edit.node(node) for channel, node in record.values.items()}
            records.save(blob_store, record)
            checkpoints += 1
    for task in stored.tasks:
        if touched := sum(edit.touches(write.value) for write in task.writes):
            task.writes = [write._replace(value=edit.node(write.value)) for write in task.writes]
            records.save_task(blob_store, task)
            writes += touched
    blob_store.store([], replace=edit.blobs())
    # Sweep even if nothing was edited: a write that was ignored as a repeat may have left unreferenced blobs.
    blob_store.sweep(records.roots(stored.records, stored.tasks))
    return Rewritten(len(edits), checkpoints, writes, undecodable, edit.leaves_any(literals))


def last_written(tx: Tx, thread: Thread, serde: SerializerProtocol) -> float:
    """The time of a thread's latest checkpoint in any namespace, in seconds since the epoch. It is 0 if it has none."""
    latest = select(table.c.ns, table.c.id).where(table.c.thread == thread.id).order_by(table.c.id.desc()).limit(1)
    for ns, id_ in tx.execute(latest).all():
        blob_store = BlobStore(tx, thread, Codec(serde), Cache(), read_only=True)
        if record := records.get(blob_store, ns, id_):
            try:
                return datetime.fromisoformat(blob_store.codec.build(record.header)["ts"]).timestamp()
            except (KeyError, TypeError, ValueError):
                raise StorageError("undecodable", f"Checkpoint {id_!r} does not say when it was made.") from None
    return 0.0


def contents(tx: Tx, thread: Thread, serde: SerializerProtocol) -> Iterator[dict[str, Any]]:
    """Each checkpoint and then each pending write of a thread, oldest first, decoded.

    A value is given only where it first appears, and likewise each element of a list, so the whole stays linear.
    """
    blob_store = BlobStore(tx, thread, Codec(serde), Cache(), read_only=True)
    stored, build, seen = _Stored(blob_store), blob_store.codec.build, set[Any]()

    def fresh(channel: str, parts: Iterable[Any]) -> Iterator[Node]:
        for part in parts:
            if (channel, part) not in seen:
                seen.add((channel, part))
                node = stored.branches.get(part, part)
                yield from fresh(channel, node[1:]) if isinstance(node, tuple) and node[0] == RUN else [part]

    def unseen(channel: str, root: Any) -> Iterator[tuple[str, Any]]:
        node = stored.branches.get(root, root)
        is_list = isinstance(node, tuple) and node[0] == LIST
        if parts := list(fresh(channel, node[1:] if is_list else [root])):
            values = [build(piece) for piece in blob_store.load(parts)]
            yield channel, values if is_list else values[0]

    for record in sorted(stored.records, key=lambda record: record.id):
        values = dict(pair for channel, node in record.values.items() for pair in unseen(channel, node))
        where = {"ns": record.ns, "checkpoint": record.id, "parent": record.parent}
        yield {"kind": "checkpoint", **where, "metadata": build(record.metadata), "values": values}
    for task in sorted(stored.tasks, key=lambda task: task.checkpoint):
        for write in task.writes:
            for channel, value in unseen(write.channel, write.value):
                where = {"ns": task.ns, "checkpoint": task.checkpoint, "task": task.id}
                yield {"kind": "write", **where, "channel": channel, "value": value}


class _Stored:
    """All of a thread's rows, with each blob once."""

    def __init__(self, blob_store: BlobStore) -> None:
        self._codec = blob_store.codec
        self.records: list[CheckpointRow] = records.every(blob_store)
        self.tasks: list[Task] = records.every_task(blob_store)
        self.branches: dict[int, tuple[Any, ...]] = {}
        self._roots = level = records.roots(self.records, self.tasks)
        leaves: set[int] = set()
        while numbers := references(level) - leaves - self.branches.keys():
            level = []
            for number, node in blob_store.fetch(sorted(numbers)).items():
                if isinstance(node, bytes) or node[0] == JOIN:
                    leaves.add(number)
                else:
                    self.branches[number] = node
                    level.append(node)
        self.leaves: dict[int, Any] = dict(zip(leaves, blob_store.load([*leaves]), strict=True))

    def values(self) -> tuple[dict[bytes, Any], int]:
        """Decode each distinct leaf. Also return the number of leaves that this serializer cannot decode."""
        leaves = {*self.leaves.values(), *_inline((0, *self._roots, *self.branches.values()))}
        values = {}
        for leaf in leaves:
            with suppress(StorageError):
                values[leaf] = self._codec.build(leaf)
        return values, len(leaves) - len(values)


def _inline(node: tuple[Any, ...]) -> Iterator[bytes]:
    for part in node[1:]:
        if isinstance(part, bytes):
            yield part
        elif isinstance(part, tuple):
            yield from _inline(part)


def _data_from(node: tuple[Any, ...]) -> int:
    """The index at which a node's editable data begins.

    The first item is the node's kind. In a `Send` the second names a graph node, without which the thread cannot
    resume.
    """
    return 2 if node[0] == SEND else 1


class _Edit:
    """Replaces leaves in place. Blobs keep their numbers, so the work is linear in what is stored."""

    def __init__(self, stored: _Stored, edits: dict[bytes, bytes]) -> None:
        self._stored, self._edits = stored, edits
        self._touched = {number: leaf in edits for number, leaf in stored.leaves.items()}

    def touches(self, node: Node) -> bool:
        if isinstance(node, int):
            if node not in self._touched:
                self._touched[node] = self.touches(self._stored.branches[node])
            return self._touched[node]
        return node in self._edits if isinstance(node, bytes) else any(map(self.touches, node[_data_from(node) :]))

    def node(self, node: Any) -> Any:
        if isinstance(node, tuple):
            start = _data_from(node)
            return (*node[:start], *map(self.node, node[start:]))
        return self._edits.get(node, node)

    def leaves_any(self, literals: Collection[str]) -> bool:
        """Whether the bytes of the edited rows still hold a literal. NumPy keeps its strings in UTF-32."""
        texts, stored = [text for text in literals if not _BY_CHANCE.fullmatch(text)], self._stored
        if not texts:
            return False
        needles = [text.encode(encoding, "surrogatepass") for text in texts for encoding in ("utf-8", "utf-32-le")]
        rows: tuple[Any, ...] = (
            *((record.header, record.metadata, record.values) for record in stored.records),
            *(tuple(write) for task in stored.tasks for write in task.writes),
            *map(self.node, (stored.leaves | stored.branches).values()),
        )
        return any(needle in packed for packed in map(ormsgpack.packb, rows) for needle in needles)

    def blobs(self) -> dict[int, Any]:
        every = self._stored.leaves | self._stored.branches
        return {number: new for number, old in every.items() if (new := self.node(old)) != old}


def _role(message: Mapping[str, Any]) -> Any:
    return message.get("role") or message.get("type")


class _Copies:
    """Finds erased messages where they have no id: in a graph's input, or as a tool call sent to a node.

    If a message that stays has the same text, its copies without an id cannot be told apart, and go as well.
    """

    def __init__(self, change: Change) -> None:
        self._change = change
        self._bodies: list[Any] = []
        self._texts: set[str] = set()
        self._users: set[str] = set()
        self._calls: list[tuple[Any, Any]] = []

    def note(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        fields = vars(value) if isinstance(value, BaseMessage) else value if is_message_dict(value) else {}
        if not fields.get("id"):
            return descend(value, self.note)
        if self._change(value) is not value:
            if isinstance(body := fields["content"], str):
                self._texts |= {body} - {"", ERASED}
                self._users |= {body} if _role(fields) in _USER else set()
            elif body:
                self._bodies.append(body)
            calls = [call for call in fields.get("tool_calls") or () if isinstance(call, dict) and call.get("args")]
            self._calls += [(call.get("name"), call["args"]) for call in calls]
        return value

    def _erased(self, role: Any, body: Any) -> bool:
        if not isinstance(body, str):
            return isinstance(body, list) and body in self._bodies
        # The user's "OK" is no copy of an erased reply that said the same.
        return body in self._texts and (role not in _USER or body in self._users or len(body) >= _DISTINCTIVE)

    def erase(self, value: Any) -> Any:
        if not (self._texts or self._bodies or self._calls):
            return value
        if isinstance(value, str):
            return ERASED if len(value) >= _DISTINCTIVE and value in self._texts else value
        if type(value) in SCALARS:
            return value
        if isinstance(value, BaseMessage):
            return marker(value) if not value.id and self._erased(value.type, value.content) else value
        if is_message_dict(value):
            return dict_marker(value) if not value.get("id") and self._erased(_role(value), value["content"]) else value
        pair = isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str)
        if pair and value[0] in _ROLES and self._erased(*value):
            return value[0], ERASED
        args = value.get("args") if isinstance(value, dict) else None
        if isinstance(args, dict) and (value.get("name"), args) in self._calls:
            return call_marker(value)
        return descend(value, self.erase)
