"""What a transaction offers to the code that runs in it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import Executable

from langgraph_memory.dates.clock import Clock, read_set_time
from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Connection, Reply, RequirementFailed
from langgraph_memory.db.encryption.keyring import Keyring
from langgraph_memory.db.statements import Params, compile_statement


class Tx:
    """One transaction.

    On Postgres a statement is sent only when its reply is read, or a later one's, or at the commit. So submit the
    queries that do not depend on each other before reading any of them, and they share one round trip. It follows that
    a statement's error may be raised by a later call. A reply can still be read after the transaction has committed.

    A statement object is compiled on its first use, which costs more than running it. Build frequent ones at import.

    Attributes:
        statements: How many statements have been submitted so far.
        keyring: In an encrypted database, what converts the values of sealed and keyed columns.
    """

    def __init__(
        self, connection: Connection, backend: Backend, writes: bool, keyring: Keyring | None, clock: Clock | None
    ) -> None:
        self.keyring = keyring
        self.writes = writes
        self.before_commit: list[Callable[[], object]] = []
        self.after_commit: list[Callable[[], object]] = []
        self.statements = 0
        self.dialect = connection.dialect
        self._connection = connection
        self._backend = backend
        self.clock = clock
        self._locks: set[tuple[str, bool]] = set()

    @property
    def connection(self) -> sqlalchemy.Connection:
        """SQLAlchemy's own connection, for changing the schema. Getting it can cost round trips.

        Get it anew after any other call on this transaction.
        """
        self.statements += 1
        return self._connection.hand_to_sqlalchemy()

    def execute(self, statement: Executable, params: Params | Sequence[Params] | None = None) -> Reply:
        """Submit `statement`, once for each set of parameters if there are several."""
        if isinstance(params, Mapping):
            return self.ask(statement, params)
        param_sets = params or [{}]
        self.statements += 1
        return self._connection.submit(
            compile_statement(statement, self.dialect, param_sets[0], self.keyring), param_sets
        )

    def execute_each(self, statement: Executable, rows: Sequence[Params]) -> None:
        """Submit `statement` once for each row, of which there may be none."""
        if rows:
            self.execute(statement, rows)

    def run(self, statement: Executable, *rows: Params) -> None:
        """`execute_each`, with the rows as arguments."""
        self.execute_each(statement, rows)

    def ask(self, statement: Executable, params: Params) -> Reply:
        """Submit `statement` once."""
        self.statements += 1
        return self._connection.submit(compile_statement(statement, self.dialect, params, self.keyring), [params])

    def rows(self, statement: Executable, params: Params) -> list[Sequence[Any]]:
        """`ask`, and wait for the rows."""
        return self.ask(statement, params).rows

    def require(self, query: Executable, params: Params) -> None:
        """Make the whole transaction fail with `RequirementFailed` unless `query` finds a row.

        It costs no round trip. On Postgres the exception comes from a later call, or from the commit, so catch it
        outside the outermost transaction. The server logs each failure, so use this for what is nearly always true.
        """
        self.statements += 1
        self._connection.require(
            compile_statement(query, self.dialect, params, self.keyring), params, RequirementFailed(query)
        )

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Hold a named lock from the next statement on. Take it before reading the rows that it protects.

        Any number of transactions can hold a lock as `shared`, while nobody holds it otherwise.
        """
        if (name, shared) not in self._locks and (name, False) not in self._locks:
            self._connection.lock(name, shared)
            self._locks.add((name, shared))

    def commit_asynchronously(self) -> None:
        """On Postgres, do not wait for the disk: a crash of the server may lose this commit. For statistics only."""
        self._connection.commit_asynchronously()

    def present(self, *, exact: bool = True) -> float:
        """The seconds that date facts and messages: the application's clock if it has one. Leases go by `now`."""
        if moment := read_set_time(self.clock):
            return moment.timestamp()
        return self.now(exact=exact) if self.writes else time.time()

    def now(self, *, exact: bool = True) -> float:
        """Seconds since the epoch, by the database's clock.

        It waits for any lock that was asked for, so that times are in the lock's order. `exact=False` does not wait.
        """
        return self._backend.now(self._connection, exact)
