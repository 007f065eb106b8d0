"""Exporting all that the journal holds on a user as plain dicts, and importing such an export."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Boolean, Integer, Table, select

from langgraph_memory.db import Tx, threads, upsert
from langgraph_memory.db.schema import facts as tables
from langgraph_memory.db.schema.core import revocations
from langgraph_memory.db.sql import Str
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import checks
from langgraph_memory.facts.storage import lifecycle, operations, pins
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.records import FactRow, Wording, text_digest
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx, addresses, row_of
from langgraph_memory.facts.values import Source, from_micros
from langgraph_memory.ids import check_id

TYPES = ("pause", "revocation", "fact", "link", "operation")
"""The values of `type` in the dicts that `export` gives, in the order in which they are restored."""

_TIMES = ("at", "recorded_at", "updated_at", "valid_from", "expires_at", "ended_at", "said_at")
_LOCAL = ("scope", "doc", "seq", "fact", "digest", "activated", "holder", "until", "operation")
_SINCE_FORMAT_2: dict[Table, dict[str, Any]] = {
    tables.facts: {"pinned": False, "lasting": None, "words": None},
    tables.changes: {"pinned": False},
    tables.wordings: {"asked": None, "frame": None, "utc_offset": None},
    tables.captures: {"metadata": None, "expires_at": None, "utc_offset": None},
}
"""The fields that an older export lacks, with the values that they then take."""
_ADD = {table: upsert(table) for table in (tables.links, tables.operations, tables.captures)}


def export(tx: Tx, user: str) -> Iterator[dict[str, Any]]:
    """Give a user's records, which must be read before `tx` ends. Reviews are left out, as they can be made again."""
    for address in filter(None, addresses(tx, tables.scopes.c.owner == threads.owner_of(user)).values()):
        place = {"user": user, "project": address.project, "agent": address.agent}
        for kind, item in _export(ScopeTx.find(tx, address)):
            yield {"type": kind, **place, **item}


def _export(scope: ScopeTx) -> Iterator[tuple[str, dict[str, Any]]]:
    def rows(table: Table, *order: str) -> list[dict[str, Any]]:
        statement = select(table).where(table.c.scope == HERE).order_by(*(table.c[name] for name in order))
        return [dict(row._mapping) for row in scope.run(statement)]

    if scope.row and scope.row.paused:
        yield "pause", {}
    own = (revocations.c.space == scope.address.space, revocations.c.agent == (scope.address.agent or ""))
    for row in scope.tx.execute(select(revocations).where(*own).order_by(revocations.c.source, revocations.c.revision)):
        yield "revocation", {"source": row.source, "revision": None if row.whole else row.revision}
    wordings, history, versions = defaultdict(list), defaultdict(list), {}
    for wording in rows(tables.wordings, "doc"):
        wordings[wording["fact"]].append(_out(wording))
        versions[wording["doc"]] = wording["version"]
    records = rows(tables.operations, "at", "id")
    keys = {record["id"]: record["key"] for record in records}
    for line in rows(tables.changes, "fact", "version"):
        history[line["fact"]].append(
            {**_out(line), "text_version": versions[line["doc"]], "key": keys.get(line["operation"])}
        )
    for fact in scope.where():
        now = {"text": fact.wording.text, "text_version": fact.wording.version}
        yield "fact", {**now, **_out(row_of(fact)), "wordings": wordings[fact.id], "history": history[fact.id]}
    for link in rows(tables.links, "seq"):
        yield "link", _out(link)
    jobs = {job["id"]: _out(job) for job in rows(tables.captures, "id")}
    for record in records:
        if record["key"] is not None:  # Only a hash is left of an erased operation.
            yield "operation", {**_out(record), "capture": jobs.get(record["id"])}


def _out(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: from_micros(value).isoformat() if name in _TIMES and value is not None else value
        for name, value in row.items()
        if name not in _LOCAL
    }


def prepare(items: Iterable[Mapping[str, Any]]) -> Prepared:
    """Analyse the texts among an export's dicts, before the transaction that restores them."""
    with checked():
        given = (wording for item in items if item["type"] == "fact" for wording in item["wordings"])
        wordings = [Wording(**_in(tables.wordings, wording)) for wording in given]
        return Prepared.of(wording for wording in wordings if wording.indexed and checks.text(wording.text)).label_all()


def restore(
    tx: Tx, items: Iterable[Mapping[str, Any]], *, user: str | None = None, prepared: Prepared | None = None
) -> Counter[str]:
    """Import an export's dicts, for `user` if one is given. What is already there is left; returns counts of the rest.

    The texts are queued for their vectors: `Journal.drain` or `reconcile` embeds them.
    """
    grouped: dict[ScopeKey, list[Mapping[str, Any]]] = defaultdict(list)
    counts: Counter[str] = Counter()
    with checked():
        for item in items:
            names = check_id(user or item["user"], "user id"), check_id(item["project"], "project")
            grouped[ScopeKey(*names, checks.name(item["agent"], "agent"))].append(item)
        for address in sorted(grouped, key=lambda each: each.key):
            scope = ScopeTx.acquire(tx, address)
            scope.prepared = prepared or scope.prepared
            counts += _restore(scope, sorted(grouped[address], key=lambda item: TYPES.index(item["type"])))
            scope.flush()
    return counts


