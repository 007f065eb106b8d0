"""The limits on items, and the checks of each operation's arguments."""

import json
from collections.abc import Mapping
from typing import Any

from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    Op,
    PutOp,
    SearchOp,
    validate_op_namespace,
)

from langgraph_memory.db.sql import stored_size
from langgraph_memory.errors import InvalidInputError

MAX_VALUE_BYTES = 16_000_000
MAX_DEPTH = 100
MAX_NAMESPACE_BYTES = 2_000  # Postgres refuses an index entry that is much longer
MAX_KEY_CHARS = 4_096
MAX_TTL_MINUTES = 1_000 * 366 * 24 * 60


def check(op: Op) -> None:
    """Check all of an operation but its value and its filter, which `encoded` checks."""
    if not isinstance(op, GetOp | PutOp | SearchOp | ListNamespacesOp):
        raise InvalidInputError("invalid_option", f"A batch holds store operations; got {type(op).__name__}.")
    if isinstance(op, ListNamespacesOp):
        _check_counts(limit=op.limit, offset=op.offset, max_depth=op.max_depth or 0)
        if any(each.match_type not in ("prefix", "suffix") for each in op.match_conditions or ()):
            raise InvalidInputError("invalid_option", 'A match type must be "prefix" or "suffix".')
    for namespace in [each.path for each in op.match_conditions or ()] if isinstance(op, ListNamespacesOp) else [op[0]]:
        if not isinstance(namespace, tuple | list):  # a string would be taken for one label a letter
            kind = type(namespace).__name__
            raise InvalidNamespaceError(f'A namespace must be a tuple such as ("memories",); got {kind}.')
    validate_op_namespace(op)
    if isinstance(op, SearchOp):
        _check_counts(limit=op.limit, offset=op.offset)
        if not isinstance(op.query, str | None):
            raise InvalidInputError("invalid_option", f"The query must be a string; got {type(op.query).__name__}.")
    elif isinstance(op, PutOp) and op.value is not None:
        _check_put(op)


def _check_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < 0:
            raise InvalidInputError("invalid_option", f"{name} must be a whole number, 0 or more.")


def _check_put(op: PutOp) -> None:
    if not op.namespace:
        raise InvalidNamespaceError("Namespace cannot be empty.")
    if stored_size(".".join(op.namespace)) > MAX_NAMESPACE_BYTES:
        raise InvalidInputError("invalid_item", f"A namespace may have {MAX_NAMESPACE_BYTES:,} bytes at most.")
    if len(str(op.key)) > MAX_KEY_CHARS:
        raise InvalidInputError("invalid_item", f"A key may have {MAX_KEY_CHARS:,} characters at most.")
    paths = isinstance(op.index, list | tuple) and all(isinstance(path, str) for path in op.index)
    if not (paths or op.index is None or op.index is False):
        raise InvalidInputError("invalid_option", 'index must be None, False, or a list of paths such as ["text"].')
    if op.ttl is not None and not (isinstance(op.ttl, int | float) and abs(op.ttl) <= MAX_TTL_MINUTES):
        raise InvalidInputError("invalid_option", "ttl must be None, or a number of minutes up to 1,000 years.")


def encoded(value: object, what: str = "value") -> tuple[str, dict[str, Any]]:
    """A value or a filter as JSON text, and as that text reads back: tuples are then lists, and keys are strings."""
    if not isinstance(value, Mapping):
        raise InvalidInputError("invalid_item", f"The {what} must be a dict; got {type(value).__name__}.")
    too_deep = InvalidInputError("invalid_item", f"The {what} may be nested {MAX_DEPTH} levels deep at most.")
    try:
        text = json.dumps(dict(value), separators=(",", ":"), allow_nan=False)
        if len(text) <= MAX_VALUE_BYTES:
            plain = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except (TypeError, ValueError) as error:
        raise InvalidInputError("invalid_item", f"The {what} must be plain JSON data ({error}).") from None
    if len(text) > MAX_VALUE_BYTES:
        raise InvalidInputError(
            "invalid_item", f"The {what} has {len(text):,} bytes as JSON, and the limit is {MAX_VALUE_BYTES:,}."
        )
    level = [plain]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [part for parts in inside for part in parts if isinstance(part, dict | list)]):
            return text, plain
    raise too_deep
