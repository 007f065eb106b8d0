"""Finding the rows whose JSON mentions any of some ids."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, or_, type_coerce

from langgraph_memory.db.transaction import Tx

_IN_SQL = 32  # For more ids than this, splitting each row's JSON once is quicker than a LIKE for each id.


def mentioning(tx: Tx, keys: Select[Any], column: ColumnElement[Any], ids: Collection[str]) -> Iterator[Any]:
    """Of the rows whose key `keys` selects, give the key of each that has one of `ids` as a string in `column`.

    An id with a quotation mark in it may also match rows that hold only a part of it.
    """
    if not ids:
        return
    wanted = {max(json.dumps(id_).split('"'), key=len) for id_ in ids}
    found: Iterable[Sequence[Any]]
    if is_opaque(tx, column):
        found = ((key, json.dumps(value)) for key, value in tx.execute(keys.add_columns(column)))
    else:
        raw = type_coerce(column, Text)
        likely = or_(*(raw.contains(id_, autoescape=True) for id_ in wanted)) if len(wanted) <= _IN_SQL else raw != ""
        found = tx.execute(keys.add_columns(raw).where(likely))
    for key, text in found:
        if not wanted.isdisjoint(text.split('"')):
            yield key


def is_opaque(tx: Tx, column: ColumnElement[Any]) -> bool:
    """Whether a column is encrypted, so that SQL cannot look inside its values."""
    return tx.keyring is not None and tx.keyring.find_conversion(column.type) is not None
