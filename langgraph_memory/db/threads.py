"""Threads: who owns them, what was erased from them, and copying and deleting their history."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, insert, literal, select, update

from langgraph_memory.db import unindexing
from langgraph_memory.db.schema import history
from langgraph_memory.db.schema.core import HISTORY, markers, threads
from langgraph_memory.db.schema.erasure import activity, borrowed, copies
from langgraph_memory.db.sql import Str, batches, upsert
from langgraph_memory.db.transaction import Tx
from langgraph_memory.errors import ConflictError
from langgraph_memory.ids import digest

_USE_A_NEW_ID = "Use a new thread id."
_MARKERS = select(markers.c.id).where(markers.c.thread == bindparam("thread"))
_MARK = upsert(markers)
_BORROW = upsert(borrowed)
_COPIED = upsert(copies, replace=["family"])
_TOUCH = upsert(activity, replace=["at"])
_DERIVED_ID = re.compile("m[0-9a-f]{12}")
_HISTORY = (history.messages, history.entries, history.summaries, history.prompts, history.supplied, history.lanes)
_CLEARS = [delete(table).where(table.c.thread == bindparam("of")) for table in (*_HISTORY, borrowed, copies, activity)]
_CHANGE = update(threads).where(threads.c.id == bindparam("of"))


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
    revision: int = 0
    closed: bool = False
    indexed: int = 0


_ROWS = select(*(threads.c[field.name] for field in fields(Thread)))
_CREATE: Any = insert(threads).returning(threads.c.id)
_FIND = _ROWS.where(threads.c.name == bindparam("name"))
_FIND_AND_HOLD = _FIND.with_for_update()
_ID = select(threads.c.id).where(threads.c.name == bindparam("name")).with_for_update()
_UNCHANGED = _ID.where(
    threads.c.id == bindparam("of"),
    threads.c.generation == bindparam("generation"),
    func.coalesce(threads.c.owner, "") == bindparam("owner", type_=Str),
)
_SAME_HISTORY = _UNCHANGED.where(threads.c.revision == bindparam("revision"))
_RAISE_REVISION = _CHANGE.values(revision=threads.c.revision + 1)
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


def wait_for_erasure(tx: Tx, name: str) -> None:
    """`lock` a thread, and also wait for an erasure that holds its row, before the next statement runs."""
    lock(tx, name)
    tx.ask(_ID, {"name": name})


def require_unchanged(tx: Tx, thread: Thread, *, same_history: bool = False) -> None:
    """Lock a thread without reading it. The transaction raises `RequirementFailed` if `thread` is out of date.

    That is so if it was deleted, got an owner or had something erased, and with `same_history` if it got messages.
    """
    lock(tx, thread.name)
    known = {"name": thread.name, "of": thread.id, "generation": thread.generation, "owner": thread.owner or ""}
    if same_history:
        tx.require(_SAME_HISTORY, {**known, "revision": thread.revision})
    else:
        tx.require(_UNCHANGED, known)


def raise_revision(tx: Tx, thread: int) -> None:
    tx.run(_RAISE_REVISION, {"of": thread})


def acquire(tx: Tx, name: str) -> Thread:
    """Lock a thread for writing, and create it if need be."""
    lock(tx, name)
    return find(tx, name) or create(tx, name)


def create(tx: Tx, name: str, *, closed: bool = False) -> Thread:
    """Add the row of a thread that the caller has locked."""
    return Thread(tx.rows(_CREATE, {"name": name, "closed": closed})[0][0], name, closed=closed)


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
    if is_claimed(thread, user, project, shared=shared):
        return thread
    return change(tx, thread, owner=owner_of(user), user_id=user, project=project, shared=shared or thread.shared)


def is_claimed(thread: Thread, user: str, project: str, *, shared: bool) -> bool:
    return (thread.user_id, thread.project) == (user, project) and (thread.shared or not shared)


def check_owner(thread: Thread, user: str, advice: str = _USE_A_NEW_ID) -> None:
    if thread.owner not in (None, owner_of(user)):
        raise foreign(thread, "user", advice)


def check_claim(thread: Thread, user: str, project: str, *, shared: bool = False) -> None:
    if not (shared and thread.project is None and not thread.shared):
        check_owner(thread, user)
    if thread.project not in (None, project):
        raise foreign(thread, "project")


def foreign(thread: Thread, what: str, advice: str = _USE_A_NEW_ID) -> ConflictError:
    return ConflictError("foreign_thread", f"Thread {thread.name!r} belongs to another {what}. {advice}")


def erased_ids(tx: Tx, thread: Thread) -> frozenset[str]:
    """The ids of the thread's erased messages and notes, which are never stored in it again."""
    if not thread.generation:
        return frozenset()
    return frozenset(id_ for (id_,) in tx.rows(_MARKERS, {"thread": thread.id}))


def mark(tx: Tx, thread: Thread, ids: Iterable[str] = ()) -> Thread:
    """Record that something was erased from a thread, and the ids of any messages and notes that were."""
    tx.execute_each(_MARK, [{"thread": thread.id, "id": id_} for id_ in ids])
    return change(tx, thread, generation=thread.generation + 1)


def is_derived_id(id_: str) -> bool:
    """Whether this is the id that history gave to a message which had none."""
    return _DERIVED_ID.fullmatch(id_) is not None


def reopen(tx: Tx, thread: Thread) -> Thread:
    """Start an erased thread again, and forget the erased message ids that were derived from content.

    A message without an id gets one from its content, so a new message with the same words would count as erased.
    """
    for batch in batches(filter(is_derived_id, erased_ids(tx, thread))):
        tx.execute(delete(markers).where(markers.c.thread == thread.id, markers.c.id.in_(batch)))
    return change(tx, thread, closed=False)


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
