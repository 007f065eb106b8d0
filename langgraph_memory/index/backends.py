"""Choosing the store, embedder, extractor and models from the options of `AgentMemory`."""

from dataclasses import dataclass
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.messages import HumanMessage

from langgraph_memory.budgets import Accounts, Payer, SideModel
from langgraph_memory.db import Database
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.index import minilm
from langgraph_memory.index.embedder import Embedder
from langgraph_memory.index.mem0.adapters import Mem0Embeddings, Mem0Model
from langgraph_memory.index.mem0.extraction import Mem0Extractor
from langgraph_memory.index.mem0.store import Mem0Store
from langgraph_memory.index.stores.base import Store
from langgraph_memory.index.stores.qdrant import QdrantStore
from langgraph_memory.providers.caching import cached_system
from langgraph_memory.search import Scanner


@dataclass(frozen=True, slots=True)
class ChatModel:
    """The side model, which is the chat model given as `model=`. It meters its own calls."""

    model: SideModel

    @property
    def window(self) -> int | None:
        return self.model.window

    def ask(self, purpose: str, system: str, request: str, payer: Payer, timeout: float) -> str:
        """Make one call, charge it to `payer` under `purpose`, and give the text of the reply."""
        messages = [cached_system(self.model.resolved(), system), HumanMessage(request)]
        return self.model.ask(messages, payer=payer, purpose=purpose, timeout=timeout)


@dataclass(frozen=True, slots=True)
class Backends:
    """The parts that facts are indexed, extracted and reviewed with. Either both models are None, or neither is.

    `store` is a vector store outside the journal, if the user asked for one.
    """

    store: Store | None
    scanner: Scanner
    embedder: Embedder
    extractor: Mem0Extractor
    extraction_model: ChatModel | Mem0Model | None
    review_model: ChatModel | Mem0Model | None


def choose_backends(
    db: Database,
    ledger: Accounts,
    *,
    model: SideModel | None = None,
    embeddings: Embeddings | None = None,
    mem0: Any = None,
    qdrant_url: str | None = None,
) -> Backends:
    """Take the parts of the user's Mem0 client, or the built-in ones that go with `db`. Nothing is opened yet."""
    if embeddings is not None and not hasattr(embeddings, "embed_documents"):
        kind = type(embeddings).__name__
        raise InvalidInputError("invalid_option", f"embeddings must be a LangChain Embeddings; got {kind}.")
    side = ChatModel(model) if model else None
    if mem0 is None:
        embedder = Embedder(ledger, minilm.SHARED if embeddings is None else embeddings)
        qdrant = QdrantStore(qdrant_url, lambda: embedder.patience.batch) if qdrant_url else None
        return Backends(qdrant, Scanner(db), embedder, Mem0Extractor(), side, side)
    if qdrant_url:
        raise InvalidInputError("invalid_option", "A Mem0 client brings its own store. Give mem0 or qdrant_url.")
    if not all(hasattr(mem0, part) for part in ("vector_store", "embedding_model", "llm")):
        raise InvalidInputError("invalid_option", f"mem0 must be a mem0.Memory; got {type(mem0).__name__}.")
    embedder = Embedder(ledger, Mem0Embeddings(mem0), identity=mem0.embedding_model)
    theirs = Mem0Model(ledger, mem0)
    store = Mem0Store(mem0, lambda: embedder.patience.batch)
    return Backends(store, Scanner(db), embedder, Mem0Extractor(mem0), theirs, side or theirs)
