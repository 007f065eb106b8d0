"""The plot of a thread's prompts."""

from typing import TYPE_CHECKING

from langgraph_memory.context.prompt.status import Status
from langgraph_memory.notebook.support import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    SKY,
    YELLOW,
    label_prompt_axes,
    new_figure,
    require,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From the bottom up: what changes least comes first, so that each part has a steady base.
_COLOURS = {
    "system": "#555555",
    "tools": "#bbbbbb",
    "summaries": ORANGE,
    "profile": YELLOW,
    "notes": GREEN,
    "progress": PINK,
    "recalled": BLUE,
    "messages": SKY,
}


def plot_tokens(status: Status, *, ax: "Axes | None" = None) -> "Figure":
    """Tokens in each model call's prompt, by part, with the trigger and the compactions marked.

    Example:
        `plot_tokens(memory.status("t1"))`. Give `ax` to draw on axes of your own.
    """
    require(status, Status, "memory.status(thread_id)")
    ax = new_figure(9, 3.6).add_subplot() if ax is None else ax
    calls = status.calls
    edges = [number + 0.5 for number in range(len(calls) + 1)]
    totals = [0] * len(calls)
    for part in dict.fromkeys([*_COLOURS, *status.parts]):
        tops = [total + call["parts"].get(part, 0) for total, call in zip(totals, calls, strict=True)]
        if tops != totals:
            ax.stairs(tops, edges, baseline=totals, fill=True, color=_COLOURS.get(part, GREY), lw=0, label=part)
        totals = tops
    triggers = [call["trigger"] for call in calls]
    if calls:
        ax.stairs(triggers, edges, baseline=None, color=RED, linestyle="--", lw=1.3, label="trigger")
        ax.set_xlim(edges[0], edges[-1])
    top = max([status.trigger, *triggers, *totals])
    if compacted := [number for number, call in enumerate(calls, 1) if call["compacted"]]:
        ax.plot(compacted, [top * 1.05] * len(compacted), "v", color=RED, markersize=6, label="compaction")
    label_prompt_axes(ax, top * 1.1)
    if calls:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    figure: Figure = ax.figure.figure
    return figure
