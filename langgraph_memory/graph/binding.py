"""One agent's options, resolved against a memory and a run's config."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from langgraph_memory import compat, events
from langgraph_memory.context.history import resent
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.opening import StepContext
from langgraph_memory.context.history.positions import PositionData
from langgraph_memory.context.messages import digest_of, role_of
from langgraph_memory.context.prompt.schemas import SchemaSizes
from langgraph_memory.context.session import Frame, Settings
from langgraph_memory.context.view import CONTEXT_KEY, View
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Facts
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.fence import Fence, fence_of
from langgraph_memory.graph import eviction
from langgraph_memory.graph.options import Options
from langgraph_memory.ids import digest
from langgraph_memory.insight.agents import StoredOptions
from langgraph_memory.masking import Masks, redactor
from langgraph_memory.memory import AgentMemory, parts_of
from langgraph_memory.notes import NOTES_KEY
from langgraph_memory.parts import is_called_by_tool
from langgraph_memory.providers import window_of
from langgraph_memory.run_scope import RunScope, ScopeRule, nesting, rules_on
from langgraph_memory.store import JournalStore

_NOMINAL_WINDOW = 200_000  # for steps that build no prompt, in a graph that never names a window


class Binding:
    """What a `MemoryNodes` or a `JournalMiddleware` keeps between runs.

    Attributes:
        offered: Our own tools, once the application has taken them to give to its model.
    """

    def __init__(self, memory: AgentMemory, options: Options) -> None:
        self.parts, self.options = parts_of(memory), options
        self.settings = Settings(options.compaction, options.notes, options.recall, options.offered)
        self.redact = Masks(redactor(options.redact), secrets=options.secrets == "mask")
        self.parts.journal.embedder.redactors.add(self.redact)
        self.open_shared(options)  # A scope of another memory is refused at once.
        self.sizes = SchemaSizes(self.settings.counter)
        self.offered: Sequence[Any] = ()
        facts_agent = options.agent if options.agent_facts else None
        self.rule = ScopeRule(options.user, options.project, facts_agent, needs_user=options.facts is True)
        self.parts.rules.add(self.rule)
        self.parts.options[self] = options
        rules_on(self.parts.db).add(self.rule)
        needs_review = options.review != "auto" or self.redact.redact is not None
        self._to_store = StoredOptions(needs_review, self.redact.secrets, options.forget == "erase", options.recall)

    def options_for(self, config: RunnableConfig) -> Options:
        """The options of one run, in which `facts` and `shared` are plain values."""
        if not (callable(self.options.facts) or callable(self.options.shared)):
            return self.options
        with self.reporting(config):
            return self.options.for_run(config)

    @contextmanager
    def reporting(self, config: RunnableConfig) -> Iterator[None]:
        """For a step that has no `Turn`: its events go to `on_event`, with the run's user and thread."""
        scope = self.rule.apply(config)
        with events.working_for(scope.user, scope.thread), events.listening(*filter(None, [self.options.on_event])):
            yield

    def open_shared(self, options: Options) -> list[Receipts]:
        """The shared scopes that a run's options name."""
        scopes = () if callable(options.shared) else options.shared
        return [self.parts.journal.receipts_of(scope) for scope in scopes]

    def scope(self, config: RunnableConfig) -> RunScope:
        """The run's scope, for a step that does not open the thread's history."""
        return self.rule.apply(config).resolved(self.parts.db)

    def facts(self, config: RunnableConfig) -> Facts:
        return self.parts.facts(self.scope(config))

    def describe_step(
        self,
        config: RunnableConfig,
        values: Mapping[str, Any],
        messages: Sequence[BaseMessage],
        view: View | None,
        options: Options,
    ) -> StepContext:
        """Where this run's messages are stored. A run with no thread id is a thread known by its first message."""
        scope = self.rule.apply(config)
        if self.options.facts:
            self.parts.keep_options(self.options.agent, self._to_store)
        name = scope.thread or (view and view.thread)
        stateless = compat.in_node(config) and not compat.has_checkpointer(config)
        if not name and stateless and scope.user:
            name = resent.name_thread(self.parts.db, scope.user, scope.project, messages)
        elif not name:
            first = next((digest_of(message) for message in messages if role_of(message) != "system"), 0)
            name = "run-" + digest(scope.user, scope.project, first)
        captures = bool(options.facts) and self.options.capture is not False and not is_called_by_tool(config)
        known = PositionData(own_facts=scope.agent is not None, captures=captures)
        if book := (values.get(NOTES_KEY) or {}).get(self.options.agent):
            known["note_uids"] = [note["uid"] for note in book.get("notes", ())]
        if (runtime := compat.runtime_of(config)) and runtime.store and not isinstance(runtime.store, JournalStore):
            known["foreign_store"] = True
        return StepContext(
            thread=name,
            agent=self.options.agent,
            path=nesting(config),
            scope=scope,
            fence=fence_of(self.parts.db, config) or Fence(),
            shared_users=[receipts.address.user for receipts in self.open_shared(options)],
            needs_user=bool(options.facts),
            stateless=stateless,
            known=known,
        )

    @property
    def system(self) -> list[BaseMessage]:
        prompt = self.options.system_prompt
        return [] if not prompt else [SystemMessage(prompt) if isinstance(prompt, str) else prompt]

    def frame(
        self, model: Any = None, system: Sequence[BaseMessage] | None = None, tools: Sequence[Any] | None = None
    ) -> Frame:
        """The frame that the options give, or that a middleware's request does."""
        window = self.options.window or window_of(model or self.options.model)
        if not window:
            raise InvalidInputError(
                "unknown_window",
                "The context window is unknown, as the model has no profile that gives it. Pass window=, in tokens.",
            )
        if tools is None:
            tools = list({id(tool): tool for tool in (*self.options.tools, *self.offered)}.values())
        system, counter = self.system if system is None else system, self.settings.counter
        sizes = [self.sizes.of(tool) for tool in tools]
        start = digest([*map(counter.fingerprint, system)], [size.digest for size in sizes])
        return Frame(window, sum(map(counter.message, system)), sum(size.tokens for size in sizes), int(start[:12], 16))

    def check_state(self, values: Mapping[str, Any], config: RunnableConfig) -> None:
        wanted = (self.options.messages_key, *((CONTEXT_KEY, NOTES_KEY) if compat.in_node(config) else ()))
        if missing := [key for key in wanted if key not in values]:
            raise InvalidInputError(
                "missing_state",
                f"The state has no {' or '.join(missing)}. Extend MemoryState (or MemoryStateModel), and type a node's "
                "argument with that; messages_key= names the key of the messages.",
            )
        if self.options.compaction.evict:
            eviction.check_channel(config, self.options.messages_key)

    def latest_frame(self, branch: Branch) -> Frame:
        """For a step that builds no prompt: the frame that the options give, or else that of the latest prompt."""
        if self.options.window or self.options.model:
            frame = self.frame()
            if self.options.system_prompt or "frame" not in branch.position.data:
                return frame
        latest = branch.position.data.get("frame", {"window": _NOMINAL_WINDOW})
        return Frame(**{**latest, "window": self.options.window or latest["window"]})
