"""Compiling each statement once, and converting its parameters and rows.

SQLAlchemy writes the SQL and knows the types. It cannot send several statements in one round trip, so the driver's
own cursors run them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import ColumnDefault, Dialect, Insert, LargeBinary, Row, result_tuple

from langgraph_memory.db.encryption.keyring import Keyring, read_column
from langgraph_memory.db.sql import Json, Str

Params = Mapping[str, Any]
ColumnReader = Callable[[Sequence[Any]], Iterable[Any]]

_compiled: WeakKeyDictionary[Any, dict[tuple[str, ...], "CompiledStatement"]] = WeakKeyDictionary()


class CompiledStatement:
    """A statement's SQL for one database.

    Attributes:
        names: The names of the result's columns. It is None until `describe` has been called.
        is_plain_write: Whether it returns no rows, and has the same SQL for all parameters.
        returns_bytes: Whether the result has a column of bytes.
    """

    def __init__(self, statement: Any, dialect: Dialect, column_keys: Sequence[str], keyring: Keyring | None) -> None:
        # Only a copy is kept, so that the cache forgets a statement, and the values in it, when its caller does.
        statement = statement.execution_options()
        self._columns = list(getattr(statement, "exported_columns", ()))
        if isinstance(statement, Insert) and not self._columns:
            statement = statement.inline()  # or SQLAlchemy would ask for the generated key
        compiled = statement.compile(dialect=dialect, column_keys=list(column_keys))
        self.sql: str = compiled.string
        self._compiled = compiled
        self._dialect = dialect
        self._has_lists = any(bind.expanding for bind in compiled.bind_names)
        self._own_values = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
        for column in compiled.insert_prefetch:
            if not isinstance(column.default, ColumnDefault) or not column.default.is_scalar:
                raise TypeError(f"The default of {column} must be a constant.")
            self._own_values[column.key] = column.default.arg
        self._writers = {
            name: write
            for bind, name in compiled.bind_names.items()
            if (write := bind.type.dialect_impl(dialect).bind_processor(dialect))
        }
        self._keyring = keyring
        self._conversions = [
            (name, conversion.write, bind.expanding or hasattr(bind.type, "item_type"))
            for bind, name in compiled.bind_names.items()
            if keyring and (conversion := keyring.find_conversion(getattr(bind.type, "item_type", bind.type)))
        ]
        self._readers: list[tuple[int, ColumnReader]] = []
        self.names: Sequence[str] | None = None
        writes = statement.is_dml or self.sql.lstrip().startswith(("INSERT", "UPDATE", "DELETE"))
        self.is_plain_write = writes and not self._has_lists and "RETURNING" not in self.sql
        self.returns_bytes = any(isinstance(column.type, LargeBinary) for column in self._columns)

    def bind(self, params: Params) -> tuple[str, list[Any]]:
        """Return the SQL, and its parameters in the driver's order and types."""
        values: Params = {**self._own_values, **params}
        if self._conversions:
            values = {**values, **self._encrypt(values)}
        sql = self.sql
        order = self._compiled.positiontup
        writers = self._writers
        if self._has_lists:  # Each item of an IN list gets a placeholder.
            expanded = self._compiled.construct_expanded_state(values, escape_names=False)
            sql = expanded.statement
            order = expanded.positiontup
            values = expanded.parameters
            writers = {**writers, **expanded.processors}
        return sql, [writers[name](values[name]) if name in writers else values[name] for name in order]

    def _encrypt(self, values: Params) -> dict[str, Any]:
        encrypted: dict[str, Any] = {}
        for name, write, is_list in self._conversions:
            if is_list:
                encrypted[name] = [None if value is None else write(value) for value in values[name]]
            elif values[name] is not None and name not in encrypted:
                encrypted[name] = write(values[name])
        return encrypted

    def describe(self, description: Sequence[Sequence[Any]]) -> None:
        """Learn the result's columns from a cursor's `description`."""
        readers = []
        if self._columns:
            for position, (column, described) in enumerate(zip(self._columns, description, strict=True)):
                if read := self._find_reader(column.type.dialect_impl(self._dialect), described[1]):
                    readers.append((position, read))
                if self._keyring and (conversion := self._keyring.find_conversion(column.type)):
                    readers.append((position, partial(read_column, conversion)))
        self._readers = readers
        self.names = [described[0] for described in description]

    def convert_rows(self, rows: list[Any]) -> list[Any]:
        """Turn the driver's values into those of the columns' types."""
        if not self._readers or not rows:
            return rows
        columns: list[Any] = list(zip(*rows, strict=True))
        for position, read in self._readers:
            columns[position] = read(columns[position])
        return list(zip(*columns, strict=True))

    @cached_property
    def make_row(self) -> Callable[[Iterable[Any]], Row[*tuple[Any, ...]]]:
        """The function that turns a tuple into a `Row`, whose values can be looked up by name or by column."""
        return result_tuple(self.names or (), [(column,) for column in self._columns])

    def _find_reader(self, column_type: Any, type_code: Any) -> ColumnReader | None:
        if isinstance(column_type, Str | Json):
            return column_type.read_column
        if read_value := column_type.result_processor(self._dialect, type_code):
            return partial(map, read_value)
        return None


def compile_statement(statement: Any, dialect: Dialect, params: Params, keyring: Keyring | None) -> CompiledStatement:
    """Compile a statement, unless this very object has been compiled before. So build frequent statements at import."""
    # The parameters of an INSERT or an UPDATE decide which columns it sets.
    column_keys = tuple(params) if statement.is_dml else ()
    key = (dialect.name, *column_keys)
    cache = keyring.compiled if keyring else _compiled
    variants: dict[tuple[str, ...], CompiledStatement] | None = cache.get(statement)
    if variants is None:
        variants = cache[statement] = {}
    if key not in variants:
        variants[key] = CompiledStatement(statement, dialect, column_keys, keyring)
    return variants[key]
