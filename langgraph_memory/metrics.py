"""OpenTelemetry metrics. They do nothing until the application sets up the SDK, and name no user or thread."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Protocol
from weakref import ref

if TYPE_CHECKING:
    from opentelemetry.metrics import CallbackOptions, Counter, Histogram, Observation

# The SDK's own buckets are made for milliseconds, and end at 10,000.
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_TOKENS = (0, 50, 100, 250, 500, 1_000, 2_000, 4_000, 8_000, 16_000, 32_000, 64_000)
_ADDED_PARTS = ("profile", "recalled", "notes", "summaries", "progress")


class Backlog(Protocol):
    """What waits in one memory. Each method returns nothing if it cannot tell, as while the memory is closed."""

    @property
    def location(self) -> str: ...

    def count_pending_reviews(self) -> int | None: ...

    def count_waiting_work(self) -> Mapping[str, int]: ...


@dataclass(frozen=True, slots=True)
class _Instruments:
    duration: "Histogram"
    added_tokens: "Histogram"
    fallbacks: "Counter"


_backlogs: set[ref[Backlog]] = set()  # not a WeakSet, which cannot be read while another thread adds to it


def record_duration(operation: str, seconds: float, error_code: str) -> None:
    attributes = {"memory.operation": operation}
    if error_code:
        attributes["error.type"] = error_code
    _create_instruments().duration.record(seconds, attributes)


def record_prompt(tokens_by_part: Mapping[str, int]) -> None:
    for part in _ADDED_PARTS:
        _create_instruments().added_tokens.record(tokens_by_part.get(part, 0), {"memory.part": part})


def count_fallback(step: str, code: str) -> None:
    _create_instruments().fallbacks.add(1, {"memory.step": step, "error.type": code})


def watch_backlog(backlog: Backlog) -> None:
    """Report a memory's backlog whenever the SDK collects, for as long as something else refers to `backlog`."""
    _backlogs.add(ref(backlog, _backlogs.discard))
    _create_instruments()


@cache
def _create_instruments() -> _Instruments:
    from opentelemetry import metrics

    meter = metrics.get_meter("langgraph_memory")
    meter.create_observable_gauge("memory.reviews.pending", [_observe_reviews], "{fact}", "Facts that wait for review")
    meter.create_observable_gauge("memory.work.waiting", [_observe_work], "{job}", "Work that is not finished yet")
    return _Instruments(
        duration=meter.create_histogram(
            "memory.operation.duration",
            "s",
            "How long memory's work took",
            explicit_bucket_boundaries_advisory=_SECONDS,
        ),
        added_tokens=meter.create_histogram(
            "memory.prompt.tokens",
            "{token}",
            "Tokens that memory added to a prompt",
            explicit_bucket_boundaries_advisory=_TOKENS,
        ),
        fallbacks=meter.create_counter("memory.fallbacks", "{fallback}", "Steps that failed and took a fallback"),
    )


def _list_backlogs() -> list[Backlog]:
    return [backlog for reference in _backlogs.copy() if (backlog := reference())]


def _observe_reviews(_: "CallbackOptions") -> Iterator["Observation"]:
    from opentelemetry.metrics import Observation

    for backlog in _list_backlogs():
        if (number := backlog.count_pending_reviews()) is not None:
            yield Observation(number, {"memory.location": backlog.location})


def _observe_work(_: "CallbackOptions") -> Iterator["Observation"]:
    from opentelemetry.metrics import Observation

    for backlog in _list_backlogs():
        for kind, number in backlog.count_waiting_work().items():
            yield Observation(number, {"memory.location": backlog.location, "memory.work": kind})
