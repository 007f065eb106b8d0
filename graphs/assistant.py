"""An assistant on `create_agent`. The server adds the checkpointer and the store."""

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool

from graphs.shared import SYSTEM, Context, memory, model, window
from langgraph_memory import JournalMiddleware


@tool
def save_document(title: str, text: str, runtime: ToolRuntime[Context]) -> str:
    """Save a document that the user asks you to keep, such as a draft or a list. A title that exists is replaced."""
    runtime.store.put(("documents", runtime.execution_info.thread_id), title, {"text": text})
    return "Saved."


graph = create_agent(
    model,
    [save_document],
    system_prompt=SYSTEM,
    middleware=[JournalMiddleware(memory, window=window)],
    context_schema=Context,
)
