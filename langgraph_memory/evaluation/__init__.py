"""Experiments on your own conversations: what the model is sent under given options, and whether it is enough."""

from langgraph_memory.evaluation.comparison import compare
from langgraph_memory.evaluation.evidence import recall
from langgraph_memory.evaluation.replaying import replay

__all__ = ["compare", "recall", "replay"]
