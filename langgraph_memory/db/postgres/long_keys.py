"""Indexes on ids of any length.

Postgres refuses an index entry of over 2,704 bytes. So where an index has a `LongKey` column, it is built on
`lgm_key(column)`, which is the text itself if that is short, and otherwise its hash. The column keeps the whole text.
db/postgres/dialect.py writes comparisons in the same terms, so that they use these indexes.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Column, Connection, MetaData, Table, text

from langgraph_memory.db.sql import LongKey, list_index_keys

# A hash has 64 digits, so it never equals a text that stands for itself.
_CREATE_FUNCTION = """
CREATE OR REPLACE FUNCTION lgm_key(whole text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF octet_length(whole) < 64 THEN
        RETURN whole;
    END IF;
    RETURN encode(sha256(decode(replace(whole, chr(92), repeat(chr(92), 2)), 'escape')), 'hex');
END $$
"""
_INDEXES = text("SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = current_schema")


def rebuild_indexes(connection: Connection, metadata: MetaData) -> None:
    """Replace each index that has a `LongKey` column as it stands, which is how SQLAlchemy creates them."""
    definitions = {row.indexname: row.indexdef for row in connection.execute(_INDEXES)}
    plain = {name for name, definition in definitions.items() if "lgm_key(" not in definition}
    if len(plain) == len(definitions):
        connection.exec_driver_sql(_CREATE_FUNCTION)
    for table in metadata.sorted_tables:
        if _has_long_key(table.primary_key) and f"{table.name}_pkey" in plain:
            _replace_primary_key(connection, table)
        for index in table.indexes:
            if _has_long_key(index.columns) and index.name in plain:
                unique = "UNIQUE" if index.unique else ""
                _, where, condition = definitions[index.name].partition(" WHERE ")
                keys = list_index_keys(index.columns)
                connection.exec_driver_sql(f"DROP INDEX {index.name}")
                connection.exec_driver_sql(
                    f"CREATE {unique} INDEX {index.name} ON {table.name} ({keys}){where}{condition}"
                )


def _replace_primary_key(connection: Connection, table: Table) -> None:
    """A primary key cannot have an expression, but a unique index can."""
    name = f"{table.name}_pkey"
    # Logical replication refuses updates to a table that has neither a primary key nor this replica identity.
    connection.exec_driver_sql(f"ALTER TABLE {table.name} DROP CONSTRAINT {name}, REPLICA IDENTITY FULL")
    connection.exec_driver_sql(f"CREATE UNIQUE INDEX {name} ON {table.name} ({list_index_keys(table.primary_key)})")


def _has_long_key(columns: Iterable[Column[Any]]) -> bool:
    return any(isinstance(column.type, LongKey) for column in columns)
