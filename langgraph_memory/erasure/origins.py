"""Finding the facts of a conversation whose thread's name does not lead to them: it was imported, or it is gone."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Text, case, exists, func, or_, select, type_coerce

from langgraph_memory.context.history.erase import Held
from langgraph_memory.db import Tx, batches, threads
from langgraph_memory.db.schema import core, history
from langgraph_memory.db.schema.facts import changes, facts, operations, scopes, wordings
from langgraph_memory.db.threads import Thread
from langgraph_memory.facts.erase import WordingKey
from langgraph_memory.facts.storage.operations import operation_id
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.ids import digest

IMPORTED = "import-"
UNPINNED = or_(~facts.c.pinned, facts.c.state != "active")
_IMPORTED_NAME = re.compile(IMPORTED + "[0-9a-f]{32}")
_T, _M, _W, _S, _O = core.threads.c, history.messages.c, wordings.c, scopes.c, operations.c
_HAS_THREAD = exists().where(_T.name == _W.source, _T.owner == _S.owner)


class Orphan(NamedTuple):
    """A conversation that has facts and no thread: a deleted thread's name, or an import's source and revision."""

    source: str
    revision: str | None


def _import_key(message_id: str) -> str:
    """The key under which the import command stores a turn."""
    return "import:" + digest(message_id)


def imported_turns(thread: Thread, rows: Collection[Held]) -> set[tuple[str, str]]:
    """The source and the id of each message of an imported thread. Any other thread has none."""
    return {(row.origin, row.id) for row in rows if row.origin} if _IMPORTED_NAME.fullmatch(thread.name) else set()


def of_import(tx: Tx, thread: Thread, rows: Collection[Held]) -> set[WordingKey]:
    """The wordings that came from an imported thread's messages. They name the file as their source."""
    said = imported_turns(thread, rows)
    query = select(_W.scope, _W.doc, _W.source, _W.message_ids).where(
        _W.scope == _S.id, _S.owner == thread.owner, _S.project == thread.project
    )
    return {
        (row.scope, row.doc)
        for some in batches({source for source, _ in said})
        for row in tx.execute(query.where(_W.source.in_(some), _W.revision.in_({each.turn for each in rows})))
        if any((row.source, id_) in said for id_ in row.message_ids)
    }


def of_orphans(tx: Tx, user: str, orphans: Collection[Orphan]) -> set[WordingKey]:
    """The wordings of these conversations. One is skipped if the user has since started a thread with its name."""
    query = select(_W.scope, _W.doc).where(_W.scope == _S.id, _S.owner == threads.owner_of(user), ~_HAS_THREAD)
    return {
        (row.scope, row.doc)
        for source, revision in orphans
        for row in tx.execute(query.where(_W.source == source, *([_W.revision == revision] if revision else [])))
    }


def orphans(tx: Tx, user: str | None, cutoff: float) -> tuple[list[tuple[str, Orphan]], int]:
    """Each user's orphans that have had no new fact since `cutoff`, and the number of doubtful sources.

    A source that names no thread may be the application's own, such as a document. It counts as a conversation only if
    a capture, `memory_save` or an import wrote one of its facts, which the operation's key or kind shows. If an
    erasure in format 1 or 2 blanked that key, the source is doubtful, and is kept.
    """
    theirs = [_S.owner == threads.owner_of(user)] if user else []
    imported = select(_T.user_id, _M.origin, _M.turn).where(_M.thread == _T.id, _T.name.startswith(IMPORTED))
    kept = {tuple(row) for row in tx.execute(imported.where(*([_T.user_id == user] if user else [])).distinct())}
    found: dict[tuple[str, Orphan], None] = {}
    recent, unsure = set(), set()
    for row in _threadless(tx, theirs):
        whole, part = ((row.user_id, Orphan(row.source, revision)) for revision in (None, row.revision))
        if row.at > cutoff * 1e6:
            recent |= {whole, part}
        elif not row.unpinned or (row.user_id, row.source, row.revision) in kept:
            continue
        elif row.kind == "save" or _is_capture(row) or (row.kind is None and _was_captured(tx, row)):
            found[whole] = None
        elif row.key is None and row.revision in row.message_ids:
            unsure.add(whole)
        elif row.revision and part not in found and _was_imported(tx, row):
            found[part] = None
    return [each for each in found if each not in recent], len(unsure - recent - found.keys())


def _threadless(tx: Tx, where: list[ColumnElement[bool]]) -> Iterator[Row[Any]]:
    """The wordings of messages whose source is none of their user's threads, with the operation that wrote each."""
    made = changes.c.fact == func.coalesce(_W.origin, _W.fact)
    made &= changes.c.version == case((_W.origin.is_(None), _W.version), else_=1)
    tables = (
        wordings.join(scopes, _S.id == _W.scope)
        .join(facts, (facts.c.scope == _W.scope) & (facts.c.id == _W.fact))
        .outerjoin(changes, (changes.c.scope == _W.scope) & made)
        .outerjoin(operations, (_O.scope == _W.scope) & (_O.id == changes.c.operation))
    )
    about = _S.user_id, _S.project, _S.agent, _W.scope, _W.source, _W.revision, _W.message_ids, _W.at, _O.key, _O.kind
    query = select(*about, _W.fact, _W.version, or_(UNPINNED, facts.c.doc != _W.doc).label("unpinned")).select_from(
        tables
    )
    of_message = or_(type_coerce(_W.message_ids, Text) != "[]", _O.kind == "save")
    yield from tx.execute(query.where(*where, _W.source.is_not(None), of_message, ~_HAS_THREAD).order_by(_S.user_id))


def _was_captured(tx: Tx, row: Row[Any]) -> bool:
    """Whether a thread's capture wrote a wording whose line of history went with an erased text of the same fact."""
    query = select(_O.kind, _O.key, _O.result).where(_O.scope == row.scope)
    wrote = tx.execute(query.where(type_coerce(_O.result, Text).contains(row.fact))).all()
    return any(_is_capture(operation) and [row.fact, row.version] in operation.result for operation in wrote)


def _is_capture(operation: Row[Any]) -> bool:
    return operation.kind == "capture" or str(operation.key).startswith("capture:")


def _was_imported(tx: Tx, row: Row[Any]) -> bool:
    """Whether the import command wrote this wording. If its key was erased, the key's hash is still there."""
    if row.key is not None:
        return row.key in map(_import_key, row.message_ids)
    ids = [operation_id(ScopeKey(row.user_id, row.project, row.agent), _import_key(id_)) for id_ in row.message_ids]
    return bool(tx.execute(select(_O.id).where(_O.scope == row.scope, _O.id.in_(ids))).first())
