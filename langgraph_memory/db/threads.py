"""Threads: who owns them, what was erased from them, and copying and deleting their history."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, insert, literal, select, update

from langgraph_memory.db import unindexing
from langgraph_memory.db.schema import history
from langgraph_memory.db.schema.core import HISTORY, markers, threads
from langgraph_memory.db.schema.erasure import activity, borrowed, copies
from langgraph_memory.db.sql import Str, batches, upsert
from langgraph_memory.db.transaction import Tx
from langgraph_memory.errors import ConflictError
from langgraph_memory.ids import digest
from langgraph_memory.redaction import Fingerprint, Redaction, StoredFingerprint

_MARKERS = select(markers.c.id).where(markers.c.thread == bindparam("thread"))
_MARK = upsert(markers)
_BORROW = upsert(borrowed)
_COPIED = upsert(copies, replace=["family"])
_TOUCH = upsert(activity, replace=["at"])
_DERIVED_ID = re.compile("m[0-9a-f]{12}")
_HISTORY = (history.messages, history.entries, history.summaries, history.prompts, history.supplied, history.lanes)
_CLEARS = [delete(table).where(table.c.thread == bindparam("of")) for table in (*_HISTORY, borrowed, copies, activity)]
_CHANGE = update(threads).where(threads.c.id == bindparam("of"))


class Guard(TypedDict, total=False):
    """What an erasure leaves on a thread to filter its writes, until the thread's next turn begins.

    A run that was in progress during the erasure still has the erased text in memory, and could write it back under
    new message ids or in other state channels.

    Attributes:
        closed: The whole thread was erased, so every write is dropped.
        literals: Fingerprints of erased text, which is replaced wherever a write contains it.
        turns: What to keep out of the turns that were still running, as `Redaction` describes.
    """

    closed: bool
    literals: list[StoredFingerprint]
    turns: list[str]


@dataclass(frozen=True, slots=True)
class Thread:
    """A row of the threads table. db/schema/core.py describes the columns."""

    id: int
    name: str
    owner: str | None = None
    user_id: str | None = None
    project: str | None = None
    shared: bool = False
    generation: int = 0
    guard: Guard | None = None
    indexed: int = 0

    @property
    def closed(self) -> bool:
        return bool(self.guard and self.guard.get("closed"))


_ROWS = select(*(threads.c[field.name] for field in fields(Thread)))
_CREATE: Any = insert(threads).returning(threads.c.id)
_FIND = _ROWS.where(threads.c.name == bindparam("name"))
_FIND_AND_HOLD = _FIND.with_for_update()
NAMED = select(threads.c.id).where(threads.c.name == bindparam("name")).scalar_subquery()
"""The id of the thread with that `name`. With it, a query need not wait for the thread's row to arrive."""


def owner_of(user: str) -> str:
    return digest("user", user)


def find(tx: Tx, name: str) -> Thread | None:
    """Read a thread. A write transaction also locks its row, and so waits for an erasure that holds it."""
    return finding(tx, name)()


def finding(tx: Tx, name: str) -> Callable[[], Thread | None]:
    """Begin to `find`. Queries that are submitted before the result is called share its round trip."""
    reply = tx.ask(_FIND_AND_HOLD if tx.writes else _FIND, {"name": name})
    return lambda: next((Thread(*row) for row in reply.rows), None)


def hold(tx: Tx, *where: ColumnElement[bool]) -> list[Thread]:
    """Read any number of threads, and keep their writers waiting in `find` until the transaction ends.

    This locks rows, because Postgres has room for only a few thousand of the named locks that `lock` takes.
    """
    rows = tx.execute(_ROWS.where(*where).order_by(threads.c.name).with_for_update())
    return [Thread(**row._mapping) for row in rows]


def owned_by(tx: Tx, user: str) -> list[str]:
    """The names of a user's threads, oldest first."""
    mine = select(threads.c.name).where(threads.c.owner == owner_of(user))
    return list(tx.execute(mine.order_by(threads.c.id)).scalars())


