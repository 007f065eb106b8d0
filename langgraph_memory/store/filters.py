"""The filters of `search`. They mean what they do in LangGraph's `PostgresStore`, but numbers compare as numbers."""

import json
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.store.checks import encoded

Test = Callable[[Any], bool]
_MISSING = object()
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class Filter:
    """A checked filter.

    Attributes:
        accepts: Whether a value passes.
        needles: Texts that the JSON of every passing value holds, so that the database can skip most other rows.
    """

    def __init__(self, conditions: Mapping[str, Any] | None) -> None:
        plain = {} if conditions is None else encoded(conditions, "filter")[1]
        self.is_empty = not plain
        self.accepts = _all_of([_field(name, wanted) for name, wanted in plain.items()])
        exact = [{name: wanted} for name, wanted in plain.items() if isinstance(wanted, str | bool)]
        self.needles = [json.dumps(pair, separators=(",", ":"))[1:-1][:200] for pair in exact[:8]]


def _all_of(tests: list[Test]) -> Test:
    return lambda value: all(test(value) for test in tests)


def _field(name: str, wanted: Any) -> Test:
    if isinstance(wanted, dict):
        test = _all_of([(_operator if key.startswith("$") else _field)(key, each) for key, each in wanted.items()])
    else:
        test = _operator("$eq", wanted)
    return lambda value: isinstance(value, dict) and test(value.get(name, _MISSING))


def _operator(name: str, wanted: Any) -> Test:
    if name in ("$eq", "$ne"):
        return lambda value: value is not _MISSING and _same(value, wanted) == (name == "$eq")
    if name not in _ORDERS:
        raise InvalidInputError(
            "invalid_option", f"Unsupported operator: {name[:40]!r}. A filter has $eq, $ne, $gt, $gte, $lt and $lte."
        )
    return lambda value: value is not _MISSING and value is not None and _ORDERS[name](*_comparable(value, wanted))


def _same(left: Any, right: Any) -> bool:
    """Equality as in JSON, where `true` is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(each, right[key]) for key, each in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _comparable(value: Any, wanted: Any) -> tuple[Any, Any]:
    """Both as numbers if one is a number and the other can be read as one; otherwise both as text."""
    kinds = {type(value), type(wanted)}
    if kinds <= {int, float, str} and kinds != {str}:
        with suppress(ValueError):
            left, right = (float(each) if isinstance(each, str) else each for each in (value, wanted))
            return left, right
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), str(wanted)
