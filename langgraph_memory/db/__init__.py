"""The SQL core. Nothing above this package can tell SQLite from Postgres."""

from langgraph_memory.db.database import Database, Tx
from langgraph_memory.db.sql import batches, upsert

__all__ = ["Database", "Tx", "batches", "upsert"]
