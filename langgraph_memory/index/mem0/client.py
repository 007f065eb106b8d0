"""The Mem0 client that indexes and extracts: the user's own, or one that we build. No row of ours holds any text."""

import functools
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.messages import convert_to_messages

from langgraph_memory.budgets import Accounts, Payer, SideModel, estimate
from langgraph_memory.db import Database
from langgraph_memory.errors import InvalidInputError, ProviderError, StorageError, describe
from langgraph_memory.index import minilm
from langgraph_memory.index.mem0.loading import load_mem0
from langgraph_memory.index.stores.base import Match, Point, Store, Vector, read
from langgraph_memory.index.stores.embedded import EmbeddedStore
from langgraph_memory.index.stores.pgvector import PgvectorStore
from langgraph_memory.index.stores.qdrant import QdrantStore, scroll

MODEL_SECONDS = 180.0
_WAIT_SECONDS = 5
_locks: "weakref.WeakKeyDictionary[Any, threading.Lock]" = weakref.WeakKeyDictionary()


class _SideLlm:
    """The side model as Mem0's LLM. It meters its own calls."""

    def __init__(self, model: SideModel) -> None:
        self._model = model

    def generate_response(self, messages: list[dict[str, str]], payer: Payer, purpose: str) -> str:
        prompt = convert_to_messages(messages)
        return str(self._model.call(prompt, payer=payer, purpose=purpose, timeout=MODEL_SECONDS).text)


class Mem0Client(ABC):
    """What the journal asks of a `mem0.Memory`. Thread-safe, and usable again after `close`."""

    memory: Any
    embeddings: object  # what makes the vectors
    kind: str
    exclusive = False  # only one process can write its store
    has_model: bool

    def __init__(self, ledger: Accounts, model: SideModel | None) -> None:
        self._ledger = ledger
        self._side = _SideLlm(model) if model else None

    def ask(self, purpose: str, system: str, request: str, payer: Payer) -> str:
        """One metered call. Mem0's LLM extracts, and reviews too if there is no side model."""
        request = request.encode(errors="replace").decode()
        messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
        llm = self._side if self._side and purpose != "extraction" else self.memory.llm
        if isinstance(llm, _SideLlm):
            return llm.generate_response(messages, payer, purpose)
        # Mem0's LLMs report no usage, so the call stays charged at its estimate.
        self._ledger.reserve(payer, purpose, estimate(convert_to_messages(messages)))
        try:
            reply = llm.generate_response(messages=messages, response_format={"type": "json_object"})
        except Exception as error:
            raise ProviderError(
                "model_failed", f"Mem0's LLM failed in {purpose} ({describe(error)}). Check it, and try again."
            ) from error
        if isinstance(reply, list):
            return "".join(block if isinstance(block, str) else block.get("text", "") for block in reply)
        return reply if isinstance(reply, str) else ""

    def put(self, points: Sequence[Point]) -> None:
        """Insert or replace."""
        ids = [point.id for point in points]
        with self._vector_store() as store:
            if not (hasattr(store, "delete_many") or _is_qdrant(store)):  # others may refuse a repeated id
                _delete(store, ids)
            store.insert(
                vectors=[point.vector for point in points], ids=ids, payloads=[point.payload for point in points]
            )

    def drop(self, ids: Sequence[str]) -> None:
        """Delete those that exist."""
        with self._vector_store() as store:
            _delete(store, ids)

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        """Best first."""
        with self._vector_store() as store:
            rows = store.search(query="", vectors=vector, top_k=limit, filters={"user_id": scope})
        return [read(row.id, row.payload, row.score or 0.0) for row in rows]

    @abstractmethod
    def open(self, name: str, size: int) -> bool:
        """Get ready for vectors of `size`; cheap when repeated. True, once, if earlier rows may have been lost."""

    @abstractmethod
    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        """All rows that are ours or claim to be. A store that cannot list everything lists `scopes`."""

    def rows(self, user_id: str) -> list[Any]:
        """Every row of one Mem0 user."""
        raise InvalidInputError("no_mem0", "Adopting needs your Mem0 client: open the memory with mem0=.")

    def reach(self) -> None:  # noqa: B027
        """Raise if the store is known to be out of reach, before an embedding is paid for."""

    def purge(self) -> None:  # noqa: B027
        """Take dropped rows' bytes out of the files, where those are ours."""

    def close(self) -> None:  # noqa: B027
        """Let go of the files and connections that are ours."""

    def _vector_store(self) -> AbstractContextManager[Any]:
        return nullcontext(self.memory.vector_store)


