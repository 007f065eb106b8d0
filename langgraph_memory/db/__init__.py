"""The SQL core. It hides the differences between SQLite and Postgres from the rest of the package."""

from langgraph_memory.db.database import Database
from langgraph_memory.db.driver import RequirementFailed
from langgraph_memory.db.sql import batches, upsert
from langgraph_memory.db.transaction import Tx

__all__ = ["Database", "RequirementFailed", "Tx", "batches", "upsert"]
