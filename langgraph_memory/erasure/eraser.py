"""Erasure: one transaction removes facts, history and checkpoints, and then the index and the files are cleaned."""

import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from sqlalchemy import delete, select

from langgraph_memory.checkpoint import rewrite, upkeep
from langgraph_memory.context.history import erase as history_erasure
from langgraph_memory.context.history import positions, summaries
from langgraph_memory.context.messages import role_of
from langgraph_memory.db import Database, Tx, threads, upsert
from langgraph_memory.db.schema import core
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure.reach import Holding, Reach
from langgraph_memory.erasure.report import ErasureReport
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import StorageError, describe
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.facts import Journal
from langgraph_memory.facts import erase as fact_erasure
from langgraph_memory.redaction import Fingerprint, Redaction, StoredFingerprint, marker, may_hold

_JOB = "erasure:"  # the prefix of the rows in the settings table that each hold a `_Job`
_PUT = upsert(core.settings, replace=["value"])
_JOBS = select(core.settings).where(core.settings.c.name > _JOB, core.settings.c.name < "erasure;")
_GUARD_SECONDS = 24 * 3600  # How long a literal's fingerprint is kept. This is meant to outlast any run in progress.
_UNDECODABLE = "checkpoints that this serde cannot decode: open the memory with the serde that wrote them"
_INDEX = "the vector index, which another process holds or is writing to"
_FILES = "the database's free pages and write-ahead log, which could not be rewritten yet"


class _Job(TypedDict):
    """What is left to do after an erasure has committed. It is stored, so that it is finished even after a crash.

    Attributes:
        scrub: The database's files have yet to be rewritten without the deleted rows' bytes.
        threads: Threads with checkpoints that the serializer could not decode, and that are still to be redacted.
        literals: Fingerprints of the erased text.
        at: When the erasure ran, in seconds since the epoch.
    """

    scrub: bool
    threads: list[str]
    literals: list[StoredFingerprint]
    at: float


@dataclass
class _Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    later_replies: list[tuple[str, str]] = field(default_factory=list)
    undecodable: list[str] = field(default_factory=list)
    elsewhere: int = 0
    adopted: bool = False
    in_ids: bool = False
    being_written: int = 0