@contextmanager
def checked() -> Iterator[None]:
    """Turn whatever a malformed record raises in this block into `invalid_export`."""
    try:
        yield
    except InvalidInputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InvalidInputError(
            "invalid_export", "A record lacks a field, or has a wrong one. Export it again."
        ) from None


def _restore(scope: ScopeTx, items: list[Mapping[str, Any]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    present = set(scope.get_many(item["id"] for item in items if item["type"] == "fact"))
    ids = {item["key"]: operations.operation_id(scope.address, item["key"]) for item in items if "key" in item}
    known = operations.find(scope, ids.values())
    cited: set[Source] = set()
    applied: set[Source] = set()  # A fact that outlived one of these in the export was spared on purpose.
    for item in items:
        before = scope.epoch
        if item["type"] == "pause":
            scope.change(paused=True)
        elif item["type"] == "revocation":
            source = Source(check_id(item["source"], "source id"), item["revision"] or "")
            if item["revision"] is None or not scope.is_revoked(source):
                lifecycle.revoke(scope, source.id, item["revision"])
            if item["revision"]:
                applied.add(source)
            counts["revocation"] += scope.epoch > before
        elif item["type"] == "fact" and item["id"] not in present:
            present.add(item["id"])
            cited |= _restore_fact(scope, item)
            counts["fact"] += 1
        elif item["type"] == "link":
            added = _add(scope, tables.links, item, seq=scope.epoch + 1)
            scope.epoch += added
            counts["link"] += added
        elif item["type"] == "operation" and ids[item["key"]] not in known:
            counts["operation"] += _add(scope, tables.operations, item, id=ids[item["key"]])
            if job := item["capture"]:
                _add(scope, tables.captures, job, id=ids[item["key"]], holder=None, until=0.0)
                cited |= {Source(job["source"], job["revision"])} if job["source"] else set()
    for source in cited:  # A source may have been revoked here since the export was made.
        if scope.is_revoked(Source(source.id) if source in applied else source):
            lifecycle.revoke(scope, source.id, source.revision)
    return counts


def _restore_fact(scope: ScopeTx, item: Mapping[str, Any]) -> set[Source]:
    wordings = {}
    for given in item["wordings"]:
        wording = Wording(**_in(tables.wordings, given), doc=scope.next_number(), fact=item["id"])
        wording.digest = text_digest(checks.text(wording.text), wording.speaker)
        wordings[wording.version] = wording
    scope.epoch += 1
    seq = min(each.doc for each in wordings.values())
    record = FactRow(wordings[item["text_version"]], **_in(tables.facts, item), seq=seq, activated=scope.epoch)
    checks.choice(record.state, ("active", "pending", "disabled", "deleted"), "state")
    checks.metadata(record.metadata)
    if record.state == "active" and record.topic is not None:
        lifecycle.activate(scope, record)  # Another fact in this journal may already hold the topic.
    pins.require_room(scope, record)
    scope.append(tables.facts, row_of(record))
    for wording in wordings.values():
        scope.put_wording(wording)
    for line in item["history"]:
        operation = line["key"] and operations.operation_id(scope.address, line["key"])
        place = {"fact": record.id, "doc": wordings[line["text_version"]].doc, "operation": operation}
        scope.append(tables.changes, _in(tables.changes, line) | place)
    return {each.cited for each in wordings.values() if each.cited and not each.revoked}


def _add(scope: ScopeTx, table: Table, item: Mapping[str, Any], **local: Any) -> int:
    statement = _ADD[table].execution_options(preserve_rowcount=True)
    return scope.tx.execute(statement, {**_in(table, item), "scope": scope.id, **local}).rowcount


def _in(table: Table, item: Mapping[str, Any]) -> dict[str, Any]:
    """A row's own columns, each checked against its type."""
    row, item = {}, {**_SINCE_FORMAT_2.get(table, {}), **item}
    for column in (column for column in table.c if column.name not in _LOCAL):
        value = checks.moment(item[column.name], column.name) if column.name in _TIMES else item[column.name]
        kinds = [
            kind for type_, kind in ((Str, str), (Boolean, bool), (Integer, int)) if isinstance(column.type, type_)
        ]
        if not (column.nullable if value is None else isinstance(value, kinds[0] if kinds else list | dict)):
            raise TypeError(column.name)
        row[column.name] = value
    return row
