"""Scanning vectors inside Postgres, so that a worker never fetches a corpus's vectors.

The server derives a column of pgvector's type from the stored bytes. So writes are the same on both databases, and the
tables can be made where the extension is missing. The scan is exact: an HNSW index filters after it searches, so a
small scope would get too few rows.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from sqlalchemy import LargeBinary, Select, bindparam, func, literal_column, select, text

from langgraph_memory.arrays import np
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.core import embeddings
from langgraph_memory.db.sql import pack_rows
from langgraph_memory.search.cache import Cosines
from langgraph_memory.search.corpora import Corpus, Selector
from langgraph_memory.search.vectors import IS_WANTED, Wanted

_SCHEMA_OF_COLUMN = text(
    "SELECT CAST(CAST(typnamespace AS regnamespace) AS text) FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
    "WHERE attrelid = CAST('lgm_embeddings' AS regclass) AND attname = 'scanned'"
)
_CREATE_EXTENSION = text("CREATE EXTENSION IF NOT EXISTS vector")
# `halfvec` came with pgvector 0.7. It holds a byte's value exactly, in half the space of `vector`.
_BEST_TYPE = text(
    "SELECT CAST(CAST(extnamespace AS regnamespace) AS text) || '.' || typname FROM pg_extension "
    "JOIN pg_type ON typnamespace = extnamespace WHERE extname = 'vector' AND typname IN ('halfvec', 'vector') "
    "ORDER BY typname LIMIT 1"
)
_RECORD = [("corpus", ">i8"), ("doc", ">i8"), ("part", ">i4"), ("distance", ">f8")]


def find_schema(tx: Tx) -> str | None:
    """Give the schema that pgvector is installed in, if the table of vectors is set up for it."""
    return next((schema for (schema,) in tx.rows(_SCHEMA_OF_COLUMN, {})), None)


def set_up(tx: Tx) -> str | None:
    """Install pgvector and add its column, unless that has been done. Give its schema."""
    tx.lock("pgvector")
    if find_schema(tx) is None:
        tx.execute(_CREATE_EXTENSION)
        type_name = tx.rows(_BEST_TYPE, {})[0][0]
        numbers = "SELECT (get_byte(packed, i) # 128) - 128 FROM generate_series(0, length(packed) - 1) AS i"
        for statement in (
            f"CREATE OR REPLACE FUNCTION lgm_unpack(packed bytea) RETURNS {type_name} LANGUAGE sql "
            f"IMMUTABLE STRICT PARALLEL SAFE AS $body$ SELECT CAST(ARRAY({numbers}) AS {type_name}) $body$",
            f"ALTER TABLE lgm_embeddings ADD scanned {type_name} GENERATED ALWAYS AS (lgm_unpack(vector)) STORED, "
            "ALTER scanned SET STORAGE MAIN",
        ):
            tx.execute(text(statement))
    return find_schema(tx)


def ask(tx: Tx, schema: str, corpus: Corpus, wanted: Wanted, packed: bytes) -> Callable[[], Cosines]:
    """Ask for the cosine of each of a corpus's vectors to this one."""
    reply = tx.ask(_query(corpus.selector, schema), {**corpus.params, **wanted._asdict(), "packed": packed})

    def read() -> Cosines:
        records = np.frombuffer(reply.rows[0][0] or b"", _RECORD)
        cosines = np.where(
            np.isnan(records["distance"]), 0, 1 - records["distance"]
        )  # A vector of zeros has no distance.
        corpus_numbers, docs, parts = (records[name].astype(np.int64) for name in ("corpus", "doc", "part"))
        return Cosines(corpus_numbers, docs, parts, cosines)

    return read


@cache
def _query(selector: Selector, schema: str) -> Select[Any]:
    query = select(func.lgm_unpack(bindparam("packed", type_=LargeBinary))).scalar_subquery()
    distance = literal_column("scanned").op(f"OPERATOR({schema}.<=>)")(query)
    place = embeddings.c
    joined = pack_rows(
        func.int8send(place.corpus), func.int8send(place.doc), func.int4send(place.part), func.float8send(distance)
    )
    return select(joined).where(selector.rows_of(embeddings, "postgresql"), IS_WANTED)
