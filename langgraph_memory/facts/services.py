"""What every operation on facts works with: transactions on a scope, the index, the models and the background pool."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langgraph_memory.background import Background, report
from langgraph_memory.budgets import Accounts
from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import AgentMemoryError, StorageError
from langgraph_memory.facts.indexing.indexer import Indexer, Prepared
from langgraph_memory.facts.indexing.vectors import IndexSpec, Vectors
from langgraph_memory.facts.policy import ExtractionPolicy
from langgraph_memory.facts.storage.transaction import FIND, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Review
from langgraph_memory.index import Backends

T = TypeVar("T")
Chooser = Callable[[Review], str | None]

_QUEUED = "The facts are stored and found by keyword, and will be indexed later."


def look(tx: Tx, addresses: Iterable[ScopeKey]) -> tuple[list[ScopeTx], IndexSpec | None]:
    """Read these scopes' rows and the index's spec, in one round trip."""
    asked = [(address, tx.execute(FIND, {"key": address.key})) for address in addresses]
    spec = IndexSpec.read(tx)
    return [ScopeTx(tx, address, result.first()) for address, result in asked], spec


@dataclass
class Services:
    """The parts that one journal's operations share.

    Attributes:
        reranker: The user's document compressor or cross-encoder, which reorders the candidates of a search.
        choosers: The `review=` function of each unfinished capture, by operation id. A function cannot be stored.
        alone: The captures that could not be extracted together with others, and so get a call each.
        next_sweep: When, on the monotonic clock, all scopes are next searched for unfinished work.
        closing: The journal is closing, so background jobs take up no further work.
    """

    db: Database
    ledger: Accounts
    backends: Backends
    vectors: Vectors
    indexer: Indexer
    background: Background
    extraction: ExtractionPolicy
    reranker: Any
    choosers: dict[str, Chooser] = field(default_factory=dict)
    alone: set[str] = field(default_factory=set)
    next_sweep: float = 0.0
    closing: bool = False

    @property
    def extracts(self) -> bool:
        """Whether a model or a function extracts facts. Otherwise the user's words are stored as they are."""
        return self.backends.extraction_model is not None or callable(self.extraction.extractor)

    def redacting(self) -> AbstractContextManager[None]:
        """Within this, `masking.mask` applies the `redact=` option, in or outside a run."""
        return self.backends.embedder.redactors.applying()

    def read(self, address: ScopeKey, work: Callable[[ScopeTx], T]) -> T:
        return self.db.read(lambda tx: work(ScopeTx.find(tx, address)))

    def look(self, address: ScopeKey) -> tuple[ScopeTx, IndexSpec | None]:
        """Read the scope's row and the index's spec. The transaction has ended, so run no statement on the scope."""
        (scope,), spec = self.db.read(lambda tx: look(tx, [address]))
        return scope, spec

    def write(self, address: ScopeKey, work: Callable[[ScopeTx], T], *, create: bool = True) -> tuple[T, ScopeTx]:
        """Run `work` under the scope's lock."""

        def run(tx: Tx) -> tuple[T, ScopeTx]:
            scope = ScopeTx.acquire(tx, address) if create else ScopeTx.lock(tx, address)
            result = work(scope)
            scope.flush()
            return result, scope

        return self.db.write(run)

    def index(
        self, address: ScopeKey, prepared: Prepared | None = None, operation: str | None = None, step: str = "index"
    ) -> None:
        """Apply the index writes that a commit queued, and leave a backlog to the background. Failures are events."""
        if prepared and prepared.error:
            report(step, prepared.error, _QUEUED)
            return
        payer = address.payer(operation)
        try:
            if prepared and self.indexer.write_at_once(address.key, prepared):
                return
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
