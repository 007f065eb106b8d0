"""The format version, and the steps from each released format to the next."""

from collections.abc import Callable

from sqlalchemy import Connection, func, inspect, select, text
from sqlalchemy.schema import CreateColumn

from langgraph_memory.db.schema import carry_over, metadata
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.sql import upsert
from langgraph_memory.errors import StorageError

FORMAT = 3
WAS_CLOSED = """coalesce(substr(guard, 1, 9) = '{"closed"', FALSE)"""
"""In SQL, whether a thread's row of format 1 or 2 is that of an erased thread."""


def _schema(connection: Connection) -> str | None:
    return connection.scalar(select(func.current_schema())) if connection.dialect.name == "postgresql" else None


def _add_what_is_missing(connection: Connection) -> None:
    """Create the tables, columns and indexes that the database lacks. A new column is nullable or has a default."""
    found, schema = inspect(connection), _schema(connection)
    for table in metadata.sorted_tables:
        if not found.has_table(table.name, schema):
            table.create(connection, checkfirst=False)
            continue
        columns = {column["name"] for column in found.get_columns(table.name, schema)}
        indexes = {index["name"] for index in found.get_indexes(table.name, schema)}
        for column in table.c:
            if column.name not in columns:
                definition = CreateColumn(column).compile(dialect=connection.dialect)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            if index.name not in indexes:
                index.create(connection, checkfirst=False)


def _upgrade_from_2(connection: Connection) -> None:
    _add_what_is_missing(connection)
    carry_over.move_vectors(connection, inspect(connection), _schema(connection))
    # Format 2 kept an erasure's guard in the thread's row. The column stays for workers that are yet to be stopped.
    connection.execute(text(f"UPDATE lgm_threads SET closed = {WAS_CLOSED}, guard = NULL WHERE guard IS NOT NULL"))
    carry_over.name_store_writers(connection)
    carry_over.hide_refused_turns(connection)


STEPS: dict[int, Callable[[Connection], None]] = {1: _add_what_is_missing, 2: _upgrade_from_2}
"""`STEPS[n]` turns format n into n + 1. A new database is made in the newest format directly."""


def stored_version(connection: Connection, label: str) -> int:
    """The format of the database, or 0 if it has none of our tables. A newer format is refused."""
    # Only in the current schema: tables further along Postgres's search path are another memory's.
    if not inspect(connection).has_table(settings.name, _schema(connection)):
        return 0
    version: int = connection.scalar(select(settings.c.value).where(settings.c.name == "format")) or 0
    if version > FORMAT:
        raise StorageError(
            "newer_format",
            f"{label} has format {version}, and this version reads up to {FORMAT}. Upgrade the package; "
            "the data was not touched.",
        )
    return version


def upgrade(connection: Connection, label: str) -> None:
    """Bring the database to the newest format, inside the caller's write transaction and lock."""
    version = stored_version(connection, label)
    if version == 0:
        metadata.create_all(connection, checkfirst=False)
    for step in range(version or FORMAT, FORMAT):
        STEPS[step](connection)
    connection.execute(upsert(settings, replace=["value"]), {"name": "format", "value": FORMAT})
