"""Who and what a memory holds: its users, their threads, and the facts that wait for review."""

from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, Select, Table, bindparam, func, select, tuple_

from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import facts, scopes
from langgraph_memory.db.schema.store import writers
from langgraph_memory.db.threads import owner_of
from langgraph_memory.facts import Fact, Page, checks
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.ids import check_id


def _select_next_users(table: Table) -> Select[Any]:
    """The first users after a given one. It takes one step in the index for each, however many rows each has."""

    def first_after(user: ColumnElement[Any]) -> ScalarSelect[Any]:
        return select(func.min(table.c.user_id)).where(table.c.user_id > user).scalar_subquery()

    found = select(first_after(bindparam("after")).label("user_id")).cte(recursive=True)
    found = found.union_all(select(first_after(found.c.user_id)).where(found.c.user_id.is_not(None)))
    return select(found.c.user_id).where(found.c.user_id.is_not(None)).limit(bindparam("limit"))


_NEXT_USERS = [_select_next_users(table) for table in (scopes, threads, writers)]


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingFact(Fact):
    """A pending fact with its scope. Review and resolve it through `memory.facts(user, project, agent)`."""

    user: str
    project: str
    agent: str | None


def users(db: Database, limit: int, after: str | None) -> Page[str]:
    size = checks.count(limit, "limit")
    params = {"after": "" if after is None else check_id(after, "cursor"), "limit": size + 1}
    replies = db.read(lambda tx: [tx.ask(query, params) for query in _NEXT_USERS])
    found = sorted({user for reply in replies for (user,) in reply.rows})
    return Page(tuple(found[:size]), found[size - 1] if found[size:] else None)


def threads_of(db: Database, user: str, limit: int, after: str | None) -> Page[str]:
    size, start = checks.count(limit, "limit"), checks.cursor(after)
    theirs = select(threads.c.id, threads.c.name).where(threads.c.owner == owner_of(user), ~threads.c.closed)

    query = theirs.where(threads.c.id > start).order_by(threads.c.id).limit(size + 1)
    found = db.read(lambda tx: tx.execute(query)).all()
    return Page(tuple(row.name for row in found[:size]), str(found[size - 1].id) if found[size:] else None)


def pending(db: Database, limit: int, after: str | None) -> Page[PendingFact]:
    """Scope by scope, and within a scope the oldest first."""
    size, start = checks.count(limit, "limit"), [*map(checks.cursor, f"{after or 0}.0".split(".")[:2])]
    waiting = (
        select(scopes.c.id, scopes.c.user_id, scopes.c.project, scopes.c.agent, facts.c.seq, facts.c.id.label("fact"))
        .join_from(scopes, facts, facts.c.scope == scopes.c.id)
        .where(
            facts.c.state == "pending", scopes.c.user_id.is_not(None), tuple_(scopes.c.id, facts.c.seq) > tuple(start)
        )
        .order_by(scopes.c.id, facts.c.seq)
    )

    def load(tx: Tx) -> Page[PendingFact]:
        rows = tx.execute(waiting.limit(size + 1)).all()
        by_scope: dict[ScopeKey, list[str]] = {}
        for row in rows[:size]:
            by_scope.setdefault(ScopeKey(row.user_id, row.project, row.agent), []).append(row.fact)
        found = (
            _in_scope(record.to_fact(), key)
            for key, ids in by_scope.items()
            for record in sorted(ScopeTx.find(tx, key).get_many(ids).values(), key=lambda record: record.seq)
        )
        return Page(tuple(found), f"{rows[size - 1].id}.{rows[size - 1].seq}" if rows[size:] else None)

    return db.read(load)


def _in_scope(fact: Fact, key: ScopeKey) -> PendingFact:
    values = {field.name: getattr(fact, field.name) for field in fields(Fact)}
    return PendingFact(**values, user=key.user, project=key.project, agent=key.agent)
