"""HTML tables for notebooks. To give a value type one, set `_repr_html_ = display.html` on its class."""

from langgraph_memory.display.lists import register
from langgraph_memory.display.views import html

__all__ = ["html"]

register()
