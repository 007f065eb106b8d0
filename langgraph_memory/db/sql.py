"""Column types and statements that mean the same on SQLite and Postgres."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Dialect,
    Integer,
    LargeBinary,
    Table,
    Text,
    TextClause,
    TypeDecorator,
    bindparam,
    func,
    literal_column,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import TypeEngine

T = TypeVar("T")

_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")
_ENCODE, _DECODE = json.JSONEncoder(separators=(",", ":")).encode, json.JSONDecoder().raw_decode

Serial = BigInteger().with_variant(Integer(), "sqlite")
"""A generated primary key. Give its table `sqlite_autoincrement=True` if a deleted key must not come back."""


class Str(TypeDecorator[str]):
    """Any Python string, ordered by code point. NUL and lone surrogates, which the drivers refuse, are escaped."""

    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[str]:
        return Text(collation="C") if dialect.name == "postgresql" else Text()

    # These give plain functions, since SQLAlchemy's wrappers would double the cost of each value.
    def bind_processor(self, dialect: Dialect) -> Callable[[str | None], str | None]:
        return _escaped

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[str | None], str | None]:
        return _unescaped

    def read_column(self, values: Sequence[str | None]) -> Iterable[str | None]:
        return map(_unescaped, values) if "\uffff" in "".join(filter(None, values)) else values


class LongKey(Str):
    """A `Str` in an index or a primary key that may be too long for Postgres's index. See postgres/long_keys.py.

    Its index serves `==` and `in_`, but no range, no order, and no SQL that is written as text.
    """

    cache_ok = True


def list_index_keys(columns: Iterable[Column[Any]]) -> str:
    """Write the keys of a Postgres index on these columns."""
    keys = []
    for column in columns:
        quoted = f'"{column.name}"'
        keys.append(f"lgm_key({quoted})" if isinstance(column.type, LongKey) else quoted)
    return ", ".join(keys)


def stored_size(value: str) -> int:
    """The bytes that a `Str` column takes for this value."""
    return len((_escaped(value) or "").encode())


def _escaped(value: str | None) -> str | None:
    if value is None or (value.isascii() and "\0" not in value):
        return value
    return _UNSTORABLE.sub(lambda match: f"\uffff{ord(match[0]):04x}", value)


def _unescaped(value: str | None) -> str | None:
    if value is None or "\uffff" not in value:
        return value
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)


class Json(TypeDecorator[Any]):
    """Plain data as ASCII JSON text."""

    impl = Text
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str | None]:
        return lambda value: None if value is None else _ENCODE(value)

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[str | None], Any]:
        return lambda value: None if value is None else _DECODE(value)[0]

    def read_column(self, values: Sequence[str | None]) -> Any:
        return _DECODE(f"[{','.join([value or 'null' for value in values])}]")[0]


# In an encrypted database, a *sealed* column goes through the application's cipher, and SQL can do nothing with it.
# A *keyed* one always stores a value alike, so SQL can test it for equality. In any other, each is as its base type.
class SealedStr(Str):
    cache_ok = True


class SealedJson(Json):
    cache_ok = True


class SealedText(Text):
    pass


class SealedBytes(LargeBinary):
    pass


class KeyedStr(Str):
    cache_ok = True


class KeyedInt(BigInteger):
    pass


class Upsert(TextClause):
    """An upsert as SQLite takes it. On Postgres, a key with a `LongKey` is named in other terms."""

    inherit_cache = False
    on_postgres: TextClause


@compiles(Upsert, "postgresql")
def _compile_upsert(statement: Upsert, compiler: Any, **options: Any) -> Any:
    return compiler.process(statement.on_postgres, **options)


def upsert(
    table: Table, *, replace: Sequence[str] = (), add: Sequence[str] = (), omit: Sequence[str] = ()
) -> TextClause:
    """An insert of every column but `omit`. Build it once, at import.

    On a clash of primary keys the `replace` columns take the new values and the `add` columns are increased by
    them. With neither, a clash on any unique key leaves the old row.
    """
    columns = [column for column in table.c if column.name not in omit]
    changes = [f'"{name}" = excluded."{name}"' for name in replace]
    changes += [f'"{name}" = {table.name}."{name}" + excluded."{name}"' for name in add]
    names = ", ".join(f'"{column.name}"' for column in columns)
    values = ", ".join(f":{column.name}" for column in columns)
    params = [bindparam(column.name, type_=column.type) for column in columns]

    def write_sql(key: str) -> str:
        action = f"({key}) DO UPDATE SET {', '.join(changes)}" if changes else "DO NOTHING"
        return f"INSERT INTO {table.name} ({names}) VALUES ({values}) ON CONFLICT {action}"

    statement = Upsert(write_sql(", ".join(f'"{column.name}"' for column in table.primary_key))).bindparams(*params)
    statement.on_postgres = text(write_sql(list_index_keys(table.primary_key))).bindparams(*params)
    return statement


def pack_rows(*fields: ColumnElement[Any]) -> ColumnElement[bytes]:
    """On Postgres, join these binary fields of all rows into one value, which is much quicker to read than rows."""
    record = functools.reduce(lambda joined, field: joined.concat(field), fields)
    return func.string_agg(record, literal_column("''"), type_=LargeBinary)


def array_of(numbers: Iterable[int | None]) -> str:
    """Write whole numbers as a Postgres array. The driver's own way to send a list is many times slower."""
    return "{" + ",".join(["NULL" if number is None else f"{number:d}" for number in numbers]) + "}"


def array_of_texts(texts: Iterable[str | None]) -> str:
    """Write the values of a `Str` column as a Postgres array. It is sent as a parameter, never as SQL."""
    stored = map(_escaped, texts)
    quoted = ["NULL" if each is None else '"' + each.replace("\\", "\\\\").replace('"', '\\"') + '"' for each in stored]
    return "{" + ",".join(quoted) + "}"


def batches(items: Iterable[T], size: int = 2_000) -> Iterator[list[T]]:
    """Split `items` so that an IN list stays within both databases' limits on parameters."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
