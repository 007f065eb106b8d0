"""What every operation on facts works with: transactions on a scope, the index, the models and the background pool."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

from langgraph_memory import compat
from langgraph_memory.arrays import np
from langgraph_memory.budgets import Accounts, Payer
from langgraph_memory.concurrency.background import Background, report
from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import AgentMemoryError, ConflictError, StorageError
from langgraph_memory.events import emit_fallback
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.indexing.vectors import FATAL, Vectors
from langgraph_memory.facts.policy import ExtractionPolicy
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.transaction import FIND, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact, Review
from langgraph_memory.fence import fence_of
from langgraph_memory.index import Backends
from langgraph_memory.run_scope import thread_id

T = TypeVar("T")
Chooser = Callable[[Review], str | None]

_REMOVALS = ("delete", "forget", "revoke")  # kinds of request that store no text
_ALIKE = 0.45  # of the way from the cosine of unrelated texts to 1
_QUEUED = "The facts are stored and found by keyword, and will be indexed later."


def look(tx: Tx, addresses: Iterable[ScopeKey]) -> list[ScopeTx]:
    """Read these scopes' rows, in one round trip."""
    asked = [(address, tx.execute(FIND, {"key": address.key})) for address in addresses]
    return [ScopeTx(tx, address, result.first()) for address, result in asked]


def raise_if_fatal(prepared: Prepared) -> None:
    """Raise the error that kept texts from being embedded, if it is one of the set-up and not an outage."""
    if prepared.error and prepared.error.code in FATAL:
        raise prepared.error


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

    @property
    def is_narrowed(self) -> bool:
        """Whether the application says what is to be remembered, with instructions or a function of its own."""
        own_instructions = getattr(self.backends.extractor.client, "custom_instructions", None)
        return bool(self.extraction.instructions or own_instructions) or callable(self.extraction.extractor)

    def are_alike(self, payer: Payer, first: str, second: str) -> bool:
        """Say whether the embedder finds two texts close in meaning. They are not, if it is out of reach."""
        try:
            spec, (one, other) = self.vectors.embed(self.vectors.known_spec(), [first, second], payer)
        except AgentMemoryError as error:
            emit_fallback("review", error, "two texts were compared by their words alone")
            return False
        return spec.closeness(float(np.dot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) or 1))) > _ALIKE

    def redacting(self) -> AbstractContextManager[None]:
        """Within this, `masking.mask` applies the `redact=` option, in or outside a run."""
        return self.backends.embedder.redactors.applying()

    def read(self, address: ScopeKey, work: Callable[[ScopeTx], T]) -> T:
        return self.db.read(lambda tx: work(ScopeTx.find(tx, address)))

    def look(self, address: ScopeKey) -> ScopeTx:
        """Read the scope's row. The transaction has ended, so run no statement on the scope."""
        tx, reply = self.db.read(lambda tx: (tx, tx.ask(FIND, {"key": address.key})))  # Unread, it is one round trip.
        return ScopeTx(tx, address, reply.first())

    def write(
        self,
        address: ScopeKey,
        work: Callable[[ScopeTx], T],
        *,
        create: bool = True,
        prepared: Prepared | None = None,
        requests: Sequence[ChangeRequest] = (),
    ) -> tuple[T, ScopeTx]:
        """Run `work` under the scope's lock. `prepared` is what `Indexer.prepare` made of the texts that it adds."""

        def run(tx: Tx) -> tuple[T, ScopeTx]:
            scope = ScopeTx.acquire(tx, address) if create else ScopeTx.lock(tx, address)
            scope.prepared = prepared or scope.prepared
            result = work(scope)
            scope.flush()
            return result, scope

        return self.transact(address, run, requests)

    def note_read(self, address: ScopeKey, facts: Iterable[Fact]) -> None:
        """Tell the fence of the run that is calling, if one is, which facts it has been given."""
        if fence := address.fence or fence_of(self.db, compat.running_config()):
            fence.note_facts((fact.id, fact.text) for fact in facts)

    def transact(self, address: ScopeKey, work: Callable[[Tx], T], requests: Sequence[ChangeRequest] = ()) -> T:
        """Run a write to this scope, in which `work` takes the scope's lock.

        `requests` are the changes that a caller has asked for. If the caller is a graph run, they must pass its fence.
        """
        config = compat.running_config() or {}
        fence = address.fence or fence_of(self.db, config)
        if fence is None or not requests:
            return self.db.write(work)

        def fenced(tx: Tx) -> T:
            clearance = fence.ask(tx, address.user, address.thread or thread_id(config))()
            added = [[request.key, request.arguments] for request in requests if request.kind not in _REMOVALS]
            if clearance.is_closed or (added and not clearance.allows(added)):
                raise ConflictError(
                    "erased_meanwhile",
                    "Nothing was stored, as it could bring back what was erased during the run.",
                )
            return work(tx)

        return self.db.write(fenced)

    def index(self, scope: ScopeTx, operation: str | None = None) -> None:
        """After a commit that added texts, do whatever it had to queue. Failures are events."""
        if scope.prepared.error:
            report("index", scope.prepared.error, _QUEUED)
        elif scope.queued:
            self.catch_up(scope.address, operation, batches=len(scope.prepared.vectors) + 1)

    def catch_up(
        self, address: ScopeKey, operation: str | None = None, *, batches: int = 1, step: str = "index"
    ) -> None:
        """Work off some batches of a scope's queue, and leave the rest to the background. Failures are events."""
        done = count(1)
        try:
            is_empty = self.indexer.flush(
                address.key, payer=address.payer(operation), go_on=lambda: next(done) < batches
            )
        except AgentMemoryError as error:
            report(step, error, _QUEUED)
            return
        if not is_empty:
            self.index_later(address)
            if step == "search":
                report(step, StorageError("index_behind", "The index is catching up."), _QUEUED)

    def index_later(self, address: ScopeKey, *, patience: float = 0) -> None:
        def job() -> None:
            if self.vectors.store:
                self.indexer.flush(address.key, drops_only=True)
            self.indexer.flush(address.key, payer=address.payer())

        self.background.submit(f"index:{address.key}", "index", job, unless_busy=True).wait(patience)
