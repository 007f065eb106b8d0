"""Finding passwords, keys, card numbers and the like in text. Nothing here does I/O."""

from langgraph_memory.secret_finder.finder import SECRET, find_secrets, mask_secrets

__all__ = ["SECRET", "find_secrets", "mask_secrets"]
