"""`Journal`: the facts of every scope in one database, and the upkeep of their index."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.embeddings import Embeddings
from sqlalchemy import select

from langgraph_memory.background import Background
from langgraph_memory.budgets import Accounts, SideModel
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.facts import captures, queue, scopes
from langgraph_memory.errors import AgentMemoryError, BudgetExceededError, StorageError
from langgraph_memory.facts import checks
from langgraph_memory.facts import reconcile as audit
from langgraph_memory.facts.api import Facts
from langgraph_memory.facts.capture import job as capture
from langgraph_memory.facts.capture import start as capturing
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.indexing.vectors import IndexSpec, Vectors, setting
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx, addresses
from langgraph_memory.facts.values import IndexReport
from langgraph_memory.ids import check_id
from langgraph_memory.index import open_client

SWEEP_SECONDS = 10.0
_CLOSING_SECONDS = 60.0


class Journal:
    """Opens nothing until it is used. Thread-safe, and usable again after `close`."""

    def __init__(
        self,
        db: Database,
        ledger: Accounts,
        *,
        model: SideModel | None = None,
        embeddings: Embeddings | None = None,
        mem0: Any = None,
        qdrant_url: str | None = None,
        background: Background | None = None,
    ) -> None:
        client = open_client(db, ledger, model=model, embeddings=embeddings, mem0=mem0, qdrant_url=qdrant_url)
        vectors = Vectors(db, ledger, client)
        self._services = Services(db, ledger, client, vectors, Indexer(vectors), self._tend, background or Background())
        self._next_sweep = 0.0
        self._closing = False

    def facts(
        self, user: str, project: str = "default", agent: str | None = None, *, thread: str | None = None
    ) -> Facts:
        """One scope's facts. `thread` says only which thread's budget pays."""
        names = check_id(user, "user id"), check_id(project, "project"), checks.name(agent, "agent")
        return Facts(self._services, ScopeKey(*names, checks.name(thread, "thread id")))

    def receipts(self, user: str, project: str = "default", agent: str | None = None) -> Receipts:
        """The checks that prompts make on one scope's receipts."""
        return Receipts(self._services, ScopeKey(user, project, agent))

    def reconcile(self, *, repair: bool = True) -> IndexReport:
        """Check the index against the journal; with `repair`, set it right and finish every unfinished capture."""
        return audit.reconcile(self._services, repair)

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> int:
        """Rebuild the index with this embedder and store. `progress` gets rows done and in all; returns the latter."""
        return audit.reindex(self._services, progress)

    def purge(self) -> bool:
        """After an erasure, clean the vector index and its files. False if that has to wait; it is then done later."""
        return audit.purge(self._services)

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for background work, and for what earlier processes left. False if `timeout` seconds passed first."""
        if self._services.db.backend.folder is None or self._services.db.backend.folder.exists():
            self._start_sweep()
        return self._services.background.wait(timeout)

    def close(self) -> None:
        """Let background captures finish, and release the index. The database is the caller's to close."""
        self._closing = True
        try:
            self._services.background.wait(_CLOSING_SECONDS)
            self._services.vectors.store.close()
        finally:
            self._closing, self._next_sweep = False, 0.0

    def _tend(self, scope: ScopeTx, hopeful: bool = False) -> None:
        if scope.row and scope.row.capturing:
            self._retry_later(scope.address, hopeful)
        if time.monotonic() >= self._next_sweep:
            with suppress(AgentMemoryError):
                self._start_sweep()

    def _retry_later(self, address: ScopeKey, hopeful: bool = False) -> None:
        def due(row: Any, now: float) -> bool:
            able = self._services.mem0.has_model or not capture.needs_model(row)
            return able and not self._closing and capturing.is_due(row, now, hopeful=hopeful)

        def job() -> None:
            capturing.retry(self._services, address, due)

        self._services.background.submit(f"capture:{address.key}", "capture", job, unless_busy=not hopeful)

    def _start_sweep(self) -> None:
        """Look through all scopes for work that a crash, an outage or another process has left."""
        self._next_sweep = time.monotonic() + SWEEP_SECONDS

        def find(tx: Tx) -> tuple[bool, dict[str, ScopeKey | None], dict[str, ScopeKey | None]]:
            unfinished, queued = (addresses(tx, scopes.c.id.in_(select(each.c.scope))) for each in (captures, queue))
            return bool(setting(tx, audit.PURGE)), unfinished, queued

        def index() -> None:
            try:
                self._services.vectors.reach(self._services.db.read(IndexSpec.read))
            except StorageError:
                return  # it is for whoever has the index
            if purging:
                self.purge()
            for key in queued:
                # One user's spent budget is no reason to keep the others waiting.
                with suppress(BudgetExceededError):
                    if not self._closing:
                        self._services.indexer.flush(key)

        purging, unfinished, queued = self._services.db.read(find)
        for address in filter(None, unfinished.values()):
            self._retry_later(address)
        if purging or queued:
            self._services.background.submit("sweep", "index", index, unless_busy=True)
