"""Erasure: one transaction removes facts, history and checkpoints, and then the index and the files are cleaned."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from langgraph.checkpoint.serde.base import SerializerProtocol
from sqlalchemy import delete, select

from langgraph_memory.checkpoint import rewrite, upkeep
from langgraph_memory.context.history import erase as history_erasure
from langgraph_memory.context.history import positions, summaries
from langgraph_memory.context.messages import calls_of
from langgraph_memory.db import Database, Tx, erasures, threads, upsert
from langgraph_memory.db.mentions import mentioning
from langgraph_memory.db.revocations import Mark, Revocations
from langgraph_memory.db.schema import core
from langgraph_memory.db.schema.history import lanes
from langgraph_memory.erasure import columns, guards, origins, other_case
from langgraph_memory.erasure.holdings import Holdings
from langgraph_memory.erasure.reach import Holding, Reach, finder_of
from langgraph_memory.erasure.report import ErasureReport, Outcome
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.erasure_filter import ERASED, ErasureFilter, Fingerprint, StoredFingerprint, marker, versioned_id
from langgraph_memory.errors import StorageError
from langgraph_memory.events import emit_fallback, span, working_for
from langgraph_memory.facts import Journal
from langgraph_memory.facts import erase as fact_erasure
from langgraph_memory.facts.storage import echoes
from langgraph_memory.store import ownership

_JOB = "erasure:"  # the prefix of the rows in the settings table that each hold a `_Job`
_PUT = upsert(core.settings, replace=["value"])
_JOBS = select(core.settings).where(core.settings.c.name > _JOB, core.settings.c.name < "erasure;")
_UNDECODABLE = "checkpoints that this serde cannot decode: open the memory with the serde that wrote them"
_IN_CHECKPOINTS = "names, ids or uneditable values in checkpoints"
_FILES = "the database's free pages and write-ahead log, which could not be cleaned yet"


class _Job(TypedDict):
    """What is left to do after an erasure has committed. It is stored, so that it is finished even after a crash.

    Attributes:
        scrub: The database's files may still hold the deleted rows' bytes.
        threads: Threads with checkpoints that the serializer could not decode, and that are still to be redacted.
        literals: Fingerprints of the text that is to be erased from those.
        at: When the erasure ran, in seconds since the epoch.
    """

    scrub: bool
    threads: list[str]
    literals: list[StoredFingerprint]
    at: float


class _RolledBack(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Eraser:
    db: Database
    journal: Journal
    serde: SerializerProtocol

    def erase(self, user: str, selector: Selector, *, dry_run: bool) -> ErasureReport:
        with working_for(user), span("erase", dry_run=dry_run) as add:
            outcome = self.commit(lambda tx: self.remove(tx, user, selector), dry_run=dry_run)
            add(**outcome.counts)
            return self.conclude(user, outcome, selector, dry_run=dry_run)

    def commit(self, work: Callable[[Tx], Outcome], *, dry_run: bool) -> Outcome:
        """Run `work` in one transaction, which a dry run rolls back."""

        def and_roll_back(tx: Tx) -> Outcome:
            raise _RolledBack(work(tx))

        try:
            return self.db.write(and_roll_back if dry_run else work)
        except _RolledBack as rolled_back:
            return rolled_back.outcome

    def conclude(self, user: str | None, outcome: Outcome, selector: Selector, *, dry_run: bool) -> ErasureReport:
        """Clean the index and the files of all that has been committed, and report."""
        pending = [] if dry_run else self.journal.purge(user) + self.finish()
        if _UNDECODABLE not in pending and (outcome.undated or (dry_run and outcome.undecodable)):
            pending.append(_UNDECODABLE)
        out_of_reach = outcome.out_of_reach(selector, on_server=self.db.backend.folder is None)
        cleared = set(outcome.cleared)
        later = tuple(dict.fromkeys(reply for reply in outcome.later_replies if reply[0] not in cleared))
        return ErasureReport(
            dry_run,
            dict(+outcome.counts),
            later,
            out_of_reach,
            tuple(pending),
            outcome.leftovers,
            outcome.doubtful_items,
        )

    def remove(self, tx: Tx, user: str | None, selector: Selector) -> Outcome:
        """The SQL part of an erasure. Only a purge has no user, for threads that never had one."""
        if user:
            erasures.lock_user(tx, user)
        if selector.thread:  # It may have no row to hold yet.
            threads.lock(tx, selector.thread)
        holdings = Holdings(tx, self.serde, user, selector)
        said = origins.of_orphans(tx, user, selector.orphans) if user else set()
        for each in holdings.opened.values():
            said |= origins.of_import(tx, each.thread, each.rows) if each.thread.name in selector.threads else set()
        erased = fact_erasure.erase(tx, user, **selector.arguments, said=said) if user else fact_erasure.Erased()
        reach = holdings.reach(erased)
        outcome = Outcome(erased.counts, erased.fact_ids, [*said], adopted=erased.adopted, unopened=holdings.unopened)
        outcome.foreign_stores = _count_foreign_stores(tx, user, selector)
        if user:
            _erase_store_items(tx, user, selector, outcome)
        literals = tuple(map(Fingerprint.of, selector.literals))
        # A purge keeps the copies of an idle thread. Their notes cite its messages, which must not be marked as erased.
        living_on = {(row.origin, row.id) for each in holdings.opened.values() if each.only for row in each.rows}
        for holding in holdings.opened.values():
            if holding.thread.name in selector.threads or (selector.everything and not holding.only):
                _clear(tx, holding, outcome, living_on, forget_user=selector.everything)
            else:
                self._redact(tx, holding, reach, selector, () if holding.only else literals, outcome)
        guards.guard_user(tx, user, selector, literals, [*holdings.opened.values()], reach.fact_ids)
        if user and selector.text is not None:
            outcome.holding_text[:0] = columns.holding(tx, user, selector.text)
            outcome.other_case = other_case.count(tx, user, selector.literals, holdings.opened.values())
        ask_for_cleaning(tx, outcome.undecodable, literals if outcome.undecodable else ())
        return outcome

    def _redact(
        self,
        tx: Tx,
        holding: Holding,
        reach: Reach,
        selector: Selector,
        literals: tuple[Fingerprint, ...],
        outcome: Outcome,
    ) -> None:
        """Remove what goes from a thread that stays, and leave a guard against the run that may be using it."""
        thread, erasure_filter = holding.thread, reach.erasure_filter(holding)
        rows = [  # Those that an earlier erasure turned into markers are not counted again.
            row
            for row in holding.gone_rows
            if row.shown_body or (message := row.message) != erasure_filter.apply(marker(message))
        ]
        dropped = [summary.id for summary in holding.summaries if summary.id in holding.gone]
        if not literals and any(row.role == "assistant" and row.id not in holding.gone for row in holding.rows):
            for turn in {row.id for row in rows if row.role == "user"}:
                repeating = echoes.revoke(tx, Revocations(thread.user_id, thread.project), thread.name, turn)
                outcome.later_replies += [(thread.name, id_) for id_ in repeating if id_ not in holding.gone]
        _hide_later_replies(tx, holding, rows)
        if thread.user_id and any(row.role == "user" for row in rows):
            # Unlike markers, this outlasts `delete_thread`, after which a client may send its transcript again.
            Revocations(thread.user_id, thread.project).add_mark(tx, Mark.HIDDEN, thread.name, ERASED)
        history_erasure.blank(tx, thread.id, rows, erasure_filter)
        summaries.drop(tx, thread.id, dropped)
        sought = selector.literals if literals else ()
        originals = [*(row.message for row in rows), *holding.gone_unlisted]
        changed = rewrite.rewrite(tx, thread, erasure_filter.apply, self.serde, originals, sought)
        outcome.holding_text += [columns.IDS] * _in_call_ids(holding, sought) + [_IN_CHECKPOINTS] * changed.left
        busy = [position for position in positions.of_thread(tx, thread.id) if position.turn]
        guard = guards.for_thread(holding, busy, reach, selector, literals)
        if holding.gone or changed != rewrite.Rewritten() or guard != ErasureFilter():
            threads.mark(tx, thread, erasure_filter.ids | _list_versions(holding.gone_rows))
            erasures.add(tx, erasures.thread_subject(thread.name), guard)
        _count(outcome, rows, len(dropped), checkpoints=changed.checkpoints, pending_writes=changed.writes)
        outcome.later_replies += [(thread.name, id_) for id_ in reach.later_replies(holding)]
        outcome.being_written += not guard.turns and any(reach.touches(position.shown) for position in busy)
        outcome.undecodable += [thread.name] * bool(changed.undecodable)
        outcome.elsewhere += bool(rows) and not upkeep.count_rows(tx, thread)

    def resume(self) -> None:
        """Finish the erasures that a crash interrupted. This runs when the memory opens.

        An outside vector store is cleaned in the background, since it may be slow.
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
            if subjects := self.db.read(erasures.expiring):
                self.db.write(lambda tx: erasures.delete_expired_guards(tx, subjects))
        except StorageError as error:
            emit_fallback("erase", error, "the files will be cleaned later")
            return [_FILES]
        return [_UNDECODABLE] * any(job["threads"] for job in jobs.values()) + [_FILES] * (not scrubbed)

    def _decode_again(self, tx: Tx, name: str, job: _Job) -> _Job:
        """Redact the checkpoints that an earlier serializer could not decode, and give what is left of the job."""
        literals, left, scrub = tuple(Fingerprint(**each) for each in job["literals"]), [], job["scrub"]
        for thread_name in job["threads"]:
            if (thread := threads.find(tx, thread_name)) and thread.generation:
                changed = rewrite.rewrite(
                    tx, thread, ErasureFilter(threads.erased_ids(tx, thread), literals).apply, self.serde
                )
                left += [thread_name] * bool(changed.undecodable)
                if changed.values or changed.checkpoints:
                    threads.mark(tx, thread)
                    scrub = True
        job = {**job, "threads": left, "scrub": scrub}
        tx.execute(_PUT, {"name": name, "value": job})
        return job


