"""Every use of a private or undocumented part of LangGraph and LangChain. Check this file before widening their ranges.

`tests/test_compat.py` exercises each function against the installed versions.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import set_config_context, var_child_runnable_config
from langchain_core.runnables.configurable import DynamicRunnable
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    CheckpointTuple,
    copy_checkpoint,
    create_checkpoint,
    empty_checkpoint,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime, get_runtime
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.types import Command, interrupt

from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.errors import StorageError

DeltaSnapshot = _DeltaSnapshot
"""What a `DeltaChannel` puts in a checkpoint when it stores its whole value."""

_CHECKPOINTER, _READ, _SCRATCHPAD = "__pregel_checkpointer", "__pregel_read", "__pregel_scratchpad"
_CALL = "__pregel_call"


def traced_names(model: BaseChatModel, settings: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """The provider and the model's name that callbacks would be told of a call with these settings."""
    traced = model._get_ls_params(**settings)
    return traced.get("ls_provider"), traced.get("ls_model_name")


def configured(model: Any) -> Any:
    """The model that a configurable one would call under the running config. Any other is returned as it is."""
    if isinstance(model, DynamicRunnable):
        return model.prepare()[0]
    if type(model).__name__ == "_ConfigurableModel":  # from `init_chat_model(configurable_fields=...)`
        with suppress(TypeError):  # Nothing names a model yet.
            return model._model()
    return model


def running_config() -> RunnableConfig | None:
    """The config of the node, tool or chain that is running; None outside any."""
    return var_child_runnable_config.get()


def context_with(config: RunnableConfig | None) -> contextvars.Context:
    """A copy of the current context in which `config` is the running one. With None, nothing is running there."""
    context = contextvars.copy_context()
    context.run(var_child_runnable_config.set, config)
    return context


def runtime_of(config: Mapping[str, Any]) -> Runtime[Any] | None:
    """The runtime of the graph run that `config` belongs to; None outside a run.

    A node's config that lacks a runtime is an error. The runtime names the authenticated user, so going on without
    it would let the caller's own `user_id` decide whose memory is read.
    """
    configurable = config.get("configurable")
    if not configurable:
        return None
    runtime: object = context_with(cast(RunnableConfig, config)).run(lambda: get_runtime())
    if isinstance(runtime, Runtime):
        return runtime
    task = task_of(config)
    if _READ in configurable or (task and task == configurable.get("checkpoint_ns")):
        raise _changed("its runtime, which names the authenticated user")
    return None


def in_node(config: RunnableConfig) -> bool:
    """Whether `config` is that of a running node, or of something that a node has called."""
    runtime = runtime_of(config)
    return runtime is not None and runtime.execution_info is not None


def task_of(config: Mapping[str, Any]) -> str | None:
    """A name for the graph task that a config belongs to, which differs in any graph that the task starts."""
    return (config.get("metadata") or {}).get("langgraph_checkpoint_ns")


def is_under_tool_node(config: RunnableConfig) -> bool:
    """Whether the running graph was started, at any depth, by a tool of an outer graph's `ToolNode`."""
    run = Run.of(config)
    return run is not None and run.is_under_tool_node


def starts_from_named_checkpoint(config: RunnableConfig) -> bool:
    """Whether the outermost run was given a `checkpoint_id`, as a fork is."""
    run = Run.of(config)
    return run is not None and run.starts_from_named_checkpoint


def has_checkpointer(config: RunnableConfig) -> bool:
    """Whether the running node's graph saves checkpoints."""
    if in_node(config) and _CHECKPOINTER not in config["configurable"]:
        raise _changed("its checkpointer")
    return config["configurable"].get(_CHECKPOINTER) is not None


def channel(config: RunnableConfig, key: str) -> BaseChannel[Any, Any, Any] | None:
    """The running graph's channel for a state key. None outside a node, or if the state has no such key."""
    arguments: Any = getattr(config.get("configurable", {}).get(_READ), "args", ())
    return arguments[1].get(key) if len(arguments) >= 2 else None


