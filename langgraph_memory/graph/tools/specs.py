"""The agent's tools: their schemas, which every model call pays for, and how a call reaches its handler."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from langgraph_memory.context.messages import REFS_KEY
from langgraph_memory.errors import AgentMemoryError, describe
from langgraph_memory.events import logger
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.tools import handlers
from langgraph_memory.graph.tools.arguments import schema
from langgraph_memory.graph.tools.handlers import Call, Outcome
from langgraph_memory.graph.turn import Turn
from langgraph_memory.waiting import off_loop

_TOOLS: dict[str, tuple[Callable[[Call], Outcome], str]] = {
    "note_add": (
        handlers.edit_note,
        "Save a note that stays in view. Before your final reply, save progress that changed; "
        "if saving fails, say so. A known key updates its note. sources: message ids. parent: a goal's number.",
    ),
    "note_update": (handlers.edit_note, "Change a note."),
    "note_delete": (handlers.edit_note, "Delete a note."),
    "note_list": (handlers.note_list, "List notes."),
    "history_search": (handlers.history_search, "Search past messages. threads: other chats."),
    "history_read": (handlers.history_read, "Read a message or summary by id."),
    "compress_context": (handlers.compress_context, "Replace finished turns with your summary."),
    "context_status": (handlers.context_status, "Show context use."),
    "memory_search": (handlers.memory_search, "Search facts about the user."),
}


def make_tools(binding: Binding) -> list[BaseTool]:
    return [_tool(binding, name) for name in _TOOLS if binding.options.facts or name != "memory_search"]


def _tool(binding: Binding, name: str) -> BaseTool:
    handler, description = _TOOLS[name]

    def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage | Command[Any]:
        update: dict[str, Any] = {}
        try:
            turn = Turn(binding, runtime.state, runtime.config)
            with turn.reporting():
                outcome = handler(Call(turn, name, runtime.tool_call_id, arguments))
            update = {key: value for key, value in turn.update().items() if key == outcome.changes}
        except AgentMemoryError as error:
            outcome = Outcome(f"Error {error.code}: {error}", failed=True)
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
