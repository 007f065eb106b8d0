"""The options that shape a prompt, and the limits that follow from them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, Self

from langchain_core.messages import BaseMessage

from langgraph_memory.errors import InvalidInputError

_LEAST_ROOM = 200


def require(holds: object, rule: str) -> None:
    if not holds:
        raise InvalidInputError("invalid_option", f"{rule}.")


def _require_counts(policy: object, least: int, *names: str) -> None:
    for name in names:
        value = getattr(policy, name)
        require(
            isinstance(value, int) and value >= least, f"{name} must be a whole number, {least} or more; got {value!r}"
        )


def _require_flags(policy: object, *names: str) -> None:
    for name in names:
        require(isinstance(getattr(policy, name), bool), f"{name} must be True or False")


def _require_shares(policy: object, *names: str) -> None:
    for name in names:
        value = getattr(policy, name)
        require(
            isinstance(value, int | float) and 0 < value <= 1, f"{name} must be above 0 and at most 1; got {value!r}"
        )


@dataclass(frozen=True, kw_only=True)
class CompactionPolicy:
    """When and how a prompt is compacted. Shares are ceilings, as parts of the room.

    Attributes:
        reserve: Tokens kept for the reply. By default a fifth of the window, at most 32,000.
        target: Compaction stops once this share of the room is used.
        message_share: A larger message is shown as its beginning and end. An image or file stays whole if it fits in
            twice this share, and is otherwise only named.
        keep_tools: Tools whose exchanges are not stubbed or hidden, and stay until their turn is summarised.
        thinking_tools: Tools whose arguments count as something that the assistant said.
        evict: Remove summarised messages from state. History keeps them. A thread with no message from the user is
            one turn, so nothing is evicted from it.
        background: From 7/8 of the trigger, prepare the next summary in a thread.
        token_counter: Counts a list of messages, in place of the built-in estimate.
        retries: Further tries at a failed summary, before the extractive one.
        timeout: Seconds for one call to the summariser.
        max_rounds: Compactions in one turn, after which summaries are extractive.
    """

    reserve: int | None = None
    target: float = 5 / 8
    message_share: float = 0.25
    summary_share: float = 0.2
    notes_share: float = 0.1
    recall_share: float = 0.1
    keep_tools: Collection[str] = ()
    thinking_tools: Collection[str] = ()
    evict: bool = False
    background: bool = False
    token_counter: Callable[[list[BaseMessage]], int] | None = None
    retries: int = 1
    timeout: float = 90
    max_rounds: int = 30

    def __post_init__(self) -> None:
        _require_shares(self, "target", "message_share", "summary_share", "notes_share", "recall_share")
        _require_counts(self, 0, "retries", "max_rounds", *(() if self.reserve is None else ("reserve",)))
        _require_flags(self, "evict", "background")
        require(isinstance(self.timeout, int | float) and self.timeout > 0, "timeout must be above 0")
        require(self.token_counter is None or callable(self.token_counter), "token_counter must be a function")
        for names in (self.keep_tools, self.thinking_tools):
            require(
                isinstance(names, Collection)
                and not isinstance(names, str)
                and all(isinstance(name, str) for name in names),
                "keep_tools and thinking_tools are lists of tool names",
            )


@dataclass(frozen=True, kw_only=True)
class NotesPolicy:
    """How many notes an agent keeps, and how.

    Attributes:
        max_chars: The longest note. A longer one is refused, never cut.
        shown_chars: The most note text in a prompt; the notes' share of the room may be less.
        eviction: When full, `"refuse"` a new note, or (`"fifo"`) drop the oldest that is not always shown.
        require_sources: Refuse a note that cites nothing.
        background: After each turn, have the side model prepare sourced edits.
    """

    max_notes: int = 50
    max_chars: int = 1_000
    shown_chars: int = 8_000
    eviction: Literal["refuse", "fifo"] = "refuse"
    require_sources: bool = False
    background: bool = False

    def __post_init__(self) -> None:
        _require_counts(self, 1, "max_notes", "max_chars", "shown_chars")
        _require_flags(self, "require_sources", "background")
        require(self.eviction in ("refuse", "fifo"), 'eviction must be "refuse" or "fifo"')


@dataclass(frozen=True, kw_only=True)
class RecallPolicy:
    """What memory adds to a user's message without being asked.

    Attributes:
        k: The most facts that are recalled for one request; 0 for none, and None for as many as fit.
        passages: The most excerpts of earlier messages for one request; 0 for none.
        tokens: The most that one turn adds, the profile included. The recall share of the room may be less.
        profile: The share of `tokens` for the profile: pinned and lasting facts, shown whatever is asked. 0 for none.
        threads: Also recall what the assistant said in the user's other conversations.
    """

    k: int | None = None
    passages: int = 3
    tokens: int = 2_000
    profile: float = 0.2
    threads: bool = True

    def __post_init__(self) -> None:
        _require_counts(self, 0, "passages", "tokens", *(() if self.k is None else ("k",)))
        _require_flags(self, "threads")
        is_share = isinstance(self.profile, int | float) and 0 <= self.profile <= 1
        require(is_share, f"profile is a share of tokens, from 0 to 1; got {self.profile!r}")


@dataclass(frozen=True, kw_only=True)
class HandoffPolicy:
    """When a handoff is due. Shares are of the usable window: the window less the reserve.

    Attributes:
        at: Due from this share.
        early: Due from this share too, if another turn like the last would reach `ceiling`.
        per_hour: The most attempts in an hour.
        spacing: The least seconds between attempts.
    """

    at: float = 0.8
    early: float = 0.65
    ceiling: float = 0.9
    per_hour: int = 3
    spacing: float = 300

    def __post_init__(self) -> None:
        _require_shares(self, "at", "early", "ceiling")
        _require_counts(self, 1, "per_hour")
        require(isinstance(self.spacing, int | float) and self.spacing >= 0, "spacing is a number of seconds")

    def _due(self, used: float, growth: float, ages: list[float]) -> bool:
        full = used >= self.at or (used >= self.early and used + growth >= self.ceiling)
        return full and sum(age < 3600 for age in ages) < self.per_hour and all(age >= self.spacing for age in ages)


@dataclass(frozen=True, slots=True)
class Calibration:
    """How a provider's count relates to ours: `scale` times ours, plus `extra` for what we cannot see."""

    scale: float = 1.0
    extra: int = 0

    def plain(self) -> list[float]:
        return [self.scale, self.extra]

    def real(self, estimate: int) -> int:
        return round(estimate * self.scale) + self.extra

    def estimated(self, real: float) -> int:
        return int((real - self.extra) / self.scale)

    def learn(self, estimate: int, reported: int, window: int) -> "Calibration":
        """Follow a reported count. Small drifts are ignored, since a change moves every cut and misses the cache."""
        if reported < estimate / 2 or 0.85 <= reported / self.real(estimate) <= 1.04:
            return self  # a count that low leaves out cached tokens, or comes from a server that truncates
        # A short prompt says little about scale: its error is mostly fixed overhead.
        scale = min(max(reported / estimate * 1.03, 0.8), 2.5) if estimate >= 500 else self.scale
        extra = max(0, round(reported - estimate * scale))
        # More than this is no overhead but one call's own doing. Believed, it could leave no room for any next call.
        return self if extra > window // 4 else Calibration(round(scale, 3), extra)


@dataclass(frozen=True, slots=True)
class Limits:
    """One prompt's ceilings, in our own count. `fixed` is the system prompt and the tool schemas."""

    usable: int
    trigger: int
    target: int
    room: int
    message: int
    summaries: int
    notes: int
    recalled: int

    @classmethod
    def of(
        cls, window: int, fixed: int, policy: CompactionPolicy, calibration: Calibration, cap: int | None = None
    ) -> Self:
        usable = window - reserve(window, policy)
        trigger = calibration.estimated(usable - window // 20)
        trigger = trigger if cap is None else min(trigger, cap)
        room = max(trigger - fixed, _LEAST_ROOM)
        shares = (policy.message_share, policy.summary_share, policy.notes_share, policy.recall_share)
        message, summaries, notes, recalled = (int(room * share) for share in shares)
        target = min(trigger, fixed + int(room * policy.target))
        return cls(calibration.estimated(usable), trigger, target, room, message, summaries, notes, recalled)


def reserve(window: int, policy: CompactionPolicy) -> int:
    tokens = min(window // 5, 32_000) if policy.reserve is None else policy.reserve
    require(tokens < window - window // 20, f"A reserve of {tokens:,} leaves nothing of a window of {window:,}")
    return tokens
