"""An assistant on `create_agent`. The server adds the checkpointer."""

from langchain.agents import create_agent

from graphs.shared import SYSTEM, Context, memory, model, window
from langgraph_memory import JournalMiddleware

graph = create_agent(
    model, system_prompt=SYSTEM, middleware=[JournalMiddleware(memory, window=window)], context_schema=Context
)
