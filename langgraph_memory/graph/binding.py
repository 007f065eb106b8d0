"""A memory bound to one agent's options: the step from a graph's state and config to a session, and back."""

import contextvars
import inspect
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config

from langgraph_memory import events
from langgraph_memory.budgets import Payer
from langgraph_memory.context.compaction.model import Summariser
from langgraph_memory.context.history.branch import Branch, Place
from langgraph_memory.context.messages import digest_of, role_of
from langgraph_memory.context.notes import nested
from langgraph_memory.context.session import Frame, Session, Settings
from langgraph_memory.context.view import CONTEXT_KEY, View, view_for
from langgraph_memory.db import threads
from langgraph_memory.errors import InvalidInputError, describe
from langgraph_memory.events import MemoryEvent
from langgraph_memory.facts import Facts
from langgraph_memory.graph import eviction
from langgraph_memory.graph.options import Named, Options
from langgraph_memory.graph.schemas import SchemaSizes
from langgraph_memory.graph.state import values_of
from langgraph_memory.ids import check_id, digest
from langgraph_memory.memory import AgentMemory, parts_of
from langgraph_memory.notes import NOTES_KEY
from langgraph_memory.run_scope import missing_user, named_user

_NOMINAL_WINDOW = 200_000  # for steps that build no prompt, in a graph that never names a window


@dataclass
class Step:
    """A session, with the state and config that it came from."""

    session: Session
    config: RunnableConfig
    values: Mapping[str, Any]
    messages: list[BaseMessage]
    facts: Facts | None

    @property
    def payer(self) -> Payer:
        thread = self.session.branch.thread
        return Payer(thread.user_id, thread.name)