def next_interrupt(config: RunnableConfig) -> tuple[int, Callable[[Any], Any]] | None:
    """The number that the running node's next interrupt will have, and a function that raises it. None outside a node.

    LangGraph matches a resume value to an interrupt by this number, but does not tell it. So we draw the number
    ourselves, and hand it to `interrupt`.
    """
    configurable = config["configurable"]
    if not in_node(config):
        return None
    if _SCRATCHPAD not in configurable:
        raise _changed("its count of interrupts")
    number = configurable[_SCRATCHPAD].interrupt_counter()
    scratchpad = replace(configurable[_SCRATCHPAD], interrupt_counter=lambda: number)

    def ask(question: Any) -> Any:
        with set_config_context({**config, "configurable": {**configurable, _SCRATCHPAD: scratchpad}}) as context:
            return context.run(interrupt, question)

    return number, ask


class RunIdentity(NamedTuple):
    """What tells one run of a graph from another. LangGraph gives a run an id only on its server.

    Attributes:
        key: The run's stream writer, which is made for this run alone and lives as long as it does.
        family: The run's `RunControl`, which its subgraphs share. An application may give several runs the same one.
        is_nested: The run is a subgraph's.
        step_time: When the running node began, if one is running.
    """

    key: object
    family: object
    thread: str
    is_nested: bool
    step_time: float | None


def identify_run(config: Mapping[str, Any]) -> RunIdentity | None:
    """The run that a node's, a tool's or a checkpointer's config belongs to. None outside a run."""
    runtime = runtime_of(config)
    if runtime is None or runtime.control is None:
        return None
    writer = runtime.stream_writer
    while getattr(writer, "__name__", "") == "guarded_stream_writer":  # A node's timeout wraps the writer.
        writer = inspect.getclosurevars(writer).nonlocals["stream_writer"]
    configurable = config["configurable"]
    namespace = str(configurable.get("checkpoint_ns", ""))
    # A node's namespace ends in the node's own name. A checkpointer is given that of the node's graph.
    step_time = None
    if runtime.execution_info is not None:
        namespace = namespace.rpartition("|")[0]
        step_time = runtime.execution_info.node_first_attempt_time
    return RunIdentity(writer, runtime.control, str(configurable.get("thread_id")), bool(namespace), step_time)


