"""What every job on facts works with: transactions on a scope, the index, the models and the background."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from langgraph_memory.background import Background, report
from langgraph_memory.budgets import Accounts
from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import AgentMemoryError, StorageError
from langgraph_memory.facts.indexing.indexer import Indexer, Prepared
from langgraph_memory.facts.indexing.vectors import IndexSpec, Vectors
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import Review
from langgraph_memory.index import Mem0Client

T = TypeVar("T")
Chooser = Callable[[Review], str | None]

_QUEUED = "The facts are stored and found by keyword, and will be indexed later."


@dataclass
class Services:
    """`tend` is called as an operation ends, to take up what earlier ones left unfinished."""

    db: Database
    ledger: Accounts
    mem0: Mem0Client
    vectors: Vectors
    indexer: Indexer
    tend: Callable[..., None]
    background: Background
    choosers: dict[str, Chooser] = field(default_factory=dict)  # of unfinished captures; they cannot be journaled

    def read(self, address: ScopeKey, work: Callable[[ScopeTx], T]) -> T:
        return self.db.read(lambda tx: work(ScopeTx.find(tx, address)))

    def look(self, address: ScopeKey) -> tuple[ScopeTx, IndexSpec | None]:
        """The scope's row, and the index's layout. The transaction is over by then."""
        return self.read(address, lambda scope: (scope, IndexSpec.read(scope.tx)))

    def write(self, address: ScopeKey, work: Callable[[ScopeTx], T], *, create: bool = True) -> tuple[T, ScopeTx]:
        def run(tx: Tx) -> tuple[T, ScopeTx]:
            scope = ScopeTx.acquire(tx, address) if create else ScopeTx.lock(tx, address)
            result = work(scope)
            scope.flush()
            return result, scope

        return self.db.write(run)

    def index(
        self, address: ScopeKey, prepared: Prepared | None = None, operation: str | None = None, step: str = "index"
    ) -> None:
        """Apply what a commit queued, and leave any backlog to the background. A failure is an event."""
        if prepared and prepared.error:
            report(step, prepared.error, _QUEUED)
            return
        payer = address.payer(operation)
        try:
            done = self.indexer.flush(address.key, payer=payer, rounds=len(prepared.vectors if prepared else ()) + 1)
        except AgentMemoryError as error:
            report(step, error, _QUEUED)
            return
        if not done:
            self.index_later(address)
            if step == "search":
                report(step, StorageError("index_behind", "The index is catching up."), _QUEUED)

    def index_later(self, address: ScopeKey, *, patience: float = 0) -> None:
        def job() -> None:
            self.indexer.flush(address.key, drops_only=True)
            self.indexer.flush(address.key, payer=address.payer())

        self.background.submit(f"index:{address.key}", "index", job, unless_busy=True).wait(patience)
