"""Tables for plain lists and tuples of our values, slices and comprehensions among them.

Methods return built-in lists, which go into graph state as any other, so it is IPython that has to be told.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from langgraph_memory.display import views


class _Printer:
    """Takes sequences of one of our types, and leaves any other to whoever would have shown it."""

    def __init__(self, earlier: Callable[[Any], Any] | None) -> None:
        self._earlier = earlier

    def __call__(self, items: Sequence[Any]) -> Any:
        if type(items) in (list, tuple) and items:
            kind = type(items[0])
            ours = getattr(kind, "_repr_html_", None) is views.html and all(type(item) is kind for item in items)
            if ours and (markup := views.rows(items)):
                return str(markup)
        # IPython asks the printer for `list` about its subclasses too, in place of their own method.
        other = self._earlier or getattr(type(items), "_repr_html_", None)
        return other(items) if other else None


def register() -> None:
    """Does nothing outside IPython, which it never imports."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    formatters = getattr(getattr(shell, "display_formatter", None), "formatters", {})
    if (formatter := formatters.get("text/html")) is not None:
        for kind in (list, tuple):
            if not isinstance(earlier := formatter.for_type(kind), _Printer):
                formatter.for_type(kind, _Printer(earlier))
