"""Hashes and checks for identifiers."""

import hashlib
import json
from uuid import UUID

from langgraph_memory.errors import InvalidInputError

MAX_ID_CHARS = 256


def digest(*parts: object) -> str:
    """32 hex digits that stand for JSON-able `parts`. Stored keys are made of this, so it must never change."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def digest64(data: bytes) -> int:
    """A hash that fits a signed 64-bit column. Stored too."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def check_id(value: object, what: str) -> str:
    """Return `value` as a string id. Integers and UUIDs stand for their text."""
    if isinstance(value, int | UUID) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str) or not 0 < len(value) <= MAX_ID_CHARS:
        got = f"{len(value):,} characters" if isinstance(value, str) else type(value).__name__
        raise InvalidInputError(
            "invalid_id", f"The {what} must be a string of 1 to {MAX_ID_CHARS} characters; got {got}."
        )
    return value
