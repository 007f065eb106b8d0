"""Vector stores, embedders and Mem0. Each library is imported when it is first needed."""

from langgraph_memory.db import Database
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.index.embedded import EmbeddedStore
from langgraph_memory.index.embedder import Embedder
from langgraph_memory.index.mem0_client import Mem0Client, Mem0Store
from langgraph_memory.index.pgvector import PgvectorStore
from langgraph_memory.index.qdrant import QdrantStore
from langgraph_memory.index.store import Match, Point, Store, Vector

__all__ = ["Embedder", "Match", "Mem0Client", "Point", "Store", "Vector", "choose_store"]


def choose_store(db: Database, mem0: Mem0Client | None, qdrant_url: str | None) -> Store:
    """Where the vectors go. Nothing is opened yet."""
    if mem0 and qdrant_url:
        raise InvalidInputError("invalid_option", "A Mem0 client brings its own store. Give mem0 or qdrant_url.")
    if mem0:
        return Mem0Store(mem0)
    if qdrant_url:
        return QdrantStore(qdrant_url)
    return EmbeddedStore(db.backend.folder / "index") if db.backend.folder else PgvectorStore(db)
