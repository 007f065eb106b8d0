"""The view: what graph state holds of an agent's context. Positions and ids, never text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.supply import Supply

CONTEXT_KEY = "memory_context"


class SummaryRef(NamedTuple):
    """A summary in the prompt. It stands for the messages in [start, stop), and `level` counts its roll-ups."""

    id: str
    start: int
    stop: int
    level: int


@dataclass
class View:
    """Which parts of a thread one agent's prompt shows. A position is a depth: a message's index on its branch.

    Attributes:
        rev: Rises with each write; of parallel writes the highest wins.
        thread: The history's name, in a run that has no thread id.
        key: The state key of the messages.
        head: The chain that the positions refer to.
        base: Where the messages in state begin. Earlier ones were evicted or inherited.
        inherited: Where this thread's own messages begin, after a handoff.
        summaries: The summaries shown, oldest first, with no gaps from 0.
        stubbed: Tool results and long arguments before this are stubs.
        hidden: Tool exchanges before this are hidden.
        progress: The id of the progress note shown.
        pins: Ids of the messages that a summariser pinned.
        captured: User messages before this have been given to `remember`.
        frame: The `labelling.Frame` that those messages left for the next, such as a role-play that goes on.
        asked: The id of the latest message of the user's that reached the middleware's model call.
        supplies: What memory has added to the turns in view, in order. Entries are replaced, never changed in place.
        clips: Pairs of a depth and the most tokens that a message from there on may take.
        added_tools: The depths of system messages that add tools and are no longer in state.
        unknown: Fields that a newer release wrote. They are kept as they are, so that workers can be upgraded in turn.
    """

    rev: int = 0
    thread: str = ""
    key: str = "messages"
    head: list[list[int]] = field(default_factory=list)
    base: int = 0
    inherited: int = 0
    summaries: list[SummaryRef] = field(default_factory=list)
    stubbed: int = 0
    hidden: int = 0
    progress: str = ""
    pins: list[str] = field(default_factory=list)
    captured: int = 0
    frame: int = 0
    asked: str = ""
    supplies: list[Supply] = field(default_factory=list)
    clips: list[list[int]] = field(default_factory=list)
    added_tools: list[int] = field(default_factory=list)
    unknown: dict[str, Any] = field(default_factory=dict)
    # The rest belongs to one turn.
    turn: str = ""
    fixed_at: int = 0  # where the turn began or was last compacted, which renews the reading allowance
    began: int = 0  # when the turn first recalled, in seconds since 1970
    recalled: bool = False
    goals: list[str] = field(default_factory=list)  # uids of the goals that recall has searched for
    left_out: list[Any] = field(default_factory=list)  # references to the best candidates that recall did not show
    rounds: int = 0
    weak_rounds: int = 0
    broken: bool = False
    cap: int | None = None  # a lower trigger, after the provider refused a prompt

    @classmethod
    def of(cls, plain: Mapping[str, Any]) -> Self:
        # Lists are copied, since steps change them and state must stay as it was.
        values: dict[str, Any] = {name: list(each) if isinstance(each, list) else each for name, each in plain.items()}
        known = {name: values.pop(name) for name in _BLANK.keys() & values.keys() - {"unknown"}}
        known["summaries"] = [SummaryRef(*ref[:4]) for ref in known.get("summaries", ())]
        receipts, _ = values.pop("receipts", None), values.pop("passages", None)
        if receipts and (request := known["turn"].partition(".")[2]):  # format 1 kept the current turn's alone
            known["supplies"] = [Supply(at=int(request), facts=receipts)]
        return cls(**known, unknown=values)

    def plain(self) -> dict[str, Any]:
        values = vars(self) | {"summaries": list(map(list, self.summaries)), "unknown": {}}
        return self.unknown | {name: value for name, value in values.items() if value != _BLANK[name]}

    @property
    def cut(self) -> int:
        """Where the live messages begin."""
        return self.summaries[-1].stop if self.summaries else 0

    @property
    def epoch(self) -> str:
        """Names the part of the turn since it began or was last compacted."""
        return f"{self.turn}:{self.fixed_at}:{self.rounds}"

    def continues(self, older: Mapping[str, Any]) -> bool:
        """Whether the head of an older view still says what this one's positions refer to."""
        head = Chain.of(older.get("head", ()))
        return Chain.of(self.head).common(head) >= max(self.cut, self.stubbed, self.captured, self.fixed_at, head.depth)

    def begin_turn(self, turn: str, depth: int) -> None:
        self.turn, self.fixed_at, self.recalled, self.goals = turn, depth, False, []
        self.began = 0
        self.left_out, self.rounds, self.weak_rounds, self.broken, self.cap = [], 0, 0, False, None

    def keep_only(self, depth: int) -> None:
        """Forget what was decided about messages from `depth` on, which are no longer the same."""
        self.summaries = [ref for ref in self.summaries if ref.stop <= depth]
        self.supplies = [supply for supply in self.supplies if supply["at"] < depth]
        self.added_tools = [each for each in self.added_tools if each < depth]
        self.clips = [clip for clip in self.clips if clip[0] <= depth]
        for name in ("stubbed", "hidden", "captured", "fixed_at"):
            setattr(self, name, min(getattr(self, name), depth))


_BLANK = vars(View())


def view_for(views: Mapping[str, Any], agent: str, key: str) -> View | None:
    """An agent's view. If another agent on the same messages has evicted more of them, its summaries take over."""
    view = View.of(views[agent]) if agent in views else None
    sharing = [plain for plain in views.values() if plain.get("key", "messages") == key]
    furthest: Mapping[str, Any] = max(sharing, key=lambda plain: plain.get("base", 0), default={})
    if furthest.get("base", 0) > (view.base if view else 0):
        other, view = View.of(furthest), view or View(key=key)
        for name in ("thread", "head", "base", "inherited", "summaries", "pins", "added_tools"):
            setattr(view, name, getattr(other, name))
        view.captured = max(view.captured, other.inherited)
    return view
