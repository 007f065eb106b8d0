"""HTML tables for notebooks. To give a value type one, set `_repr_html_ = display.html` on its class.

The code that draws them is loaded when something is first displayed.
"""

from typing import Any


def html(value: Any) -> str | None:
    from langgraph_memory.display import views

    return views.html(value)
