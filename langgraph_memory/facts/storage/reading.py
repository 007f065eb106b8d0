"""Reads that need no index: pages, history and receipts."""

from collections.abc import Callable, Collection, Sequence

from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import NOT_WORDS, changes, facts, operations, wordings
from langgraph_memory.facts.storage import briefs
from langgraph_memory.facts.storage.briefs import FactSummary
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import BY_KEY_AND_ID, CURRENT, HERE, ScopeTx, record_of
from langgraph_memory.facts.values import Change, Fact, Page, Source, from_micros

_WORDED = (wordings.c.scope == HERE, changes.c.scope == HERE, wordings.c.doc == changes.c.doc)
_HISTORY = (
    select(changes, wordings.c.text, wordings.c.source, wordings.c.revision, operations.c.key)
    .select_from(wordings)
    .join(changes, wordings.c.doc == changes.c.doc)
    .outerjoin(operations, (operations.c.scope == HERE) & (operations.c.id == changes.c.operation))
    .where(*_WORDED, changes.c.fact == bindparam("id"))
    .order_by(changes.c.version)
)
_VERSIONS = select(changes.c.fact, changes.c.version, changes.c.doc, wordings.c.revoked).where(
    *_WORDED, changes.c.fact.in_(bindparam("ids", expanding=True))
)
_OWN_VERSIONS = select(wordings.c.fact, wordings.c.version, wordings.c.doc, wordings.c.revoked).where(
    wordings.c.scope == HERE, wordings.c.fact.in_(bindparam("ids", expanding=True))
)
_PAGE = (
    CURRENT.where(facts.c.state.in_(bindparam("states", expanding=True)), facts.c.seq > bindparam("after"), NOT_WORDS)
    .order_by(facts.c.seq)
    .limit(bindparam("size"))
)


def page(
    scope: ScopeTx,
    states: Sequence[str],
    source: Source | None,
    keep: Callable[[FactRow], bool],
    limit: int,
    after: int,
) -> Page[Fact]:
    statement = _PAGE
    if source:
        cited = wordings.alias()
        citing = select(cited.c.fact).where(cited.c.scope == HERE, cited.c.source == source.id)
        citing = citing.where(cited.c.revision == source.revision) if source.revision else citing
        citing = citing.where(~cited.c.revoked | facts.c.reason.in_(["revoked", "forgotten"]))
        statement = statement.where(facts.c.id.in_(citing))
    stored_states = [*states, "active"] if "disabled" in states else states  # See `FactRow.settle`.
    found: list[FactRow] = []
    size = limit + 1
    while len(found) <= limit:
        batch = scope.records(statement, states=stored_states, after=after, size=size)
        found += [record for record in batch if record.state in states and keep(record)]
        if len(batch) < size:
            break
        after, size = batch[-1].seq, max(size, 1_000)
    return Page(tuple(each.to_fact() for each in found[:limit]), str(found[limit - 1].seq) if found[limit:] else None)


def history(scope: ScopeTx, id_: str) -> list[Change]:
    return [
        Change(
            version=row.version,
            action=row.action,
            text=row.text,
            state=row.state,
            reason=row.reason,
            source=None if row.source is None else Source(row.source, row.revision),
            metadata=row.metadata,
            key=row.key,
            at=from_micros(row.at),
        )
        for row in scope.run(_HISTORY, id=id_)
    ]


def current(tx: Tx, key: str, receipts: Sequence[tuple[str, int]]) -> list[FactSummary | None]:
    """For each receipt: its fact, if that is usable and still has the text."""
    usable = ask_usable(tx, key, {id_ for id_, _ in receipts})()
    # Only a receipt for some other version than that of the fact's wording needs the fact's history.
    others = [(id_, version) for id_, version in receipts if id_ in usable and usable[id_].version != version]
    stale = {pair for pair, (record, _) in zip(others, check(tx, key, others), strict=True) if not record}
    return [None if pair in stale else usable.get(pair[0]) for pair in receipts]


def ask_usable(tx: Tx, key: str, ids: Collection[str]) -> Callable[[], dict[str, FactSummary]]:
    """Ask for those of these facts that are usable now."""
    return briefs.ask_by_id(tx, key, ids, _now(tx))


def _now(tx: Tx) -> int:
    return round(tx.present(exact=False) * 1_000_000)


def check(tx: Tx, key: str, receipts: Sequence[tuple[str, int]]) -> list[tuple[FactRow | None, bool]]:
    """For each receipt: its fact, if that is usable and still has the text; and whether that text was withdrawn."""
    asked = batches({id_ for id_, _ in receipts})
    rows = [row for ids in asked for row in tx.rows(BY_KEY_AND_ID, {"key": key, "ids": ids})]
    now = {record.id: record for record in (record_of(row[1:]) for row in rows)}
    at = _now(tx)
    texts = {
        (record.id, record.wording.version): (record.wording.doc, record.wording.revoked) for record in now.values()
    }
    # A version that brought a wording stands for that wording; any other, for the text that the fact then had.
    for statement in (_OWN_VERSIONS, _VERSIONS):
        for batch in batches({id_ for id_, version in receipts if id_ in now and (id_, version) not in texts}):
            found = tx.rows(statement, {"here": rows[0][0], "ids": batch})
            texts = {(id_, version): (doc, revoked) for id_, version, doc, revoked in found} | texts
    answers: list[tuple[FactRow | None, bool]] = []
    for id_, version in receipts:
        record, (doc, revoked) = now.get(id_), texts.get((id_, version), (0, True))
        holds = record and record.may_be_shown(at) and record.wording.doc == doc
        answers.append((record if holds else None, revoked or record is None or record.state == "deleted"))
    return answers
