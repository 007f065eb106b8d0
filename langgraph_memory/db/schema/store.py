"""The items of LangGraph's store, and who wrote them. Times are microseconds since the epoch."""

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Dialect,
    Index,
    LargeBinary,
    Table,
    func,
    literal,
    literal_column,
    text,
)

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import KeyedStr, SealedBytes, SealedJson, SealedText, Str

_EXPIRING = text("expires_at IS NOT NULL")

items = Table(
    "lgm_store_items",
    metadata,
    Column(
        "id", KeyedStr, primary_key=True
    ),  # ids.digest(namespace, key), so that a key may be longer than an index allows
    Column("namespace", Str, nullable=False),  # each label followed by a period, which no label holds
    Column("key", KeyedStr, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("ttl", BigInteger),
    Column("expires_at", BigInteger),
    Column("outside", BigInteger, nullable=False),  # how many writes came from outside any thread
    Column("stamp", BigInteger),  # random, and new with each write; null if not indexed
    Column("doc", BigInteger, index=True),  # its number in the search index, which is the start of its id
    Column("embedder", Str),  # the embedder's signature and the vectors' size; null while there are none
    Column("fields", SealedJson, nullable=False),  # the paths that are indexed
    Column("value", SealedText, nullable=False),  # ASCII JSON
    # Formats 1 and 2 kept an item's index in these two. The first search of its namespace moves it, and clears them.
    Column("terms", SealedBytes),
    Column("vectors", LargeBinary),  # 16-bit floats
    Index("lgm_store_items_namespace", "namespace", "updated_at", "stamp"),
    Index("lgm_store_items_expiry", "expires_at", sqlite_where=_EXPIRING, postgresql_where=_EXPIRING),
)
IS_OLD_FORMAT = items.c.terms.is_not(None)
Index("lgm_store_items_old", items.c.namespace, sqlite_where=IS_OLD_FORMAT, postgresql_where=IS_OLD_FORMAT)
_LABELS = func.string_to_array(items.c.namespace, literal_column("'.'"))
Index("lgm_store_items_labels", _LABELS, postgresql_using="gin", postgresql_with={"fastupdate": "off"}).ddl_if(
    dialect="postgresql"
)


def may_have_label(dialect: Dialect, label: str) -> ColumnElement[bool]:
    """A condition that holds for every item with this label in its namespace, and for few others."""
    if dialect.name == "postgresql":
        return _LABELS.bool_op("@>")(func.string_to_array(literal(label, Str), "."))
    return literal(".", Str).concat(items.c.namespace).contains(f".{label}.", autoescape=True)


writers = Table(
    "lgm_store_writers",
    metadata,
    Column("item", KeyedStr, primary_key=True),
    Column("owner", Str, primary_key=True),  # threads.owner_of(user); empty if the run had no user
    Column("thread", Str, primary_key=True),  # LangGraph's thread id; empty if the run had none
    Column("user_id", Str, index=True),  # the user's id, only if it is a label of the item's namespace anyway
    Index("lgm_store_writers_owner", "owner"),
    Index("lgm_store_writers_thread", "thread"),
    sqlite_with_rowid=False,
)
