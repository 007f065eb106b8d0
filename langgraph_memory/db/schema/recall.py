"""Tables that recall reads. All of it is derived from facts and history, and none of it is text."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, SmallInteger, Table

from langgraph_memory.db.schema.core import metadata

spans = Table(
    "lgm_spans",  # the sentences of each indexed wording, as ranges of its characters
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("doc", BigInteger, primary_key=True),
    Column("start", Integer, primary_key=True),
    Column("stop", Integer, nullable=False),
    Column("kind", SmallInteger, nullable=False),  # see `Kind` in facts/sentences
    Column("form", SmallInteger, nullable=False),  # how lasting it is, by its form
    Column("weight", SmallInteger),  # the same, adjusted by its meaning once it is embedded; null unless a statement
    Column("changes", Boolean, nullable=False),  # a statement that something is no longer as it was
    Column("subjects", SmallInteger, nullable=False, server_default="0"),  # see `Span` in facts/sentences
    Column("deep", Boolean, nullable=False),  # so far into its wording that the wording's own vector says little of it
)
STATED = spans.c.weight.is_not(None)
# Each index serves one of recall's bounded reads, so that none of them scans a scope.
Index("lgm_spans_weight", spans.c.scope, spans.c.weight, spans.c.doc, sqlite_where=STATED, postgresql_where=STATED)
for _name, _where in (("stated", STATED), ("changes", spans.c.changes.is_(True)), ("deep", spans.c.deep.is_(True))):
    Index(f"lgm_spans_{_name}", spans.c.scope, spans.c.doc, sqlite_where=_where, postgresql_where=_where)

replies = Table(
    "lgm_replies",  # the assistant's messages that a scope's other threads may recall
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("doc", BigInteger, primary_key=True),  # its number in the keyword index
    Column("thread", BigInteger, nullable=False),
    Column("seq", Integer, nullable=False),
    Index("lgm_replies_message", "thread", "seq"),
)

progress = Table(
    "lgm_recall_progress",  # how far the tables above are filled in for data that was migrated or imported
    metadata,
    Column("scope", BigInteger, primary_key=True, autoincrement=False),
    Column("undivided", BigInteger),  # wordings up to this number may lack spans or keywords; null if any may
    Column("answered", BigInteger),  # the replies to the turns of wordings up to this number are indexed
)
