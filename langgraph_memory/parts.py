"""The parts of one memory, as the package's own layers use them. `AgentMemory` is their public face."""

from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakSet

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig

from langgraph_memory import compat
from langgraph_memory.budgets import Accounts, SideModel
from langgraph_memory.concurrency.background import Background
from langgraph_memory.context.history import positions
from langgraph_memory.context.messages import role_of
from langgraph_memory.context.policy import RecallPolicy
from langgraph_memory.context.view import CONTEXT_KEY
from langgraph_memory.dates.clock import find_zone
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.erasure.eraser import Eraser
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.events import logger
from langgraph_memory.facts import Facts, Journal
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.fence import fence_of, start_fence
from langgraph_memory.insight.agents import StoredOptions, read_options, store_options
from langgraph_memory.insight.preview import Preview, preview
from langgraph_memory.notes import DEFAULT_AGENT
from langgraph_memory.run_scope import RunScope, ScopeRule, nesting, read_setting

_SHORTEST_TASK = 20  # characters. A user may well say a shorter argument, such as a city, while its tool is running.

calling_rule: ContextVar[ScopeRule | None] = ContextVar("langgraph_memory_rule", default=None)
"""During a tool call, the scope options of the agent that made it."""
calling_tasks: ContextVar[tuple[str | None, ...]] = ContextVar("langgraph_memory_tasks", default=())
"""The graph tasks of the tool calls that are under way, outermost first."""


def is_called_by_tool(config: RunnableConfig) -> bool:
    """Whether the running agent was started by another agent's tool, so that its "user" is that agent."""
    own_task = compat.task_of(config)
    return any(task != own_task for task in calling_tasks.get()) or compat.is_under_tool_node(config)


@dataclass(frozen=True, slots=True, eq=False)
class RunningCall:
    """A tool call that is under way, and the conversation in which a model made it."""

    user: str | None
    thread: str | None
    arguments: object
    conversation: Sequence[BaseMessage]

    def has_written(self, message: BaseMessage, thread: str | None) -> bool:
        """Whether a message, which a run of this user brings in `thread`, comes from this call and not from the user.

        This shows a sub-agent in a plain thread pool for what it is, though it inherits neither context nor config.
        It has an argument that the model wrote, or it runs where the user cannot: in the busy thread, or in none.
        """
        found = [part for part in _list_texts(self.arguments) if len(part) >= _SHORTEST_TASK and part in message.text]
        if self.thread and thread in (None, self.thread) and not calling_tasks.get():
            found.append(message.text)
        if not found:
            return False
        said = [earlier for earlier in convert_to_messages(self.conversation) if role_of(earlier) == "user"]
        is_new = all(earlier.id != message.id for earlier in said)
        return is_new and any(all(part not in earlier.text for earlier in said) for part in found)


def _list_texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in _list_texts(part)]
    return [value.strip()] if isinstance(value, str) else []


@dataclass(frozen=True, slots=True)
class Parts:
    """Attributes:
    model: The side model, which extracts facts and writes summaries.
    rules: The scope options of each `MemoryNodes` and `JournalMiddleware` that was made on this memory.
    options: The `Options` of each of those, which the inspector and the MCP server follow too.
    running_calls: The calls of their tools that are under way in this process.
    stored_options: What this process has stored of their options, by the agent's name.
    """

    db: Database
    ledger: Accounts
    model: SideModel | None
    journal: Journal
    background: Background
    eraser: Eraser
    rules: WeakSet[ScopeRule] = field(default_factory=WeakSet)
    running_calls: set[RunningCall] = field(default_factory=set)
    options: WeakKeyDictionary[Any, Any] = field(default_factory=WeakKeyDictionary)
    stored_options: dict[str, StoredOptions] = field(default_factory=dict)

    def facts(self, scope: RunScope, zone: tzinfo | None = None) -> Facts:
        fence = fence_of(self.db, compat.running_config())
        return self.journal.facts(*scope.facts, thread=scope.thread, fence=fence, zone=zone)

    def current_zone(self, config: RunnableConfig) -> tzinfo | None:
        """For the application's own node or tool, the zone that the agents take this run's user to be in."""
        zones = set()
        for binding, options in list(self.options.items()):
            if calling_rule.get() in (None, binding.rule):
                with suppress(LookupError, AttributeError):  # the options of another graph, which this config lacks
                    zones.add(options.find_zone(config))
        zones.discard(None)
        if len(zones) == 1:
            return cast(tzinfo, zones.pop())
        name = read_setting(config, "timezone")
        return find_zone(name) if name else None

    def keep_options(self, agent: str, options: StoredOptions) -> None:
        """Store an agent's options when it first runs in this process."""
        known = self.stored_options.get(agent)
        options = known.tighten(options) if known else options
        if options == known:
            return
        try:
            store_options(self.db, agent, options)
        except AgentMemoryError as error:
            logger.warning("The agent's options were not stored. Its next step tries again: %s", error)
        else:
            self.stored_options[agent] = options

    def preview(self, address: ScopeKey, request: str) -> Preview:
        """Recall for a request outside any run, with the options of an agent that uses this scope, if there is one."""
        own = self.journal.receipts(address.user, address.project, address.agent)
        for options in list(self.options.values()):
            is_its_project = callable(options.project) or str(options.project) == address.project
            if is_its_project and address.agent == (options.agent if options.agent_facts else None):
                shared = () if callable(options.shared) else options.shared
                return preview(own, [self.journal.receipts_of(facts) for facts in shared], options.recall, request)
        stored = read_options(self.db).get(address.agent or DEFAULT_AGENT)
        return preview(own, [], stored.recall if stored else RecallPolicy(), request)

    def current_scope(self, config: RunnableConfig) -> RunScope:
        """For the application's own node or tool, the scope that the memory nodes of its graph use."""
        scope = self._find_scope(config)
        start_fence(self.db, config, scope.user, scope.thread)
        return scope

    def _find_scope(self, config: RunnableConfig) -> RunScope:
        if rule := calling_rule.get():
            return rule.apply(config).resolved(self.db)
        plain = ScopeRule().apply(config)

        def load(tx: Tx) -> tuple[threads.Thread | None, list[positions.AgentPosition]]:
            thread = threads.find(tx, plain.thread) if plain.thread else None
            return thread, positions.of_thread(tx, thread.id) if thread else []

        thread, ran = self.db.read(load)
        here = [each for each in ran if each.path == nesting(config)]
        scopes = {
            replace(plain.on(thread), agent=each.facts_agent) for each in [each for each in here if each.turn] or here
        }
        if not scopes and compat.channel(config, CONTEXT_KEY) is not None:  # no memory node has run here yet
            for rule in list(self.rules):
                with suppress(LookupError, AgentMemoryError):  # the options of another graph, which this config lacks
                    scopes.add(rule.apply(config).on(thread))
        return scopes.pop() if len(scopes) == 1 else plain.on(thread)
