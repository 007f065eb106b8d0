"""A Postgres connection that sends statements in batches, with psycopg's pipeline mode.

A statement waits until somebody reads its reply, or until the commit. So BEGIN and locks travel with the first query,
and writes travel with the next query or with COMMIT.
"""

import os
import selectors
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
import sqlalchemy
from psycopg.pq import TransactionStatus

from langgraph_memory.db.driver import USUAL_LOCK_WAIT, Connection, Reply
from langgraph_memory.db.postgres.dialect import PostgresDialect
from langgraph_memory.db.statements import CompiledStatement
from langgraph_memory.ids import digest64

_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_COMMIT = "COMMIT"
_CLOCK = "SELECT date_part('epoch', clock_timestamp())"
_LOCK = f"{_CLOCK} FROM pg_advisory_xact_lock($1::bigint)"
_LOCK_SHARED = f"{_CLOCK} FROM pg_advisory_xact_lock_shared($1::bigint)"
_SET = "SELECT set_config($1, $2, $3)"
# Plain SQL cannot raise an error, but it can cast a text that is no number. The server's log shows that text.
_NOT_MET = "langgraph_memory: requirement not met"
_REQUIRE = f"SELECT CAST(CASE WHEN EXISTS ({{}}) THEN '1' ELSE '{_NOT_MET}' END AS integer)"

_CLOCK_SECONDS = 10  # for how long a reading of the server's clock is carried forward with ours
_QUIET_SECONDS = 1  # after this long, a connection must answer once before it is trusted with a commit
_MOST_WAITING = 1_000  # statements
_MOST_PREPARED = 400
_PREPARE_AFTER = 2  # uses
_DIALECT = PostgresDialect(paramstyle="numeric_dollar", dbapi=psycopg)  # type: ignore[no-untyped-call]
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


@dataclass(slots=True)
class _Command:
    sql: str
    params: Sequence[Any] = ()
    reply: Reply = field(default_factory=Reply)
    binary: bool = False
    is_many: bool = False  # whether `params` has several sets of parameters
    failure: Exception | None = None  # what to raise if this is a requirement, and it is not met


