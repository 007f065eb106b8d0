"""The options that `MemoryNodes` and `JournalMiddleware` share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from inspect import iscoroutinefunction
from typing import Any, Literal, Self, TypedDict

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from langgraph_memory.concurrency.background import report
from langgraph_memory.context.messages import OUR_TOOLS, SAVING_TOOLS
from langgraph_memory.context.policy import CompactionPolicy, HandoffPolicy, NotesPolicy, RecallPolicy, require, reserve
from langgraph_memory.dates.clock import find_zone
from langgraph_memory.events import Listener
from langgraph_memory.facts import Facts
from langgraph_memory.ids import check_id
from langgraph_memory.masking import Redact
from langgraph_memory.notes import DEFAULT_AGENT
from langgraph_memory.run_scope import Named, evaluate, read_setting

Capture = bool | Literal["background"] | Callable[[BaseMessage], bool]
FactsOption = bool | Callable[[RunnableConfig], bool]
Shared = Sequence[Facts] | Callable[[RunnableConfig], Sequence[Facts]]
Review = Literal["auto", "manual", "ask"] | Callable[..., Any]


class OptionArguments(TypedDict, total=False):
    """The fields of `Options` as keyword arguments, so that editors and type checkers know them."""

    window: int | None
    model: BaseChatModel | None
    system_prompt: str | SystemMessage | None
    tools: Sequence[Any]
    messages_key: str
    user: Named | None
    project: Named
    timezone: Named | None
    agent: str
    agent_facts: bool
    facts: FactsOption
    capture: Capture
    review: Review
    recall: RecallPolicy
    notes: NotesPolicy
    compaction: CompactionPolicy
    handoff: HandoffPolicy | None
    on_budget: Literal["raise", "ask"]
    on_event: Listener | None
    memory_tools: Collection[str] | None
    forget: Literal["revoke", "erase"]
    secrets: Literal["mask", "keep"]
    shared: Shared
    redact: Redact | AgentMiddleware[Any, Any] | Sequence[Redact | AgentMiddleware[Any, Any]] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """See the table of options in docs/reference.md."""

    window: int | None = None
    model: BaseChatModel | None = None
    system_prompt: str | SystemMessage | None = None
    tools: Sequence[Any] = ()
    messages_key: str = "messages"
    user: Named | None = None
    project: Named = "default"
    timezone: Named | None = None
    agent: str = DEFAULT_AGENT
    agent_facts: bool = False
    facts: FactsOption = True
    capture: Capture = True
    review: Review = "auto"
    recall: RecallPolicy = field(default_factory=RecallPolicy)
    notes: NotesPolicy = field(default_factory=NotesPolicy)
    compaction: CompactionPolicy = field(default_factory=CompactionPolicy)
    handoff: HandoffPolicy | None = None
    on_budget: Literal["raise", "ask"] = "raise"
    on_event: Listener | None = None
    memory_tools: Collection[str] | None = None
    forget: Literal["revoke", "erase"] = "revoke"
    secrets: Literal["mask", "keep"] = "mask"
    shared: Shared = ()
    redact: Redact | AgentMiddleware[Any, Any] | Sequence[Redact | AgentMiddleware[Any, Any]] | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            is_count = isinstance(self.window, int) and not isinstance(self.window, bool)
            require(is_count and self.window > 0, f"window is a number of tokens; got {self.window!r}")
        self._check_scope()
        if not (self.timezone is None or _is_function(self.timezone)):
            find_zone(self.timezone)
        for name, kind in (("recall", RecallPolicy), ("notes", NotesPolicy), ("compaction", CompactionPolicy)):
            require(isinstance(getattr(self, name), kind), f"{name} must be a {kind.__name__}")
        require(isinstance(self.system_prompt, str | BaseMessage | None), "system_prompt is text or a SystemMessage")
        require(
            self.model is None or hasattr(self.model, "invoke"),
            "model is the chat model itself, whose profile gives the window",
        )
        require(isinstance(self.tools, Collection) and not isinstance(self.tools, str), "tools is a list of tools")
        require(isinstance(self.messages_key, str) and self.messages_key, "messages_key is the name of a state key")
        require(self.on_event is None or _is_function(self.on_event), "on_event must be a callable that is not async")
        require(isinstance(self.handoff, HandoffPolicy | None), "handoff must be a HandoffPolicy")
        require(
            isinstance(self.capture, bool) or self.capture == "background" or _is_function(self.capture),
            'capture must be True, False, "background", or a plain function of the message',
        )
        require(self.secrets in ("mask", "keep"), 'secrets must be "mask" or "keep"')
        require(self.forget in ("revoke", "erase"), 'forget must be "revoke" or "erase"')
        names = () if self.memory_tools is None else self.memory_tools
        require(
            isinstance(names, Collection) and not isinstance(names, str) and all(name in OUR_TOOLS for name in names),
            f"memory_tools is a list of names from: {', '.join(OUR_TOOLS)}",
        )
        require(
            _is_function(self.review) or self.review in ("auto", "manual", "ask"),
            'review must be "auto", "manual", "ask" or a callable that is not async',
        )
        require((self.capture, self.review) != ("background", "ask"), "A capture in the background cannot ask")
        require(self.on_budget in ("raise", "ask"), 'on_budget must be "raise" or "ask"')
        require(isinstance(self.agent, str | int | None), "agent is the name of the agent")
        object.__setattr__(self, "agent", check_id(self.agent or DEFAULT_AGENT, "agent name"))
        if self.window is not None:
            reserve(self.window, self.compaction)

    def _check_scope(self) -> None:
        for name in ("user", "project"):
            value = getattr(self, name)
            require(not iscoroutinefunction(value), f"{name} is an id, or a function of the config that is not async")
            if not callable(value) and (name, value) != ("user", None):
                check_id(value, f"{name} option")
        require(isinstance(self.agent_facts, bool), "agent_facts must be True or False")
        require(
            isinstance(self.facts, bool) or _is_function(self.facts),
            "facts must be True, False, or a function of the config that is not async",
        )
        require(
            _is_function(self.shared)
            or (isinstance(self.shared, Sequence) and all(isinstance(scope, Facts) for scope in self.shared)),
            'shared is a list of scopes, such as [memory.facts("acme")], or a function of the config that returns one',
        )

    def for_run(self, config: RunnableConfig) -> Self:
        """These options, with `facts` and `shared` as their functions return them. One that raises gives no access."""
        facts = _evaluate_or_report(self.facts, config, "facts")
        shared = _evaluate_or_report(self.shared, config, "shared")
        require(isinstance(facts, bool | None), f"The facts function must return True or False; got {facts!r}")
        return replace(self, facts=bool(facts), shared=() if shared is None else shared)

    def find_zone(self, config: RunnableConfig) -> tzinfo | None:
        """The user's zone: the option's, else `timezone` in the runtime context, else in `configurable`."""
        name = evaluate(self.timezone, config) or read_setting(config, "timezone")
        return find_zone(name) if name else None

    def captures(self, message: BaseMessage) -> bool:
        """Whether a `capture` function lets this message of the user's be remembered. If it raises, it does not."""
        try:
            return not callable(self.capture) or bool(self.capture(message))
        except Exception as error:
            report("capture", error, "The capture function failed, so this message is not remembered.")
            return False

    @property
    def offered(self) -> tuple[str, ...]:
        """The names of our tools that the agent gets. A tool of the application's own keeps its name."""
        without = {getattr(tool, "name", None) for tool in self.tools} & set(SAVING_TOOLS)
        if not self.facts:
            without |= {*SAVING_TOOLS, *([] if self.shared else ["memory_search"])}
        chosen = OUR_TOOLS if self.memory_tools is None else self.memory_tools
        return tuple(name for name in OUR_TOOLS if name in chosen and name not in without)


def _is_function(value: object) -> bool:
    """Whether this can be called for a result. Memory's steps run in threads, which cannot await."""
    return callable(value) and not iscoroutinefunction(value)


def _evaluate_or_report(option: object, config: RunnableConfig, name: str) -> Any:
    try:
        return evaluate(option, config)
    except Exception as error:
        report(name, error, f"The {name} function failed, so this step goes without those facts.")
        return None
