"""The record of each operation under its key, which makes a change happen once however often it is asked for."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, delete, select, update

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import captures, changes, operations, wordings
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import HERE, KEYED, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact
from langgraph_memory.ids import digest

FactVersions = list[tuple[str, int]]
"""The id and version of each fact that an operation made or changed."""

_VERSIONED = ("version", "state", "reason", "metadata", "expires_at", "pinned")
_FIND = select(operations).where(operations.c.scope == HERE, operations.c.id.in_(bindparam("ids", expanding=True)))
_FIND_BY_KEY = select(operations).where(
    operations.c.scope == KEYED, operations.c.id.in_(bindparam("ids", expanding=True))
)
_SET = update(operations).where(operations.c.scope == HERE, operations.c.id == bindparam("operation"))
_SET_CAPTURE = update(captures).where(captures.c.scope == HERE, captures.c.id == bindparam("operation"))
_FORGET = delete(captures).where(captures.c.scope == HERE, captures.c.id == bindparam("operation"))


@dataclass(frozen=True, slots=True)
class ChangeRequest:
    """A change that was asked for.

    Attributes:
        generated: The key was made up here, so it cannot have been seen before.
        trusts_key: The key was made from the input, so an earlier request with this key is the same request.
    """

    id: str
    key: str
    kind: str
    input: str
    generated: bool
    arguments: tuple[object, ...] = field(repr=False)
    trusts_key: bool = False

    @classmethod
    def of(cls, address: ScopeKey, key: str | None, kind: str, *arguments: object) -> "ChangeRequest":
        used = key or uuid.uuid4().hex
        return cls(operation_id(address, used), used, kind, digest(used, kind, arguments), key is None, arguments)


def operation_id(address: ScopeKey, key: str) -> str:
    return digest(address.key, key)


def find(scope: ScopeTx, ids: Iterable[str]) -> dict[str, Row[Any]]:
    return {row.id: row for batch in batches(ids) for row in scope.run(_FIND, ids=batch)}


def earlier(scope: ScopeTx, requests: Sequence[ChangeRequest]) -> dict[str, Row[Any]]:
    """The records of those requests that were made before. Raises if a key was used for something else."""
    scope.write_rows()
    return ask_earlier(scope.tx, scope.address.key, requests)()


def ask_earlier(tx: Tx, key: str, requests: Sequence[ChangeRequest]) -> Callable[[], dict[str, Row[Any]]]:
    """Ask for `earlier`, in the scope with this key."""
    ids = {request.id for request in requests if not request.generated}
    results = [tx.execute(_FIND_BY_KEY, {"key": key, "ids": batch}) for batch in batches(ids)]

    def read() -> dict[str, Row[Any]]:
        rows = {row.id: row for result in results for row in result.all()}
        inputs = {row.id: row.input for row in rows.values()}
        for request in requests:
            if inputs.setdefault(request.id, request.input) not in (None, request.input) and not request.trusts_key:
                raise ConflictError("key_reused", "This key was used before, with other input. Use a new key.")
        return rows

    return read


def record(scope: ScopeTx, request: ChangeRequest, result: FactVersions, state: str = "done") -> None:
    row = {name: getattr(request, name) for name in ("id", "key", "kind", "input")}
    scope.append(operations, {**row, "state": state, "result": result, "at": scope.now})


def once(
    scope: ScopeTx, request: ChangeRequest, work: Callable[[], Sequence[FactRow]], *, skip_erased: bool = False
) -> list[Fact]:
    """Do `work` and record its result. If the request was made before, give the first result instead."""
    if row := earlier(scope, [request]).get(request.id):
        return replay(scope, row.result, skip_erased=skip_erased)
    scope.operation = request.id
    records = work()
    record(scope, request, [(each.id, each.version) for each in records])
    return [each.to_fact() for each in records]


def replay(scope: ScopeTx, result: FactVersions, *, skip_erased: bool = False) -> list[Fact]:
    """Facts as they were at those versions. One whose text was since withdrawn is given as it is now."""
    records = scope.get_many(id_ for id_, _ in result)
    if not skip_erased and any(id_ not in records for id_, _ in result):
        raise ConflictError("erased", "What this key wrote has been erased, and is not written again. Use a new key.")
    return [_as_it_was(scope, records[id_], version).to_fact() for id_, version in result if id_ in records]


def _as_it_was(scope: ScopeTx, now: FactRow, version: int) -> FactRow:
    if now.version == version or now.withdrawn:
        return now
    line = select(changes).where(changes.c.scope == HERE, changes.c.fact == now.id, changes.c.version == version)
    for row in scope.run(line):
        for wording in scope.wordings(wordings.c.doc == row.doc, ~wordings.c.revoked):
            then = {name: getattr(row, name) for name in _VERSIONED}
            return replace(now, wording=wording, updated_at=row.at, **then)
    return now


def change(scope: ScopeTx, id_: str, **values: Any) -> None:
    scope.run(_SET, operation=id_, **values)


def change_capture(scope: ScopeTx, id_: str, **values: Any) -> None:
    scope.run(_SET_CAPTURE, operation=id_, **values)


def unfinished(scope: ScopeTx, *conditions: ColumnElement[bool], limit: int | None = None) -> Sequence[Row[Any]]:
    """Give the scope's unfinished captures, oldest first."""
    its = (operations.c.scope == HERE, operations.c.id == captures.c.id)
    statement = select(captures).where(captures.c.scope == HERE, *its, *conditions)
    return scope.run(statement.order_by(operations.c.at, captures.c.said_at).limit(limit))


def end(scope: ScopeTx, id_: str, state: str, **values: Any) -> None:
    """Close a capture. Its turns are deleted, and whoever is working on it can commit nothing more."""
    scope.run(_FORGET, operation=id_)
    change(scope, id_, state=state, **values)
