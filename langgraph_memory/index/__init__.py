"""What facts need from outside the journal: an embedder, an extractor, a model to ask, perhaps a vector store.

Each library behind them is imported when it is first needed.
"""

from langgraph_memory.index.backends import Backends, choose_backends
from langgraph_memory.index.embedder import Embedder
from langgraph_memory.index.stores.base import Point, Store, Vector

__all__ = ["Backends", "Embedder", "Point", "Store", "Vector", "choose_backends"]
