"""The langgraph-memory command."""

from langgraph_memory.cli.entry import main

__all__ = ["main"]
