"""Budgets, costs and usage, as values."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from langgraph_memory import display
from langgraph_memory.db.schema.ledger import KEPT, MEASURES, STAGES
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import check_id

AGENT = "agent"
"""The purpose of the agent's own calls. Any other is a memory call."""

MAX_AMOUNT = 10**15  # so that sums stay within 64 bits
NANO = 10**9  # Money is counted in billionths of a dollar, so that sums are exact.

Period = Literal["hour", "day", "month"]
_CHOICES = {
    "per": ("user", "thread", "all"),
    "period": (None, "hour", "day", "month"),
    "covers": ("all", "agent", "memory"),
}


def check_amount(value: object, what: str, code: str) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_AMOUNT:
        got = value if isinstance(value, float) or (isinstance(value, int) and value < 0) else type(value).__name__
        raise InvalidInputError(code, f"{what} must be a whole number from 0 to {MAX_AMOUNT:,}; got {got}.")


def check_dollars(value: object, what: str, code: str) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_AMOUNT // NANO:
        got = value if isinstance(value, float) or (isinstance(value, int) and value < 0) else type(value).__name__
        raise InvalidInputError(code, f"{what} must be an int or a float from 0 to {MAX_AMOUNT // NANO:,}; got {got}.")


def check_measure(measure: str, value: object, whose: str, code: str) -> None:
    (check_dollars if measure == "usd" else check_amount)(value, f"{whose} {measure}", code)


@dataclass(frozen=True, slots=True)
class Budget:
    """A named ceiling on spending, such as `Budget("daily", period="day", tokens=200_000)`.

    Attributes:
        per: Whether each user has the limits, each thread, or all callers together.
        period: The UTC hour, day or month after which it starts again. With none, it holds for good.
        covers: The agent's own calls, memory's side calls, or both.
        tokens: Input and output together.
        usd: US dollars, for calls to chat models. Each model that it covers needs a price.
    """

    name: str
    _: KW_ONLY
    per: Literal["user", "thread", "all"] = "user"
    period: Period | None = None
    covers: Literal["all", "agent", "memory"] = "all"
    tokens: int | None = None
    model_calls: int | None = None
    embedding_calls: int | None = None
    input_chars: int | None = None
    output_tokens: int | None = None
    usd: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", check_id(self.name, "budget's name"))
        for option, choices in _CHOICES.items():
            if (value := getattr(self, option)) not in choices:
                raise InvalidInputError(
                    "invalid_budget", f"Budget {self.name!r}: {option} must be one of {choices}; got {value!r}."
                )
        if not (limits := limits_of(self)):
            raise InvalidInputError(
                "invalid_budget", f"Budget {self.name!r} limits nothing. Give one of {', '.join(MEASURES)}."
            )
        for measure, limit in limits.items():
            check_measure(measure, limit, f"Budget {self.name!r}:", "invalid_budget")


def limits_of(budget: Budget) -> dict[str, float]:
    return {measure: limit for measure in MEASURES if (limit := getattr(budget, measure)) is not None}


@dataclass(frozen=True, slots=True)
class Payer:
    """Whom a call is charged to. `operation` must be unique across users and scopes."""

    user: str | None = None
    thread: str | None = None
    operation: str | None = None


@dataclass(frozen=True, slots=True)
class Cost:
    """The amounts of one call, or of many.

    Attributes:
        nano_usd: The price of the model calls that have one, in billionths of a dollar. `usd` gives it in dollars.
        cached_tokens: The part of `input_tokens` that was read from the provider's cache.
        cache_write_tokens: The part that was written to the cache, of which `cache_write_1h_tokens` for an hour.
        reasoning_tokens: The part of `output_tokens` that was spent on reasoning.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0
    embedding_calls: int = 0
    input_chars: int = 0
    nano_usd: int = 0
    priced_calls: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def usd(self) -> float:
        return self.nano_usd / NANO

    @property
    def unpriced_calls(self) -> int:
        """The model calls that `usd` leaves out, because their model had no price."""
        return self.model_calls - self.priced_calls

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{amount: getattr(self, amount) + getattr(other, amount) for amount in KEPT["reported"]})


@dataclass(frozen=True, slots=True)
class Spending:
    """What a set of calls came to.

    Attributes:
        reserved: What was set aside before each call was sent.
        reported: What the calls that were settled really cost.
        unsettled: The reservations of calls that are in flight, failed, or reported no usage.
    """

    reserved: Cost = Cost()
    reported: Cost = Cost()
    unsettled: Cost = Cost()
    _repr_html_ = display.html

    @property
    def used(self) -> Cost:
        """What counts against budgets."""
        return self.reported + self.unsettled

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        costs = {stage: getattr(self, stage) for stage in (*STAGES, "used")}
        derived = ("tokens", "usd", "unpriced_calls")
        return {stage: asdict(cost) | {name: getattr(cost, name) for name in derived} for stage, cost in costs.items()}


@dataclass(frozen=True, slots=True)
class Allowance:
    """Where one limit of one budget stands. `limit` includes what was granted. Only `usd` has fractions."""

    budget: str
    measure: str
    used: float
    limit: float
    resets_at: datetime | None

    @property
    def left(self) -> float:
        return max(0, round(self.limit - self.used, 9))


@dataclass(frozen=True, slots=True)
class Usage(Spending):
    """All-time spending, in total, by purpose and by model, and where each limit that applies stands in its period."""

    by_purpose: Mapping[str, Spending] = field(default_factory=dict)
    budgets: tuple[Allowance, ...] = ()
    by_model: Mapping[str, Spending] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            **Spending.to_dict(self),
            "by_purpose": {purpose: spent.to_dict() for purpose, spent in self.by_purpose.items()},
            "by_model": {model: spent.to_dict() for model, spent in self.by_model.items()},
            "budgets": [
                {**asdict(each), "left": each.left, "resets_at": each.resets_at and each.resets_at.isoformat()}
                for each in self.budgets
            ],
        }
