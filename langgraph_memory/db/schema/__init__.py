"""Every table. Names start with `lgm_`, so that they can share a database with LangGraph's."""

from langgraph_memory.db.schema import checkpoints, core, facts, history, ledger, recall, store
from langgraph_memory.db.schema.core import metadata

__all__ = ["checkpoints", "core", "facts", "history", "ledger", "metadata", "recall", "store"]
