"""Plots and a review widget for Jupyter. They need the `notebook` extra, which is loaded on first use."""

from langgraph_memory.notebook.lineage import plot_lineage
from langgraph_memory.notebook.review import review_widget
from langgraph_memory.notebook.tokens import plot_tokens

__all__ = ["plot_lineage", "plot_tokens", "review_widget"]
