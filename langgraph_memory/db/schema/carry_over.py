"""Filling in what format 3 adds to formats 1 and 2: vectors, the names of the store's writers, and hidden turns.

Those formats kept a wording's vector outside the journal's tables, and format 2 its sentences' vectors with its spans.
The second kind is copied. A wording of one sentence is then complete, and any other is queued to be embedded.
"""

from collections import defaultdict

from sqlalchemy import (
    Connection,
    Inspector,
    bindparam,
    case,
    column,
    exists,
    func,
    insert,
    literal,
    select,
    table,
    true,
    update,
)

from langgraph_memory.db.revocations import Mark, Revocations
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.core import FACTS, embeddings, model_number, revocations, settings, threads
from langgraph_memory.db.schema.facts import operations, queue, scopes, wordings
from langgraph_memory.db.schema.history import lanes, messages
from langgraph_memory.db.schema.store import items, writers
from langgraph_memory.db.sql import upsert
from langgraph_memory.db.threads import owner_of
from langgraph_memory.erasure_filter import ERASED
from langgraph_memory.ids import digest

_SPEC = settings.c.name == "facts_index"
_OLD_SPANS = table("lgm_spans", column("scope"), column("doc"), column("start"), column("vector"))


def move_vectors(connection: Connection, found: Inspector, schema: str | None) -> None:
    """Copy the vectors that the journal has, and delete what format 3 does not use, since no erasure would reach it."""
    if found.has_table(_OLD_SPANS.name, schema):
        _copy_span_vectors(connection)
        connection.exec_driver_sql("DROP TABLE lgm_spans")
    if any(described["name"] == "terms" for described in found.get_columns("lgm_replies", schema)):
        connection.exec_driver_sql("ALTER TABLE lgm_replies DROP COLUMN terms")
    if found.has_table("lgm_vectors", schema):
        connection.exec_driver_sql("DROP TABLE lgm_vectors")
    queue_unembedded(connection)


def _copy_span_vectors(connection: Connection) -> None:
    if not (spec := connection.scalar(select(settings.c.value).where(_SPEC))):
        return
    span = _OLD_SPANS.c
    other = _OLD_SPANS.alias("other").c
    has_others = exists().where(other.scope == span.scope, other.doc == span.doc, other.start != span.start)
    # A wording that is queued may be waiting for another embedder.
    is_queued = exists().where(queue.c.scope == span.scope, queue.c.doc == span.doc)
    model = literal(model_number(spec["signature"], spec["size"]), embeddings.c.model.type)
    part = case((has_others, span.start + 1), else_=0)
    rows = select(literal(FACTS), span.scope, span.doc, part, model, span.vector)
    rows = rows.where(func.length(span.vector) == spec["size"], ~is_queued)
    connection.execute(insert(embeddings).from_select(["kind", "corpus", "doc", "part", "model", "vector"], rows))


def queue_unembedded(connection: Connection) -> None:
    """Queue each wording that has no vector of its whole text, at no user's cost, and record where vectors are now."""
    wording = wordings.c
    its_vector = embeddings.c.kind == FACTS, embeddings.c.corpus == wording.scope, embeddings.c.doc == wording.doc
    has_vector = exists().where(*its_vector, embeddings.c.part == 0)
    is_queued = exists().where(queue.c.scope == wording.scope, queue.c.doc == wording.doc)
    rows = select(wording.scope, wording.doc, literal(1), literal(0), true())
    rows = rows.where(wording.indexed, ~has_vector, ~is_queued)
    connection.execute(insert(queue).from_select(["scope", "doc", "ticket", "failures", "rebuild"], rows))
    spec = connection.scalar(select(settings.c.value).where(_SPEC))
    if spec and spec["store"] in ("embedded", "pgvector"):
        connection.execute(update(settings).where(_SPEC).values(value=spec | {"store": "journal"}))


def name_store_writers(connection: Connection) -> None:
    """Record each writer's user id where it is a label of the item's namespace, so that `users()` lists that user."""
    written = select(writers.c.item, writers.c.owner, items.c.namespace).where(items.c.id == writers.c.item)
    named = [
        {"of_item": item, "of_owner": owner, "label": label}
        for item, owner, namespace in connection.execute(written.where(writers.c.user_id.is_(None)))
        for label in namespace.split(".")
        if owner_of(label) == owner
    ]
    if named:
        theirs = update(writers).where(writers.c.item == bindparam("of_item"), writers.c.owner == bindparam("of_owner"))
        connection.execute(theirs.values(user_id=bindparam("label")), named)


def hide_refused_turns(connection: Connection) -> None:
    """Mark the turns that a `capture` function refused. Format 2 shows that only by having no capture of them."""
    thread = threads.c
    positions = select(thread.id, thread.name, thread.user_id, thread.project, lanes.c.data).where(
        lanes.c.thread == thread.id, thread.user_id.is_not(None), ~thread.name.startswith("import-")
    )
    capturing = defaultdict(set)
    for id_, name, user, project, data in connection.execute(positions):
        if data.get("captures"):
            capturing[user, project].add((id_, name))
    for (user, project), its_threads in capturing.items():
        theirs = select(scopes.c.id).where(scopes.c.owner == owner_of(user))
        keys = set(connection.scalars(select(operations.c.key).where(operations.c.scope.in_(theirs))))
        cited = set(connection.scalars(select(wordings.c.revision).where(wordings.c.scope.in_(theirs))))
        for id_, name in its_threads:
            said = select(messages).where(messages.c.thread == id_, messages.c.role == "user")
            for row in connection.execute(said.where(messages.c.origin.is_(None))).all():
                is_captured = "capture:" + digest(name, row.id, row.digest) in keys or row.id in cited
                if not is_captured and decode(row.body).text.strip() not in ("", ERASED):
                    mark = Revocations(user, project).describe_mark(Mark.HIDDEN, name, row.id)
                    connection.execute(upsert(revocations), mark)
