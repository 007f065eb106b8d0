"""Copying rows from a SQLite folder to Postgres: a read-only snapshot of the source, and staging tables."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Column, Connection, Table, func, inspect, select, text
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db import format
from langgraph_memory.db.schema import metadata
from langgraph_memory.db.schema.core import settings, threads
from langgraph_memory.db.sqlite.backend import FILE_NAME, Sqlite
from langgraph_memory.db.transaction import Tx
from langgraph_memory.errors import InvalidInputError

BATCH_ROWS = 20_000
_BATCH_BYTES = 8_000_000
Rows = list[Sequence[Any]]


class _Reader(Sqlite):
    def _connect(self) -> sqlite3.Connection:
        # Closing a writable connection merges a crashed writer's write-ahead log into the file. Closing a read-only
        # one leaves an empty log behind. The mode is chosen so that neither changes the folder.
        file = self.folder / FILE_NAME
        if Path(f"{file}-wal").exists():
            mode = "mode=ro"
        else:
            mode = "mode=rw" if os.access(self.folder, os.W_OK) else "immutable=1"
        connection = sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True, timeout=15)
        connection.execute("PRAGMA query_only = ON")
        return connection


class Snapshot:
    """A folder's tables at one moment. `fingerprint` is a hash of every row, which shows if the folder changes.

    A folder of an older format lacks some tables and columns. Those tables arrive empty, and those columns get their
    defaults, just as they do when that folder is opened.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        found = inspect(connection)
        self._columns = {name: {each["name"] for each in found.get_columns(name)} for name in found.get_table_names()}
        self._derived: dict[Column[Any], str] = {}
        self.is_before_format_3 = "closed" not in self._columns[threads.name]
        if self.is_before_format_3:
            self._columns[threads.name].add("closed")
            self._derived[threads.c.closed] = format.WAS_CLOSED
        self.counts = dict.fromkeys(metadata.tables, 0)
        hashed = hashlib.blake2b(digest_size=16)
        for name, table in metadata.tables.items():
            for rows in self.batches(table):
                self.counts[name] += len(rows)
                hashed.update(ascii((name, rows)).encode())
        self.fingerprint = hashed.hexdigest()

    def columns(self, table: Table) -> str:
        """The columns of `table` that the folder has, as SQL."""
        return ", ".join(f'"{each.name}"' for each in table.c if each.name in self._columns.get(table.name, ()))

    def batches(self, table: Table, skip: int = 0) -> Iterator[Rows]:
        if table.name not in self._columns:
            return
        order = ", ".join(f'"{column.name}"' for column in table.primary_key) or "rowid"
        present = [column for column in table.c if column.name in self._columns[table.name]]
        values = ", ".join(self._derived.get(column, f'"{column.name}"') for column in present)
        query = f"SELECT {values} FROM {table.name} ORDER BY {order} LIMIT -1 OFFSET {skip}"
        rows: Rows = []
        size = 0
        with self.connection.exec_driver_sql(query) as result:
            for row in result:
                rows.append(tuple(row))
                size += sum(len(value) for value in row if isinstance(value, str | bytes))
                if len(rows) >= BATCH_ROWS or size >= _BATCH_BYTES:
                    yield rows
                    rows, size = [], 0
        if rows:
            yield rows

    def last_keys(self) -> dict[str, int]:
        """The highest key ever used in each table that must never reuse the key of a deleted row."""
        return {row.name: row.seq for row in self.connection.exec_driver_sql("SELECT * FROM sqlite_sequence")}


@contextmanager
def snapshot(folder: Path) -> Iterator[Snapshot]:
    """Read a folder, creating and changing nothing."""
    missing = InvalidInputError("no_memory", f"There is no memory in {folder}. Give the folder that holds {FILE_NAME}.")
    if not os.path.isfile(folder / FILE_NAME):
        raise missing
    backend = _Reader(folder)
    engine = backend.engine()
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            if not format.stored_version(connection, backend.label):
                raise missing
            yield Snapshot(connection)
    except DBAPIError as error:
        raise backend.explain(error) from None
    finally:
        engine.dispose()


def occupied(tx: Tx, own_settings: Sequence[str]) -> list[str]:
    """The names of the tables that hold data."""
    data = {settings: [settings.c.name.not_in(["format", *own_settings])]}
    return [
        name
        for name, table in metadata.tables.items()
        if tx.execute(select(1).select_from(table).where(*data.get(table, ())).limit(1)).first()
    ]


def create_staging(tx: Tx) -> None:
    for table in metadata.tables.values():
        tx.execute(text(f"CREATE TABLE {_staging(table)} (LIKE {table.name} INCLUDING DEFAULTS)"))


def drop_staging(tx: Tx) -> None:
    tx.execute(text(f"DROP TABLE IF EXISTS {', '.join(map(_staging, metadata.tables.values()))}"))


def stage(tx: Tx, table: Table, rows: Rows, columns: str) -> None:
    driver: Any = tx.connection.connection.dbapi_connection
    failure = tx.dialect.loaded_dbapi.Error
    statement = f"COPY {_staging(table)} ({columns}) FROM STDIN"
    try:
        with driver.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except failure as error:
        raise DBAPIError.instance(statement, None, error, failure) from None


def exclude_writers(tx: Tx) -> None:
    tx.execute(text(f"LOCK TABLE {', '.join(metadata.tables)} IN EXCLUSIVE MODE"))


def publish(tx: Tx, last_keys: dict[str, int]) -> dict[str, int]:
    """Move the staged rows into the real tables, which must be empty. Return each table's row count."""
    counts = {}
    tx.execute(settings.delete())
    for table in metadata.sorted_tables:
        columns = ", ".join(f'"{column.name}"' for column in table.c)  # without any that the server derives
        tx.execute(text(f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM {_staging(table)}"))
        tx.execute(text(f"ANALYZE {table.name}"))
        counts[table.name] = tx.execute(select(func.count()).select_from(table)).scalar_one()
        if (key := table.autoincrement_column) is not None:
            last = max(tx.execute(select(func.max(key))).scalar() or 0, last_keys.get(table.name, 0))
            tx.execute(select(func.setval(func.pg_get_serial_sequence(table.name, key.name), last + 1, False)))
    tx.execute(settings.update().where(settings.c.name == "format").values(value=format.FORMAT))
    drop_staging(tx)
    return counts


def _staging(table: Table) -> str:
    return f"{table.name}_incoming"
