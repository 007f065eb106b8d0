"""Choosing what memory shows the model: the profile, and what bears on the request."""

from langgraph_memory.recall.choosing import choose
from langgraph_memory.recall.replies import index_replies
from langgraph_memory.recall.values import Need, Recalled, Sources

__all__ = ["Need", "Recalled", "Sources", "choose", "index_replies"]
