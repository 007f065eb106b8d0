"""The SQL core. It hides the differences between SQLite and Postgres from the rest of the package.

- SQL is written once, in SQLAlchemy Core. It runs through `db.read` and `db.write`, which may run a function again.
- Take locks in this order: the user, threads, fact scopes, the ledger.
- On Postgres, a statement is sent when a reply is first read, or with the commit. Submit independent queries before
  reading any, and return a read's last replies unread: they then share one round trip. `tx.require` makes a
  transaction depend on a condition without a round trip.
- Compiling a statement costs more than running it, so build frequent ones at import.
- Give an indexed column of unbounded length the type `LongKey`, and add it to tests/db/test_long_ids.py.
"""

from langgraph_memory.db.database import Database
from langgraph_memory.db.driver import RequirementFailed
from langgraph_memory.db.sql import batches, upsert
from langgraph_memory.db.transaction import Tx

__all__ = ["Database", "RequirementFailed", "Tx", "batches", "upsert"]