class Run:
    """The run of the graph that a node belongs to. LangGraph has no hook that comes after all of a run's nodes."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop

    @classmethod
    def of(cls, config: RunnableConfig) -> "Run | None":
        """None outside a node, or if LangGraph no longer lets a node find its run."""
        schedule = getattr(config["configurable"].get(_CALL), "keywords", {}).get("schedule_task")
        loop = getattr(schedule, "__self__", None)
        return cls(loop) if isinstance(getattr(loop, "stack", None), ExitStack | AsyncExitStack) else None

    @property
    def nodes(self) -> list[str]:
        return list(self._loop.nodes)

    @property
    def has_new_input(self) -> bool:
        """Whether the outermost run on this thread was given input, as opposed to being resumed."""
        outer = Run.of(self._loop.config)
        if outer is not None and outer._thread_id == self._thread_id:
            return outer.has_new_input
        return _is_new_input(self._loop.input)

    @property
    def is_under_tool_node(self) -> bool:
        caller = (self._loop.config.get("metadata") or {}).get("langgraph_node")
        outer = Run.of(self._loop.config)
        if outer is None:  # A run that was given a thread of its own inherits only the calling node's name.
            return caller == "tools"
        from langgraph.prebuilt import ToolNode  # A program that only uses the checkpointer need not load it.

        node = outer._loop.nodes.get(caller)
        return (node is not None and isinstance(node.bound, ToolNode)) or outer.is_under_tool_node

    @property
    def _thread_id(self) -> str:
        return str(self._loop.config["configurable"].get("thread_id"))

    @property
    def starts_from_named_checkpoint(self) -> bool:
        outer = Run.of(self._loop.config)
        if outer is not None:
            return outer.starts_from_named_checkpoint
        return bool(self._loop.config["configurable"].get("checkpoint_id"))

    def at_end(self, name: Hashable, action: Callable[[dict[str, Any]], object]) -> None:
        """Call `action` with the final state, unless the run fails or is interrupted.

        It replaces any action that was set under this name.
        """
        loop, context = self._loop, contextvars.copy_context()
        actions = vars(loop).setdefault("_langgraph_memory_actions", {})
        is_first = name not in actions
        actions[name] = lambda values: context.run(action, values)

        def leave(kind: object, error: BaseException | None, traceback: object) -> None:
            if (due := actions.pop(name)) and (error is None or isinstance(error, ParentCommand)):
                due({key: each.get() for key, each in loop.channels.items() if each.is_available()})

        async def aleave(*exception: Any) -> None:
            if actions[name]:
                await off_loop(leave, *exception)

        if is_first and isinstance(loop.stack, ExitStack):
            loop.stack.push(leave)
        elif is_first:
            loop.stack.push_async_exit(aleave)

    def cancel_at_end(self, name: Hashable) -> None:
        actions = vars(self._loop).get("_langgraph_memory_actions", {})
        if name in actions:
            actions[name] = None


@dataclass(frozen=True, slots=True)
class Caller:
    """The graph that is calling a checkpointer, and whether it does so to start a run with new input."""

    nodes: Iterable[object]
    has_new_input: bool
    updates: Sequence[object] = ()  # the values that it was given, if the call is for `update_state`


_awaiting_caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("awaiting_caller", default=None)


def find_caller() -> Caller | None:
    """The graph that is reading from the checkpointer. None if the application's own code is.

    LangGraph passes a checkpointer nothing but the config, which tells neither the graph nor its input. Both are
    needed to refuse a run before its thread is streamed, so they are taken from the call stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module in ("langgraph.pregel._runner", "langgraph.pregel._retry"):
            return None  # A node's own code is calling.
        if module in ("langgraph.pregel._loop", "langgraph.pregel.main"):
            owner = frame.f_locals.get("self")
            if isinstance(owner, Pregel):
                updates = [update[0] for update in frame.f_locals.get("updates", ())]
                return Caller(owner.nodes.values(), has_new_input=False, updates=updates)
            if owner is not None and frame.f_code.co_name in ("__enter__", "__aenter__"):
                is_subgraph = bool(owner.checkpoint_config["configurable"].get("checkpoint_ns"))
                is_resumed = is_subgraph and (outer := Run.of(owner.config)) is not None and not outer.has_new_input
                return Caller(owner.nodes.values(), _is_new_input(owner.input) and not is_resumed)
        frame = frame.f_back
    return _awaiting_caller.get()


@contextmanager
def keeping_caller() -> Iterator[None]:
    """Let `find_caller` work in the threads that this block awaits, whose stacks do not lead to the graph."""
    token = _awaiting_caller.set(find_caller())
    try:
        yield
    finally:
        _awaiting_caller.reset(token)


def _is_new_input(given: object) -> bool:
    if isinstance(given, Command):
        return given.resume is None
    return given is not None


def list_parts(node: Any) -> list[object]:
    """What a graph's node is made of: its runnable, its subgraph's nodes, and what their functions close over.

    A graph that a function merely refers to is left out, as are tools, since either may run on another thread.
    """
    found: dict[int, object] = {}
    waiting = [node.bound]
    while waiting:
        part = waiting.pop()
        if id(part) in found:
            continue
        found[id(part)] = part
        if isinstance(part, Pregel):
            waiting += [inner.bound for inner in part.nodes.values()]
        elif isinstance(part, Runnable):
            waiting += [vars(part).get(name) for name in ("func", "afunc", "bound")]
        else:
            waiting += [held for held in _list_held(part) if not isinstance(held, Pregel)]
    return list(found.values())


