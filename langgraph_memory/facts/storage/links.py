"""Links between two facts' texts."""

import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, insert, select

from langgraph_memory.db.schema.facts import links
from langgraph_memory.errors import ConflictError, InvalidInputError
from langgraph_memory.facts import checks
from langgraph_memory.facts.storage import operations, reading
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.transaction import HERE, ScopeTx
from langgraph_memory.facts.values import Link, Page, from_micros

End = tuple[str, int | None]
_LINKS = select(links).where(links.c.scope == HERE).order_by(links.c.seq)


def end(value: object) -> End:
    """Read one end of a link. A fact, hit or receipt names a particular text; an id names the fact's current text."""
    return (checks.fact_id(value), None) if isinstance(value, str) else checks.receipts([value])[0]


def link(scope: ScopeTx, request: ChangeRequest, start: End, stop: End, relation: str, note: str) -> Link:
    if row := operations.earlier(scope, [request]).get(request.id):
        id_ = row.result[0][0]
    else:
        if start[0] == stop[0]:
            raise InvalidInputError("invalid_link", "A link joins two different facts.")
        ends = {"from_id": start[0], "from_version": _version(scope, start)}
        ends |= {"to_id": stop[0], "to_version": _version(scope, stop)}
        scope.epoch += 1
        id_ = uuid.uuid4().hex
        place = {"scope": scope.id, "id": id_, "seq": scope.epoch, "at": scope.now}
        scope.tx.execute(insert(links), {**place, **ends, "relation": relation, "note": note})
        operations.record(scope, request, [(id_, 1)])
    if not (found := _to_links(scope, scope.run(_LINKS.where(links.c.id == id_)))):
        raise ConflictError("erased", "What this key wrote has been erased, and is not written again. Use a new key.")
    return found[0]


def _version(scope: ScopeTx, given: End) -> int:
    id_, version = given
    record = scope.need(id_)
    if not record.usable(scope.now):
        raise ConflictError("not_usable", f"Fact {id_} is not active, or has expired. Link usable facts.")
    if version is not None and not reading.check(scope.tx, scope.address.key, [(id_, version)])[0][0]:
        raise ConflictError("stale_version", f"The text of fact {id_} is not that of version {version}. Read it again.")
    return record.wording.version


def page(scope: ScopeTx, fact: str | None, relation: str | None, limit: int, after: int) -> Page[Link]:
    statement = _LINKS.where(links.c.seq > after).limit(limit + 1)
    if fact is not None:
        statement = statement.where((links.c.from_id == fact) | (links.c.to_id == fact))
    if relation is not None:
        statement = statement.where(links.c.relation == relation)
    rows = scope.run(statement)
    return Page(tuple(_to_links(scope, rows[:limit])), str(rows[limit - 1].seq) if rows[limit:] else None)


def _to_links(scope: ScopeTx, rows: Sequence[Row[Any]]) -> list[Link]:
    starts = reading.check(scope.tx, scope.address.key, [(row.from_id, row.from_version) for row in rows])
    stops = reading.check(scope.tx, scope.address.key, [(row.to_id, row.to_version) for row in rows])
    names = ("id", "from_id", "from_version", "to_id", "to_version", "relation", "note")
    return [
        Link(**{name: getattr(row, name) for name in names}, holds=bool(start and stop), at=from_micros(row.at))
        for row, (start, _), (stop, _) in zip(rows, starts, stops, strict=True)
    ]