def lock(tx: Tx, name: str) -> None:
    """Every write to a thread's checkpoints or history holds this, and then reads the thread with `find`."""
    tx.lock(f"thread:{name}")


def acquire(tx: Tx, name: str) -> Thread:
    """Lock a thread for writing, and create it if need be."""
    return acquiring(tx, name)()


def acquiring(tx: Tx, name: str) -> Callable[[], Thread]:
    """Begin to `acquire`. Queries that are submitted before the result is called share its round trip."""
    lock(tx, name)
    found = finding(tx, name)
    return lambda: found() or Thread(tx.rows(_CREATE, {"name": name})[0][0], name)


def change(tx: Tx, thread: Thread, **values: Any) -> Thread:
    tx.execute(_CHANGE, {"of": thread.id, **values})
    return replace(thread, **values)


def check_user(thread: Thread, user: str | None) -> None:
    """Refuse a config that names someone other than the thread's owner."""
    if user is not None and thread.owner and not thread.shared and thread.owner != owner_of(user):
        raise foreign(thread, "user")


def admit(tx: Tx, thread: Thread, user: str | None) -> Thread:
    """Check the user that a checkpointer's config names, and make them the thread's owner if it has none."""
    check_user(thread, user)
    if user is None or thread.shared or thread.user_id is not None:
        return thread
    return change(tx, thread, owner=owner_of(user), user_id=user)


def claim(tx: Tx, thread: Thread, user: str, project: str, *, shared: bool = False) -> Thread:
    """Bind the thread to the first user and project that a memory node runs with, and refuse any other.

    `shared` means that the `user` option named the user, as for a chat room. That user replaces the owner which the
    checkpointer took from the config.
    """
    check_claim(thread, user, project, shared=shared)
    if (thread.user_id, thread.project) == (user, project) and shared <= thread.shared:
        return thread
    return change(tx, thread, owner=owner_of(user), user_id=user, project=project, shared=shared or thread.shared)


def check_owner(thread: Thread, user: str) -> None:
    if thread.owner not in (None, owner_of(user)):
        raise foreign(thread, "user")


def check_claim(thread: Thread, user: str, project: str, *, shared: bool = False) -> None:
    if not (shared and thread.project is None and not thread.shared):
        check_owner(thread, user)
    if thread.project not in (None, project):
        raise foreign(thread, "project")


def foreign(thread: Thread, what: str) -> ConflictError:
    return ConflictError("foreign_thread", f"Thread {thread.name!r} belongs to another {what}. Use a new thread id.")


def redaction(tx: Tx, thread: Thread) -> Redaction | None:
    """What must be removed from anything written to this thread, or None if nothing was erased from it."""
    if not thread.generation:
        return None
    guard, ids = thread.guard or {}, frozenset(tx.execute(_MARKERS, {"thread": thread.id}).scalars())
    literals = tuple(Fingerprint(**stored) for stored in guard.get("literals", ()))
    return Redaction(ids, literals, tuple(guard.get("turns", ()))) if ids or guard else None


def mark(tx: Tx, thread: Thread, erased: Redaction, *, closed: bool = False) -> Thread:
    """Record an erasure, so that nothing writes it back."""
    tx.execute_each(_MARK, [{"thread": thread.id, "id": id_} for id_ in erased.ids])
    old = thread.guard or {}
    literals = [*old.get("literals", ()), *(each.stored() for each in erased.literals)]
    guard = _guard(literals, sorted({*old.get("turns", ()), *erased.turns}))
    return change(
        tx, thread, generation=thread.generation + 1, guard={"closed": True} if closed or thread.closed else guard
    )


def _guard(literals: list[StoredFingerprint], turns: list[str]) -> Guard | None:
    guard: Guard = {}
    if literals:
        guard["literals"] = literals
    if turns:
        guard["turns"] = turns
    return guard or None