def ask_for_cleaning(tx: Tx, undecodable: Sequence[str] = (), literals: Sequence[Fingerprint] = ()) -> None:
    """Record, with the transaction that deletes rows, that their bytes are still to be removed from the files."""
    job = _Job(scrub=True, threads=[*undecodable], literals=[each.stored() for each in literals], at=tx.now())
    tx.execute(_PUT, {"name": _JOB + uuid.uuid4().hex, "value": job})


def _jobs(tx: Tx) -> dict[str, _Job]:
    return {row.name: row.value for row in tx.execute(_JOBS).all()}


def _erase_store_items(tx: Tx, user: str, selector: Selector, outcome: Outcome) -> None:
    """A store item records no fact or turn, so `fact=` and `source=` erase none. Nor does purging an idle thread."""
    if selector.everything:
        outcome.counts += ownership.erase_user(tx, user)
    elif selector.text is not None:
        outcome.counts += ownership.erase_text(tx, user, selector.literals)
    elif selector.thread is not None:
        counts, outcome.items_kept = ownership.erase_thread(tx, user, selector.thread)
        outcome.counts += counts
    if selector.everything or selector.text is not None:
        outcome.doubtful_items = ownership.count_doubtful(tx, user, selector.literals)


def _hide_later_replies(tx: Tx, holding: Holding, erased: Sequence[history_erasure.Held]) -> None:
    """What a model wrote after reading an erased turn may paraphrase it, so no other thread is shown that."""
    thread = holding.thread
    revocations = Revocations(thread.user_id, thread.project)
    first = min((row.seq for row in erased if row.role == "user"), default=None)
    for row in holding.rows:
        if first and row.seq > first and row.role in ("assistant", "tool") and row.id not in holding.gone:
            revocations.add_mark(tx, Mark.HIDDEN, row.origin or thread.name, row.id)


