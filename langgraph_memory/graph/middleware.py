"""JournalMiddleware: memory for `create_agent` and deepagents."""

from collections.abc import Awaitable, Callable
from typing import Any, Self, Unpack

from langchain.agents.middleware.types import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.runnables.config import ensure_config
from langgraph.runtime import Runtime

from langgraph_memory.budgets import already_charged
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.graph import ending
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.controls import Controls
from langgraph_memory.graph.model_call import ModelCall
from langgraph_memory.graph.options import OptionArguments, Options
from langgraph_memory.graph.state import MiddlewareState
from langgraph_memory.graph.tools.hooks import ToolHooks
from langgraph_memory.graph.tools.specs import make_tools
from langgraph_memory.memory import AgentMemory

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class JournalMiddleware(Controls, ToolHooks, AgentMiddleware[MiddlewareState, Any, Any]):
    """Recall, notes, compaction, budgets and capture around each model call. List it last.

    It takes the options of `MemoryNodes`, and learns the system prompt, tools and window from each request.
    In deepagents, `name="SummarizationMiddleware"` puts it in place of the built-in summariser.
    """

    state_schema = MiddlewareState

    def __new__(cls, *args: Any, **options: Any) -> Self:
        captures = options.get("facts", True) and (options.get("capture", True) or options.get("review") == "ask")
        kind: Any = _WithoutCapture if cls is JournalMiddleware and not captures else cls
        instance: Self = super().__new__(kind)
        return instance

    def __init__(
        self, memory: AgentMemory, *, name: str = "JournalMiddleware", **options: Unpack[OptionArguments]
    ) -> None:
        self._name = name
        self._binding = Binding(memory, Options(**options))
        self._scope_rule = self._binding.rule
        self.tools = make_tools(self._binding)

    @property
    def name(self) -> str:
        return self._name

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> ExtendedModelResponse[Any]:
        if callable(self._binding.options.facts):
            request = self._without_idle_tools(request)
        call = ModelCall(self._binding, request, has_after_agent=not isinstance(self, _WithoutCapture))
        response = None
        while response is None and (prepared := call.prepare()):
            try:
                with already_charged():
                    response = handler(prepared)
            except Exception as error:
                if not call.may_retry(error):
                    raise
        return call.finish(response)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> ExtendedModelResponse[Any]:
        if callable(self._binding.options.facts):
            request = await off_loop(self._without_idle_tools, request)
        call = ModelCall(self._binding, request, has_after_agent=not isinstance(self, _WithoutCapture))
        response = None
        while response is None and (prepared := await off_loop(call.prepare)):
            try:
                with already_charged():
                    response = await handler(prepared)
            except Exception as error:
                if not call.may_retry(error):
                    raise
        return await off_loop(call.finish, response)

    def _without_idle_tools(self, request: Request) -> Request:
        """Leave out the tools for facts, in a run for which the `facts` function has turned them off."""
        offered = self._binding.options_for(ensure_config()).offered
        idle = {id(tool) for tool in self.tools if tool.name not in offered}
        return request.override(tools=[tool for tool in request.tools if id(tool) not in idle])

    def after_agent(self, state: MiddlewareState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return ending.after_agent(self._binding, state)

    async def aafter_agent(self, state: MiddlewareState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await off_loop(self.after_agent, state, runtime)


class _WithoutCapture(JournalMiddleware):
    """The middleware when nothing is captured. It has no `after_agent`, which saves a node and a checkpoint a turn."""

    after_agent = AgentMiddleware.after_agent
    aafter_agent = AgentMiddleware.aafter_agent
