"""Checks on what callers pass. Messages name the argument and never quote a text."""

import math
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime
from typing import Any

from langgraph_memory.dates.clock import offset_of
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts.values import Fact, Scalar, Source, to_micros
from langgraph_memory.ids import check_id

MAX_TEXT = 32_000
MAX_KEY = 64_000
MAX_METADATA_KEYS = 64
MAX_METADATA_CHARS = 16_000
MAX_LIMIT = 10_000


def text(value: object, what: str = "text") -> str:
    if not isinstance(value, str):
        raise InvalidInputError("invalid_text", f"The {what} must be a string; got {type(value).__name__}.")
    if len(value) > MAX_TEXT:
        raise InvalidInputError(
            "text_too_long", f"The {what} has {len(value):,} characters, and the limit is {MAX_TEXT:,}. Split it."
        )
    if not value.strip():
        raise InvalidInputError("empty_text", f"The {what} is empty. Give some words.")
    return value


def key(value: object) -> str | None:
    if isinstance(value, str) and 0 < len(value) <= MAX_KEY:
        return value
    return name(value, "key")


def name(value: object, what: str) -> str | None:
    return None if value is None else check_id(value, what)


def several(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def fact_id(value: object) -> str:
    return value.id if isinstance(value, Fact) else check_id(value, "fact id")


def revision_of(value: object) -> str:
    """A source's revision. It may have any length, because a captured turn's is its message's id."""
    return value if isinstance(value, str) and value else check_id(value, "source's revision")


def source(value: object) -> Source | None:
    if isinstance(value, Source):
        revision = "" if value.revision in ("", None) else revision_of(value.revision)
        return Source(check_id(value.id, "source id"), revision)
    return None if value is None else Source(check_id(value, "source id"))


def choice(value: object, allowed: Collection[str], what: str) -> Any:
    if not isinstance(value, str) or value not in allowed:
        raise InvalidInputError(f"invalid_{what}", f"The {what} must be one of: {', '.join(allowed)}.")
    return value


def count(value: object, what: str, most: int = MAX_LIMIT) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise InvalidInputError(f"invalid_{what}", f"`{what}` must be a whole number from 1 to {most:,}.")
    return value


def version(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise InvalidInputError("invalid_version", "`version` must be the fact's current version, a whole number.")
    return value


def cursor(value: object) -> int:
    if value is None:
        return 0
    if not (isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 18):
        raise InvalidInputError("invalid_cursor", "`after` must be the `next` of an earlier page.")
    return int(value)


def moment(value: object, what: str) -> int | None:
    """Microseconds for a datetime, a date or an ISO string. One without a zone is taken as UTC."""
    if value is None:
        return None
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return to_micros(value.astimezone(UTC) if value.utcoffset() is not None else value.replace(tzinfo=UTC))
        if isinstance(value, date):
            return to_micros(datetime(value.year, value.month, value.day, tzinfo=UTC))
    except (ValueError, OverflowError):
        pass
    raise InvalidInputError("invalid_time", f"`{what}` must be a datetime, a date or an ISO 8601 string.")


def utc_offset(value: object) -> int | None:
    """The offset, in seconds, of a time that `moment` has accepted."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return offset_of(value)
    return None if value is None else 0


def expiry(expires_at: int | None, start: int | None, what: str = "`valid_from`") -> int | None:
    if start is not None and expires_at is not None and expires_at <= start:
        raise InvalidInputError("invalid_time", f"`expires_at` must be later than {what}.")
    return expires_at


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInputError(f"invalid_{what}", f"`{what}` must be True or False.")
    return value


def is_scalar(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str) or (isinstance(value, int) and value.bit_length() <= 64)


def metadata(value: object) -> dict[str, Scalar]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or len(value) > MAX_METADATA_KEYS:
        raise InvalidInputError("invalid_metadata", f"Metadata must be a dict of at most {MAX_METADATA_KEYS} keys.")
    if not all(isinstance(each, str) and is_scalar(item) for each, item in value.items()):
        raise InvalidInputError(
            "invalid_metadata",
            "Metadata must be flat: string keys, and strings, finite numbers, booleans or None as values.",
        )
    if sum(len(each) + len(str(item)) for each, item in value.items()) > MAX_METADATA_CHARS:
        raise InvalidInputError("invalid_metadata", f"Metadata may hold {MAX_METADATA_CHARS:,} characters. Shorten it.")
    return dict(value)


def filters(value: object) -> dict[str, list[Scalar]]:
    """For each metadata key, the values of which a fact must have one."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        found = {
            each: list(item) if isinstance(item, list | tuple | set | frozenset) else [item]
            for each, item in value.items()
        }
        if all(isinstance(each, str) and all(map(is_scalar, items)) for each, items in found.items()):
            return found
    raise InvalidInputError("invalid_filter", 'A filter maps metadata keys to a value or a list: {"kind": ["a", "b"]}.')


def passes(held: Mapping[str, Scalar], wanted: Mapping[str, list[Scalar]]) -> bool:
    # True == 1 in Python, but not in a filter.
    return all(
        each in held
        and any(item == held[each] and isinstance(item, bool) == isinstance(held[each], bool) for item in items)
        for each, items in wanted.items()
    )


def receipts(values: object) -> list[tuple[str, int]]:
    """The id and version of each receipt, fact or hit."""
    try:
        given = [getattr(value, "receipt", value) for value in values]  # type: ignore[attr-defined]
        found = [(each["id"], each["version"]) for each in given]
        if all(isinstance(id_, str) and isinstance(number, int) for id_, number in found):
            return found
    except (TypeError, KeyError):
        pass
    raise InvalidInputError("invalid_receipt", 'Give a list of receipts, each like {"id": "...", "version": 1}.')
