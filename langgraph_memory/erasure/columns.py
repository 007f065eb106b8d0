"""Which columns can hold a user's text, and looking in them for a literal that an erasure has left.

Every text, JSON and binary column of every table is in one of the four lists here, and a test keeps it so.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Executable, Table, bindparam, or_, select, true, type_coerce

from langgraph_memory.budgets import Payer
from langgraph_memory.budgets.totals import Subjects
from langgraph_memory.db import Tx, threads
from langgraph_memory.db.mentions import is_opaque
from langgraph_memory.db.schema import core, ledger, metadata
from langgraph_memory.db.schema.erasure import erasures
from langgraph_memory.db.schema.facts import scopes
from langgraph_memory.db.sql import Str
from langgraph_memory.erasure.reach import finder_of
from langgraph_memory.erasure_filter import spellings
from langgraph_memory.ids import digest

IDS = "thread or message ids"

NAMES = {
    IDS: "threads.name erasures.guards markers.id messages.id messages.turn messages.origin messages.refs "
    "store_writers.thread",
    "user ids": "threads.user_id scopes.user_id store_writers.user_id",
    "project names": "threads.project scopes.project",
    "agent names": "scopes.agent revocations.agent lanes.agent prompts.agent",
    "the ids of revoked threads and messages": "revocations.source revocations.revision",
    "the names of graph nodes": "lanes.path checkpoints.ns writes.ns",
    "checkpoint and task ids": "checkpoints.id checkpoints.parent writes.checkpoint writes.task",
    "ids and names in an agent's position": "lanes.data lanes.failure lanes.handoff prompts.data supplied.data",
    "the ids of imported facts": "facts.id facts.successors facts.words wordings.fact wordings.origin changes.fact "
    "reviews.fact reviews.data links.id links.from_id links.to_id operations.result",
    "the names of budgets": "budgets.name",
    "the names of models": "prices.model spending.purpose",
}
"""Columns that name things. Changing a name would cut rows off from their owner, so it stays and is reported."""

CONTENT = {
    "facts": "facts.reason facts.topic facts.metadata wordings.text wordings.source wordings.revision "
    "wordings.asked wordings.message_ids wordings.speaker changes.reason changes.metadata links.relation links.note",
    "records of operations": "operations.key captures.source captures.revision captures.thread captures.error "
    "captures.turns captures.metadata",
    "summaries": "summaries.text summaries.basis",
    "run ids": "checkpoints.run",
}
"""Columns that an erasure removes a literal from. They are searched again afterwards, like the names."""

PACKED = """
    messages.body messages.shown checkpoints.data writes.data blobs.data
    embeddings.vector corpora.name labels.sentences labels.terms labels.dates
    store_items.namespace store_items.key store_items.fields store_items.value store_items.terms store_items.vectors
"""
"""Columns that SQL cannot read, or whose owner it cannot tell. The code that erases from them decodes them, except for
vectors and hashed terms, which go with the text that they were made from."""

OURS = """
    settings.name settings.value threads.owner erasures.subject revocations.space borrowed.scope
    labels.rivals
    scopes.key scopes.owner scopes.holder facts.state facts.gaps facts.batch changes.action changes.state
    changes.operation operations.id operations.kind operations.input operations.state captures.id captures.policy
    captures.holder
    messages.role summaries.id summaries.purpose summaries.writer lanes.turn lanes.stopped blobs.digest vaults.secret
    budgets.per budgets.period budgets.covers budget_questions.id budget_questions.question grants.budget
    store_items.id store_items.embedder store_writers.item store_writers.owner
"""
"""Columns that hold only hashes, random ids, numbers, words of our own, and copies of a budget's name."""

_PATTERN_CHARS = 200  # SQLite limits the length of a LIKE pattern.
_LIKE_SPECIAL = re.compile("[/%_]")
_PROJECTS = select(scopes.c.project).where(scopes.c.owner == bindparam("owner")).distinct()


def columns(names: str) -> list[Column[Any]]:
    pairs = (name.split(".") for name in names.split())
    return [metadata.tables[f"lgm_{table}"].c[column] for table, column in pairs]


def holding(tx: Tx, user: str, text: str) -> Iterator[str]:
    """Name each kind of column in which this user's rows hold `text`."""
    finder = finder_of(spellings(text))
    starts = {form[:_PATTERN_CHARS] for form in spellings(text)}
    owner = threads.owner_of(user)
    projects = tx.execute(_PROJECTS, {"owner": owner}).scalars()
    params = {
        "owner": owner,
        "payer": Subjects.of(Payer(user)).user,
        "spaces": [digest(user, project) for project in projects],
        **{f"start_{number}": _LIKE_SPECIAL.sub(r"/\g<0>", start) for number, start in enumerate(starts)},
    }

    def holds(column: Column[Any]) -> bool:
        query = _select_likely(column, 0 if is_opaque(tx, column) else len(starts))
        return any(finder.apply(value) is not value for value in tx.execute(query, params).scalars().all())

    for kind, names in (NAMES | CONTENT).items():
        if any(holds(column) for column in columns(names)):
            yield kind


@cache  # Compiling some fifty statements would take longer than the rest of a small erasure.
def _select_likely(column: Column[Any], starts: int) -> Executable:
    """Select the user's values that contain any of so many texts, or all of the user's values if that is 0."""
    query = select(column).where(_of_user(column.table)).distinct()
    if not starts:
        return query
    as_text = type_coerce(column, Str)
    patterns = [bindparam(f"start_{number}", type_=Str) for number in range(starts)]
    return query.where(or_(*(as_text.contains(pattern, escape="/") for pattern in patterns)))


def _of_user(table: Table) -> ColumnElement[bool]:
    if "owner" in table.c:
        return table.c.owner == bindparam("owner")
    if table is erasures:
        return table.c.subject == bindparam("owner")
    if "scope" in table.c:
        return table.c.scope.in_(select(scopes.c.id).where(scopes.c.owner == bindparam("owner")))
    if "thread" in table.c:
        return table.c.thread.in_(select(core.threads.c.id).where(core.threads.c.owner == bindparam("owner")))
    if table is ledger.spending:
        return table.c.subject == bindparam("payer")
    if "space" in table.c:
        return table.c.space.in_(bindparam("spaces", expanding=True))
    return true()