def _count_foreign_stores(tx: Tx, user: str | None, selector: Selector) -> int:
    """Count the threads concerned in which an agent has seen a LangGraph store that is not ours."""
    table = core.threads.c
    by_name = selector.threads or not user or selector.stale
    concerned = table.name.in_(selector.threads) if by_name else table.owner == threads.owner_of(user or "")
    positions = select(lanes.c.thread).where(lanes.c.thread == table.id, concerned)
    return len(set(mentioning(tx, positions, lanes.c.data, ["foreign_store"])))


def _in_call_ids(holding: Holding, literals: tuple[str, ...]) -> bool:
    """Whether a literal is in the id of a tool call, which even an erased message keeps."""
    replies = (row.message for row in holding.rows if literals and row.role == "assistant")
    ids = [call["id"] for reply in replies for call in calls_of(reply)]
    return finder_of(literals).apply(ids) is not ids


def _clear(
    tx: Tx, holding: Holding, outcome: Outcome, living_on: set[tuple[str | None, str]], *, forget_user: bool
) -> None:
    """Erase a whole thread. Its row and its messages' ids are kept, so that no run can write the messages back."""
    checkpoints = rewrite.clear(tx, holding.thread)
    threads.clear(tx, holding.thread)
    ids = frozenset({*(row.id for row in holding.rows if row.role != "system"), *holding.unlisted, *holding.gone})
    ids -= {id_ for id_ in ids if (holding.thread.name, id_) in living_on}
    versions = _list_versions([row for row in holding.rows if row.id in ids])
    thread = threads.mark(tx, holding.thread, ids | {each.id for each in holding.summaries} | versions)
    thread = threads.change(tx, thread, closed=True)
    erasures.add(tx, erasures.thread_subject(thread.name), ErasureFilter(), closes=True)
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
    outcome.cleared.append(thread.name)


def _list_versions(rows: Sequence[history_erasure.Held]) -> set[str]:
    """Markers that tell the user's erased messages from any new ones that come under the same ids."""
    said = (row for row in rows if row.role == "user" and not threads.is_derived_id(row.id))
    forms = ((row.id, form.content) for row in said for form in (row.message, row.shown) if form)
    return {versioned_id(id_, content) for id_, content in forms if content != ERASED}


def _count(outcome: Outcome, rows: list[history_erasure.Held], dropped: int, **more: int) -> None:
    notes = sum(row.role == "note" for row in rows)
    outcome.counts.update(
        messages=len(rows) - notes, notes=notes, summaries=dropped, **{name: int(n) for name, n in more.items()}
    )


def _settle(tx: Tx, jobs: dict[str, _Job]) -> None:
    """Record that the files were cleaned, and delete the jobs that have nothing else left to do."""
    tx.lock("erasure")
    current = _jobs(tx)
    for name, job in jobs.items():
        if current.get(name) != job:
            continue  # another process has updated this job
        if job["threads"]:
            tx.execute(_PUT, {"name": name, "value": {**job, "scrub": False}})
        else:
            tx.execute(delete(core.settings).where(core.settings.c.name == name))
