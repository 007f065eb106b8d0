"""The store for `store.path` in langgraph.json: that of the graphs' memory, so that erasure reaches its items."""

from graphs.shared import memory

store = memory.store
