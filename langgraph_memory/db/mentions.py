"""Finding the rows whose JSON mentions any of some ids."""

import json
from collections.abc import Collection, Iterator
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
    raw = type_coerce(column, Text)
    wanted = {max(json.dumps(id_).split('"'), key=len) for id_ in ids}
    likely = or_(*(raw.contains(each, autoescape=True) for each in wanted)) if len(wanted) <= _IN_SQL else raw != ""
    for key, text in tx.execute(keys.add_columns(raw).where(likely)):
        if not wanted.isdisjoint(text.split('"')):
            yield key
