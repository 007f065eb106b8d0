"""What an item is found by: the texts of its indexed fields, as hashed words and as vectors."""

import math
import secrets
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from langgraph.store.base import get_text_at_path

from langgraph_memory.background import report
from langgraph_memory.budgets import Payer
from langgraph_memory.db import batches, keywords
from langgraph_memory.index import Embedder, Vector
from langgraph_memory.index.embedder import RefusedTexts

WHOLE = "$"
KEYWORD_CHARS = 200_000  # of one item
EMBEDDED_CHARS = 4_000  # of one text
EMBEDDED_TEXTS = 100  # of one item
_TEXTS_A_CALL = 128


class Embedded(NamedTuple):
    """An item's vectors as they are stored, and the `tag` of the embedder that made them."""

    embedder: str
    vectors: bytes


def texts_of(value: dict[str, Any], fields: Sequence[str]) -> list[str]:
    """The distinct texts at these paths. The whole value is read as `name: text` lines, without JSON's escapes."""
    found = (["\n".join(_lines(value))] if path in (WHOLE, "") else get_text_at_path(value, path) for path in fields)
    return list(dict.fromkeys(text for texts in found for text in texts))


def _lines(value: Any, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from [label] * bool(label)
        for name, each in value.items():
            yield from _lines(each, f"{name}: ")
    elif isinstance(value, list):
        for position, each in enumerate(value):
            yield from _lines(each, "" if position else label)
    elif value is not None:
        yield f"{label}{value}"


def short(terms: Iterable[int]) -> list[int]:
    """Terms cut to the 32 bits that are stored."""
    return [term & 0xFFFFFFFF for term in terms]


def terms_of(texts: Sequence[str]) -> bytes:
    terms = short(map(keywords.term, keywords.words("\n".join(texts)[:KEYWORD_CHARS])))
    return struct.pack(f"<{len(terms)}I", *terms)


def new_stamp() -> int:
    """A number that is small enough for SQLite to add up a hundred million of them."""
    return secrets.randbits(36)


def tag(embedder: Embedder, vector: Vector) -> str:
    """Vectors can be compared if their tags are equal."""
    return f"{embedder.signature}:{len(vector)}"


def unit(vector: Vector) -> Vector:
    length = math.hypot(*vector) or 1
    return [each / length for each in vector]


def embed(embedder: Embedder, texts_by_item: Sequence[Sequence[str]], payer: Payer) -> list[Embedded]:
    """Embed each item's texts, of which it has one or more, in few calls."""
    # Some providers refuse an empty text.
    cut = [[text[:EMBEDDED_CHARS].strip() or "-" for text in texts[:EMBEDDED_TEXTS]] for texts in texts_by_item]
    made: dict[str, Embedded] = {}
    for batch in batches(dict.fromkeys(text for texts in cut for text in texts), _TEXTS_A_CALL):
        for text, vector in zip(batch, _vectors(embedder, batch, payer), strict=True):
            made[text] = Embedded(tag(embedder, vector), struct.pack(f"<{len(vector)}e", *unit(vector)))
    return [Embedded(made[texts[0]].embedder, b"".join(made[text].vectors for text in texts)) for texts in cut]


def _vectors(embedder: Embedder, texts: list[str], payer: Payer) -> list[Vector]:
    """A text that the embedder refuses gets a vector of zeros, so that it is not sent again at every search."""
    try:
        return embedder.embed(texts, payer)
    except RefusedTexts as error:
        report("store", error, "Those texts are found by keyword alone.")
        sample = next(iter(error.vectors.values()), None) or embedder.embed(["Hello"], payer)[0]
        return [error.vectors.get(text) or [0.0] * len(sample) for text in texts]
