"""pgvector, through the journal's own connections, so that it shares their pool, schema and reconnection."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sqlalchemy import text

from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import StorageError
from langgraph_memory.index.stores.base import PAGE, Match, Point, Store, Vector, read

_EXTENSION = text("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'")
# The vectors go in the schema of the journal's tables. A table further along the search path is another journal's.
_HOME = text("SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'lgm_scopes'::regclass")
_statement = lru_cache(64)(text)


def _literal(vector: Vector) -> str:
    # Nine digits keep a 32-bit float exactly, and are much quicker to write than `repr`'s seventeen.
    return f"[{','.join(['%.9g'] * len(vector)) % tuple(vector)}]"


class PgvectorStore(Store):
    """Searches a scope exactly. An HNSW index filters after it searches, so a small scope would get too few rows."""

    kind = "pgvector"
    in_journal = True

    def __init__(self, db: Database) -> None:
        self._db = db
        self._schema = self._table = ""

    def reach(self) -> None:
        if self._schema:
            return

        def install(tx: Tx) -> str:
            tx.lock("pgvector")
            tx.execute(text("CREATE EXTENSION IF NOT EXISTS vector"))
            return str(tx.execute(_EXTENSION).scalar_one())

        found = self._db.read(lambda tx: tx.execute(_EXTENSION).scalar())
        try:
            self._schema = found or self._db.write(install)
        except StorageError as error:
            if error.code != "database_error":
                raise
            raise StorageError(
                "missing_pgvector",
                f"{self._db.backend.label} lacks the pgvector extension. Install it on the server and run "
                "CREATE EXTENSION vector, or give qdrant_url.",
            ) from None

    def open(self, name: str, size: int) -> bool:
        if self._table:
            return False
        self.reach()

        def create(tx: Tx) -> tuple[str, bool]:
            tx.lock("pgvector")
            table = f"{tx.execute(_HOME).scalar_one()}.lgm_vectors"
            if tx.execute(text("SELECT to_regclass(:name)"), {"name": table}).scalar():
                return table, False
            columns = f"id uuid PRIMARY KEY, scope text NOT NULL, payload jsonb, vector {self._schema}.vector"
            tx.execute(text(f"CREATE TABLE {table} ({columns})"))
            tx.execute(text(f"ALTER TABLE {table} ALTER vector SET STORAGE MAIN"))
            tx.execute(text(f"CREATE INDEX ON {table} (scope)"))
            return table, True

        self._table, created = self._db.write(create)
        return created

    def put(self, points: Sequence[Point]) -> None:
        statement = _statement(
            f"INSERT INTO {self._table} VALUES (CAST(:id AS uuid), :scope, CAST(:payload AS jsonb), "
            f"CAST(:vector AS {self._schema}.vector)) ON CONFLICT (id) DO UPDATE "
            "SET scope = excluded.scope, payload = excluded.payload, vector = excluded.vector"
        )
        values = [
            {
                "id": point.id,
                "scope": point.scope,
                "payload": json.dumps(point.payload),
                "vector": _literal(point.vector),
            }
            for point in points
        ]
        self._db.write(lambda tx: tx.run(statement, *values))

    def drop(self, ids: Sequence[str]) -> None:
        statement = text(f"DELETE FROM {self._table} WHERE id = ANY(CAST(:ids AS uuid[]))")
        self._db.write(lambda tx: tx.execute(statement, {"ids": list(ids)}))

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        statement = _statement(
            "SELECT id::text, "  # The server does what `read` would, since parsing JSON is slow.
            "payload -> 'data' = '\"\"' AND jsonb_typeof(payload -> 'mark') = 'number', "
            f"vector OPERATOR({self._schema}.<=>) CAST(:vector AS {self._schema}.vector) AS d "
            f"FROM {self._table} WHERE scope = :scope AND {self._schema}.vector_dims(vector) = :size "
            "ORDER BY d, id LIMIT :limit"
        )
        params = {"scope": scope, "vector": _literal(vector), "size": len(vector), "limit": limit}
        rows = self._db.read(lambda tx: tx.rows(statement, params))
        return [Match(id_, scope, 0.0 if math.isnan(far) else 1 - far, bool(intact)) for id_, intact, far in rows]

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        statement = text(
            f"SELECT id::text, scope, payload, vector::text FROM {self._table} AS row "
            "WHERE row.id > CAST(:after AS uuid) OR :first ORDER BY row.id LIMIT :limit"
        )
        params = {"after": "0" * 32, "first": True, "limit": PAGE}
        while page := self._db.read(lambda tx: tx.execute(statement, params).all()):
            for row in page:
                yield read(row.id, row.payload, vector=json.loads(row.vector or "[0]"))._replace(scope=row.scope)
            params.update(after=page[-1].id, first=False)

    def close(self) -> None:
        self._schema = self._table = ""
