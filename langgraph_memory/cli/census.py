"""Counts of the users, facts and threads in a memory."""

from collections import defaultdict
from typing import Any

from sqlalchemy import func, select

from langgraph_memory.db import Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import NOT_WORDS, facts, scopes
from langgraph_memory.db.threads import owner_of
from langgraph_memory.memory import AgentMemory, parts_of

STATES = ("active", "pending", "disabled")


def thread_names(memory: AgentMemory) -> list[str]:
    """The names of the threads that were not erased, oldest first. That includes those with no user."""
    query = select(threads.c.name).where(~threads.c.closed).order_by(threads.c.id)
    return parts_of(memory).db.read(lambda tx: [row.name for row in tx.execute(query)])


def scope_counts(memory: AgentMemory, user: str | None = None) -> list[dict[str, Any]]:
    """For each user, project and agent: the facts in each state, and the threads."""
    place = scopes.c.user_id, scopes.c.project, scopes.c.agent
    by_state = (
        select(*place, facts.c.state, func.count().label("number"))
        .join_from(scopes, facts, facts.c.scope == scopes.c.id)
        .where(scopes.c.user_id == user if user else scopes.c.user_id.is_not(None), facts.c.state.in_(STATES))
        .where(NOT_WORDS)
        .group_by(*place, facts.c.state)
    )
    owned = select(threads.c.user_id, threads.c.project).where(
        ~threads.c.closed, threads.c.user_id == user if user else threads.c.user_id.is_not(None)
    )

    def load(tx: Tx) -> list[dict[str, Any]]:
        found: dict[tuple[str, ...], dict[str, int]] = defaultdict(lambda: dict.fromkeys((*STATES, "threads"), 0))
        for row in tx.execute(by_state):
            found[row.user_id, row.project, row.agent or ""][row.state] = row.number
        for row in tx.execute(owned):
            found[row.user_id, row.project or "default", ""]["threads"] += 1
        return [
            {"user": name, "project": project, "agent": agent or None, **numbers}
            for (name, project, agent), numbers in sorted(found.items())
        ]

    return parts_of(memory).db.read(load)


def fact_ids(memory: AgentMemory, user: str) -> list[str]:
    """The ids of a user's facts in every project and state, including deleted facts."""
    query = select(facts.c.id).join(scopes, facts.c.scope == scopes.c.id).where(scopes.c.owner == owner_of(user))
    return parts_of(memory).db.read(lambda tx: list(tx.execute(query).scalars()))
