"""The langgraph-memory command."""
