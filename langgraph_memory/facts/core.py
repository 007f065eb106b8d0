"""What every job on facts works with: transactions on a scope, the index, the models and the background."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from langchain_core.messages import HumanMessage, SystemMessage

from langgraph_memory.budgets import Ledger, Payer, SideModel, estimate
from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import AgentMemoryError, ProviderError, StorageError, describe
from langgraph_memory.facts.background import Background, report
from langgraph_memory.facts.indexer import Indexer, Prepared
from langgraph_memory.facts.scope import Address, Scope
from langgraph_memory.facts.values import Review
from langgraph_memory.facts.vectors import Layout, Vectors
from langgraph_memory.index import Mem0Client

T = TypeVar("T")
Chooser = Callable[[Review], str | None]

MODEL_SECONDS = 180.0
_QUEUED = "The facts are stored and found by keyword, and will be indexed later."


@dataclass
class Core:
    """`tend` is called as an operation ends, to take up what earlier ones left unfinished."""

    db: Database
    ledger: Ledger
    model: SideModel | None
    mem0: Mem0Client | None
    vectors: Vectors
    indexer: Indexer
    tend: Callable[..., None]
    background: Background = field(default_factory=Background)
    choosers: dict[str, Chooser] = field(default_factory=dict)  # of unfinished captures; they cannot be journaled

    @property
    def has_model(self) -> bool:
        return bool(self.model or self.mem0)

    def read(self, address: Address, work: Callable[[Scope], T]) -> T:
        return self.db.read(lambda tx: work(Scope.find(tx, address)))

    def look(self, address: Address) -> tuple[Scope, Layout | None]:
        """The scope's row, and the index's layout. The transaction is over by then."""
        return self.read(address, lambda scope: (scope, Layout.read(scope.tx)))

    def write(self, address: Address, work: Callable[[Scope], T], *, create: bool = True) -> tuple[T, Scope]:
        def run(tx: Tx) -> tuple[T, Scope]:
            scope = Scope.acquire(tx, address) if create else Scope.lock(tx, address)
            result = work(scope)
            scope.flush()
            return result, scope

        return self.db.write(run)

    def index(
        self, address: Address, prepared: Prepared | None = None, operation: str | None = None, step: str = "index"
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

    def index_later(self, address: Address, *, patience: float = 0) -> None:
        def job() -> None:
            self.indexer.flush(address.key, drops_only=True)
            self.indexer.flush(address.key, payer=address.payer())

        self.background.submit(f"index:{address.key}", "index", job, unless_busy=True).wait(patience)

    def ask(self, purpose: str, system: str, request: str, payer: Payer) -> str:
        """One metered call. The user's own Mem0 extracts, and reviews too if there is no side model."""
        messages = [SystemMessage(system), HumanMessage(request.encode(errors="replace").decode())]
        if self.model and not (self.mem0 and purpose == "extraction"):
            return str(self.model.call(messages, payer=payer, purpose=purpose, timeout=MODEL_SECONDS).text)
        assert self.mem0
        # Mem0's LLMs report no usage, so the call stays charged at its estimate.
        with self.ledger.charge(payer, purpose, estimate(messages)):
            try:
                return self.mem0.chat(system, str(messages[1].text))
            except Exception as error:
                raise ProviderError(
                    "model_failed", f"Mem0's LLM failed in {purpose} ({describe(error)}). Check it, and try again."
                ) from error
