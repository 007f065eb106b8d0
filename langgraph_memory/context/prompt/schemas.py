"""The size of tool schemas and response formats, worked out once for each."""

from typing import Any, NamedTuple

from langchain_core.utils.function_calling import convert_to_openai_tool

from langgraph_memory.context.messages import dumps
from langgraph_memory.context.text import Counter, without_cache_mark
from langgraph_memory.ids import digest
from langgraph_memory.memo import Memo
from langgraph_memory.providers import is_deferred

_CACHED = 1_000


class Size(NamedTuple):
    """A deferred tool is not in the model's context, so it has no size."""

    tokens: int
    chars: int
    digest: str


class SchemaSizes:
    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._sizes = Memo[tuple[Any, Size]](_CACHED)  # holding the tool keeps its id from being used again

    def of(self, tool: Any) -> Size:
        if (known := self._sizes.get(id(tool))) is None:
            text = dumps(_schema(tool), compact=True)
            counted = "" if is_deferred(tool) else text
            known = self._sizes.keep(id(tool), (tool, Size(self._counter.text(counted), len(counted), digest(text))))
        return known[1]


def _schema(tool: Any) -> object:
    if specs := getattr(tool, "schema_specs", None):  # a ToolStrategy
        return [spec.json_schema for spec in specs]
    if type(tool).__name__.endswith("Strategy"):
        tool = tool.schema
    try:
        return without_cache_mark(tool) if isinstance(tool, dict) else convert_to_openai_tool(tool)["function"]
    except (KeyError, TypeError, ValueError):  # a provider's own kind of tool, or a union of formats
        return str(tool)
