"""The agent's tools: their schemas, which every model call pays for, and how a call reaches its handler."""

import re
from collections.abc import Callable, Collection
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.erasure_filter import REFS_KEY
from langgraph_memory.errors import AgentMemoryError, describe
from langgraph_memory.events import logger
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.tools import facts, handlers
from langgraph_memory.graph.tools.arguments import schema
from langgraph_memory.graph.tools.call import MemoryToolCall, Outcome
from langgraph_memory.graph.turn import Turn

# A sentence that names another of our tools is left out if the agent does not have that tool.
_TOOLS: dict[str, tuple[Callable[[MemoryToolCall], Outcome], str]] = {
    "note_add": (
        handlers.edit_note,
        "Keep a goal, rule or finding in view. Save progress before your final reply; "
        "if saving fails, say so. A known key updates its note. sources are message ids; parent is a goal's number.",
    ),
    "note_update": (handlers.edit_note, "Change or resolve a note."),
    "note_delete": (handlers.edit_note, "Delete an unneeded note."),
    "note_list": (handlers.note_list, "List hidden notes too."),
    "history_search": (
        handlers.history_search,
        "Search older messages. Set scope to threads for other chats.",
    ),
    "history_read": (handlers.history_read, "Read a cut message by id."),
    "memory_search": (
        facts.memory_search,
        "Search the user's facts. No query lists all.",
    ),
    "memory_save": (
        facts.memory_save,
        "Save a fact if the user asks, or corrects one. quote is their exact words. "
        "Pin it if it must always be in view. replaces takes ids from memory_search.",
    ),
    "memory_forget": (
        facts.memory_forget,
        "Forget facts if asked. Get ids from memory_search. For a part, quote it in words.",
    ),
    "compress_context": (
        handlers.compress_context,
        "Replace finished turns with your summary if room is low.",
    ),
    "context_status": (handlers.context_status, "Check the room before large work."),
}


def make_tools(binding: Binding) -> list[BaseTool]:
    return [_tool(binding, name) for name in binding.options.offered]


def _for_agent(text: str, offered: Collection[str]) -> str:
    """`text` without the sentences that name a tool of ours which the agent does not have."""
    missing = [name for name in _TOOLS if name not in offered]
    return " ".join(each for each in re.split(r"(?<=\.) ", text) if not any(name in each for name in missing))


def _tool(binding: Binding, name: str) -> BaseTool:
    handler, offered = _TOOLS[name][0], binding.options.offered
    description = _for_agent(_TOOLS[name][1], offered)

    def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage | Command[Any]:
        update: dict[str, Any] = {}
        try:
            turn = Turn(binding, runtime.state, runtime.config)
            with turn.reporting():
                outcome = handler(MemoryToolCall(turn, name, runtime.tool_call_id, arguments))
            update = {key: value for key, value in turn.update().items() if key == outcome.changes}
        except AgentMemoryError as error:
            outcome = Outcome(_for_agent(f"Error {error.code}: {error}", offered), failed=True)
        except Exception as error:
            logger.exception("The %s tool failed", name)
            outcome = Outcome(f"Error tool_failed: {describe(error)}. Carry on without this tool.", failed=True)
        message = ToolMessage(
            outcome.text,
            tool_call_id=runtime.tool_call_id,
            name=name,
            status="error" if outcome.failed else "success",
            artifact={REFS_KEY: outcome.refs},
        )
        return Command(update={**update, binding.options.messages_key: [message]}) if update else message

    async def arun(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage | Command[Any]:
        return await off_loop(run, runtime, **arguments)

    return StructuredTool(name=name, description=description, args_schema=schema(name), func=run, coroutine=arun)
