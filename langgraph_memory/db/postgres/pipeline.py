"""A Postgres connection that makes as few round trips as it can, with libpq's pipeline mode.

A statement waits until somebody reads its reply, or until the commit. So BEGIN and locks travel with the first query,
and writes travel with the next query or with COMMIT.

A read would still pay a round trip for its COMMIT alone. So the link remembers after which statements each piece of
code ended its reads, and sends the COMMIT with those. If the code then asks for more, the link repeats the earlier
queries in a new snapshot, with the new one. The read goes on if their answers are the same, and starts again if not.
"""

import os
import selectors
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, Format
from sqlalchemy import Connection

from langgraph_memory.db.driver import FIRST_LOCK_WAIT, Link, Reply, SnapshotLost
from langgraph_memory.db.statements import Plan
from langgraph_memory.ids import digest64

_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_CLOCK = "SELECT date_part('epoch', clock_timestamp())"
_LOCK = f"{_CLOCK} FROM pg_advisory_xact_lock($1::bigint)"
_SET = "SELECT set_config($1, $2, $3)"

_CLOCK_SECONDS = 10  # for how long a reading of the server's clock is carried forward with ours
_QUIET_SECONDS = 1  # after this long, a connection must answer once before it is trusted with a commit
_MOST_WAITING, _MOST_REPEATED, _MOST_PREPARED, _MOST_COUNTED = 1_000, 24, 400, 4_000
_PREPARE_AFTER = 2  # uses
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

_endings: dict[int, int] = {}
"""By the hash of a read's origin and statements so far, a score that is positive if such reads usually end there."""


