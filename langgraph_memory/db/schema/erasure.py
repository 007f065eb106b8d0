"""Tables that record erasures, lead an erasure to the threads concerned, and tell a purge which are in use."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, text

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import SealedJson, Str

_GUARDED = text("expires_at IS NOT NULL")

erasures = Table(
    "lgm_erasures",  # one `Record` of db/erasures.py
    metadata,
    Column("subject", Str, primary_key=True),  # the hash of a user id or a thread id
    Column("total", Integer, nullable=False),
    Column("closed_at", Integer, nullable=False),
    Column("closed_time", Double, nullable=False, server_default="0"),
    Column("guards", SealedJson, nullable=False),
    Column("expires_at", Double),  # when the oldest guard does
    Index("lgm_erasures_expiry", "expires_at", sqlite_where=_GUARDED, postgresql_where=_GUARDED),
    sqlite_with_rowid=False,
)

borrowed = Table(
    "lgm_borrowed",  # the threads that may hold a copy of a scope's facts, whoever owns them
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("scope", Str, primary_key=True, index=True),  # the scope's key, which is a hash
    sqlite_with_rowid=False,
)

copies = Table(
    "lgm_copies",  # the threads that began as a copy or a handoff of another
    metadata,
    Column("thread", BigInteger, primary_key=True, autoincrement=False),
    Column("family", BigInteger, nullable=False, index=True),  # the first thread of the line of copies
    sqlite_with_rowid=False,
)

activity = Table(
    "lgm_activity",  # a thread's latest use that left no new message or checkpoint: it was copied to, or resumed
    metadata,
    Column("thread", BigInteger, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    sqlite_with_rowid=False,
)
