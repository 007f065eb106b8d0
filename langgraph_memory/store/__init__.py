"""LangGraph's `BaseStore` on the memory's database."""

from langgraph_memory.store.api import JournalStore, store_on

__all__ = ["JournalStore", "store_on"]
