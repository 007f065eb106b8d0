"""The fence that every write of a run passes, so that a run cannot store again what was erased while it was going.

When a run first reads the database, its fence notes how many erasures its user and its thread have had. Each write
compares that with the record in `db/erasures.py`, and is filtered by the erasures that came in between. The starting
point is in the run's own memory, so nothing that happens to the thread later can lift the fence.
"""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from langgraph_memory import compat
from langgraph_memory.concurrency.forks import ForkSafeLock
from langgraph_memory.db import Database, Tx, erasures, threads
from langgraph_memory.db.erasures import Guard, Record
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure_filter import ErasureFilter, Fingerprint, request_in


@dataclass(frozen=True, slots=True)
class Clearance:
    """What a run may write, as of one read of the erasures.

    Attributes:
        users: The run's user, and the owners of the shared facts that it reads.
        records: The erasures of those users and of the thread, by subject.
        began: The totals of the run's own user and thread when the run began.
        is_closed: All that the run holds was erased, so it may store nothing.
        erasure_filter: What must be removed from anything that it stores. None if nothing must.
    """

    users: tuple[str, ...]
    records: Mapping[str, Record]
    began: Mapping[str, int]
    is_closed: bool
    erasure_filter: ErasureFilter | None

    def require(self, tx: Tx, thread: Thread, *, same_history: bool = False) -> None:
        """Begin a write to `thread`. It raises `RequirementFailed` if anything was erased since this was read."""
        erasures.wait_for_erasures(tx, self.users)
        threads.require_unchanged(tx, thread, same_history=same_history)
        erasures.require_totals(tx, {subject: record.total for subject, record in self.records.items()})

    def allows(self, value: Any) -> bool:
        """Whether the run may store `value` outside its thread, as a fact or a store item."""
        if self.is_closed:
            return False
        return self.erasure_filter is None or self.erasure_filter.allows(value)


class Fence:
    """One run's fence in one database.

    Attributes:
        has_filtered_state: The run's state was read from our checkpointer, so earlier erasures have reached it.
    """

    def __init__(self, start_time: float | None = None) -> None:
        self.has_filtered_state = False
        self._start_time = start_time or time.time()
        self._facts_read: set[tuple[str, str]] = set()
        self._began: dict[str, int] = {}
        self._requests: set[str] = set()

    def start(self, db: Database, user: str | None, thread: str | None) -> None:
        """Note the erasures so far, unless that was done. A write that then has to wait for one is filtered by it."""

        def read(tx: Tx) -> None:
            self._note_start(tx, erasures.ask(tx, _subjects_of(user, thread))())

        if not self._began:
            db.read(read)

    def note_requests(self, values: Iterable[Any]) -> None:
        """Learn from state values which turn the run is in, so that erasing another turn leaves this one alone."""
        self._requests.update(filter(None, map(request_in, values)))

    def note_facts(self, facts: Iterable[tuple[str, str]]) -> None:
        """Take the id and text of facts that the run's own code has read. If one is erased, its text is kept out."""
        self._facts_read.update(facts)

    def ask(
        self, tx: Tx, user: str | None, thread: str | None, shared: Collection[str] = ()
    ) -> Callable[[], Clearance]:
        """Submit the query for the erasures, and return a function that reads the run's clearance.

        A write must call this before it takes any other lock. `shared` are the owners of shared facts in view.
        """
        users = tuple({user, *shared} if user is not None else shared)
        own = _subjects_of(user, thread)
        on_thread = None if thread is None else erasures.thread_subject(thread)
        if tx.writes:
            erasures.wait_for_erasures(tx, users)
            if thread is not None:
                threads.wait_for_erasure(tx, thread)
        read_records = erasures.ask(tx, {*own, *map(erasures.user_subject, shared)})

        def read() -> Clearance:
            records = read_records()
            if tx.writes:
                self._note_start(tx, {subject: records[subject] for subject in own})
            began = {subject: self._began.setdefault(subject, records[subject].total) for subject in own}
            guards = guards_since(began, records, on_thread)
            is_closed = any(began[subject] < records[subject].closed_at for subject in own)
            is_closed = is_closed or any(guard.get("closes") for guard in guards)
            return Clearance(users, records, began, is_closed, self._filter_for(guards))

        return read

    def _note_start(self, tx: Tx, records: Mapping[str, Record]) -> None:
        """For a subject that the run meets only after it has begun, work out the total from the erasures' times."""
        for subject, record in records.items():
            if subject not in self._began and record.total:
                start_time = tx.now() - (time.time() - self._start_time)
                self._began.setdefault(subject, record.total_at(start_time))
            self._began.setdefault(subject, 0)

    def _filter_for(self, guards: list[Guard]) -> ErasureFilter | None:
        erasure_filter = filter_of(guards, self._requests.copy())
        if erasure_filter is None:
            return None
        texts = {text for id_, text in self._facts_read.copy() if id_ in erasure_filter.ids}
        return erasure_filter | ErasureFilter(echoes=tuple(map(Fingerprint.of, texts)))


