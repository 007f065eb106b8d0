"""Several results side by side, as a table and as a plot."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

from langgraph_memory.display.markup import printable
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.evaluation import views
from langgraph_memory.evaluation.results import Recall, Replay
from langgraph_memory.notebook.support import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, label_prompt_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY
# Each panel of bars: its title, the attribute that it shows, and how a number is written.
_REPLAY_BARS = (
    ("tokens in all prompts", "tokens", "{:,.0f}"),
    ("cached share", "cached_share", "{:.0%}"),
    ("compactions", "compactions", "{:,.0f}"),
)
_RECALL_BARS = (("evidence in the prompt", "evidence_share", "{:.0%}"), ("mean tokens added", "mean_tokens", "{:,.0f}"))


@dataclass(frozen=True, slots=True)
class Comparison:
    """Results of one kind. It displays as a table with a row for each."""

    results: Sequence[Replay | Recall]

    _repr_html_ = views.comparison

    def plot(self) -> "Figure":
        """Draw a bar for each result and, for replays, the size of each prompt. This needs the `notebook` extra."""
        replays = [each for each in self.results if isinstance(each, Replay)]
        panels = _REPLAY_BARS if replays else _RECALL_BARS
        titles = [title for title, _, _ in panels]
        heights = [0.7 + 0.5 * len(self.results), *([2.8] if replays else [])]
        figure = new_figure(9, sum(heights))
        grid: Any = [titles, ["prompts"] * len(titles)][: len(heights)]
        axes = figure.subplot_mosaic(grid, height_ratios=heights)
        for title, attribute, form in panels:
            _bars(axes[title], title, [getattr(each, attribute) for each in self.results], form)
        names = [textwrap.fill(printable(each.name), 32, max_lines=3) for each in self.results]
        axes[titles[0]].set_yticks(range(len(names)), names, parse_math=False)
        if replays:
            _prompts(axes["prompts"], replays)
        return figure


def compare(*results: Replay | Recall) -> Comparison:
    """Put results of `replay`, or results of `recall`, side by side.

    Example:
        `compare(replay(chats, window=8_000), replay(chats, window=32_000)).plot()`
    """
    if {type(each) for each in results} not in ({Replay}, {Recall}):
        given = ", ".join(type(each).__name__ for each in results) or "nothing"
        raise InvalidInputError(
            "invalid_argument", f"Pass results of replay, or results of recall, each as an argument; got {given}."
        )
    return Comparison(results)


def _bars(ax: "Axes", title: str, values: list[float], form: str) -> None:
    ax.bar_label(ax.barh(range(len(values)), values, height=0.6, color=_COLOURS), fmt=form, padding=3)
    ax.set(xticks=[], yticks=[], xlim=(0, (max(values) or 1) * 1.35), ylim=(len(values) - 0.5, -0.5))
    ax.set_title(title, loc="left", fontsize="medium")
    ax.spines[["top", "right", "bottom"]].set_visible(False)


def _prompts(ax: "Axes", replays: list[Replay]) -> None:
    for result, colour in zip(replays, cycle(_COLOURS)):
        first = 1
        for each in result.conversations:  # A line for each, so that a new conversation does not look like a cut.
            sizes = [call.tokens for call in each.calls]
            ax.plot(range(first, first + len(sizes)), sizes, ".-", color=colour, markersize=3)
            first += len(sizes)
    label_prompt_axes(ax)
