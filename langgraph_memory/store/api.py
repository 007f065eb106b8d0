"""`JournalStore`: runs batches of LangGraph's store operations."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Literal

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchOp

from langgraph_memory import compat
from langgraph_memory.budgets import Accounts, Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.concurrency.twins import Closing, twin
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.db import Database, Tx, batches
from langgraph_memory.db.database import Location
from langgraph_memory.errors import BudgetExceededError, ConflictError, InvalidInputError, ProviderError
from langgraph_memory.events import working_for
from langgraph_memory.fence import fence_of, start_fence
from langgraph_memory.index import Backends, choose_backends
from langgraph_memory.run_scope import RunScope, ScopeRule, named_user, thread_id
from langgraph_memory.store import checks, items
from langgraph_memory.store.filters import Filter
from langgraph_memory.store.importing import copy_items
from langgraph_memory.store.items import Draft, ItemRow
from langgraph_memory.store.search import Searcher

ScopeOf = Callable[[RunnableConfig], RunScope]
_SWEEP_SECONDS = 60


class JournalStore(BaseStore, Closing):
    """A LangGraph store with keyword and vector search. Sync and async; safe across threads and processes.

    `memory.store` is one of these, on the memory's database and with its embedder.

    Example:
        `graph.compile(store=JournalStore(".memory"))`

    Args:
        location: A folder or a `postgresql://` URL. It is opened, and set up if need be, on first use.
        embeddings: In place of the local MiniLM model.
    """

    supports_ttl = True

    def __init__(self, location: Location, *, embeddings: Embeddings | None = None) -> None:
        db = Database(location)
        backends = choose_backends(db, Accounts(db), embeddings=embeddings)
        self._attach(db, backends, lambda config: ScopeRule().apply(config).resolved(db))

    def _attach(self, db: Database, backends: Backends, scope_of: ScopeOf) -> None:
        self._db = db
        self._scope_of = scope_of
        self._searcher = Searcher(db, backends)
        self._next_sweep = 0.0

    def __repr__(self) -> str:
        return f"JournalStore({self._db.backend.label!r})"

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run operations, and give a result for each.

        As in LangGraph's own stores, the reads do not see the batch's writes, and the last write of a key wins. The
        writes are committed together, and if any operation is invalid, none is run.
        """
        ops = list(ops)
        for op in ops:
            checks.check(op)
        filters = [Filter(op.filter) if isinstance(op, SearchOp) else None for op in ops]
        # Each write is dated a microsecond after the one before, so that a search lists them in a known order.
        start = items.now()
        writes = {
            items.id_of(op.namespace, op.key): None if op.value is None else Draft.of(op, start + position)
            for position, op in enumerate(ops)
            if isinstance(op, PutOp)
        }
        needs_payer = any(writes.values()) or any(isinstance(op, SearchOp) and op.query for op in ops)
        payer = self._payer() if needs_payer else Payer()
        if config := compat.running_config():
            start_fence(self._db, config, payer.user or named_user(config), thread_id(config))
        renewed: list[ItemRow] = []
        with working_for(payer.user, payer.thread):
            results = [self._read(op, wanted, payer, renewed) for op, wanted in zip(ops, filters, strict=True)]
            if expiring := {row.id for row in renewed if row.ttl is not None}:
                self._db.write(lambda tx: items.renew(tx, expiring), synced=False)
            if writes:
                deleted = [id_ for id_, draft in writes.items() if draft is None]
                self._write(list(filter(None, writes.values())), deleted, payer)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await off_loop(self.batch, ops)

    def _payer(self) -> Payer:
        """The user and the thread of the run that is calling, who own what it writes and pay for its embeddings."""
        if (config := compat.running_config()) is None:
            return Payer()
        scope = self._scope_of(config)
        return Payer(scope.user, scope.thread)

    def _read(self, op: Op, wanted: Filter | None, payer: Payer, renewed: list[ItemRow]) -> Result:
        if isinstance(op, GetOp):
            row = self._db.read(partial(items.ask, id_=items.id_of(op.namespace, op.key)))()
            renewed += [row] if row and op.refresh_ttl else []
            return row.item() if row else None
        if isinstance(op, ListNamespacesOp):
            return self._db.read(partial(items.namespaces, op=op))
        if not (isinstance(op, SearchOp) and wanted):
            return None
        found: Iterable[tuple[ItemRow, float | None]]
        if op.query:
            found = self._searcher.search(op, wanted, payer)
        else:
            rows = self._db.read(lambda tx: items.newest(tx, op.namespace_prefix, wanted, op.offset, op.limit))
            found = [(row, None) for row in rows]
        renewed += [row for row, _ in found if op.refresh_ttl]
        return [row.hit(score) for row, score in found]

    def _write(self, drafts: list[Draft], deleted: list[str], payer: Payer) -> None:
        drafts = self._embedded(drafts, payer)
        if time.monotonic() >= self._next_sweep:
            self.sweep_ttl()

        fence = fence_of(self._db, compat.running_config())

        def work(tx: Tx) -> int:
            allowed = drafts
            if fence and drafts:
                clearance = fence.ask(tx, payer.user, payer.thread)()
                allowed = [draft for draft in drafts if clearance.allows(_content_of(draft))]
            items.remove(tx, deleted)
            items.write(tx, allowed, payer.user, payer.thread)
            return len(drafts) - len(allowed)

        if dropped := self._db.write(work):
            erased = ConflictError("erased", "The run began before an erasure.")
            report("store", erased, f"{dropped} item(s) were not stored, as they could bring back what was erased.")

    def _embedded(self, drafts: list[Draft], payer: Payer) -> list[Draft]:
        if not (indexed := [draft for draft in drafts if draft.texts]):
            return drafts
        try:
            made = iter(self._searcher.embed([draft.texts for draft in indexed], payer))
        except (ProviderError, BudgetExceededError) as error:
            report("store", error, "The items are stored and found by keyword, and a later search will embed them.")
            return drafts
        return [replace(draft, embedded=next(made)) if draft.texts else draft for draft in drafts]

    def import_from(self, other: BaseStore, *, index: Literal[False] | list[str] | None = None) -> int:
        """Copy every item of another store, with its dates, and count those copied. It is safe to run again.

        An item that is here already stays, unless the other store's is newer. Items of LangGraph's Postgres and
        SQLite stores keep their expiry. A store does not tell which fields it indexed, so `index` says, as for `put`.
        Nor does it tell who wrote an item, so copies belong to users by namespace alone. Each outermost namespace is
        read into memory whole.
        """
        if not isinstance(other, BaseStore):
            raise InvalidInputError("invalid_option", f"Pass a LangGraph store; got {type(other).__name__}.")

        def newer(tx: Tx, drafts: list[Draft]) -> list[Draft]:
            here = ((draft, items.get(tx, draft.row.id)) for draft in drafts)
            return [draft for draft, row in here if row is None or row.updated_at < draft.row.updated_at]

        count = 0
        other_db = other._db if isinstance(other, JournalStore) else None
        for batch in batches(copy_items(other, other_db, index), 100):
            if drafts := self._db.read(partial(newer, drafts=list(batch))):
                self._write(drafts, [], Payer())
                count += len(drafts)
        return count

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> int:
        """Embed every indexed item again, and count them. `progress` is called with the items done and their total."""
        return self._searcher.reindex(progress)

    def sweep_ttl(self) -> int:
        """Delete the expired items, and count them. No read shows them in any case, and writes sweep once a minute."""
        self._next_sweep = time.monotonic() + _SWEEP_SECONDS
        return self._db.write(items.sweep)

    def close(self) -> None:
        """Release the connections and the cache. Using the store again reopens it."""
        self._db.close()
        self._searcher.close()

    aimport_from = twin(import_from)
    areindex = twin(reindex)
    asweep_ttl = twin(sweep_ttl)


def store_on(db: Database, backends: Backends, scope_of: ScopeOf) -> JournalStore:
    """A store that shares a memory's database and embedder. `scope_of` says whose run a config belongs to."""
    store = JournalStore.__new__(JournalStore)
    store._attach(db, backends, scope_of)
    return store


def repair(store: JournalStore) -> None:
    """Index the items that lack keywords or vectors."""
    store._searcher.repair()


def _content_of(draft: Draft) -> list[object]:
    return [draft.row.key, draft.row.namespace, draft.row.item().value]
