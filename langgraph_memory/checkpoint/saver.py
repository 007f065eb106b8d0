"""The checkpointer."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.constants import START
from sqlalchemy import select

from langgraph_memory import compat
from langgraph_memory.budgets import Accounts, Ledger
from langgraph_memory.checkpoint import delta, listing, records, upkeep
from langgraph_memory.checkpoint.access import Visitor, identify_visitor
from langgraph_memory.checkpoint.blobs import BlobStore, NotCached, StoreState, ask_state
from langgraph_memory.checkpoint.cache import Cache
from langgraph_memory.checkpoint.codec import Codec
from langgraph_memory.checkpoint.records import CheckpointRow, Loaded, Task, Write
from langgraph_memory.checkpoint.writing import OpenThread, ThreadWriter, Visit
from langgraph_memory.concurrency.twins import Closing, twin
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.db import Database, Tx, batches, threads
from langgraph_memory.db.database import Location
from langgraph_memory.db.driver import Reply
from langgraph_memory.db.encryption.locking import Encryption, find_cipher
from langgraph_memory.db.schema import core
from langgraph_memory.db.schema.checkpoints import checkpoints
from langgraph_memory.db.threads import Thread
from langgraph_memory.display import lists
from langgraph_memory.erasure_filter import apply_to_metadata
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.fence import Clearance, Fence, fence_of
from langgraph_memory.ids import check_id
from langgraph_memory.notes import NOTES_KEY, Note, read_notes
from langgraph_memory.run_scope import named_user

_PAGE = 32


class _Asked(NamedTuple):
    """The queries of `get_tuple`, which share a round trip."""

    clearance: Callable[[], Clearance]
    thread: Callable[[], Thread | None]
    state: Callable[[], StoreState]
    rows: tuple[Reply, Reply]


class _Read(NamedTuple):
    """A read outside any run. What `update_state` writes next is made from it, and so passes its fence."""

    db: Database
    thread: str
    fence: Fence


_latest_read: ContextVar[_Read | None] = ContextVar("langgraph_memory_latest_read", default=None)


class JournalSaver(BaseCheckpointSaver[str], Closing):
    """A checkpointer for any graph, which stores each message once. Sync and async; safe across threads and processes.

    Example:
        `graph.compile(checkpointer=JournalSaver(".memory"))`

    Args:
        location: A folder or a `postgresql://` URL. It is opened, and set up if need be, on first use.
        serde: As for LangGraph's own savers; an `EncryptedSerializer`, for instance.

    Attributes:
        ledger: The budgets and spending kept in the same database.
    """

    def __init__(self, location: Location | Database, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._db = location if isinstance(location, Database) else Database(location, Encryption(find_cipher(serde)))
        self._cache = Cache()
        self._writer = ThreadWriter(self._db, self._cache)
        self._visits: WeakKeyDictionary[Fence, dict[str, Visit]] = WeakKeyDictionary()
        self._last_codec: Codec | None = None
        self.ledger = Ledger(Accounts(self._db))
        lists.register()

    def __repr__(self) -> str:
        return f"JournalSaver({self._db.backend.label!r})"

    def close(self) -> None:
        """Release the connections and the cache. Using the saver again reopens it."""
        self._db.close()
        self._cache.clear()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        name, ns = _address(config)
        visitor = identify_visitor(self._db, config)
        fence = fence_of(self._db, config)
        if fence is None:
            fence = Fence()
            _latest_read.set(_Read(self._db, name, fence))
        visit = self._visit(fence, name, visitor.user)

        def ask(tx: Tx) -> _Asked:
            clearance = fence.ask(tx, visit.user, name)
            rows = records.ask(tx, name, ns, get_checkpoint_id(config))
            return _Asked(clearance, threads.finding(tx, name), ask_state(tx, name), rows)

        def load(tx: Tx, asked: _Asked, cached_only: bool) -> tuple[Thread | None, builtins.list[Loaded]]:
            clearance = asked.clearance()
            thread = asked.thread()
            visitor.check(thread)
            if thread is None:
                return None, []
            state = asked.state()
            if visit.remembered is None:
                visit.remember(thread, clearance, state)
            blob_store = BlobStore(tx, thread, self._codec, self._cache, read_only=True, state=state)
            return thread, records.load_asked(blob_store, *asked.rows, cached_only=cached_only)

        try:
            thread, found = self._db.read(partial(load, asked=self._db.read(ask), cached_only=True))
        except NotCached:  # The blobs must come from the same snapshot as the rows that refer to them.
            thread, found = self._db.read(lambda tx: load(tx, ask(tx), cached_only=False))
        fence.has_filtered_state = True
        visit.written_tasks.update((ns, loaded.record.id, task) for loaded in found for task, _ in loaded.writes)
        if not ns and visitor.must_claim(thread):
            self._db.write(lambda tx: visitor.claim(tx, name))
            visit.remembered = None
        if not found:
            return None
        saved = found[0].build(self._codec)
        if not visitor.has_new_input:
            fence.note_requests(saved.checkpoint["channel_values"].values())
        return saved

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        def read() -> tuple[CheckpointTuple | None, _Read | None]:
            return self.get_tuple(config), _latest_read.get()

        with compat.keeping_caller():
            found, latest = await off_loop(read)
        _latest_read.set(latest)
        return found

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable") or {}
        visitor = identify_visitor(self._db, config or {})
        name = _address(config)[0] if config and "thread_id" in given else None
        limit = None if limit is None else max(limit, 0)
        until = get_checkpoint_id(before) if before else None
        bounds = (given.get("checkpoint_ns"), given.get("checkpoint_id") or None, until)

        def read(tx: Tx, wanted: Sequence[listing.Address]) -> builtins.list[Loaded]:
            return listing.page(lambda thread: self._open(tx, thread, visitor), wanted, filter or {})

        found = self._db.read(lambda tx: listing.addresses(tx, name, *bounds, None if filter else limit))
        pages = (self._db.read(partial(read, wanted=batch)) for batch in batches(found, _PAGE))
        for loaded in islice((loaded for page in pages for loaded in page), limit):
            yield loaded.build(self._codec)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        with compat.keeping_caller():
            item = await off_loop(lambda: next(found, None))
        while item:
            yield item
            item = await off_loop(lambda: next(found, None))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        name, ns = _address(config)
        visitor = identify_visitor(self._db, config)

        def read(tx: Tx) -> dict[str, DeltaChannelHistory]:
            blob_store = self._open(tx, name, visitor)
            if blob_store and (target := records.get(blob_store, ns, get_checkpoint_id(config))):
                return delta.history(blob_store, target, channels)
            return {channel: {"writes": []} for channel in channels}

        return self._db.read(read) if channels else {}

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with compat.keeping_caller():
            return await off_loop(partial(self.get_delta_channel_history, config=config, channels=channels))

    def notes(self, config: RunnableConfig, agent: str | None = None) -> builtins.list[Note]:
        """An agent's notes at the checkpoint that `config` names, or at the thread's latest."""
        name, ns = _address(config)
        visitor = identify_visitor(self._db, config)

        def read(tx: Tx) -> dict[str, Any]:
            blob_store = self._open(tx, name, visitor)
            record = blob_store and records.get(blob_store, ns, get_checkpoint_id(config))
            if not blob_store or not record or NOTES_KEY not in record.values:
                return {}
            return {NOTES_KEY: blob_store.codec.build(blob_store.load([record.values[NOTES_KEY]])[0])}

        return read_notes(self._db.read(read), agent)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (_, ns), parent, codec = _address(config), get_checkpoint_id(config), self._codec
        metadata = get_checkpoint_metadata(config, metadata)
        run = metadata.get("run_id")
        header = codec.leaf({key: value for key, value in checkpoint.items() if key not in ("id", "channel_values")})
        # Store every channel, not just those in `new_versions`: a node may have mutated a value that it did not write.
        channels = checkpoint["channel_values"]
        values = {channel: codec.split(value) for channel, value in channels.items()}
        given = CheckpointRow(
            ns, checkpoint["id"], parent, str(run) if run else None, header, codec.leaf(metadata), values
        )
        # A run was checked when it read its thread, unless a wrapper around this saver kept its graph from view.
        is_input = metadata.get("source") == "input"
        visitor = None
        if is_input and not ns and compat.runtime_of(config) is not None:
            visitor = identify_visitor(self._db, config, has_new_input=True)

        def write(opened: OpenThread) -> None:
            record = given
            if erasure_filter := opened.erasure_filter:
                if is_input:  # Its messages may have no ids yet, and the other channels are of earlier turns.
                    kept = {key: value for key, value in channels.items() if key != START or not erasure_filter.turns}
                    clean = {key: codec.split(erasure_filter.apply(value)) for key, value in kept.items()}
                else:
                    clean = {key: codec.split(erasure_filter.on_write(value)) for key, value in channels.items()}
                record = replace(
                    given, values=clean, metadata=codec.leaf(apply_to_metadata(metadata, erasure_filter.apply))
                )
            nodes = opened.blobs.store([*record.values.values()])
            records.save(opened.blobs, replace(record, values=dict(zip(record.values, nodes, strict=True))))

        # The messages of an input checkpoint are still those of the turn before.
        self._write(config, codec, write, () if is_input else channels.values(), visitor)
        return records.config_of(config["configurable"]["thread_id"], ns, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        (_, ns), codec = _address(config), self._codec
        checkpoint = check_id(get_checkpoint_id(config), "checkpoint id")
        writes = [*writes]
        given = [codec.split(value) for _, value in writes]

        def write(opened: OpenThread) -> None:
            pieces = given
            if opened.erasure_filter:
                pieces = [codec.split(opened.erasure_filter.on_write(value)) for _, value in writes]
            if any(channel == "__resume__" for channel, _ in writes):
                threads.touch(opened.blobs.tx, opened.blobs.thread)
            entries: dict[int, Write] = {}
            for position, ((channel, _), node) in enumerate(zip(writes, opened.blobs.store(pieces), strict=True)):
                idx = WRITES_IDX_MAP.get(channel, position)
                entries[idx] = Write(idx, task_path, channel, node)
            is_new = opened.is_assumed and (ns, checkpoint, task_id) not in opened.visit.written_tasks
            opened.visit.written_tasks.add((ns, checkpoint, task_id))
            records.add_task(opened.blobs, Task(ns, checkpoint, task_id, [*entries.values()]), assume_new=is_new)

        if writes:
            self._write(config, codec, write, [value for _, value in writes], precedes_checkpoint=True)

    def _write(
        self,
        config: RunnableConfig,
        codec: Codec,
        work: Callable[[OpenThread], None],
        values: Iterable[Any],
        visitor: Visitor | None = None,
        precedes_checkpoint: bool = False,
    ) -> None:
        name = _address(config)[0]
        user = named_user(config)
        fence = fence_of(self._db, config)
        lingers = precedes_checkpoint and fence is not None
        if fence is None:
            read = _latest_read.get()
            fence = read.fence if read and read.db is self._db and read.thread == name else Fence()

        fence.note_requests(values)
        fence.start(self._db, user, name)

        def admit(tx: Tx, thread: Thread) -> Thread:
            if visitor:
                visitor.check(thread)
            return threads.admit(tx, thread, user)

        self._writer.write(self._visit(fence, name, user), fence, codec, admit, work, lingers=lingers)

    def _visit(self, fence: Fence, name: str, user: str | None) -> Visit:
        return self._visits.setdefault(fence, {}).setdefault(name, Visit(name, user))

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Versions compare with those of LangGraph's own savers, so that an imported thread can go on."""
        if isinstance(current, int | float):
            return current + 1
        return f"{int(current.partition('.')[0]) + 1 if current else 1:032}"

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints, history and summaries. Its copies, facts and spending stay."""

        def delete(tx: Tx, thread: Thread) -> None:
            upkeep.clear(tx, thread)
            threads.remove(tx, thread)
            tx.after_commit.append(lambda: self._cache.forget(thread.id))

        self._change(thread_id, delete)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Keep only each namespace's latest checkpoint, or with `strategy="delete"` none. History stays.

        The earlier checkpoints that a `DeltaChannel` replays are kept too.
        """
        if strategy not in ("keep_latest", "delete", "delete_all"):  # LangGraph's server says "delete_all"
            raise InvalidInputError("invalid_strategy", f'The strategy is "keep_latest" or "delete", not {strategy!r}.')
        for name in _ids(thread_ids, "thread id"):
            if strategy == "keep_latest":
                self._change(name, lambda tx, thread: upkeep.drop(self._blob_store(tx, thread), upkeep.superseded))
            else:
                self._change(name, upkeep.clear)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints that these runs made, except those that a later run's `DeltaChannel` replays."""
        runs = set(_ids(run_ids, "run id"))
        query = select(core.threads.c.name).join(checkpoints, checkpoints.c.thread == core.threads.c.id).distinct()

        def find(tx: Tx) -> set[str]:
            queries = (query.where(checkpoints.c.run.in_(batch)) for batch in batches(runs))
            return {name for narrowed in queries for name in tx.execute(narrowed).scalars()}

        def delete(tx: Tx, thread: Thread) -> None:
            upkeep.drop(self._blob_store(tx, thread), lambda stored: {(r.ns, r.id) for r in stored if r.run in runs})

        for name in self._db.read(find):
            self._change(name, delete)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread's checkpoints, history, summaries and owner to an unused id. The two share nothing after."""
        old, new = check_id(source_thread_id, "thread id"), check_id(target_thread_id, "thread id")

        def copy(tx: Tx) -> None:
            for name in sorted((old, new)):
                threads.lock(tx, name)
            if source := threads.find(tx, old):
                blob_store = self._blob_store(tx, upkeep.copy(tx, source, threads.acquire(tx, new)))
                upkeep.rename(blob_store, old)
                blob_store.invalidate()

        self._db.write(copy)

    def import_from(self, other: BaseCheckpointSaver[Any], thread_ids: Sequence[str] | None = None) -> int:
        """Copy another saver's threads, or only `thread_ids`, with every checkpoint and pending write.

        Checkpoints that are already here are skipped, so an interrupted import can be run again. A thread whose
        metadata has a `user_id` becomes that user's. A thread from which anything was erased is skipped, so that the
        text does not come back.

        Returns:
            The number of checkpoints copied.
        """
        if not isinstance(other, BaseCheckpointSaver):
            raise InvalidInputError("invalid_saver", f"Give a checkpointer to import from, not {type(other).__name__}.")
        configs: Iterable[RunnableConfig | None] = [None]
        if thread_ids is not None:
            configs = [{"configurable": {"thread_id": name}} for name in _ids(thread_ids, "thread id")]
        return sum(self._db.write(partial(self._import, item)) for config in configs for item in other.list(config))

    def _import(self, item: CheckpointTuple, tx: Tx) -> bool:
        (name, ns), id_ = _address(item.config), item.checkpoint["id"]
        thread = threads.acquire(tx, name)
        if thread.generation or listing.addresses(tx, name, ns, id_, None, 1):
            return False  # an import must not bring back what was erased
        if not thread.owner and isinstance(user := item.metadata.get("user_id"), str | int) and user != "":
            threads.admit(tx, thread, str(user))
        _latest_read.set(None)
        self.put(item.parent_config or records.config_of(name, ns, ""), item.checkpoint, item.metadata, {})
        tasks: dict[str, builtins.list[tuple[str, Any]]] = {}
        for task, channel, value in item.pending_writes or ():
            tasks.setdefault(task, []).append((channel, value))
        for position, (task, writes) in enumerate(tasks.items()):
            # A saver's API does not return task paths or write indexes, but it returns the writes sorted by them.
            writes.sort(key=lambda write: write[0] in WRITES_IDX_MAP)
            self.put_writes(records.config_of(name, ns, id_), writes, task, f"{position:08}")
        return True

    # Mypy wrongly reports `self` in these async methods as an argument that the override narrows.
    anotes = twin(notes)
    aput = twin(put)  # type: ignore[arg-type]
    aput_writes = twin(put_writes)  # type: ignore[arg-type]
    adelete_thread = twin(delete_thread)  # type: ignore[arg-type]
    aprune = twin(prune)  # type: ignore[arg-type]
    adelete_for_runs = twin(delete_for_runs)  # type: ignore[arg-type]
    acopy_thread = twin(copy_thread)  # type: ignore[arg-type]
    aimport_from = twin(import_from)

    @property
    def _codec(self) -> Codec:
        # `with_allowlist` copies a saver and swaps its serde.
        if self._last_codec is None or self._last_codec.serde is not self.serde:
            self._last_codec = Codec(self.serde)
        return self._last_codec

    def _blob_store(self, tx: Tx, thread: Thread) -> BlobStore:
        return BlobStore(tx, thread, self._codec, self._cache)

    def _open(self, tx: Tx, name: str, visitor: Visitor) -> BlobStore | None:
        read_thread = threads.finding(tx, name)
        read_state = ask_state(tx, name)
        thread = read_thread()
        visitor.check(thread)
        return BlobStore(tx, thread, self._codec, self._cache, state=read_state()) if thread else None

    def _change(self, thread_id: str, work: Callable[[Tx, Thread], object]) -> None:
        name = check_id(thread_id, "thread id")

        def write(tx: Tx) -> None:
            threads.lock(tx, name)
            if thread := threads.find(tx, name):
                work(tx, thread)

        self._db.write(write)


def _address(config: RunnableConfig) -> tuple[str, str]:
    given = config.get("configurable") or {}
    return check_id(given.get("thread_id"), "config's thread_id"), given.get("checkpoint_ns") or ""


def _ids(values: Iterable[object], what: str) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InvalidInputError("invalid_id", f"Give a list of {what}s, not a single one.")
    return [check_id(value, what) for value in values]