class PostgresConnection(Connection):
    def __init__(self, connection: sqlalchemy.Connection, settings: Mapping[str, str]) -> None:
        super().__init__(connection)
        self.dialect = _DIALECT
        self._pid = os.getpid()
        self._socket: int = self.driver.fileno()
        self._pipeline: psycopg.Pipeline | None = None
        self._pipeline_exit = ExitStack()
        self._waiting: list[_Command] = []
        self._writes = False
        self._has_begun = False
        self._failure: Exception | None = None
        self._last_answer = 0.0  # our monotonic time, as is the next
        self._clock_read = -float("inf")
        self._clock = 0.0  # the server's time

        # A pooler such as PgBouncer makes up the process id that it announces. Behind one, each transaction may get
        # another server connection, so nothing can be left on it: neither prepared statements nor settings.
        process = _Command("SELECT pg_backend_pid()")
        self._exchange([process])
        is_pooled = process.reply.scalar() != self.driver.info.backend_pid
        self._lock_timeout = settings.get("lock_timeout")  # None stands for the server's default.
        settings = {**settings, "lock_timeout": f"{USUAL_LOCK_WAIT}s"}
        self._local_settings = settings if is_pooled else {}
        if not is_pooled:
            self._exchange([_Command(_SET, (name, value, False)) for name, value in settings.items()])
            self.driver.prepare_threshold = _PREPARE_AFTER
            self.driver.prepared_max = _MOST_PREPARED

    def begin(self, *, writes: bool, synced: bool = True) -> None:
        # `synced=False` does not apply, since clients keep running after the server crashes.
        self._writes = writes

    def submit(self, compiled: CompiledStatement, param_sets: Sequence[Any]) -> Reply:
        reply = Reply(compiled)
        if len(param_sets) > 1 and compiled.is_plain_write:
            self._enqueue(_Command(compiled.sql, [compiled.bind(row)[1] for row in param_sets], reply, is_many=True))
            return reply
        for params in param_sets:
            sql, values = compiled.bind(params)
            self._enqueue(_Command(sql, values, reply, compiled.returns_bytes))
        return reply

    def require(self, compiled: CompiledStatement, params: Any, failure: Exception) -> None:
        sql, values = compiled.bind(params)
        self._enqueue(_Command(_REQUIRE.format(sql), values, failure=failure))

    def lock(self, name: str, shared: bool) -> None:
        key = digest64(f"langgraph_memory:{name}".encode(errors="surrogatepass"))
        self._enqueue(_Command(_LOCK_SHARED if shared else _LOCK, [key]))

    def commit_asynchronously(self) -> None:
        self._enqueue(_Command(_SET, ("synchronous_commit", "off", True)))

    def limit_lock_waits(self, seconds: float | None) -> None:
        limit = self._lock_timeout if seconds is None else f"{seconds}s"
        self._enqueue(_Command(_SET, ("lock_timeout", limit, True)))

    def now(self, exact: bool) -> float:
        """The server's time. It is never ahead of the server, nor, if `exact`, before a lock was granted."""
        if exact and any(command.sql in (_LOCK, _LOCK_SHARED) for command in self._waiting):
            self._send_waiting()
        elif time.monotonic() - self._clock_read > _CLOCK_SECONDS:
            self._read_clock()
        return self._clock + time.monotonic() - self._clock_read

    def hand_to_sqlalchemy(self) -> sqlalchemy.Connection:
        if self._failure or self._waiting or not self._has_begun:
            self._send_waiting()
        try:
            self._leave_pipeline()
        except psycopg.Error as error:
            raise self._fail(error, _Command("")) from None
        return self.sqlalchemy

    def commit(self) -> None:
        if self._writes and self._may_be_lost():
            self._read_clock()  # If this finds the connection lost, the work can be retried. After COMMIT it cannot.
        if self._failure or self._waiting or self._has_begun:
            self._send_waiting(commit=True)

    def roll_back(self) -> None:
        self._take_waiting()
        if self._has_begun and not self.is_closed:
            self.driver.rollback()
        self._has_begun = False
        self._failure = None

    def abandon(self) -> None:
        if not self.driver.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._socket, inheritable=False)

    def close(self) -> None:
        super().close()
        with suppress(psycopg.Error):
            self._leave_pipeline()

    def __del__(self) -> None:
        # Left to the garbage collector, the pipeline would talk to the server, perhaps on a parent process's socket.
        if self._pid != os.getpid():
            self.abandon()
        self.driver.close()
        with suppress(psycopg.Error):
            self._leave_pipeline()

    def _enqueue(self, command: _Command) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self._send_waiting()
        command.reply.send = self._send_waiting
        self._waiting.append(command)

    def _take_waiting(self) -> list[_Command]:
        commands = self._waiting
        self._waiting = []
        for command in commands:
            command.reply.send = None
        return commands

    def _read_clock(self) -> None:
        self._enqueue(_Command(_CLOCK))
        self._send_waiting()

    def _may_be_lost(self) -> bool:
        if self._failure or (not self._has_begun and time.monotonic() - self._last_answer > _QUIET_SECONDS):
            return True
        with _Selector() as selector:  # A server that speaks unasked is hanging up.
            selector.register(self._socket, selectors.EVENT_READ)
            return bool(selector.select(0))

    def _send_waiting(self, *, commit: bool = False) -> None:
        """Send what waits, after a BEGIN if that is still due."""
        batch = self._take_waiting()
        if self._failure:
            raise self._failure
        if not self._has_begun:
            batch = [*(_Command(_SET, (name, value, True)) for name, value in self._local_settings.items()), *batch]
            if commit and not self._writes and len(batch) == 1:  # A lone query is a snapshot by itself.
                self._exchange(batch)
                return
            batch.insert(0, _Command(_BEGIN_WRITE if self._writes else _BEGIN_READ))
            self._has_begun = True
        if commit:
            batch.append(_Command(_COMMIT))
        self._exchange(batch)
        self._has_begun = not commit

    def _exchange(self, batch: Sequence[_Command]) -> None:
        """Make one round trip."""
        cursors: list[psycopg.RawCursor[Any]] = []
        try:
            pipeline = self._enter_pipeline()
            self._set_cork(True)
            for command in batch:
                cursor = psycopg.RawCursor(self.driver)
                cursors.append(cursor)
                if command.is_many:
                    cursor.executemany(command.sql, command.params)
                else:
                    cursor.execute(command.sql, command.params, binary=command.binary)
            self._set_cork(False)
            pipeline.sync()
            self._last_answer = time.monotonic()
            for command, cursor in zip(batch, cursors, strict=True):
                command.reply.fill(cursor, [] if cursor.rownumber is None else cursor.fetchall())
                if command.sql in (_LOCK, _LOCK_SHARED, _CLOCK):
                    self._clock = command.reply.scalar()
                    self._clock_read = self._last_answer
        except psycopg.Error as error:
            self.in_doubt = self._writes and batch[-1].sql is _COMMIT and len(cursors) == len(batch) and _is_lost(error)
            unanswered = (command for command, cursor in zip(batch, cursors, strict=False) if not cursor.statusmessage)
            raise self._fail(error, next(unanswered, batch[-1])) from None
        except BaseException:
            self._failure = RuntimeError("An earlier statement of this transaction was interrupted.")
            self.close()
            raise

    def _fail(self, error: psycopg.Error, command: _Command) -> Exception:
        """Fail the transaction, so that no half of it can be committed. Return the exception to raise."""
        self._failure = self.wrap_error(error, command.sql, command.params, lost=_is_lost(error))
        if command.failure and _NOT_MET in (error.diag.message_primary or ""):
            self._failure = command.failure
        elif not isinstance(error, psycopg.errors.LockNotAvailable):
            self.close()
            return self._failure
        # Those two failures are part of normal work, so the connection is kept.
        self._set_cork(False)
        with suppress(psycopg.Error):
            self._enter_pipeline().sync()  # The error may have arrived before the batch was complete.
        if self.driver.info.transaction_status != TransactionStatus.INERROR:
            self.close()
        return self._failure

    def _set_cork(self, is_on: bool) -> None:
        """psycopg writes each statement by itself. Linux can gather them into full packets, which saves CPU time."""
        if hasattr(socket, "TCP_CORK") and not self.driver.closed:
            borrowed = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, self._socket)
            with suppress(OSError):  # It may be a Unix socket.
                borrowed.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, is_on)
            borrowed.detach()

    def _enter_pipeline(self) -> psycopg.Pipeline:
        # The pipeline stays open between transactions. On leaving it, psycopg sends a Flush message after the Sync.
        # If that arrives late, PgBouncer takes it for a new request, and sets a server connection aside for us.
        if self._pipeline is None:
            self._pipeline = self._pipeline_exit.enter_context(self.driver.pipeline())
        return self._pipeline

    def _leave_pipeline(self) -> None:
        self._pipeline = None
        self._pipeline_exit.close()


def _is_lost(error: psycopg.Error) -> bool:
    was_refused = error.diag.severity_nonlocalized == "ERROR"
    return not was_refused and (isinstance(error, psycopg.OperationalError) or error.sqlstate is not None)
