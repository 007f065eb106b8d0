"""The format version, and the steps from each released format to the next."""

from collections.abc import Callable

from sqlalchemy import Connection, inspect, select

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.schema import metadata
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.sql import upsert
from langgraph_memory.errors import StorageError

FORMAT = 1
STEPS: dict[int, Callable[[Connection], None]] = {}
"""`STEPS[n]` turns format n into n + 1. A new database is made in the newest format directly."""


def stored_version(connection: Connection, label: str) -> int:
    """The format of the database, or 0 if it has none of our tables. A newer format is refused."""
    # Only in the current schema: tables further along Postgres's search path are another memory's.
    if not inspect(connection).has_table(settings.name, connection.dialect.default_schema_name):
        return 0
    version: int = connection.scalar(select(settings.c.value).where(settings.c.name == "format")) or 0
    if version > FORMAT:
        raise StorageError(
            "newer_format",
            f"{label} has format {version}, and this version reads up to {FORMAT}. Upgrade the package; "
            "the data was not touched.",
        )
    return version


def upgrade(connection: Connection, backend: Backend) -> None:
    """Bring the database to the newest format, inside the caller's write transaction."""
    backend.lock(connection, "migration")
    version = stored_version(connection, backend.label)
    if version == 0:
        metadata.create_all(connection, checkfirst=False)
    for step in range(version or FORMAT, FORMAT):
        STEPS[step](connection)
    connection.execute(upsert(settings, replace=["value"]), {"name": "format", "value": FORMAT})
