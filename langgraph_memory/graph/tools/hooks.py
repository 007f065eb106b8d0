"""Running a tool call: not if the turn was asked to stop, and with this agent's facts as the current ones."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from langgraph_memory import compat
from langgraph_memory.budgets import Meter, Payer, ask_for_more, metering
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.context.history import positions
from langgraph_memory.db import Tx, threads
from langgraph_memory.errors import ConflictError
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.state import values_of
from langgraph_memory.graph.turn import Turn
from langgraph_memory.masking import masking
from langgraph_memory.parts import RunningCall, calling_rule, calling_tasks
from langgraph_memory.run_scope import thread_id

ToolResult = ToolMessage | Command[Any]
STOPPED = "Stopped by user."


class ToolHooks:
    """The hooks of `JournalMiddleware`, which `MemoryNodes` offers to a `ToolNode`."""

    _binding: Binding

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        """For `ToolNode(wrap_tool_call=…)`: after `request_stop`, tools that have not started do not run."""
        with _scoped(self._binding, request):
            try:
                return _refusal(self._binding, request) or handler(request)
            except ConflictError as error:
                return _answer_for_fenced_write(request, error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        """For `ToolNode(awrap_tool_call=…)`."""
        with _scoped(self._binding, request):
            try:
                return await off_loop(_refusal, self._binding, request) or await handler(request)
            except ConflictError as error:
                return _answer_for_fenced_write(request, error)


@contextmanager
def _scoped(binding: Binding, request: ToolCallRequest) -> Iterator[None]:
    config = request.runtime.config
    state = request.state
    conversation = state if isinstance(state, list) else values_of(state).get(binding.options.messages_key, ())
    scope = binding.rule.apply(config)
    call = RunningCall(scope.user, scope.thread, request.tool_call["args"], conversation)
    binding.parts.running_calls.add(call)
    token = calling_rule.set(binding.rule)
    tasks_token = calling_tasks.set((*calling_tasks.get(), compat.task_of(config)))
    try:
        with masking(binding.redact), metering(_make_sub_agent_meter(binding, config)):
            yield
    finally:
        binding.parts.running_calls.discard(call)
        calling_tasks.reset(tasks_token)
        calling_rule.reset(token)


def _make_sub_agent_meter(binding: Binding, config: RunnableConfig) -> Meter:
    """A meter that charges this run for the model calls of any graph that the tool starts."""
    own_task = compat.task_of(config)

    def find_payer() -> Payer:
        scope = binding.scope(config)
        return Payer(scope.user, scope.thread)

    def is_nested(metadata: Mapping[str, Any]) -> bool:
        return compat.task_of({"metadata": metadata}) not in (None, own_task)

    ask = ask_for_more if binding.options.on_budget == "ask" else None
    return Meter(binding.parts.ledger, find_payer, ask, covers=is_nested)


def _answer_for_fenced_write(request: ToolCallRequest, error: ConflictError) -> ToolMessage:
    """An erasure costs no user a reply, so a write that the fence refused becomes the tool's result."""
    if error.code != "erased_meanwhile":
        raise error
    call = request.tool_call
    return ToolMessage(f"Error {error.code}: {error}", tool_call_id=call["id"], name=call["name"], status="error")


def _refusal(binding: Binding, request: ToolCallRequest) -> ToolMessage | None:
    name, call = thread_id(request.runtime.config), request.tool_call

    def is_flagged(tx: Tx) -> bool:
        thread = threads.find(tx, name) if name else None
        return thread is not None and any(position.stopped for position in positions.of_thread(tx, thread.id))

    # Nearly always there is no flag at all, which is far cheaper to learn than whether one is this turn's.
    if not binding.parts.db.read(is_flagged) or not Turn(binding, request.state, request.runtime.config).stopped:
        return None
    return ToolMessage("Not run: stopped by user.", tool_call_id=call["id"], name=call["name"], status="error")