@dataclass
class Binding:
    """`offered` are our own tools, once the application has taken them to give to its model."""

    memory: AgentMemory
    options: Options
    offered: Sequence[Any] = ()
    sizes: SchemaSizes = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.memory, AgentMemory):
            raise InvalidInputError("invalid_option", f"Pass an AgentMemory first; got {type(self.memory).__name__}.")
        self.settings = Settings(self.options.compaction, self.options.notes, self.options.recall)
        self.sizes = SchemaSizes(self.settings.counter)

    @property
    def system(self) -> list[BaseMessage]:
        prompt = self.options.system_prompt
        return [] if not prompt else [SystemMessage(prompt) if isinstance(prompt, str) else prompt]

    def frame(
        self, model: Any = None, system: Sequence[BaseMessage] | None = None, tools: Sequence[Any] | None = None
    ) -> Frame:
        """The frame that the options give, or that a middleware's request does."""
        profile = getattr(model or self.options.model, "profile", None) or {}
        window = self.options.window or profile.get("max_input_tokens")
        if not window:
            raise InvalidInputError(
                "unknown_window",
                "The context window is unknown, as the model has no profile that gives it. Pass window=, in tokens.",
            )
        if tools is None:
            tools = list({id(tool): tool for tool in (*self.options.tools, *self.offered)}.values())
        system_tokens = sum(map(self.settings.counter.message, self.system if system is None else system))
        return Frame(window, system_tokens, sum(self.sizes.of(tool).tokens for tool in tools))

    def open(
        self, state: Any, config: RunnableConfig | None, *, running: bool | None = None, frame: Frame | None = None
    ) -> Step:
        """Store the state's messages, and make a session of them. Without `frame`, it is the latest prompt's."""
        options, values, config = self.options, values_of(state), ensure_config(config)
        self._check_state(values, config)
        messages = values[options.messages_key]
        if not all(isinstance(message, BaseMessage) for message in messages):
            messages = convert_to_messages(messages)
        view = view_for(values.get(CONTEXT_KEY) or {}, options.agent, options.messages_key)
        place = self._place(config, messages, view)
        branch = Branch.open(parts_of(self.memory).db, place, messages, view, running)
        branch.view.key = options.messages_key
        branch.view.thread = place.thread if thread_id(config) is None else ""
        thread = branch.thread
        facts = (
            self._facts(thread.user_id, place.project, thread.name) if thread.user_id and not thread.closed else None
        )
        book = (values.get(NOTES_KEY) or {}).get(options.agent) or nested.take_up(branch)
        receipts = (
            None
            if not facts
            else parts_of(self.memory).journal.receipts(
                str(thread.user_id), place.project, options.agent if options.agent_facts else None
            )
        )
        session = Session(branch, self.settings, frame or self._latest_frame(branch), receipts, book)
        return Step(session, config, values, messages, facts if options.facts else None)

    def _check_state(self, values: Mapping[str, Any], config: RunnableConfig) -> None:
        wanted = (self.options.messages_key, *((CONTEXT_KEY, NOTES_KEY) if _in_node(config) else ()))
        if missing := [key for key in wanted if key not in values]:
            raise InvalidInputError(
                "missing_state",
                f"The state has no {' or '.join(missing)}. Extend MemoryState (or MemoryStateModel), and type a node's "
                "argument with that; messages_key= names the key of the messages.",
            )
        if self.options.compaction.evict:
            eviction.check_channel(config, self.options.messages_key)

    def _latest_frame(self, branch: Branch) -> Frame:
        if self.options.window or self.options.model:
            frame = self.frame()
            if self.options.system_prompt or "frame" not in branch.position.data:
                return frame
        latest = branch.position.data.get("frame", {"window": _NOMINAL_WINDOW})
        return Frame(**{**latest, "window": self.options.window or latest["window"]})

    def _place(self, config: RunnableConfig, messages: Sequence[BaseMessage], view: View | None) -> Place:
        user, project, shared = self.scope(config)
        name = thread_id(config) or (view and view.thread)
        if not name:  # a thread of one run, known by its first message
            first = next((digest_of(message) for message in messages if role_of(message) != "system"), 0)
            name = "run-" + digest(user, project, first)
        nesting = str(config["configurable"].get("checkpoint_ns", "")).split("|")[:-1]
        path = "".join(f"|{part.partition(':')[0]}" for part in nesting if not part.isdigit())
        stateless = _in_node(config) and config["configurable"].get("__pregel_checkpointer") is None
        return Place(name, self.options.agent, path, user, project, shared, self.options.facts, stateless)

    def scope(self, config: RunnableConfig) -> tuple[str | None, str, bool]:
        """The user, the project, and whether the user is another than the config's."""
        named = named_user(config)
        chosen = None if self.options.user is None else _resolve(self.options.user, config)
        user = named if chosen is None else check_id(chosen, "user id")
        return user, check_id(_resolve(self.options.project, config), "project"), user != named

    def payer(self, config: RunnableConfig) -> Payer:
        """Who pays, and whose facts are meant, in a step that opens no session."""
        (user, project, shared), name = self.scope(config), thread_id(config)
        if name is None:
            return Payer(user)
        thread = parts_of(self.memory).db.read(lambda tx: threads.find(tx, name))
        if thread and (user := user or thread.user_id):
            threads.check_claim(thread, user, project, shared=shared)
        return Payer(user, name)

    def facts(self, config: RunnableConfig) -> Facts:
        payer = self.payer(config)
        if payer.user is None:
            raise missing_user()
        return self._facts(payer.user, self.scope(config)[1], payer.thread)

    def _facts(self, user: str, project: str, thread: str | None) -> Facts:
        agent = self.options.agent if self.options.agent_facts else None
        return parts_of(self.memory).journal.facts(user, project, agent, thread=thread)

    def summariser(self, step: Step) -> Summariser | None:
        model, policy = parts_of(self.memory).model, self.options.compaction
        window = step.session.frame.window
        return Summariser(model, step.payer, policy, self.settings.counter, window) if model else None

    def update(self, step: Step, *, evict: bool = False, added: Sequence[BaseMessage] = ()) -> dict[str, Any]:
        """What the step changed, as a state update. `added` are messages that the same node has already returned."""
        session, agent = step.session, self.options.agent
        view, update = View.of(session.view.plain()), dict[str, Any]()
        # A subgraph's removals never reach its parent, which would hand the messages in again, out of order.
        evict = evict and not session.branch.position.path
        if evict and self.options.compaction.evict and view.cut > view.base and not session.branch.thread.closed:
            update[view.key] = eviction.removals(session.branch, [*step.messages, *added])
            view.base = view.cut
        old = (step.values.get(CONTEXT_KEY) or {}).get(agent, {})
        view.rev = old.get("rev", 0)
        # The head says what the positions refer to. While none of them moves, the old head serves as well.
        if {**view.plain(), "head": None} != {**old, "head": None} or not view.continues(old):
            view.rev += 1
            update[CONTEXT_KEY] = {agent: view.plain()}
        if session.book != (step.values.get(NOTES_KEY) or {}).get(agent, {}):
            update[NOTES_KEY] = {agent: session.book}
        return update

    @contextmanager
    def reporting(self, step: Step, *, stream: bool = True) -> Iterator[None]:
        """Send events to the run's custom stream and to `on_event`, and keep the last failure for the status."""
        branch = step.session.branch

        def keep_failure(event: MemoryEvent) -> None:
            if event.kind in ("fallback", "breaker"):
                failure = {"at": time.time(), "step": event.step, "detail": event.detail}
                branch.db.write(lambda tx: branch.position.change(tx, failure=failure))

        listeners: list[events.Listener] = [keep_failure, *filter(None, [self.options.on_event])]
        if stream and (runtime := step.config["configurable"].get("__pregel_runtime")):
            # The writer takes its namespace from the context, and must be this node's wherever the event arises.
            context = contextvars.copy_context()
            listeners.append(lambda event: context.copy().run(runtime.stream_writer, event))
        with events.listening(*listeners):
            yield

    def in_background(self, step: Step, name: str, job: Callable[[], object]) -> None:
        def run() -> None:
            with self.reporting(step, stream=False):
                try:
                    job()
                except Exception as error:
                    events.emit(MemoryEvent("fallback", name, detail=f"{describe(error)}: nothing was prepared"))

        parts_of(self.memory).background.submit_alone(self.job_key(step, name), name, run)

    def job_key(self, step: Step, name: str) -> str:
        position = step.session.branch.position
        return digest(
            name,
            position.thread,
            position.agent,
            position.path,
            *([step.session.view.turn] if name == "notes" else []),
        )


def thread_id(config: RunnableConfig) -> str | None:
    name = config.get("configurable", {}).get("thread_id")
    return None if name is None else check_id(name, "thread id")


def _in_node(config: RunnableConfig) -> bool:
    return "__pregel_task_id" in config["configurable"]


def _resolve(named: Named, config: RunnableConfig) -> Any:
    if not callable(named):
        return named
    function: Callable[..., Any] = named
    return function(config) if inspect.signature(function).parameters else function()