class _RolledBack(Exception):
    def __init__(self, outcome: _Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Eraser:
    db: Database
    journal: Journal
    serde: SerializerProtocol

    def erase(self, user: str, selector: Selector, *, dry_run: bool) -> ErasureReport:
        def work(tx: Tx) -> _Outcome:
            outcome = self._erase(tx, user, selector)
            if dry_run:
                raise _RolledBack(outcome)
            return outcome

        try:
            outcome = self.db.write(work)
        except _RolledBack as rolled_back:
            outcome = rolled_back.outcome
            pending = [_UNDECODABLE] * bool(outcome.undecodable)
        else:
            pending = [_INDEX] * (not self.journal.purge()) + self.finish()
        out_of_reach = _out_of_reach(outcome, selector, on_server=self.db.backend.folder is None)
        return ErasureReport(dry_run, dict(+outcome.counts), tuple(outcome.later_replies), out_of_reach, tuple(pending))

    def _erase(self, tx: Tx, user: str, selector: Selector) -> _Outcome:
        owned = _lock_threads(tx, user, selector.thread)
        erased = fact_erasure.erase(tx, user, **{name: getattr(selector, name) for name in asdict(selector)})
        outcome = _Outcome(erased.counts, adopted=erased.adopted)
        holdings = [self._holding(tx, thread, look_inside=selector.text is None) for thread in owned]
        reach = Reach(selector, erased, [] if selector.everything else holdings)
        literals = tuple(map(Fingerprint.of, selector.literals))
        if text := selector.text:
            ids = (id_ for each in holdings for id_ in (each.thread.name, *(row.id for row in each.rows)))
            outcome.in_ids = any(text in id_ and may_hold(id_, len(text)) for id_ in ids)
        for holding in holdings:
            if selector.everything or holding.thread.name == selector.thread:
                _clear(tx, holding, outcome, forget_user=selector.everything)
            else:
                self._redact(tx, holding, reach, literals, outcome)
        job = _Job(scrub=True, threads=outcome.undecodable, literals=[each.stored() for each in literals], at=tx.now())
        tx.execute(_PUT, {"name": _JOB + uuid.uuid4().hex, "value": job})
        return outcome

    def _holding(self, tx: Tx, thread: Thread, *, look_inside: bool) -> Holding:
        holding = Holding(thread, history_erasure.held(tx, thread.id), summaries.every(tx, thread.id))
        try:
            _find_unlisted(holding, rewrite.contents(tx, thread, self.serde) if look_inside else ())
        except StorageError as error:
            if error.code != "undecodable":  # the rewrite reports undecodable checkpoints itself
                raise
        return holding

    def _redact(
        self, tx: Tx, holding: Holding, reach: Reach, literals: tuple[Fingerprint, ...], outcome: _Outcome
    ) -> None:
        thread, redaction = holding.thread, reach.redaction(holding)
        rows = [row for row in holding.gone_rows if (message := row.message) != redaction.apply(marker(message))]
        dropped = [summary.id for summary in holding.summaries if summary.id in holding.gone]
        history_erasure.blank(tx, thread.id, rows, redaction)
        summaries.drop(tx, thread.id, dropped)
        changed = rewrite.rewrite(tx, thread, redaction.apply, self.serde, erased=[row.message for row in rows])
        busy = [position for position in positions.of_thread(tx, thread.id) if position.turn]
        running = {position.request_depth for position in busy}
        turns = [row.id for row in rows if row.role == "user" and not literals and running.intersection(row.depths)]
        if holding.gone or literals or changed != rewrite.Rewritten() or running:
            threads.mark(tx, thread, Redaction(redaction.ids, literals, tuple(turns)))
        _count(outcome, rows, len(dropped), checkpoints=changed.checkpoints, pending_writes=changed.writes)
        outcome.later_replies += [(thread.name, id_) for id_ in reach.later_replies(holding)]
        outcome.being_written += not turns and any(reach.touches(position.shown) for position in busy)
        outcome.undecodable += [thread.name] * bool(changed.undecodable)
        outcome.elsewhere += bool(rows) and not upkeep.count_rows(tx, thread)

    def resume(self) -> None:
        """Finish the erasures that a crash interrupted. This runs when the memory opens.

        The vector index is cleaned in the background, since another process may hold it.
        """
        if any(job["scrub"] or job["threads"] for job in self.db.read(_jobs).values()):
            self.finish()
            self.journal.drain(0)

    def finish(self) -> list[str]:
        """Do the remaining work of committed erasures, except in the vector index. Return what is still pending."""
        try:
            jobs = self.db.read(_jobs)
            for name in [name for name, job in jobs.items() if job["threads"]]:
                jobs[name] = self.db.write(lambda tx, name=name: self._decode_again(tx, name, jobs[name]))  # type: ignore[misc]
            scrubbed = not any(job["scrub"] for job in jobs.values()) or self.db.scrub()
            if jobs and scrubbed:
                self.db.write(lambda tx: _settle(tx, jobs))
        except StorageError as error:
            emit(MemoryEvent("fallback", "erase", detail=f"{describe(error)}: the files will be cleaned later"))
            return [_FILES]
        return [_UNDECODABLE] * any(job["threads"] for job in jobs.values()) + [_FILES] * (not scrubbed)

    def _decode_again(self, tx: Tx, name: str, job: _Job) -> _Job:
        literals, left, scrub = tuple(Fingerprint(**each) for each in job["literals"]), [], job["scrub"]
        for thread_name in job["threads"]:
            threads.lock(tx, thread_name)
            if (thread := threads.find(tx, thread_name)) and (marked := threads.redaction(tx, thread)):
                changed = rewrite.rewrite(tx, thread, Redaction(marked.ids, literals).apply, self.serde)
                left += [thread_name] * bool(changed.undecodable)
                if changed.values or changed.checkpoints:
                    threads.mark(tx, thread, Redaction())
                    scrub = True
        job = {**job, "threads": left, "scrub": scrub}
        tx.execute(_PUT, {"name": name, "value": job})
        return job


def _jobs(tx: Tx) -> dict[str, _Job]:
    return {row.name: row.value for row in tx.execute(_JOBS).all()}


def _out_of_reach(outcome: _Outcome, selector: Selector, *, on_server: bool) -> tuple[str, ...]:
    by_turn = outcome.counts["checkpoints"] and (selector.fact or selector.source)
    unfinished = outcome.being_written
    places = (
        (outcome.elsewhere, f"the checkpoints of {outcome.elsewhere} thread(s), if another checkpointer has them"),
        (outcome.in_ids, "thread or message ids that hold the text, which stay as they are"),
        (by_turn, "what else those turns put in other state channels: erase that with text="),
        (unfinished, f"what {unfinished} unfinished turn(s) may yet say of an erased fact that was in view"),
        (outcome.adopted, "the originals of adopted memories, in your own Mem0"),
        (on_server, "the database server's dead rows and write-ahead log, until it recycles them"),
        (True, "backups, traces, and a server's own logs and copies of threads"),
        (True, "what was sent to the model and embedding providers"),
    )
    return tuple(place for applies, place in places if applies)


def _lock_threads(tx: Tx, user: str, also: str | None) -> list[Thread]:
    names = sorted({*threads.owned_by(tx, user), *filter(None, [also])})
    for name in names:
        threads.lock(tx, name)
    found = list(filter(None, (threads.find(tx, name) for name in names)))
    for thread in found:
        threads.check_owner(thread, user)
    return found


def _find_unlisted(holding: Holding, records: Iterable[dict[str, Any]]) -> None:
    """Find the messages that are in checkpoints but not in history, and the turn in which each first appeared."""
    listed = {row.id for row in holding.rows}
    # For each checkpoint: its turn, its latest message, and the message on which its subgraph was called.
    places: dict[str | None, tuple[str | None, ...]] = {}
    nowhere = (None, None, None)
    for record in sorted(records, key=lambda record: record["checkpoint"]):
        turn, latest, caller = places.get(record.get("parent", record["checkpoint"]), nowhere)
        if record["ns"] and record["kind"] == "checkpoint":
            caller = places.get(record["metadata"].get("parents", {}).get(""), nowhere)[1]
        for value in record["values"].values() if "values" in record else [record["value"]]:
            for message in value if isinstance(value, list) else [value]:
                if not isinstance(message, BaseMessage) or role_of(message) == "system":
                    continue
                turn, latest = message.id if role_of(message) == "user" else turn, message.id
                if latest and latest not in listed and latest not in holding.unlisted:
                    holding.unlisted[latest] = turn
                    holding.callers |= {latest: caller} if caller else {}
        places[record["checkpoint"]] = turn, latest, caller


def _clear(tx: Tx, holding: Holding, outcome: _Outcome, *, forget_user: bool) -> None:
    """Erase a whole thread. Its row and its messages' ids are kept, so that no run can write the messages back."""
    checkpoints = rewrite.clear(tx, holding.thread)
    threads.clear(tx, holding.thread)
    ids = frozenset({*(row.id for row in holding.rows if row.role != "system"), *holding.unlisted, *holding.gone})
    thread = threads.mark(tx, holding.thread, Redaction(ids | {each.id for each in holding.summaries}), closed=True)
    if forget_user:
        threads.change(tx, thread, user_id=None, project=None)
    _count(
        outcome,
        holding.rows,
        len(holding.summaries),
        checkpoints=checkpoints,
        threads=bool(checkpoints or holding.rows),
    )
    outcome.elsewhere += bool(holding.rows) and not checkpoints


def _count(outcome: _Outcome, rows: list[history_erasure.Held], dropped: int, **more: int) -> None:
    notes = sum(row.role == "note" for row in rows)
    outcome.counts.update(
        messages=len(rows) - notes, notes=notes, summaries=dropped, **{name: int(n) for name, n in more.items()}
    )


def _settle(tx: Tx, jobs: dict[str, _Job]) -> None:
    """Delete the finished jobs, and remove their fingerprints from the threads that still carry them."""
    tx.lock("erasure")
    current = _jobs(tx)
    for name, job in jobs.items():
        if current.get(name) != job:
            continue  # another process has updated this job
        if job["threads"] or (job["literals"] and tx.now() < job["at"] + _GUARD_SECONDS):
            tx.execute(_PUT, {"name": name, "value": {**job, "scrub": False}})
            continue
        guarded = select(core.threads.c.name).where(core.threads.c.guard.is_not(None)).order_by(core.threads.c.name)
        for thread_name in tx.execute(guarded).scalars().all() if job["literals"] else ():
            threads.drop_literals(tx, thread_name, job["literals"])
        tx.execute(delete(core.settings).where(core.settings.c.name == name))
