"""Writing to a thread's checkpoints behind the run's fence, as a rule in one round trip.

A run remembers the thread as it last read or wrote it. Its next write assumes that nothing has changed, and sends
guards that say so along with its rows. If a guard fails, the write starts again and reads the thread first.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from langgraph_memory.checkpoint.blobs import BlobStore, StoreState, ask_state, require_state
from langgraph_memory.checkpoint.cache import Cache
from langgraph_memory.checkpoint.codec import Codec
from langgraph_memory.checkpoint.commits import Commits
from langgraph_memory.db import Database, RequirementFailed, Tx, threads
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure_filter import ErasureFilter
from langgraph_memory.fence import Clearance, Fence

TaskAddress = tuple[str, str, str]  # namespace, checkpoint id and task id


@dataclass(frozen=True, slots=True)
class Remembered:
    """A thread as a run last saw it."""

    thread: Thread
    clearance: Clearance
    blobs: StoreState


@dataclass(eq=False)
class Visit:
    """One run's use of one thread.

    Attributes:
        user: The run's user, whose erasures concern it even if the thread has no row.
        written_tasks: The tasks that the run knows to have stored writes.
    """

    name: str
    user: str | None
    remembered: Remembered | None = None
    written_tasks: set[TaskAddress] = field(default_factory=set)

    def remember(self, thread: Thread, clearance: Clearance, blobs: StoreState) -> None:
        """What an erasure keeps out of a run is worked out anew for each write, so such a thread is not remembered."""
        is_plain = not (thread.closed or clearance.is_closed or clearance.erasure_filter)
        self.remembered = Remembered(thread, clearance, blobs) if is_plain else None


@dataclass(slots=True)
class OpenThread:
    """A thread that this transaction holds.

    Attributes:
        erasure_filter: What must be removed from the values that are written, if anything.
        is_assumed: The thread was not read. The write should read nothing either, if guards can take its place.
    """

    visit: Visit
    blobs: BlobStore
    clearance: Clearance
    erasure_filter: ErasureFilter | None
    is_assumed: bool


Check = Callable[[Tx, Thread], Thread]
"""Refuses a thread that is someone else's, and returns it as it is once the writer has been admitted."""


class ThreadWriter:
    """Concurrent writes to one thread share a transaction, and those of one run then share its opening too."""

    def __init__(self, db: Database, cache: Cache) -> None:
        self._cache = cache
        self._commits = Commits[OpenThread](db)

    def write(
        self,
        visit: Visit,
        fence: Fence,
        codec: Codec,
        admit: Check,
        work: Callable[[OpenThread], None],
        *,
        lingers: bool,
    ) -> None:
        """Run `work`, which must be safe to run twice. If all that the run holds was erased, nothing is written."""

        def attempt(may_assume: bool, tx: Tx, last: OpenThread | None) -> OpenThread | None:
            opened: OpenThread | None
            if last and last.visit is visit and last.blobs.codec is codec:
                opened = last
            else:
                opened = self._open(tx, visit, fence, codec, visit.remembered if may_assume else None)
            if opened:
                blobs = opened.blobs
                clearance = opened.clearance
                blobs.thread = admit(tx, blobs.thread)
                work(opened)
                tx.after_commit.append(lambda: visit.remember(blobs.thread, clearance, blobs.state))
            return opened

        try:
            self._commits.write(visit.name, partial(attempt, True), lingers=lingers)
        except RequirementFailed:
            visit.remembered = None
            self._commits.write(visit.name, partial(attempt, False))

    def _open(self, tx: Tx, visit: Visit, fence: Fence, codec: Codec, assumed: Remembered | None) -> OpenThread | None:
        if assumed:
            thread = assumed.thread
            clearance = assumed.clearance
            state = assumed.blobs
            clearance.require(tx, thread)
            require_state(tx, thread, state)
        else:
            read_clearance = fence.ask(tx, visit.user, visit.name)
            read_thread = threads.finding(tx, visit.name)
            read_state = ask_state(tx, visit.name)
            clearance = read_clearance()
            if clearance.is_closed:
                return None
            thread = read_thread() or threads.create(tx, visit.name)
            if thread.closed:
                thread = threads.reopen(tx, thread)
            state = read_state()
        erasure_filter = ErasureFilter(threads.erased_ids(tx, thread)) | clearance.erasure_filter
        blobs = BlobStore(tx, thread, codec, self._cache, state=state)
        return OpenThread(
            visit, blobs, clearance, None if erasure_filter == ErasureFilter() else erasure_filter, bool(assumed)
        )
