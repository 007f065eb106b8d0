"""The options that `MemoryNodes` and `JournalMiddleware` share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from typing import Any, Literal, TypedDict

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_memory.background import report
from langgraph_memory.context.messages import OUR_TOOLS, SAVING_TOOLS
from langgraph_memory.context.policy import CompactionPolicy, HandoffPolicy, NotesPolicy, RecallPolicy, require, reserve
from langgraph_memory.events import Listener
from langgraph_memory.facts import Facts
from langgraph_memory.ids import check_id
from langgraph_memory.masking import Redact
from langgraph_memory.notes import DEFAULT_AGENT
from langgraph_memory.run_scope import Named

Capture = bool | Literal["background"] | Callable[[BaseMessage], bool]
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
    agent: str
    agent_facts: bool
    facts: bool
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
    shared: Sequence[Facts]
    redact: Redact | AgentMiddleware[Any, Any] | Sequence[Redact | AgentMiddleware[Any, Any]] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """See the table of options in docs/api.md."""

    window: int | None = None
    model: BaseChatModel | None = None
    system_prompt: str | SystemMessage | None = None
    tools: Sequence[Any] = ()
    messages_key: str = "messages"
    user: Named | None = None
    project: Named = "default"
    agent: str = DEFAULT_AGENT
    agent_facts: bool = False
    facts: bool = True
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
    shared: Sequence[Facts] = ()
    redact: Redact | AgentMiddleware[Any, Any] | Sequence[Redact | AgentMiddleware[Any, Any]] | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            require(
                isinstance(self.window, int) and self.window > 0, f"window is a number of tokens; got {self.window!r}"
            )
        for name, kind in (("recall", RecallPolicy), ("notes", NotesPolicy), ("compaction", CompactionPolicy)):
            require(isinstance(getattr(self, name), kind), f"{name} must be a {kind.__name__}")
        require(isinstance(self.system_prompt, str | BaseMessage | None), "system_prompt is text or a SystemMessage")
        require(not isinstance(self.model, str), "model is the chat model itself, whose profile gives the window")
        require(isinstance(self.tools, Collection), "tools is a list of tools")
        require(self.on_event is None or callable(self.on_event), "on_event must be a callable")
        require(isinstance(self.handoff, HandoffPolicy | None), "handoff must be a HandoffPolicy")
        require(
            self.capture in (True, False, "background")
            or (callable(self.capture) and not iscoroutinefunction(self.capture)),
            'capture must be True, False, "background", or a plain function of the message',
        )
        require(self.forget in ("revoke", "erase"), 'forget must be "revoke" or "erase"')
        require(
            isinstance(self.shared, Sequence) and all(isinstance(each, Facts) for each in self.shared),
            'shared is a list of scopes, such as [memory.facts("acme")]',
        )
        names = () if self.memory_tools is None else self.memory_tools
        require(
            isinstance(names, Collection) and not isinstance(names, str) and all(name in OUR_TOOLS for name in names),
            f"memory_tools is a list of names from: {', '.join(OUR_TOOLS)}",
        )
        require(
            callable(self.review) or self.review in ("auto", "manual", "ask"),
            'review must be "auto", "manual", "ask" or a callable',
        )
        require((self.capture, self.review) != ("background", "ask"), "A capture in the background cannot ask")
        require(self.on_budget in ("raise", "ask"), 'on_budget must be "raise" or "ask"')
        object.__setattr__(self, "agent", check_id(self.agent or DEFAULT_AGENT, "agent name"))
        if self.window is not None:
            reserve(self.window, self.compaction)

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
