"""The view: what graph state holds of an agent's context. Positions and ids, never text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from langgraph_memory.context.chain import Chain

CONTEXT_KEY = "memory_context"


@dataclass
class View:
    """Positions are depths in the history chain.

    Attributes:
        rev: Rises with each write; of parallel writes the highest wins.
        thread: The history's name, in a run that has no thread id.
        key: The state key of the messages.
        head: The chain that the positions refer to.
        base: Where the messages in state begin. Earlier ones were evicted or inherited.
        inherited: Where this thread's own messages begin, after a handoff.
        summaries: [id, start, stop, level] of each summary shown, oldest first, with no gaps from 0.
        stubbed: Tool results and long arguments before this are stubs.
        hidden: Tool exchanges before this are hidden.
        progress: The id of the progress note shown.
        pins: Ids of the messages that a summariser pinned.
        captured: User messages before this have been given to `remember`.
    """

    rev: int = 0
    thread: str = ""
    key: str = "messages"
    head: list[list[int]] = field(default_factory=list)
    base: int = 0
    inherited: int = 0
    summaries: list[list[Any]] = field(default_factory=list)
    stubbed: int = 0
    hidden: int = 0
    progress: str = ""
    pins: list[str] = field(default_factory=list)
    captured: int = 0
    # The rest belongs to one turn.
    turn: str = ""
    fixed_at: int = 0  # where notes, recalled text and the reading allowance were last renewed
    recalled: bool = False
    receipts: list[dict[str, Any]] = field(default_factory=list)
    passages: list[list[Any]] = field(default_factory=list)  # [message id, offset]
    rounds: int = 0
    weak_rounds: int = 0
    broken: bool = False
    cap: int | None = None  # a lower trigger, after the provider refused a prompt

    @classmethod
    def of(cls, plain: Mapping[str, Any]) -> Self:
        # Lists are copied, since steps change them and state must stay as it was.
        values: dict[str, Any] = {name: list(each) if isinstance(each, list) else each for name, each in plain.items()}
        return cls(**values)

    def plain(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != _BLANK[name]}

    @property
    def cut(self) -> int:
        """Where the live messages begin."""
        return int(self.summaries[-1][2]) if self.summaries else 0

    @property
    def epoch(self) -> str:
        """Names the stretch of a turn over which the notes shown stay fixed."""
        return f"{self.turn}:{self.fixed_at}:{self.rounds}"

    def continues(self, older: Mapping[str, Any]) -> bool:
        """Whether the head of an older view still says what this one's positions refer to."""
        head = Chain.of(older.get("head", ()))
        return Chain.of(self.head).common(head) >= max(self.cut, self.stubbed, self.captured, self.fixed_at, head.depth)

    def begin_turn(self, turn: str, depth: int) -> None:
        self.turn, self.fixed_at, self.recalled, self.receipts, self.passages = turn, depth, False, [], []
        self.rounds, self.weak_rounds, self.broken, self.cap = 0, 0, False, None

    def keep_only(self, depth: int) -> None:
        """Forget what was decided about messages from `depth` on, which are no longer the same."""
        self.summaries = [ref for ref in self.summaries if ref[2] <= depth]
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
        for name in ("thread", "head", "base", "inherited", "summaries", "pins"):
            setattr(view, name, getattr(other, name))
        view.captured = max(view.captured, other.inherited)
    return view