class _Ours(Mem0Client):
    """Built on first use, since importing Mem0 takes seconds."""

    def __init__(self, ledger: Accounts, model: SideModel | None, embeddings: Embeddings, store: Store) -> None:
        super().__init__(ledger, model)
        self.embeddings: Embeddings = embeddings
        self.kind, self.exclusive, self.has_model = store.kind, store.exclusive, model is not None
        self._store = store

    @functools.cached_property
    def memory(self) -> Any:
        load_mem0()
        from langgraph_memory.index.mem0.parts import JournalMemory

        return JournalMemory(self._store, self.embeddings, self._side)

    def open(self, name: str, size: int) -> bool:
        return bool(self.memory.vector_store.create_col(name, size))

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        return self._store.scan()

    def reach(self) -> None:
        self._store.reach()

    def purge(self) -> None:
        self._store.purge()

    def close(self) -> None:
        self._store.close()


class _Theirs(Mem0Client):
    """Its store, embedder and LLM are used, and nothing of its history or its other rows."""

    kind = "mem0"
    has_model = True

    def __init__(self, ledger: Accounts, model: SideModel | None, memory: Any) -> None:
        if not all(hasattr(memory, part) for part in ("vector_store", "embedding_model", "llm")):
            raise InvalidInputError("invalid_option", f"mem0 must be a mem0.Memory; got {type(memory).__name__}.")
        super().__init__(ledger, model)
        self.memory, self.embeddings = memory, memory.embedding_model
        self._lock = _locks.setdefault(memory, threading.Lock())
        self._name = ""

    def open(self, name: str, size: int) -> bool:
        self._name = name
        return False

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        with self._vector_store() as store:
            if _is_qdrant(store):
                rows = scroll(store.client, store.collection_name)
                return iter([row for row in rows if row.scope.startswith(self._name)])
        return (read(row.id, row.payload) for scope in scopes for row in self.rows(scope))

    def rows(self, user_id: str) -> list[Any]:
        limit = 1_000
        while True:  # Mem0's stores cannot page, and take `*` for everyone
            with self._vector_store() as store:
                found = store.list(filters={"user_id": user_id}, top_k=limit)
            rows = found[0] if found and isinstance(found[0], list | tuple) else found or []
            if len(rows) < limit:
                return [row for row in rows if (row.payload or {}).get("user_id") == user_id]
            limit *= 8

    @contextmanager
    def _vector_store(self) -> Iterator[Any]:
        """For one caller at a time: Mem0's embedded stores lose concurrent writes."""
        if not self._lock.acquire(timeout=_WAIT_SECONDS):
            raise StorageError("index_unavailable", "Mem0's vector store is stuck in an earlier call.")
        try:
            yield self.memory.vector_store
        finally:
            self._lock.release()


def open_client(
    db: Database,
    ledger: Accounts,
    *,
    model: SideModel | None = None,
    embeddings: Embeddings | None = None,
    mem0: Any = None,
    qdrant_url: str | None = None,
) -> Mem0Client:
    """The user's Mem0, or ours over the store that goes with `db`. Nothing is imported or opened yet."""
    if embeddings is not None and not hasattr(embeddings, "embed_documents"):
        kind = type(embeddings).__name__
        raise InvalidInputError("invalid_option", f"embeddings must be a LangChain Embeddings; got {kind}.")
    if mem0 is not None and qdrant_url:
        raise InvalidInputError("invalid_option", "A Mem0 client brings its own store. Give mem0 or qdrant_url.")
    if mem0 is not None:
        return _Theirs(ledger, model, mem0)
    folder = db.backend.folder
    store = QdrantStore(qdrant_url) if qdrant_url else EmbeddedStore(folder / "index") if folder else PgvectorStore(db)
    return _Ours(ledger, model, minilm.SHARED if embeddings is None else embeddings, store)


def _is_qdrant(store: Any) -> bool:
    return hasattr(getattr(store, "client", None), "query_points")


def _delete(store: Any, ids: Sequence[str]) -> None:
    if hasattr(store, "delete_many"):
        store.delete_many(ids)
        return
    for id_ in ids:
        if store.get(vector_id=id_) is not None:
            store.delete(vector_id=id_)
