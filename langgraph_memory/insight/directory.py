"""Who and what a memory holds: its users, their threads, and the facts that wait for review."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, Select, Table, bindparam, func, select, tuple_

from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import NOT_WORDS, facts, scopes
from langgraph_memory.db.schema.store import writers
from langgraph_memory.db.threads import owner_of
from langgraph_memory.facts import Fact, Page, checks
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.ids import check_id
from langgraph_memory.store import ownership


def _select_next_users(table: Table) -> Select[Any]:
    """The first users after a given one. It takes one step in the index for each, however many rows each has."""

    def first_after(user: ColumnElement[Any]) -> ScalarSelect[Any]:
        return select(func.min(table.c.user_id)).where(table.c.user_id > user).scalar_subquery()

    found = select(first_after(bindparam("after")).label("user_id")).cte(recursive=True)
    found = found.union_all(select(first_after(found.c.user_id)).where(found.c.user_id.is_not(None)))
    matches = found.c.user_id.ilike(bindparam("pattern"), escape="/")
    return select(found.c.user_id).where(matches).limit(bindparam("limit"))


_NEXT_USERS = [_select_next_users(table) for table in (scopes, threads, writers)]


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingFact(Fact):
    """A pending fact with its scope. Review and resolve it through `memory.facts(user, project, agent)`."""

    user: str
    project: str
    agent: str | None


@dataclass(slots=True)
class Holdings:
    """How much a user has. `changed_at` is the time of the latest change to a fact, in microseconds since 1970."""

    active: int = 0
    pending: int = 0
    threads: int = 0
    changed_at: int = 0


def knows(db: Database, user: str) -> bool:
    """Whether anything was ever stored for `user`, even if it has since been erased."""
    queries = [select(table.c.id).where(table.c.owner == owner_of(user)).limit(1) for table in (scopes, threads)]
    return db.read(lambda tx: any(tx.execute(query).first() for query in queries) or bool(ownership.owned(tx, user)))


def scopes_of(db: Database, user: str) -> list[ScopeKey]:
    """The scopes in which something was stored for a user, oldest first."""
    query = select(scopes.c.project, scopes.c.agent).where(scopes.c.owner == owner_of(user), scopes.c.user_id == user)
    rows = db.read(lambda tx: tx.execute(query.order_by(scopes.c.id))).all()
    return [ScopeKey(user, row.project, row.agent) for row in rows]


def store_items_of(db: Database, user: str) -> list[dict[str, Any]]:
    """A user's items in the LangGraph store, as an export has them."""
    return db.read(lambda tx: ownership.export(tx, user))


def count_holdings(db: Database, names: Sequence[str]) -> dict[str, Holdings]:
    """Count these users' facts and threads, in all their projects."""
    owners = {owner_of(name): name for name in names}
    by_state = (
        select(scopes.c.owner, facts.c.state, func.count(), func.max(facts.c.updated_at))
        .join_from(scopes, facts, facts.c.scope == scopes.c.id)
        .where(scopes.c.owner.in_(list(owners)), NOT_WORDS)
        .group_by(scopes.c.owner, facts.c.state)
    )
    owned = select(threads.c.owner, func.count()).where(threads.c.owner.in_(list(owners)), ~threads.c.closed)

    def load(tx: Tx) -> dict[str, Holdings]:
        counted = {name: Holdings() for name in names}
        for owner, state, number, changed_at in tx.execute(by_state):
            holdings = counted[owners[owner]]
            holdings.changed_at = max(holdings.changed_at, changed_at)
            if state == "active":
                holdings.active = number
            elif state == "pending":
                holdings.pending = number
        for owner, number in tx.execute(owned.group_by(threads.c.owner)):
            counted[owners[owner]].threads = number
        return counted

    return db.read(load)


def users(db: Database, limit: int, after: str | None, contains: str = "") -> Page[str]:
    size = checks.count(limit, "limit")
    start = "" if after is None else check_id(after, "cursor")
    params = {"after": start, "limit": size + 1, "pattern": "%" + re.sub("[%_/]", r"/\g<0>", contains) + "%"}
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
