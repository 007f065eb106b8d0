"""The geometry of the chart of a thread's prompts: a step for each model call, stacked by part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# From the bottom up. What changes least comes first, so that each part has a steady base.
_PARTS = ("system", "tools", "summaries", "profile", "notes", "progress", "recalled", "messages")
_HEADROOM = 1.1
_FAR = 4  # A trigger this many times the largest prompt is left out, since it would flatten the chart.


@dataclass(frozen=True, slots=True)
class Chart:
    """Shapes in SVG's terms, where a model call is one unit wide and a token is one unit high.

    Attributes:
        areas: The points of a polygon for each part that has any tokens.
        trigger: The points of the line at which prompts are compacted. It is empty if no prompt came near.
        compactions: The numbers, from 0, of the calls that a compaction preceded.
    """

    width: int
    height: int
    largest: int
    areas: dict[str, str]
    trigger: str
    compactions: list[int]


def draw(calls: Sequence[dict[str, Any]]) -> Chart:
    """`calls` are those of a `Status`."""
    largest = max(sum(call["parts"].values()) for call in calls)
    triggers = [call["trigger"] for call in calls]
    if min(triggers) > largest * _FAR:
        triggers = []
    height = round(max([1, largest, *triggers]) * _HEADROOM)
    areas = {}
    bottoms = [0] * len(calls)
    for part in _PARTS:
        tops = [bottom + call["parts"].get(part, 0) for bottom, call in zip(bottoms, calls, strict=True)]
        if tops != bottoms:
            areas[part] = " ".join([*_trace_steps(tops, height), *reversed(_trace_steps(bottoms, height))])
        bottoms = tops
    compactions = [number for number, call in enumerate(calls) if call["compacted"]]
    return Chart(len(calls), height, largest, areas, " ".join(_trace_steps(triggers, height)), compactions)


def _trace_steps(values: Sequence[int], height: int) -> list[str]:
    return [f"{x},{height - value}" for number, value in enumerate(values) for x in (number, number + 1)]
