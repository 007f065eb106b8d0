"""Comparing a query's vector with a corpus's: by pgvector where there is one, and otherwise by NumPy."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import StorageError
from langgraph_memory.search import pgvector, vectors
from langgraph_memory.search.cache import Block, Cosines, VectorCache
from langgraph_memory.search.corpora import Corpus
from langgraph_memory.search.vectors import WHOLE, Wanted


@dataclass(frozen=True, slots=True)
class QueryVector:
    """A query's packed vector, ready to be compared with the `wanted` ones. `Scanner.query` makes one.

    Attributes:
        suggested: The documents that a store outside the journal found nearest. In a corpus that is listed here, only
            those are compared. In any other, such as one that the store has lost, all are.
        has_more: That store might suggest further documents if it were asked for more.
    """

    wanted: Wanted
    packed: bytes
    cache: VectorCache
    cache_generation: int
    pgvector_schema: str | None
    suggested: Mapping[Corpus, Collection[int]] | None = None
    has_more: bool = False

    def without_sentences(self) -> "QueryVector":
        """Compare only with the vector of each document's whole text."""
        return replace(self, wanted=self.wanted._replace(last_part=WHOLE))

    def ask(self, tx: Tx, corpus: Corpus) -> Callable[[], Cosines]:
        size = len(self.packed)
        if self.suggested is not None and corpus in self.suggested:
            rows = vectors.ask_rows(tx, corpus, self.suggested[corpus], self.wanted)
            return lambda: Block.of(rows(), size).compare(self.packed)
        if self.pgvector_schema:
            return pgvector.ask(tx, self.pgvector_schema, corpus, self.wanted, self.packed)
        block = self.cache.ask(tx, corpus, self.wanted, size, self.cache_generation)
        return lambda: block().compare(self.packed)


class Scanner:
    """What one memory's searches by meaning share. Until `set_up` has run, call no method inside a transaction."""

    def __init__(self, db: Database) -> None:
        self.cache = VectorCache()
        self._db = db
        self._is_set_up = False
        self._pgvector_schema: str | None = None

    def set_up(self) -> None:
        """On Postgres, get pgvector ready if the server has it. This is slow once vectors have been stored."""
        if self._is_set_up or self._db.backend.folder is not None:
            return
        self._pgvector_schema = self._db.read(pgvector.find_schema) or self._try_to_install()
        self._is_set_up = True

    def _try_to_install(self) -> str | None:
        try:
            return self._db.write(pgvector.set_up)
        except StorageError as error:
            if error.code != "database_error":
                raise
            return None

    def require_set_up(self) -> None:
        """Like `set_up`, but raise on a server without pgvector, where each worker would fetch the vectors."""
        if self._db.backend.folder is not None or self._pgvector_schema:
            return
        self._is_set_up = False  # It may have been installed since the last attempt.
        self.set_up()
        if self._pgvector_schema is None:
            raise StorageError(
                "missing_pgvector",
                f"{self._db.backend.label} lacks the pgvector extension. Install it on the server and run "
                "CREATE EXTENSION vector, or give qdrant_url.",
            )

    def query(self, model: int, packed: bytes) -> QueryVector:
        self.set_up()
        return QueryVector(Wanted(model), packed, self.cache, self.cache.generation, self._pgvector_schema)

    def close(self) -> None:
        self.cache.clear()
        self._is_set_up = False
        self._pgvector_schema = None
