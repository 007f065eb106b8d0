"""The plot of where a fact came from, what became of it, and what it is linked to."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langgraph_memory.display.markup import printable
from langgraph_memory.errors import no_such_fact
from langgraph_memory.facts import Change, Fact, Facts, Link
from langgraph_memory.insight.paging import every
from langgraph_memory.notebook.support import BLUE, GREEN, GREY, ORANGE, load, new_figure, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_KIN, _MOST_VERSIONS, _MOST_LINKS = 3, 5, 6
_WIDTH, _HEIGHT, _ROW, _LINKS_AT, _MARGIN = 3.7, 0.72, 1.02, 5.5, 0.5  # inches, as are the axes' units
_COLOURS = {"active": GREEN, "pending": ORANGE}
# Matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACKS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "PingFang SC", "Arial Unicode MS")


@dataclass(frozen=True, slots=True)
class _Box:
    heading: str
    text: str
    state: str


def plot_lineage(facts: Facts, fact: Fact | str) -> "Figure":
    """A fact's versions, between the facts that it displaced and those that displaced it, and beside them its links.

    Example:
        `plot_lineage(memory.facts("u1"), fact)`
    """
    require(facts, Facts, "memory.facts(user)")
    id_ = fact.id if isinstance(fact, Fact) else fact
    if not (changes := facts.history(id_)):
        raise no_such_fact(id_)
    displaced = defaultdict(list)
    for other in every(facts.list, state="disabled"):
        for successor in other.superseded_by:
            displaced[successor].append(other)
    now = facts.get(id_)

    def successors(each: Fact | None) -> Iterable[Fact]:
        return filter(None, map(facts.get, each.superseded_by if each else ()))

    later, more_later = _nearest(successors(now), successors, {id_})
    earlier, more_earlier = _nearest(displaced[id_], lambda each: displaced[each.id], {id_, *later})
    versions = changes if len(changes) <= _MOST_VERSIONS else [changes[0], *changes[1 - _MOST_VERSIONS :]]
    links = facts.links(id_, limit=_MOST_LINKS)

    boxes = [*map(_of_fact, reversed(earlier.values())), *map(_of_change, versions), *map(_of_fact, later.values())]
    first, last = len(earlier), len(earlier) + len(versions) - 1
    link_row = max(last - len(links) // 2, 0)
    canvas = _Canvas(max(len(boxes), link_row + len(links)), wide=bool(links))
    for row, box in enumerate(boxes):
        canvas.box(0, row, box, own=first <= row <= last)
    for row, change in enumerate(versions[1:], first):
        skipped = change.version - versions[row - first].version - 1
        canvas.descent(row, row + 1, change.action.replace("_", " ") + f", after {skipped:,} not shown" * bool(skipped))
    rows = {key: row for row, key in enumerate([*reversed(earlier), *[id_] * len(versions), *later])}
    for each in filter(None, [*earlier.values(), now, *later.values()]):
        for successor in each.superseded_by:
            stop, mutual = first if successor == id_ else rows.get(successor), each.reason == "conflict"
            if stop is not None and (not mutual or stop > rows[each.id]):
                canvas.descent(rows[each.id], stop, "conflicts with" if mutual else "superseded by")
    for row, link in enumerate(links, link_row):
        outward = link.from_id == id_
        other_fact = facts.get(link.to_id if outward else link.from_id)
        canvas.box(_LINKS_AT, row, _of_fact(other_fact) if other_fact else _Box("deleted", "", "deleted"))
        canvas.link(last, row, link, outward)
    left_out = {"earlier facts": more_earlier, "later facts": more_later, "links": links.next}
    if names := [name for name, more in left_out.items() if more]:
        canvas.footnote(f"Not shown: further {', '.join(names)}")
    return canvas.figure


def _nearest(
    start: Iterable[Fact], step: Callable[[Fact], Iterable[Fact]], without: set[str]
) -> tuple[dict[str, Fact], bool]:
    """The first facts of a breadth-first walk, and whether there are more."""
    found: dict[str, Fact] = {}
    queue = list(start)
    for each in queue:
        if each.id not in without and each.id not in found:
            if len(found) == _MOST_KIN:
                return found, True
            found[each.id] = each
            queue += step(each)
    return found, False


def _of_fact(fact: Fact) -> _Box:
    return _Box(_heading(f"from {fact.valid_from.date()}", fact), fact.text, fact.state)


def _of_change(change: Change) -> _Box:
    return _Box(_heading(f"version {change.version}", change), change.text, change.state)


def _heading(lead: str, value: Fact | Change) -> str:
    return " · ".join(filter(None, (lead, value.reason or value.state, value.source.id if value.source else None)))


class _Canvas:
    """Rows of boxes, from the top down."""

    def __init__(self, rows: int, *, wide: bool) -> None:
        right, self._bottom = _WIDTH + _LINKS_AT * wide + 0.15, rows * _ROW
        self.figure = new_figure(right + _MARGIN, self._bottom + 0.15)
        self._ax: Axes = self.figure.add_axes((0, 0, 1, 1), xlim=(-_MARGIN, right), ylim=(self._bottom, -0.15))
        self.figure.set_layout_engine("none")
        self._ax.set_axis_off()
        self._patches = load("matplotlib.patches")
        fonts = load("matplotlib.font_manager")
        installed = [name for name in _FALLBACKS if name in fonts.get_font_names()]
        self._families = [*load("matplotlib").rcParams["font.family"], *installed]
        self._fonts = [fonts.get_font(fonts.findfont(fonts.FontProperties(family=[name]))) for name in self._families]

    def box(self, left: float, row: int, box: _Box, *, own: bool = False) -> None:
        colour, top = _COLOURS.get(box.state, GREY), row * _ROW
        style = {"facecolor": (colour, 0.13), "edgecolor": BLUE if own else colour, "lw": 1.8 if own else 0.8}
        self._ax.add_patch(
            self._patches.FancyBboxPatch((left, top), _WIDTH, _HEIGHT, "round,pad=0,rounding_size=0.07", **style)
        )
        self._text(left + 0.1, top + 0.15, box.heading, 8, alpha=0.75)
        self._text(left + 0.1, top + 0.46, box.text, 9.5, lines=2)

    def descent(self, start: int, stop: int, label: str) -> None:
        if stop == start + 1:
            self._arrow((0.5, start * _ROW + _HEIGHT), (0.5, stop * _ROW))
            self._text(0.62, (start * _ROW + _HEIGHT + stop * _ROW) / 2, label, 8)
        else:  # curve around the boxes in between
            bend = f"arc3,rad={0.7 / ((stop - start) * _ROW):.3f}"
            self._arrow((0, start * _ROW + _HEIGHT / 2), (0, stop * _ROW + _HEIGHT / 2), connectionstyle=bend)

    def link(self, start: int, stop: int, link: Link, outward: bool) -> None:
        line, level, fork = "-" if link.holds else ":", stop * _ROW + _HEIGHT / 2, _WIDTH + 0.4
        path = [(_WIDTH, start * _ROW + _HEIGHT / 2 + (stop - start) * 0.1), (fork, level), (_LINKS_AT, level)]
        tail, bend, head = path if outward else reversed(path)
        self._ax.plot(*zip(tail, bend, strict=True), color=GREY, lw=1.1, linestyle=line)
        self._arrow(bend, head, linestyle=line)
        middle = (fork + _LINKS_AT) / 2
        self._text(middle, level - 0.13, link.relation, 8.5, room=_LINKS_AT - fork - 0.15, ha="center")
        if not link.holds:
            self._text(middle, level + 0.14, "no longer holds", 8, ha="center", alpha=0.75)

    def footnote(self, text: str) -> None:
        self._text(0, self._bottom - 0.13, text, 8, alpha=0.75)

    def _arrow(self, start: tuple[float, float], stop: tuple[float, float], **style: Any) -> None:
        style |= {"arrowstyle": "-|>", "mutation_scale": 11, "color": GREY, "lw": 1.1, "shrinkA": 0, "shrinkB": 0}
        self._ax.add_patch(self._patches.FancyArrowPatch(start, stop, **style))

    def _text(
        self, x: float, y: float, text: str, size: float, *, room: float = _WIDTH - 0.2, lines: int = 1, **style: Any
    ) -> None:
        """Wrap and cut text to `room` inches. A character that no font has is replaced, or Matplotlib would warn."""
        letters = " ".join(printable(text[:400]).split())
        text = "".join(char if any(font.get_char_index(ord(char)) for font in self._fonts) else "?" for char in letters)
        style |= {"size": size, "va": "center", "family": self._families, "parse_math": False, "usetex": False}
        drawn, columns = self._ax.text(x, y, "", **style), int(room * 150 / size)
        while True:
            wrapped = textwrap.wrap(text, columns) if lines > 1 else [text[:columns], text[columns:]]
            drawn.set_text("\n".join(wrapped[:lines]) + "…" * any(wrapped[lines:]))
            if columns == 1 or drawn.get_window_extent().width <= room * self.figure.dpi:
                return
            columns = columns * 9 // 10
