"""A chart parser: finds every run of tokens that a list of rules can build. It knows nothing of dates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

# No phrase is longer, which keeps the work for each token bounded however the text repeats itself.
LONGEST_PHRASE = 24

Builder = Callable[..., Any]
Cell = dict[str, dict[int, Any]]
"""What begins at one token: for each symbol, its value by the index of the token after it."""


@dataclass(slots=True)
class _Step:
    """A node in the tree of the rules' shared beginnings."""

    following: dict[str, dict[bool, "_Step"]] = field(default_factory=dict)
    """By the next symbol, and by whether the builder gets that symbol's value."""
    results: list[tuple[str, Builder]] = field(default_factory=list)


class Grammar:
    """Rules of the form (symbol, pattern, builder).

    A pattern is a row of symbols. `a|b` is either, and `a?` may be absent. The builder gets the values of the symbols
    that are written in capitals, and returns the new value, or None to refuse. The first value for a run is kept,
    and words are tried in the order in which they first begin a rule.
    """

    def __init__(self, rules: Iterable[tuple[str, str, Builder]]) -> None:
        self._root = _Step()
        for symbol, pattern, builder in rules:
            steps = [self._root]
            for element in pattern.split():
                names = element.removesuffix("?").split("|")
                reached = [_add_step(step, name) for step in steps for name in names]
                if element.endswith("?"):
                    reached += steps
                steps = reached
            for step in steps:
                step.results.append((symbol, builder))
        self._ranks = {symbol: rank for rank, symbol in enumerate(self._root.following)}

    def fill_chart(self, chart: list[Cell]) -> None:
        """Add all that the rules build to a chart of words, which ends with an empty cell.

        It works from the right, so everything that can follow a symbol is already known.
        """
        for start in range(len(chart) - 2, -1, -1):
            cell = chart[start]
            if not cell:
                continue
            symbols = sorted(cell.keys() & self._ranks.keys(), key=self._ranks.__getitem__)
            pending = [(symbol, stop, value) for symbol in symbols for stop, value in cell[symbol].items()]
            for symbol, stop, value in pending:
                if symbol not in self._root.following:
                    continue
                built: list[tuple[str, int, Any]] = []
                _follow_symbol(self._root.following[symbol], value, (), stop, chart, built)
                for new_symbol, new_stop, new_value in built:
                    if new_stop - start <= LONGEST_PHRASE and new_stop not in cell.get(new_symbol, ()):
                        cell.setdefault(new_symbol, {})[new_stop] = new_value
                        pending.append((new_symbol, new_stop, new_value))


def _add_step(step: _Step, name: str) -> _Step:
    return step.following.setdefault(name.lower(), {}).setdefault(name.isupper(), _Step())


def _follow_symbol(
    steps: dict[bool, _Step],
    value: Any,
    earlier_values: tuple[Any, ...],
    position: int,
    chart: list[Cell],
    built: list[tuple[str, int, Any]],
) -> None:
    for is_passed, step in steps.items():
        values = earlier_values
        if is_passed:
            values = (*earlier_values, value)
        for symbol, builder in step.results:
            result = builder(*values)
            if result is not None:
                built.append((symbol, position, result))
        if not step.following:
            continue
        # What was built comes before plain words: "in [the last year]", not "in the [last year]".
        for symbol, runs in reversed(chart[position].items()):
            if symbol in step.following:
                for stop, next_value in runs.items():
                    _follow_symbol(step.following[symbol], next_value, values, stop, chart, built)
