"""The SQL core. It hides the differences between SQLite and Postgres from the rest of the package."""

from langgraph_memory.db.database import Database, Tx
from langgraph_memory.db.sql import batches, upsert

__all__ = ["Database", "Tx", "batches", "upsert"]
