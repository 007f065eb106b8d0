"""Tables of the facts journal.

A *scope* is the facts of one user, project and agent. A *wording* is one version of a fact's text, or the text of a
further source that supports the fact. A *lease* is a claim on some work, which expires if its holder dies.

A fact's times are whole microseconds since 1970, and a lease's are seconds.
"""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, false, literal_column, true

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import Json, KeyedInt, KeyedStr, SealedJson, SealedStr, Serial, Str

scopes = Table(
    "lgm_scopes",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", Str, nullable=False, unique=True),  # hash of user, project and agent
    Column("owner", Str, nullable=False, index=True),  # hash of the user id, which outlasts the user's erasure
    Column("user_id", Str, index=True),
    Column("project", Str),
    Column("agent", Str),
    Column("epoch", BigInteger, nullable=False, default=0),
    Column("paused", Boolean, nullable=False, server_default=false()),  # runs neither read it nor add to it
    Column("docs", BigInteger, nullable=False, default=0),  # the last wording's number; none is used twice
    Column("holder", Str),  # who holds the lease on index writes; also the fencing token
    Column("until", Double),
    sqlite_autoincrement=True,
)

facts = Table(
    "lgm_facts",
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("id", Str, primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("doc", BigInteger, nullable=False),  # the number of the wording that is its current text
    Column("version", Integer, nullable=False),
    Column("state", Str, nullable=False),
    Column("reason", KeyedStr),
    Column("topic", KeyedStr),
    Column("metadata", SealedJson, nullable=False),
    Column("recorded_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("valid_from", BigInteger, nullable=False),
    Column("expires_at", BigInteger),
    Column("ended_at", BigInteger),  # when it stopped holding, or is due to; null if it holds on, or never did
    Column("gaps", Json),  # [from, to] of each time that it was switched off and on again
    Column("successors", Json),  # ids of the facts that displaced it
    Column("activated", BigInteger, nullable=False),  # the scope's change counter when this text last became active
    Column("batch", Str),  # shared by the facts of one extraction
    Column("adopted", Boolean, nullable=False),
    Column("pinned", Boolean, nullable=False, server_default=false()),  # always in the profile
    Column("lasting", Boolean),  # whether the extractor took it for a lasting fact; null if nobody has said
    Column("words", Str),  # the id of the row with the user's words that it came from; see `FactRow.words`
    Index("lgm_facts_seq", "scope", "state", "seq"),
    Index("lgm_facts_topic", "scope", "topic", "valid_from"),
)
Index("lgm_facts_pinned", facts.c.scope, sqlite_where=facts.c.pinned == true(), postgresql_where=facts.c.pinned)
NOT_WORDS = facts.c.words.is_(None) | facts.c.batch.is_not(None)  # See `FactRow.is_words`.
IS_PENDING = facts.c.state == literal_column("'pending'")  # a parameter would not match the partial index
Index("lgm_facts_pending", facts.c.scope, sqlite_where=IS_PENDING, postgresql_where=IS_PENDING)

wordings = Table(
    "lgm_wordings",  # each version of a fact's text, and each further source that supports one
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("doc", BigInteger, primary_key=True),  # its number in the keyword and vector indexes
    Column("fact", Str, nullable=False),
    Column("version", Integer, nullable=False),  # the fact's version when this wording was added
    Column("edition", Integer, nullable=False),  # the version of the text that it supports, or its own
    Column("digest", KeyedInt, nullable=False),
    Column("source", Str),
    Column("revision", Str),
    Column("message_ids", Json, nullable=False),
    Column("speaker", SealedStr),
    Column("spoken", Boolean, nullable=False),  # the text is a user's message, word for word
    Column("inferred", Boolean, nullable=False),
    Column("origin", Str),  # the duplicate fact that it was taken from
    Column("at", BigInteger, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("indexed", Boolean, nullable=False),  # belongs in the indexes
    Column("text", SealedStr, nullable=False),
    Column("asked", SealedStr),  # the assistant's question, if the user's message cannot be understood without it
    Column("frame", Integer),  # the `labelling.Frame` in which it was said; null if it was stored without its context
    Column("utc_offset", BigInteger),  # the seconds by which the speaker's clock was ahead of UTC; null if unknown
    Index("lgm_wordings_at", "scope", "at"),
    Index("lgm_wordings_fact", "scope", "fact"),
    Index("lgm_wordings_source", "scope", "source"),
    Index("lgm_wordings_digest", "scope", "digest"),
)

changes = Table(
    "lgm_changes",
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("fact", Str, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("action", Str, nullable=False),
    Column("doc", BigInteger, nullable=False),
    Column("state", Str, nullable=False),
    Column("reason", KeyedStr),
    Column("metadata", SealedJson, nullable=False),
    Column("expires_at", BigInteger),
    Column("operation", KeyedStr),
    Column("at", BigInteger, nullable=False),
    Column("pinned", Boolean, nullable=False, server_default=false()),
    sqlite_with_rowid=False,
)

operations = Table(
    "lgm_operations",
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("id", KeyedStr, primary_key=True),  # hash of the scope and the key
    Column("key", KeyedStr),  # null once erased, as is `input`
    Column("kind", Str, nullable=False),
    Column("input", KeyedStr),  # hashed
    Column("state", Str, nullable=False),
    Column("result", Json, nullable=False),  # [id, version] of each fact
    Column("at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

captures = Table(
    "lgm_captures",  # what an unfinished `remember` or `extract` has left to do
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("id", KeyedStr, primary_key=True),  # the id of its operation
    Column("source", Str),
    Column("revision", Str),
    Column("thread", Str),  # whose budget pays
    Column("policy", Str, nullable=False),  # the review policy, and whether turns are kept word for word
    Column("said_at", BigInteger, nullable=False),
    Column("utc_offset", BigInteger),
    Column("holder", Str),
    Column("until", Double, nullable=False),  # the end of the holder's lease, or of the pause after a failure
    Column("failures", Integer, nullable=False),
    Column("error", SealedStr),
    Column("turns", SealedJson, nullable=False),  # the turns whose facts are not extracted yet
    Column("metadata", SealedJson),  # for each of its facts, as is the expiry
    Column("expires_at", BigInteger),
)

reviews = Table(
    "lgm_reviews",  # ids and labels; no text
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("fact", Str, primary_key=True),
    Column("data", Json, nullable=False),
)

links = Table(
    "lgm_links",
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("id", Str, primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("from_id", Str, nullable=False),
    Column("from_version", Integer, nullable=False),
    Column("to_id", Str, nullable=False),
    Column("to_version", Integer, nullable=False),
    Column("relation", KeyedStr, nullable=False),
    Column("note", SealedStr, nullable=False),
    Column("at", BigInteger, nullable=False),
    Index("lgm_links_seq", "scope", "seq"),
)

queue = Table(
    "lgm_index_queue",  # wordings that lack vectors, or whose row in an outside store is to be written or dropped
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("doc", BigInteger, primary_key=True),
    Column("ticket", Integer, nullable=False),  # rises if it is queued again while being written
    Column("failures", Integer, nullable=False),
    Column("rebuild", Boolean, nullable=False, server_default=false()),  # embed it in any case, at no user's cost
    sqlite_with_rowid=False,
)
