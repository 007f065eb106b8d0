"""JournalSaver: a LangGraph checkpointer that stores each message once."""

from langgraph_memory.checkpoint.saver import JournalSaver

__all__ = ["JournalSaver"]
