"""Running frequent statements directly on the driver's cursor, where SQLAlchemy would cost more than the database."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Dialect, Select, TextClause
from sqlalchemy.exc import DBAPIError

Statement = Select[*tuple[Any, ...]] | TextClause


class Compiled:
    """A statement compiled once, with its type conversions. It cannot have an IN list of variable length."""

    def __init__(self, statement: Statement, dialect: Dialect) -> None:
        compiled = statement.compile(dialect=dialect)
        self.sql = compiled.string
        self._order = compiled.positiontup
        self._binds = [
            (name, bind.required, bind.value, bind.type.dialect_impl(dialect).bind_processor(dialect))
            for bind, name in compiled.bind_names.items()
        ]
        columns = statement.selected_columns if isinstance(statement, Select) else ()
        self._types = [column.type.dialect_impl(dialect) for column in columns]
        self._dialect = dialect
        self._readers: list[Any] | None = None

    def bind(self, params: Mapping[str, Any]) -> Any:
        values = {}
        for name, required, default, convert in self._binds:
            value = params[name] if required else params.get(name, default)
            values[name] = convert(value) if convert else value
        return values if self._order is None else [values[name] for name in self._order]

    def fetch(self, connection: Connection, params: Mapping[str, Any]) -> list[Any]:
        cursor, rows = send(connection, self.sql, [self.bind(params)], fetch=True)
        if self._readers is None:
            described = zip(self._types, cursor.description, strict=True)
            readers = [type_.result_processor(self._dialect, column[1]) for type_, column in described]
            self._readers = [(position, read) for position, read in enumerate(readers) if read]
        return [self._read(row) for row in rows] if self._readers else rows

    def _read(self, row: Sequence[Any]) -> tuple[Any, ...]:
        values = list(row)
        for position, read in self._readers or ():
            values[position] = read(values[position])
        return tuple(values)


def send(connection: Connection, sql: str, params: Sequence[Any] = ((),), fetch: bool = False) -> tuple[Any, list[Any]]:
    """Run `sql` once for each set of `params`, and return the cursor and any rows. Errors are SQLAlchemy's."""
    dialect: Any = connection.dialect
    driver: Any = connection.connection.dbapi_connection
    try:
        cursor = driver.cursor()
        if len(params) == 1:
            cursor.execute(sql, params[0])
        else:
            cursor.executemany(sql, params)
        return cursor, cursor.fetchall() if fetch else []
    except dialect.loaded_dbapi.Error as error:
        if lost := dialect.is_disconnect(error, driver, None):
            # Discard the pool's idle connections too, since they have probably been lost as well.
            connection.engine.pool._invalidate(connection.connection, error, _checkin=False)
            connection.invalidate(error)
        wrapped = DBAPIError.instance(sql, None, error, dialect.loaded_dbapi.Error, True, lost, dialect)
        raise wrapped from None
