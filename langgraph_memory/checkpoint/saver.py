"""The checkpointer."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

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
from sqlalchemy import bindparam, select

from langgraph_memory import compat
from langgraph_memory.budgets import Accounts, Ledger
from langgraph_memory.checkpoint import delta, listing, records, upkeep
from langgraph_memory.checkpoint.access import Visitor, identify_visitor
from langgraph_memory.checkpoint.blobs import Vault, ask_vault
from langgraph_memory.checkpoint.cache import Cache
from langgraph_memory.checkpoint.codec import Codec
from langgraph_memory.checkpoint.commits import Commits
from langgraph_memory.checkpoint.guard import Readers
from langgraph_memory.checkpoint.records import CheckpointRow, Loaded, Task, Write
from langgraph_memory.db import Database, Tx, batches, threads
from langgraph_memory.db.database import Location
from langgraph_memory.db.driver import Reply
from langgraph_memory.db.schema import core
from langgraph_memory.db.schema.checkpoints import checkpoints
from langgraph_memory.db.threads import Thread
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import check_id
from langgraph_memory.notes import NOTES_KEY, Note, read_notes
from langgraph_memory.redaction import apply_to_metadata
from langgraph_memory.run_scope import named_user
from langgraph_memory.twins import Closing, twin
from langgraph_memory.waiting import off_loop

_PAGE = 32
# An erasure holds a thread by its row, so that must be locked before anything else of the thread is read.
_HOLD = select(core.threads.c.id).where(core.threads.c.name == bindparam("name")).with_for_update()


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
        self._db = location if isinstance(location, Database) else Database(location)
        self._cache = Cache()
        self._commits = Commits(self._db)
        self._readers = Readers()
        self._last_codec: Codec | None = None
        self.ledger = Ledger(Accounts(self._db))

    def __repr__(self) -> str:
        return f"JournalSaver({self._db.backend.label!r})"

    def close(self) -> None:
        """Release the connections and the cache. Using the saver again reopens it."""
        self._db.close()
        self._cache.clear()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        name, ns = _address(config)
        visitor = identify_visitor(self._db, config)

        def read(tx: Tx) -> tuple[Thread | None, builtins.list[Loaded]]:
            if tx.writes:  # It has joined a write, which has no snapshot.
                tx.ask(_HOLD, {"name": name})
            asked = records.ask(tx, name, ns, get_checkpoint_id(config))
            if not (vault := self._open(tx, name, visitor)):
                return None, []
            if vault.thread.guard and not ns:
                self._readers.add(vault.thread)
            return vault.thread, records.load_asked(vault, *asked)

        thread, found = self._db.read(read)
        if not ns and visitor.must_claim(thread):
            self._db.write(lambda tx: visitor.claim(tx, name))
        return found[0].build(self._codec) if found else None

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with compat.keeping_caller():
            return await off_loop(self.get_tuple, config)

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
            vault = self._open(tx, name, visitor)
            if vault and (target := records.get(vault, ns, get_checkpoint_id(config))):
                return delta.history(vault, target, channels)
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
            vault = self._open(tx, name, visitor)
            record = vault and records.get(vault, ns, get_checkpoint_id(config))
            if not vault or not record or NOTES_KEY not in record.values:
                return {}
            return {NOTES_KEY: vault.codec.build(vault.load([record.values[NOTES_KEY]])[0])}

        return read_notes(self._db.read(read), agent)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (name, ns), parent, codec = _address(config), get_checkpoint_id(config), self._codec
        metadata = get_checkpoint_metadata(config, metadata)
        run = metadata.get("run_id")
        header = codec.leaf({key: value for key, value in checkpoint.items() if key not in ("id", "channel_values")})
        # Store every channel, not just those in `new_versions`: a node may have mutated a value that it did not write.
        values = {channel: codec.split(value) for channel, value in checkpoint["channel_values"].items()}
        given = CheckpointRow(
            ns, checkpoint["id"], parent, str(run) if run else None, header, codec.leaf(metadata), values
        )
        # With durability="exit" the input has no checkpoint of its own, and shows only in its channel's version.
        begins = not ns and (metadata.get("source") in ("input", "update") or START in new_versions or not parent)
        # A run was checked when it read its thread, unless a wrapper around this saver kept its graph from view.
        is_input = not ns and metadata.get("source") == "input" and compat.runtime_of(config) is not None
        visitor = identify_visitor(self._db, config, has_new_input=True) if is_input else None

        def write(tx: Tx) -> None:
            thread, open_vault = self._acquire(tx, name, self._lock(tx, name))
            user, record = named_user(config), given
            threads.check_user(thread, user)
            if visitor:
                visitor.check(thread)
            if thread.guard and begins and thread in self._readers and self._follows(tx, thread, parent):
                if thread.closed:
                    threads.drop_derived_markers(tx, thread)
                thread = threads.begin_turn(tx, thread)
            if thread.closed:
                if ns:
                    self._readers.hold(thread, metadata.get("parents", {}).get("", ""), partial(self._db.write, write))
                return
            thread = threads.admit(tx, thread, user)
            if erased := threads.redaction(tx, thread):
                clean = {
                    key: codec.split(erased.on_write(value)) for key, value in checkpoint["channel_values"].items()
                }
                record = replace(record, values=clean, metadata=codec.leaf(apply_to_metadata(metadata, erased.apply)))
            vault = open_vault(thread)
            nodes = vault.store([*record.values.values()])
            records.save(vault, replace(record, values=dict(zip(record.values, nodes, strict=True))))
            self._commits.keep_vault(vault)
            self._readers.release(tx, thread, record.id)

        self._commits.write(name, write)
        return records.config_of(config["configurable"]["thread_id"], ns, checkpoint["id"])

    def _follows(self, tx: Tx, thread: Thread, parent: str | None) -> bool:
        return not parent or records.get(self._vault(tx, thread), "", parent) is not None

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        (name, ns), codec = _address(config), self._codec
        checkpoint = check_id(get_checkpoint_id(config), "checkpoint id")
        writes = [*writes]
        given = [codec.split(value) for _, value in writes]

        def write(tx: Tx) -> None:
            last = self._lock(tx, name)
            earlier = records.ask_task(tx, name, ns, checkpoint, task_id)
            thread, open_vault = self._acquire(tx, name, last)
            if thread.closed:
                self._readers.hold(thread, checkpoint, partial(self._db.write, write))
                return
            thread = threads.admit(tx, thread, named_user(config))
            if any(channel == "__resume__" for channel, _ in writes):
                threads.touch(tx, thread)
            erased = threads.redaction(tx, thread)
            vault = open_vault(thread)
            nodes = vault.store([codec.split(erased.on_write(value)) for _, value in writes] if erased else given)
            entries: dict[int, Write] = {}
            for position, ((channel, _), node) in enumerate(zip(writes, nodes, strict=True)):
                idx = WRITES_IDX_MAP.get(channel, position)
                entries[idx] = Write(idx, task_path, channel, node)
            records.add_task(vault, Task(ns, checkpoint, task_id, [*entries.values()]), earlier)
            self._commits.keep_vault(vault)

        if writes:
            self._commits.write(name, write)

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
                self._change(name, lambda tx, thread: upkeep.drop(self._vault(tx, thread), upkeep.superseded))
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
            upkeep.drop(self._vault(tx, thread), lambda stored: {(r.ns, r.id) for r in stored if r.run in runs})

        for name in self._db.read(find):
            self._change(name, delete)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread's checkpoints, history, summaries and owner to an unused id. The two share nothing after."""
        old, new = check_id(source_thread_id, "thread id"), check_id(target_thread_id, "thread id")

        def copy(tx: Tx) -> None:
            for name in sorted((old, new)):
                threads.lock(tx, name)
            if source := threads.find(tx, old):
                vault = self._vault(tx, upkeep.copy(tx, source, threads.acquire(tx, new)))
                upkeep.rename(vault, old)
                vault.invalidate()

        self._db.write(copy)

    def import_from(self, other: BaseCheckpointSaver[Any], thread_ids: Sequence[str] | None = None) -> int:
        """Copy another saver's threads, or only `thread_ids`, with every checkpoint and pending write.

        Checkpoints that are already here are skipped, so an interrupted import can be run again. A thread whose
        metadata has a `user_id` becomes that user's.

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

    def _vault(self, tx: Tx, thread: Thread, asked: Reply | None = None) -> Vault:
        return Vault(tx, thread, self._codec, self._cache, asked=asked)

    def _lock(self, tx: Tx, name: str) -> Vault | None:
        """Lock a thread without waiting for the reply. If a write of this transaction just did so, give its vault."""
        if (last := self._commits.last_vault(tx, name)) and last.codec is self._codec:
            return last
        threads.lock(tx, name)
        tx.ask(_HOLD, {"name": name})
        return None

    def _acquire(self, tx: Tx, name: str, last: Vault | None) -> tuple[Thread, Callable[[Thread], Vault]]:
        """Read a locked thread. Also give a function that opens its vault with no further round trip."""
        if last:
            return last.thread, lambda thread: last if thread is last.thread else self._vault(tx, thread)
        asked = ask_vault(tx, name)
        thread = threads.acquire(tx, name)
        # Lifting a guard may open a vault of its own first, which makes that reply stale.
        return thread, partial(self._vault, tx, asked=None if thread.guard else asked)

    def _open(self, tx: Tx, name: str, visitor: Visitor) -> Vault | None:
        asked = None if tx.writes else ask_vault(tx, name)
        thread = threads.find(tx, name)
        visitor.check(thread)
        return self._vault(tx, thread, asked) if thread else None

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
