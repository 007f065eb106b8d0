"""Tables that recall reads. All of it is derived from facts and history, and none of it is text."""

from sqlalchemy import BigInteger, Column, Index, Integer, SmallInteger, Table, literal_column

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import SealedBytes, Str

labels = Table(
    "lgm_labels",  # the sentences of each indexed wording; see facts/storage/labels.py
    metadata,
    Column("scope", BigInteger, primary_key=True),
    Column("doc", BigInteger, primary_key=True),
    Column("version", Integer, nullable=False),  # the labeller's
    Column("kind", SmallInteger),  # the `What` of its most important lasting sentence; null if it has none
    Column("rank", SmallInteger, nullable=False),  # how surely that sentence is lasting
    Column("subjects", Integer, nullable=False),  # a bit for each `Subject` that it states something on
    Column("rivals", Str, nullable=False, server_default=""),  # numbers; see `Rival` in facts/storage/entries.py
    Column("sentences", SealedBytes, nullable=False),  # each one's range of characters, labels and size
    Column("terms", SealedBytes, nullable=False),  # the hashes of each one's less common words
    Column("dates", SealedBytes),  # the days that its sentences name; see facts/storage/days.py
    Column("first_day", Integer),  # with `last_day`, the range of those days; null if it names none
    Column("last_day", Integer),
)
_HAS_DAYS = labels.c.last_day.is_not(None)
Index(
    "lgm_labels_days", *labels.c["scope", "last_day", "first_day"], sqlite_where=_HAS_DAYS, postgresql_where=_HAS_DAYS
)
IS_LASTING = labels.c.kind.is_not(None)
HAS_SUBJECT = labels.c.subjects > literal_column("0")
# Each index serves one of recall's bounded reads, so that none of them scans a scope.
Index(
    "lgm_labels_rank", *labels.c["scope", "kind", "rank", "doc"], sqlite_where=IS_LASTING, postgresql_where=IS_LASTING
)
Index(
    "lgm_labels_subject", *labels.c["scope", "doc", "subjects"], sqlite_where=HAS_SUBJECT, postgresql_where=HAS_SUBJECT
)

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
    Column("undivided", BigInteger),  # wordings up to this number may lack labels or keywords; null if any may
    Column(
        "labeller", Integer
    ),  # the version that `undivided` speaks of. For any other, all labels are to be made again.
    Column("answered", BigInteger),  # the replies to the turns of wordings up to this number are indexed
)
