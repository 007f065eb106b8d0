"""Tables of checkpoints and pending writes. What their `data` holds is described in checkpoint/blobs.py."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, text

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import LongKey, Str

checkpoints = Table(
    "lgm_checkpoints",
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("ns", LongKey, primary_key=True),
    Column("id", Str, primary_key=True),
    Column("parent", Str),
    Column("run", LongKey),
    Column("data", LargeBinary, nullable=False),
    Index("lgm_checkpoints_run", "run", sqlite_where=text("run IS NOT NULL"), postgresql_where=text("run IS NOT NULL")),
)

writes = Table(
    "lgm_writes",  # all that one task wrote
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("ns", LongKey, primary_key=True),
    Column("checkpoint", Str, primary_key=True),
    Column("task", LongKey, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

blobs = Table(
    "lgm_blobs",  # the parts that a thread's checkpoints and writes share
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("lgm_blobs_digest", "digest"),
)

vaults = Table(
    "lgm_vaults",  # one for each thread that has checkpoints
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("epoch", BigInteger, nullable=False),  # random; replaced whenever a blob is changed or deleted
    Column("secret", LargeBinary, nullable=False),  # the key of the blobs' hashes, encrypted if the blobs are
    sqlite_with_rowid=False,
)
