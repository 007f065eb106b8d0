"""Purging: erasing idle threads and what has expired, in short transactions that live traffic can come between."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import groupby
from typing import Any

from sqlalchemy import Select, exists, or_, select

from langgraph_memory.checkpoint import rewrite
from langgraph_memory.db import Tx, batches, erasures, threads
from langgraph_memory.db.schema import core, history
from langgraph_memory.db.schema.erasure import activity
from langgraph_memory.db.schema.facts import facts, scopes, wordings
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure.eraser import Eraser, ask_for_cleaning
from langgraph_memory.erasure.origins import UNPINNED, Orphan, orphans
from langgraph_memory.erasure.report import ErasureReport, Outcome
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import InvalidInputError, StorageError
from langgraph_memory.facts.erase import Stale, WordingKey
from langgraph_memory.ids import check_id
from langgraph_memory.store import ownership

Progress = Callable[[int, int], object]

_THREADS_A_BATCH, _FACTS_A_BATCH = 20, 200
_T = core.threads.c


def purge(
    eraser: Eraser, older_than: timedelta, user: str | None, *, dry_run: bool, progress: Progress | None
) -> ErasureReport:
    """Erase what `AgentMemory.purge` describes. Each batch is a whole erasure, so a crash leaves none half done."""
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise InvalidInputError("invalid_option", "older_than must be a timedelta that is not negative.")
    user = None if user is None else check_id(user, "user id")
    now = eraser.db.read(Tx.now)
    return _Purge(eraser, user, now, now - older_than.total_seconds(), dry_run).run(progress or (lambda *_: None))


@dataclass
class _Purge:
    eraser: Eraser
    user: str | None
    now: float
    cutoff: float
    dry_run: bool
    outcome: Outcome = field(default_factory=Outcome)
    # A dry run rolls each batch back. It keeps what would be gone, to count a fact that rests on several batches.
    gone_threads: dict[str | None, set[str | WordingKey]] = field(default_factory=dict)
    gone_facts: set[str] = field(default_factory=set)

    def run(self, progress: Progress) -> ErasureReport:
        db = self.eraser.db
        quiet, expired = db.read(lambda tx: (tx.execute(self._quiet()).all(), tx.execute(self._expired()).all()))
        lost, self.outcome.unsure = db.read(lambda tx: orphans(tx, self.user, self.cutoff))
        steps = [
            *((partial(self._threads, *batch), len(batch[1])) for batch in _by_user(quiet, _THREADS_A_BATCH)),
            *((partial(self._orphans, *batch), len(batch[1])) for batch in _by_user(lost, _THREADS_A_BATCH)),
            *((partial(self._facts, *batch), len(batch[1])) for batch in _by_user(expired, _FACTS_A_BATCH)),
        ]
        done, total = 0, len(quiet) + len(lost) + len(expired)
        progress(done, total)
        for step, size in steps:
            began = time.monotonic()
            step()
            progress(done := done + size, total)
            if db.backend.folder and done < total:
                # A folder has one writer at a time, and other processes only poll for their turn.
                time.sleep(min(time.monotonic() - began, 1.0))
        self.outcome.add(self.eraser.commit(self._store_items, dry_run=self.dry_run))
        return self.eraser.conclude(self.user, self.outcome, Selector(stale=Stale()), dry_run=self.dry_run)

    def _quiet(self) -> Select[Any, Any]:
        """The threads with no recent message or other activity. Their checkpoints have yet to be looked at."""
        recent = (
            exists().where(table.c.thread == _T.id, table.c.at > self.cutoff) for table in (history.messages, activity)
        )
        # A purge spares a pinned fact. Once that is unpinned, its erased thread is taken up again, so that it goes too.
        unpinned = exists().where(
            scopes.c.owner == _T.owner,
            wordings.c.scope == scopes.c.id,
            wordings.c.source == _T.name,
            facts.c.scope == scopes.c.id,
            facts.c.id == wordings.c.fact,
            facts.c.updated_at <= int(max(self.cutoff, 0) * 1e6),
            UNPINNED,
        )
        query = select(_T.user_id, _T.name).where(or_(~_T.closed, unpinned), *(~each for each in recent))
        query = query.order_by(_T.user_id, _T.id)
        return query if self.user is None else query.where(_T.owner == threads.owner_of(self.user))

    def _expired(self) -> Select[Any, Any]:
        due = (facts.c.scope == scopes.c.id, facts.c.expires_at <= int(self.now * 1e6), UNPINNED)
        query = select(scopes.c.user_id, facts.c.id).where(*due).order_by(scopes.c.user_id)
        return query if self.user is None else query.where(scopes.c.owner == threads.owner_of(self.user))

    def _idle(self, tx: Tx, user: str | None, names: Sequence[str], outcome: Outcome) -> frozenset[str]:
        """Those of these threads that are idle. In a write transaction, they stay so until it ends."""
        found = [thread for name in sorted(names) if (thread := threads.find(tx, name))]
        quiet = {name for owner, name in tx.execute(self._quiet().where(_T.name.in_(names))) if owner == user}

        def is_idle(thread: Thread) -> bool:
            try:
                return rewrite.last_written(tx, thread, self.eraser.serde) <= self.cutoff
            except StorageError as error:
                if error.code != "undecodable":
                    raise
                outcome.undated += 1
                return False

        return frozenset(thread.name for thread in found if thread.name in quiet and is_idle(thread))

    def _threads(self, user: str | None, names: list[str]) -> None:
        # Look before locking, so that threads which only their checkpoints show to be in use are never held up.
        if idle := self.eraser.db.read(lambda tx: self._idle(tx, user, names, self.outcome)):
            self._erase(user, lambda tx: Stale(threads=self._idle(tx, user, [*idle], Outcome())))

    def _orphans(self, user: str | None, lost: list[Orphan]) -> None:
        self._erase(user, lambda _: Stale(), frozenset(lost))

    def _facts(self, user: str | None, ids: list[str]) -> None:
        if left := frozenset(ids) - self.gone_facts:
            self._erase(user, lambda _: Stale(expired=left))

    def _store_items(self, tx: Tx) -> Outcome:
        if counts := ownership.purge(tx, user=self.user):
            ask_for_cleaning(tx)
        return Outcome(counts)

    def _erase(self, user: str | None, choose: Callable[[Tx], Stale], lost: frozenset[Orphan] = frozenset()) -> None:
        gone, chosen = self.gone_threads.setdefault(user, set()), Stale()

        def work(tx: Tx) -> Outcome:
            nonlocal chosen
            if user:
                erasures.lock_user(tx, user)
            chosen = choose(tx)._replace(assumed_gone=gone)
            return self.eraser.remove(tx, user, Selector(stale=chosen, orphans=lost))

        outcome = self.eraser.commit(work, dry_run=self.dry_run)
        self.outcome.add(outcome)
        if self.dry_run:
            gone.update(chosen.threads, outcome.said)
            self.gone_facts.update(outcome.fact_ids)


def _by_user(rows: Sequence[Sequence[Any]], size: int) -> Iterator[tuple[str | None, list[Any]]]:
    for user, theirs in groupby(rows, key=lambda row: row[0]):
        yield from ((user, batch) for batch in batches((row[1] for row in theirs), size))
