"""Tables for notebooks. A value type takes one with `_repr_html_ = display.html`."""

from langgraph_memory.display.lists import register
from langgraph_memory.display.views import html

__all__ = ["html"]

register()
