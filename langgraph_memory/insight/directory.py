"""Who and what a memory holds: its users, their threads, and the facts that wait for review."""

from dataclasses import dataclass, fields

from sqlalchemy import select, tuple_, union

from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import facts, scopes
from langgraph_memory.db.schema.store import items, writers
from langgraph_memory.db.threads import owner_of
from langgraph_memory.facts import Fact, Page, checks
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.ids import check_id
from langgraph_memory.store.items import labels


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingFact(Fact):
    """A pending fact with its scope. Review and resolve it through `memory.facts(user, project, agent)`."""

    user: str
    project: str
    agent: str | None


def users(db: Database, limit: int, after: str | None) -> Page[str]:
    size, start = checks.count(limit, "limit"), "" if after is None else check_id(after, "cursor")
    named = union(*(select(table.c.user_id).where(table.c.user_id > start) for table in (scopes, threads)))

    def load(tx: Tx) -> list[str]:
        listed = tx.execute(named.order_by("user_id").limit(size + 1)).scalars().all()
        return sorted({*listed, *(user for user in _store_only_users(tx) if user > start)})

    found = db.read(load)
    return Page(tuple(found[:size]), found[size - 1] if found[size:] else None)


def _store_only_users(tx: Tx) -> set[str]:
    """The users with no facts or threads, whose runs wrote store items under a namespace that names them.

    The store keeps only a hash of each writer's id. The id itself is the namespace's label that has this hash.
    """
    unlisted = (
        ~select(table.c.id).where(table.c.owner == writers.c.owner, table.c.user_id.is_not(None)).exists()
        for table in (scopes, threads)
    )
    written = select(items.c.namespace, writers.c.owner).join_from(writers, items, items.c.id == writers.c.item)
    rows = tx.execute(written.where(writers.c.owner != "", *unlisted).distinct())
    return {label for namespace, owner in rows for label in labels(namespace) if owner_of(label) == owner}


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