def _subjects_of(user: str | None, thread: str | None) -> list[str]:
    subjects = []
    if user is not None:
        subjects.append(erasures.user_subject(user))
    if thread is not None:
        subjects.append(erasures.thread_subject(thread))
    return subjects


def guards_since(totals: Mapping[str, int], records: Mapping[str, Record], thread: str | None) -> list[Guard]:
    """The guards of the erasures that came after these totals, and that apply to the thread with this subject."""
    return [
        guard
        for subject, total in totals.items()
        for guard in records[subject].guards
        if guard["number"] > total and guard.get("thread", thread) == thread
    ]


def filter_of(guards: Iterable[Guard], requests: Collection[str] = ()) -> ErasureFilter | None:
    """All these guards as one filter. If the run's `requests` are known, it is in no other turn than those."""
    merged = ErasureFilter()
    for guard in guards:
        merged |= ErasureFilter.from_stored(guard["erasure_filter"])
    if requests:
        merged = replace(merged, turns=merged.turns.intersection(requests))
    return None if merged == ErasureFilter() else merged


class _Fences(dict[Database, Fence]):
    """The fences of one run and of the graphs that it calls. Holding `family` keeps its `id()` from being reused."""

    def __init__(self, family: object) -> None:
        self.family = family


_by_run: WeakKeyDictionary[object, _Fences] = WeakKeyDictionary()
_by_family: WeakValueDictionary[tuple[int, str], _Fences] = WeakValueDictionary()
_registering = ForkSafeLock()


def fence_of(db: Database, config: Mapping[str, Any] | None) -> Fence | None:
    """The fence of the graph run that `config` belongs to. None outside a run."""
    run = compat.identify_run(config or {})
    if run is None:
        return None
    with _registering:
        if run.key not in _by_run:
            _by_run[run.key] = _fences_for_new_run(run)
        return _by_run[run.key].setdefault(db, Fence(run.step_time))


def start_fence(db: Database, config: Mapping[str, Any], user: str | None, thread: str | None) -> None:
    """Call this before a run reads facts or store items. In a graph with no other part of ours, it starts the fence."""
    if fence := fence_of(db, config):
        fence.start(db, user, thread)


def _fences_for_new_run(run: compat.RunIdentity) -> _Fences:
    """A subgraph, or a graph that a tool calls, holds what its caller gave it, and so shares its caller's fences."""
    address = (id(run.family), run.thread)
    if run.is_nested:
        fences = _by_family.get(address)
        return _Fences(run.family) if fences is None else fences
    caller = compat.identify_run(compat.running_config() or {})
    fences = _by_run.get(caller.key) if caller else None
    if fences is None:
        fences = _Fences(run.family)
    _by_family[address] = fences
    return fences