def _list_held(part: object) -> list[Any]:
    """What a method, a partial or a closure holds."""
    if inspect.ismethod(part):
        return [part.__self__]
    if isinstance(part, partial):
        return [part.func, *part.args, *part.keywords.values()]
    held = []
    if inspect.isfunction(part):
        for cell in part.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                held.append(cell.cell_contents)
    return held


def is_stock_serde(serde: object) -> bool:
    """Whether this is LangGraph's own serializer, with no decoding hook of the application's."""
    return type(serde) is JsonPlusSerializer and not getattr(serde, "_custom_unpack_ext_hook", True)


def uses_responses_api(model: Any, settings: Mapping[str, Any]) -> bool:
    """Whether a `ChatOpenAI` would send a call with these settings to the Responses API."""
    decide = getattr(model, "_use_responses_api", None)
    return bool(decide(dict(settings)) if decide else getattr(model, "use_responses_api", False))


def write_values(
    saver: BaseCheckpointSaver[Any], config: RunnableConfig, update: Mapping[str, Any], *, paused_at: str | None
) -> None:
    """Save state values to a thread, merging those that are dicts. `paused_at` is a checkpoint with unfinished tasks.

    `update_state` will not do. It acts as the last node, so it runs that node's edges again, and fails if there were
    two. Its new checkpoint also drops the interrupts and finished calls of a paused step, which then run twice. So a
    paused checkpoint is changed in place, and any other gets a child that is built here.
    """
    given = {key: value for key, value in config["configurable"].items() if not key.startswith("checkpoint_")}
    blank: RunnableConfig = {"configurable": {"checkpoint_ns": "", **given}}
    saved = saver.get_tuple(config) or CheckpointTuple(blank, empty_checkpoint(), {"step": -2, "parents": {}})
    checkpoint, metadata, parent = copy_checkpoint(saved.checkpoint), saved.metadata, saved.parent_config
    if checkpoint["id"] != paused_at:
        step = metadata.get("step", -1) + 1
        fresh = create_checkpoint(checkpoint, None, step)
        checkpoint["id"], checkpoint["ts"] = fresh["id"], fresh["ts"]
        metadata = {**metadata, "source": "update", "step": step}
        metadata.pop("run_id", None)
        parent = parent if saved.pending_writes else saved.config  # a DeltaChannel replays its parent's writes
    values = checkpoint["channel_values"]
    values |= {key: values.get(key, {}) | new if isinstance(new, dict) else new for key, new in update.items()}
    versions = {key: saver.get_next_version(checkpoint["channel_versions"].get(key), None) for key in update}
    checkpoint["channel_versions"] |= versions
    address = {**blank["configurable"], **(parent or blank)["configurable"]}
    saver.put({"configurable": address}, checkpoint, metadata, versions)


def _changed(what: str) -> StorageError:
    return StorageError(
        "langgraph_changed",
        f"This node's config lacks {what}. Pass the node's config on whole, and install a LangGraph in the range "
        "that this package asks for.",
    )


def read_store_expiries(store: Any) -> list[tuple[Any, ...]] | None:
    """The namespace, key, expiry and TTL in minutes of each expiring item of LangGraph's Postgres or SQLite store.

    `BaseStore` has no way to read these, and returns an expired item until it is swept. None for any other store.
    """
    if {"BasePostgresStore", "BaseSqliteStore"}.isdisjoint(kind.__name__ for kind in type(store).__mro__):
        return None
    query = "SELECT prefix, key, expires_at, ttl_minutes FROM store WHERE expires_at IS NOT NULL"

    async def read_in_loop() -> Any:
        async with store._cursor() as cursor:
            await cursor.execute(query)
            return await cursor.fetchall()

    if isinstance(store, AsyncBatchedBaseStore):
        rows = asyncio.run_coroutine_threadsafe(read_in_loop(), store._loop).result()
    else:
        with store._cursor() as cursor:
            rows = cursor.execute(query).fetchall()
    return [tuple(row.values() if isinstance(row, dict) else row) for row in rows]