def drop_literals(tx: Tx, thread: Thread, literals: list[StoredFingerprint]) -> None:
    """Remove fingerprints from a thread's guard, once no run from before their erasure can still be going."""
    if thread.guard and not thread.closed:
        kept = [each for each in thread.guard.get("literals", ()) if each not in literals]
        change(tx, thread, guard=_guard(kept, thread.guard.get("turns", [])))


def resume_turn(tx: Tx, thread: Thread) -> Thread:
    """Stop filtering erased turns. The run that resumes one loads the redacted checkpoint, so it lacks the text."""
    old = thread.guard or {}
    return change(tx, thread, guard=old if thread.closed else _guard(old.get("literals", []), []))


def drop_derived_markers(tx: Tx, thread: Thread) -> None:
    """Forget the erased message ids that were derived from content, when an erased thread starts again.

    A message without an id gets one from its content, so a new message with the same words would count as erased.
    """
    ids = filter(_DERIVED_ID.fullmatch, tx.execute(_MARKERS, {"thread": thread.id}).scalars().all())
    for batch in batches(list(ids)):
        tx.execute(delete(markers).where(markers.c.thread == thread.id, markers.c.id.in_(batch)))


def begin_turn(tx: Tx, thread: Thread) -> Thread:
    """Lift the guard, because new input has arrived in a run that began after the last erasure."""
    return change(tx, thread, guard=None) if thread.guard else thread


def copy(tx: Tx, source: Thread, target: Thread) -> Thread:
    """Give `target`, which has no history, the owner and history of `source`. Messages keep their origin."""
    for table in (*_HISTORY, markers):
        copy_rows(tx, table, source, target)
    return inherit(tx, source, target)


def borrow(tx: Tx, thread: Thread, scopes: Iterable[str]) -> None:
    """Record that a thread was shown facts of the scopes with these keys, so that erasing one of them reaches it."""
    tx.run(_BORROW, *({"thread": thread.id, "scope": key} for key in sorted(set(scopes))))


def touch(tx: Tx, thread: Thread) -> None:
    """Record a use of the thread that no message or checkpoint shows, so that a purge does not take it for idle."""
    tx.run(_TOUCH, {"thread": thread.id, "at": tx.now()})


def inherit(tx: Tx, source: Thread, target: Thread) -> Thread:
    """Make `target` a copy or a handoff of `source`: it has the same owner, and the same erasures reach it."""
    borrow(tx, target, tx.execute(select(borrowed.c.scope).where(borrowed.c.thread == source.id)).scalars())
    family = tx.execute(select(copies.c.family).where(copies.c.thread == source.id)).scalar()
    tx.run(_COPIED, {"thread": target.id, "family": family or source.id})
    touch(tx, target)
    return change(
        tx, target, **{name: getattr(source, name) for name in ("owner", "user_id", "project", "shared", "generation")}
    )


def copy_rows(tx: Tx, table: Table, source: Thread, target: Thread, *where: ColumnElement[bool]) -> None:
    """Copy one thread's rows of a table that has a `thread` column."""
    columns: dict[str, Any] = {column.name: column for column in table.c} | {"thread": literal(target.id)}
    if table is history.messages:
        columns["origin"] = func.coalesce(table.c.origin, literal(source.name, Str))
    rows = select(*columns.values()).where(table.c.thread == source.id, *where)
    tx.execute(insert(table).from_select(list(columns), rows))


def clear(tx: Tx, thread: Thread) -> None:
    """Delete a thread's history and summaries. Keep its owner and its markers, which are the ids of erased messages."""
    for statement in _CLEARS:
        tx.execute(statement, {"of": thread.id})
    unindexing.drop(tx, HISTORY, thread.id)
    unindexing.remove_replies(tx, thread.id)
    change(tx, thread, indexed=0)


def remove(tx: Tx, thread: Thread) -> None:
    """Delete a thread and its history. The caller deletes its checkpoints. Its row id is never used again."""
    clear(tx, thread)
    tx.execute(delete(markers).where(markers.c.thread == thread.id))
    tx.execute(delete(threads).where(threads.c.id == thread.id))
