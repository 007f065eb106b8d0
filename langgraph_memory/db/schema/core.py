"""Tables that several parts share: settings, threads, revocations and the search index."""

import secrets

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    false,
)

from langgraph_memory.db.sql import Json, KeyedInt, LongKey, Serial, Str
from langgraph_memory.ids import digest64

metadata = MetaData()

settings = Table(
    "lgm_settings",
    metadata,
    Column("name", Str, primary_key=True),
    Column("value", Json),
)

threads = Table(
    "lgm_threads",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("name", Str, nullable=False, unique=True),  # LangGraph's thread id
    Column("owner", Str, index=True),  # hash of the user id, which outlasts the user's erasure
    Column("user_id", Str, index=True),
    Column("project", Str),  # null until a memory node has run on the thread
    Column("shared", Boolean, nullable=False, default=False),  # the owner is not the config's user: a chat room, say
    Column("generation", Integer, nullable=False, default=0),  # rises with each erasure
    Column("revision", Integer, nullable=False, server_default="0"),  # rises with each addition to its history
    Column("closed", Boolean, nullable=False, server_default=false()),  # erased whole, and not used again since
    Column("indexed", Integer, nullable=False, default=0),  # messages up to this seq are in the keyword index
    sqlite_autoincrement=True,
)

markers = Table(
    "lgm_markers",  # erased messages and notes, which are never stored or shown again
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("id", LongKey, primary_key=True),
    sqlite_with_rowid=False,
)

revocations = Table(
    "lgm_revocations",
    metadata,
    Column("space", Str, primary_key=True),  # ids.digest(user, project)
    Column("source", Str, primary_key=True),
    Column("whole", Boolean, primary_key=True),  # every revision, present and future
    Column("revision", LongKey, primary_key=True),  # empty if whole
    Column("agent", LongKey, primary_key=True),  # empty for the project's shared facts
    Column("at", Double, nullable=False),
    sqlite_with_rowid=False,
)

# The kinds of corpus. The number of a corpus is the id of a scope, of a thread or of a scope, or a namespace's hash.
FACTS = 1
HISTORY = 2
REPLIES = 3
ITEMS = 4

postings = Table(
    "lgm_postings",
    metadata,
    Column("kind", SmallInteger, primary_key=True),
    Column("corpus", BigInteger, primary_key=True),
    Column("term", KeyedInt, primary_key=True),  # hashed
    Column("doc", BigInteger, primary_key=True),
    Column("frequency", Integer, nullable=False),
    Column("length", Integer, nullable=False),
    Index("lgm_postings_doc", "kind", "corpus", "doc"),
    sqlite_with_rowid=False,
)

corpora = Table(
    "lgm_corpora",
    metadata,
    Column("kind", SmallInteger, primary_key=True),
    Column("corpus", BigInteger, primary_key=True),
    Column("docs", BigInteger, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("name", Str),  # for items of the store, their namespace
    Column("stamp", BigInteger),  # see `new_stamp`
    sqlite_with_rowid=False,
)
_NAMED = corpora.c.name.is_not(None)
Index("lgm_corpora_name", corpora.c.name, sqlite_where=_NAMED, postgresql_where=_NAMED)

embeddings = Table(
    "lgm_embeddings",  # On Postgres, search/pgvector.py adds a column that is derived from `vector`.
    metadata,
    Column("id", Serial, primary_key=True),  # search/cache.py relies on an id never coming to mean another vector
    Column("kind", SmallInteger, nullable=False),
    Column("corpus", BigInteger, nullable=False),
    Column("doc", BigInteger, nullable=False),
    Column("part", Integer, nullable=False),
    Column("model", BigInteger, nullable=False),  # see `model_number`
    Column("vector", LargeBinary, nullable=False),  # one signed byte for each dimension
    Index("lgm_embeddings_doc", "kind", "corpus", "doc", "part", "model"),
    sqlite_autoincrement=True,
)


def new_stamp() -> int:
    """Give a corpus this whenever its documents change. It is small enough for SQLite to add up millions of them."""
    return secrets.randbits(40)


def model_number(signature: str, size: int) -> int:
    """Stand for an embedder and the size of its vectors. Only vectors with the same number are compared."""
    return digest64(f"{signature}:{size}".encode())
