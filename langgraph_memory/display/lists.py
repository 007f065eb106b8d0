"""Tables for plain lists and tuples of our values, such as a slice of search results.

Our methods return built-in lists, so that they can go into graph state. A built-in list cannot have a `_repr_html_`, so
a printer is registered with IPython instead. That has to precede the first list, so opening a memory does it.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from langgraph_memory import display


class _Printer:
    """Shows a sequence of our values as a table, and passes any other to the printer that was there before."""

    def __init__(self, earlier: Callable[[Any], Any] | None) -> None:
        self._earlier = earlier

    def __call__(self, items: Sequence[Any]) -> Any:
        if type(items) in (list, tuple) and items:
            kind = type(items[0])
            ours = getattr(kind, "_repr_html_", None) is display.html and all(type(item) is kind for item in items)
            if ours:
                from langgraph_memory.display import views

                if markup := views.rows(items):
                    return str(markup)
        # IPython calls the printer for `list` on subclasses too, instead of their own `_repr_html_`.
        other = self._earlier or getattr(type(items), "_repr_html_", None)
        return other(items) if other else None


def register() -> None:
    """Register the printer if IPython is running. This never imports IPython."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    formatters = getattr(getattr(shell, "display_formatter", None), "formatters", {})
    if (formatter := formatters.get("text/html")) is not None:
        for kind in (list, tuple):
            if not isinstance(earlier := formatter.for_type(kind), _Printer):
                formatter.for_type(kind, _Printer(earlier))
