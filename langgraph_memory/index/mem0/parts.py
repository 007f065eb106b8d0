"""Our `mem0.Memory`, and its parts in Mem0's interfaces. This imports Mem0, so call `load_mem0` first."""

from collections.abc import Sequence
from typing import Any, NoReturn

from langchain_core.embeddings import Embeddings
from mem0 import Memory
from mem0.configs.base import MemoryConfig
from mem0.embeddings.base import EmbeddingBase
from mem0.vector_stores.base import VectorStoreBase

from langgraph_memory.index.stores.base import Row, Store, Vector


class JournalMemory(Memory):  # type: ignore[misc]
    """Mem0's configuration takes no new providers, so its parts are set here in place of being built from it."""

    def __init__(self, store: Store, embeddings: Embeddings, llm: object) -> None:
        self.config = MemoryConfig()
        self.vector_store = VectorStore(store)
        self.embedding_model = EmbeddingModel(embeddings)
        self.llm = llm
        self.db = NoHistory()
        self.collection_name = "facts"
        self.api_version = self.config.version
        self.custom_instructions = self.reranker = self._entity_store = None


class VectorStore(VectorStoreBase):  # type: ignore[misc]
    """Edge, Qdrant or pgvector as a Mem0 store. Inserting an id again replaces its row."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def create_col(self, name: str, vector_size: int, distance: str = "cosine") -> bool:
        return self._store.open(name, vector_size)

    def insert(self, vectors: Sequence[Vector], payloads: Sequence[dict[str, Any]], ids: Sequence[str]) -> None:
        rows = zip(ids, payloads, vectors, strict=True)
        self._store.put([Row(id_, payload, vector=vector) for id_, payload, vector in rows])

    def search(self, query: str, vectors: Vector, top_k: int, filters: dict[str, str]) -> list[Row]:
        return self._store.nearest(filters["user_id"], vectors, top_k)

    def delete(self, vector_id: str) -> None:
        self.delete_many([vector_id])

    def delete_many(self, ids: Sequence[str]) -> None:
        self._store.drop(ids)

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError("These rows hold no text. Facts are read and changed through the journal.")

    get = list = update = list_cols = col_info = delete_col = reset = _refuse


class EmbeddingModel(EmbeddingBase):  # type: ignore[misc]
    """Mem0's own LangChain embedder makes one call for each text, and embeds documents as queries."""

    def __init__(self, embeddings: Embeddings) -> None:
        super().__init__()
        self._embeddings = embeddings

    def embed(self, text: str, memory_action: str | None = None) -> Vector:
        return self._embeddings.embed_query(text) if memory_action == "search" else self.embed_batch([text])[0]

    def embed_batch(self, texts: list[str], memory_action: str = "add") -> list[Vector]:
        return self._embeddings.embed_documents(texts)


class NoHistory:
    """Mem0's history would keep raw messages and deleted text, out of an erasure's reach."""

    def get_last_messages(self, *arguments: object, **options: object) -> list[object]:
        return []

    def _drop(self, *arguments: object, **options: object) -> None:
        pass

    save_messages = add_history = batch_add_history = close = _drop