class Pipeline(Link):
    def __init__(self, connection: Connection, settings: Mapping[str, str]) -> None:
        super().__init__(connection)
        self._pg = self.driver.pgconn
        self._socket: int = self._pg.socket
        self._selector = _Selector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._adapter = Transformer(self.driver)
        self._uses: dict[tuple[str, Any], int] = {}
        self._prepared: dict[tuple[str, Any], bytes] = {}
        self._failure: Exception | None = None
        self._clock = (0.0, -float("inf"))  # the server's time, and our monotonic time when that arrived
        self._heard = 0.0
        self._waiting: list[Reply] = []
        self._writes = self._open = False
        self._path: int | None = None  # the key in `_endings`, while the read may still end early
        self._asked: list[Reply] = []

        # A pooler such as PgBouncer makes up the process id that it announces. Behind one, each transaction may get
        # another server connection, so nothing can be left on it: neither prepared statements nor settings.
        self._pooled = True
        self._exchange([process := Reply(self, "SELECT pg_backend_pid()")])
        self._pooled = process.rows[0][0] != self._pg.backend_pid
        self._lock_timeout = settings.get("lock_timeout")  # None stands for the server's default.
        settings = {**settings, "lock_timeout": f"{FIRST_LOCK_WAIT}s"}
        setting = [Reply(self, _SET, (name, value, self._pooled)) for name, value in settings.items()]
        self._setting = setting if self._pooled else []
        if not self._pooled:
            self._exchange(setting)

    def begin(self, *, writes: bool, synced: bool = True, origin: object = None) -> None:
        # `synced=False` does not apply, since clients keep running after the server crashes.
        self._writes, self._path = writes, None if writes or origin is None else hash(origin)

    def submit(self, sql: str, params: Sequence[Any] = (), plan: Plan | None = None) -> Reply:
        if len(self._waiting) >= _MOST_WAITING:
            self.flush()
        self._waiting.append(reply := Reply(self, sql, params, plan))
        return reply

    def lock(self, name: str) -> None:
        self.submit(_LOCK, (digest64(f"langgraph_memory:{name}".encode(errors="surrogatepass")),))

    def spare_the_sync(self) -> None:
        self.submit(_SET, ("synchronous_commit", "off", True))

    def limit_lock_waits(self, seconds: float | None) -> None:
        self.submit(_SET, ("lock_timeout", self._lock_timeout if seconds is None else f"{seconds}s", True))

    def now(self) -> float:
        """The server's time. It is never ahead of the server, nor before the moment at which a lock was granted."""
        if any(reply.sql is _LOCK for reply in self._waiting):
            self.flush()
        if time.monotonic() - self._clock[1] > _CLOCK_SECONDS:
            self._exchange([Reply(self, _CLOCK)])
        return self._clock[0] + time.monotonic() - self._clock[1]

    def flush(self) -> None:
        if not self._waiting:
            return
        if self._path is not None:
            if self._asked and self._path in _endings:
                _endings[self._path] = -2
            self._path = hash((self._path, *[reply.plan or reply.sql for reply in self._waiting]))
            if len(self._asked) + len(self._waiting) > _MOST_REPEATED:
                self._path = None
        self._send(end=self._path is not None and _endings.get(self._path, 0) > 0)

    def direct(self) -> Connection:
        self._path = None
        if self._waiting or not self._open:
            self._send(end=False)
        return self.connection

    def commit(self) -> None:
        if self._failure:
            raise self._failure
        if self._writes and self._waiting and not self._open and time.monotonic() - self._heard > _QUIET_SECONDS:
            self.flush()
        if self._writes and self._selector.select(0):
            # The server has hung up. Finding that out before the commit is sent means that the work can be retried.
            self._exchange([Reply(self, _CLOCK)])
        if self._path is not None and self._asked and not self._waiting:
            if len(_endings) >= _MOST_COUNTED:
                _endings.clear()
            _endings[self._path] = min(_endings.get(self._path, 0) + 1, 1)
        if self._waiting or self._open:
            self._send(end=True)
        self._asked = []

    def roll_back(self) -> None:
        self._waiting, self._asked = [], []
        if self._open and not self.is_closed:
            self._exchange([Reply(self, "ROLLBACK")])
        self._open = False

    def abandon(self) -> None:
        if not self.is_closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._socket, inheritable=False)

    def _send(self, *, end: bool) -> None:
        """Send what waits, with the BEGIN if that is still due, and with the COMMIT if `end` is set."""
        new, self._waiting = self._waiting, []
        earlier = [] if self._open else self._asked
        repeated = [Reply(self, reply.sql, reply.params, reply.plan) for reply in earlier]
        batch = new if self._open else [*self._setting, *repeated, *new]
        if self._open or self._writes or not end or len(batch) > 1:  # a lone query is a snapshot by itself
            opening = [] if self._open else [Reply(self, _BEGIN_WRITE if self._writes else _BEGIN_READ)]
            batch = [*opening, *batch, *([Reply(self, "COMMIT")] if end else [])]
        self._exchange(batch, commits=end and self._writes)
        self._open = not end
        if any(old.rows != again.rows for old, again in zip(earlier, repeated, strict=True)):
            raise SnapshotLost
        self._asked = [] if self._path is None else [*self._asked, *new]

    def _exchange(self, batch: Sequence[Reply], *, commits: bool = False) -> None:
        """Make one round trip. Any failure closes the connection, so that no half of a transaction can be committed."""
        if self._failure:
            raise self._failure
        try:
            self._pg.enter_pipeline_mode()
            expected = [entry for reply in batch for entry in self._put(reply)]
            self._pg.pipeline_sync()
            while self._pg.flush():
                self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE)
            for reply in expected:
                result = self._next()
                self._next()  # None ends each statement's results
                if reply:
                    self._fill(reply, result)
            self._next()
            self._pg.exit_pipeline_mode()
        except psycopg.Error as error:
            refused = error.diag.severity_nonlocalized == "ERROR"
            lost = not refused and (isinstance(error, psycopg.OperationalError) or error.sqlstate is not None)
            self.in_doubt = commits and lost
            self._failure = self.wrapped(error, lost=lost)
            self.close()
            raise self._failure from None
        except BaseException:
            self._failure = RuntimeError("An earlier statement of this transaction was interrupted.")
            self.close()
            raise
        self._heard = time.monotonic()

    def _put(self, reply: Reply) -> tuple[Reply | None, ...]:
        """Add a statement to the output buffer, and say whom each of the results that it will bring is for."""
        pg, adapter = self._pg, self._adapter
        values = adapter.dump_sequence(reply.params, [PyFormat.AUTO] * len(reply.params))
        key, formats = (reply.sql, adapter.types), adapter.formats
        wanted = Format.BINARY if reply.plan and reply.plan.binary else Format.TEXT
        if name := self._prepared.get(key):
            pg.send_query_prepared(name, values, formats, wanted)
            return (reply,)
        sql = reply.sql.encode(adapter.encoding)
        if not self._pooled and len(self._prepared) < _MOST_PREPARED and len(values) <= 200:
            if len(self._uses) >= _MOST_COUNTED:
                self._uses.clear()
            self._uses[key] = self._uses.get(key, 0) + 1
            if self._uses[key] > _PREPARE_AFTER:
                name = self._prepared[key] = b"lgm_%d" % len(self._prepared)
                pg.send_prepare(name, sql, adapter.types)
                pg.send_query_prepared(name, values, formats, wanted)
                return (None, reply)
        pg.send_query_params(sql, values, adapter.types, formats, wanted)
        return (reply,)

    def _next(self) -> Any:
        while self._pg.is_busy():
            self._wait(selectors.EVENT_READ)
        result = self._pg.get_result()
        if result is not None and result.status == ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result, self._adapter.encoding)
            raise error if error.sqlstate else psycopg.OperationalError(str(error))
        return result

    def _wait(self, events: int) -> None:
        self._selector.modify(self._socket, events)
        self._selector.select()
        self._selector.modify(self._socket, selectors.EVENT_READ)
        self._pg.consume_input()

    def _fill(self, reply: Reply, result: Any) -> None:
        if reply.plan and reply.plan.columns is None:
            reply.names = [result.fname(column).decode(self._adapter.encoding) for column in range(result.nfields)]
        if not result.ntuples:
            reply.fill([], result.command_tuples or 0)
            return
        self._adapter.set_pgresult(result)
        rows, columns = self._adapter.load_rows(0, result.ntuples, tuple), range(result.nfields)
        self._adapter.set_pgresult(None)
        if reply.sql is _LOCK or reply.sql is _CLOCK:
            self._clock = (rows[0][0], time.monotonic())
        reply.fill(rows, 0, [result.ftype(column) for column in columns])
