"""Mem0, and the vector stores and embedders behind it. Each library is imported when it is first needed."""

from langgraph_memory.index.embedder import Embedder
from langgraph_memory.index.mem0.client import Mem0Client, open_client
from langgraph_memory.index.stores.base import Point, Vector

__all__ = ["Embedder", "Mem0Client", "Point", "Vector", "open_client"]
