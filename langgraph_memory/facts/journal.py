"""`Journal`: the facts of every scope in one database, and the upkeep of their index."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import tzinfo
from functools import partial
from typing import Any

from langgraph_memory.budgets import Accounts
from langgraph_memory.concurrency.background import Background
from langgraph_memory.db import Database
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import checks, remembering, saving
from langgraph_memory.facts.api import Facts, address_of, services_of
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.indexing.purging import purge, remove_old_index
from langgraph_memory.facts.indexing.vectors import Vectors
from langgraph_memory.facts.policy import ExtractionPolicy
from langgraph_memory.facts.receipts import Receipts, ask_paused
from langgraph_memory.facts.reconcile import reconcile, reindex
from langgraph_memory.facts.recovery import sweep
from langgraph_memory.facts.retracting import editing, forgetting
from langgraph_memory.facts.search.query import search_scopes
from langgraph_memory.facts.search.sifting import Query
from langgraph_memory.facts.services import Chooser, Services
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.facts.values import Hits, IndexReport
from langgraph_memory.fence import Fence
from langgraph_memory.ids import check_id
from langgraph_memory.index import Backends

_CLOSING_SECONDS = 60.0


class Journal:
    """Opens nothing until it is used. Thread-safe, and usable again after `close`.

    `save` and `forget` are the functions of `saving.py` and `retracting/`, which the agent's tools call.
    """

    def __init__(
        self,
        db: Database,
        ledger: Accounts,
        backends: Backends,
        background: Background,
        extraction: ExtractionPolicy | None,
        reranker: Any,
    ) -> None:
        if not isinstance(extraction, ExtractionPolicy | None):
            kind = type(extraction).__name__
            raise InvalidInputError("invalid_option", f"extraction must be an ExtractionPolicy; got {kind}.")
        policy = extraction or ExtractionPolicy()
        self.embedder = backends.embedder
        vectors = Vectors(db, backends)
        self._services = Services(db, ledger, backends, vectors, Indexer(vectors), background, policy, reranker)
        self.save = partial(saving.save, self._services)
        self.withdraw_version = partial(editing.withdraw_version, self._services)
        self.forget = partial(forgetting.forget, self._services)
        db.on_open.append(partial(remove_old_index, db))

    def facts(
        self,
        user: str,
        project: str = "default",
        agent: str | None = None,
        *,
        thread: str | None = None,
        fence: Fence | None = None,
        zone: tzinfo | None = None,
    ) -> Facts:
        """One scope's facts. `thread`, `fence` and `zone` are those of the run that uses them."""
        names = check_id(user, "user id"), check_id(project, "project"), checks.name(agent, "agent")
        return Facts(self._services, ScopeKey(*names, checks.name(thread, "thread id"), fence), zone)

    def receipts(self, user: str, project: str = "default", agent: str | None = None) -> Receipts:
        """The checks that prompts make on one scope's receipts."""
        return Receipts(self._services, ScopeKey(user, project, agent))

    @property
    def extracts(self) -> bool:
        """Whether a model or a function extracts facts. Otherwise the user's words are stored as they are."""
        return self._services.extracts

    def capturing(
        self, facts: Facts, turns: Sequence[remembering.Capture], *, review: str | Chooser, background: bool
    ) -> AbstractContextManager[remembering.Capturing]:
        """Remember a thread's turns, which the caller stores in its own transaction. Entering does the slow part."""
        return remembering.capturing_turns(self._services, address_of(facts), turns, review, background)

    def receipts_of(self, facts: Facts) -> Receipts:
        """Like `receipts`, for a scope that the application has handed in, which must be of this memory."""
        if services_of(facts).db.backend.label != self._services.db.backend.label:
            raise InvalidInputError("invalid_option", "A shared scope must be of the same memory as the agent's own.")
        return Receipts(self._services, address_of(facts))

    def search(self, own: ScopeKey | None, shared: Sequence[Receipts], query: Query) -> Hits:
        """Search a user's facts and shared ones as one, unless paused. A shared fact's receipt also has its `scope`."""
        addresses = [*filter(None, [own]), *(receipts.address for receipts in shared)]
        paused = self._services.db.read(lambda tx: ask_paused(tx, addresses))()
        readable = [address for address in addresses if address.key not in paused]
        return search_scopes(self._services, own if own in readable else None, readable, query)

    def note_read(self, facts: Facts, hits: Hits) -> None:
        """Tell the calling run's fence that the application's own code was given these hits."""
        self._services.note_read(address_of(facts), (hit.fact for hit in hits))

    def reconcile(self, *, repair: bool = True) -> IndexReport:
        """Check the index against the journal; with `repair`, set it right and finish every unfinished capture."""
        return reconcile(self._services, repair)

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> int:
        """Rebuild the index with this embedder and store, and count its rows. `progress` gets (done, total)."""
        return reindex(self._services, progress)

    def purge(self, user: str | None) -> list[str]:
        """After an erasure, clear the cached vectors and clean any outside store, of one user or of all.

        Give what is left for later, each with its cause.
        """
        return purge(self._services.vectors, self._services.indexer, user)

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for background work, and for what earlier processes left. False if `timeout` seconds passed first."""
        if self._services.db.backend.folder is None or self._services.db.backend.folder.exists():
            sweep(self._services)
        return self._services.background.wait(timeout)

    def close(self) -> None:
        """Let background captures finish, and release the index. The database is the caller's to close."""
        self._services.closing = True
        try:
            self._services.background.wait(_CLOSING_SECONDS)
            self._services.vectors.close()
        finally:
            self._services.closing, self._services.next_sweep = False, 0.0
