"""The facts' part of an erasure. It runs in the caller's transaction; `Journal.purge` follows the commit."""

from collections import Counter
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

from sqlalchemy import Column, Executable, Row, Table, Text, bindparam, delete, select, type_coerce, update

from langgraph_memory.db import Tx, batches, threads
from langgraph_memory.db.mentions import mentioning
from langgraph_memory.db.schema import core, history
from langgraph_memory.db.schema import facts as tables
from langgraph_memory.erasure_filter import may_hold, spellings
from langgraph_memory.facts import checks
from langgraph_memory.facts.indexing.purging import ask_for_purge
from langgraph_memory.facts.storage import context, lifecycle, operations
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx, addresses
from langgraph_memory.facts.values import Receipt, Source

WordingKey = tuple[int, int]  # a scope's row id, and the wording's number in it


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an erased text came from. For a captured turn, the source's id is its thread."""

    project: str
    agent: str | None
    source: Source | None
    message_ids: tuple[str, ...]


class Stale(NamedTuple):
    """One batch of a purge. A pinned fact stays, with its current text.

    Attributes:
        threads: The names of idle threads.
        expired: The ids of facts that go if they are still expired.
        assumed_gone: In a dry run, the threads and wordings of earlier batches, which were put back.
    """

    threads: frozenset[str] = frozenset()
    expired: frozenset[str] = frozenset()
    assumed_gone: Set[str | WordingKey] = frozenset()


@dataclass(slots=True)
class Erased:
    """What an erasure removed from the facts.

    Attributes:
        counts: Rows by place: facts, wordings, vectors, links, captures, operations and revocations.
        fact_ids: The facts that are gone.
        receipts: One for each erased wording, including those taken from facts that stay.
        texts: Every erased wording, for the caller to look for elsewhere and then forget.
        scopes: The keys of the scopes that lost a wording.
        adopted: Some facts came from the user's own Mem0, which still has the originals.
    """

    counts: Counter[str] = field(default_factory=Counter)
    fact_ids: list[str] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    text_by_receipt: dict[tuple[str, int], str] = field(default_factory=dict)
    origins: list[Origin] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    adopted: bool = False


def erase(
    tx: Tx,
    user: str,
    *,
    fact: str | None = None,
    source: Source | str | None = None,
    thread: str | None = None,
    text: str | None = None,
    everything: bool = False,
    stale: Stale | None = None,
    said: Set[WordingKey] = frozenset(),
) -> Erased:
    """Remove one user's facts, in all projects and agents, by exactly one selector. Lock the threads first.

    The wordings in `said` go as those of an erased thread do, whatever source they name.
    """
    erased, cited = Erased(), checks.source(source)
    known = set(addresses(tx, tables.scopes.c.owner == threads.owner_of(user)).values())
    if cited:  # The source is revoked in the default scope even if nothing was written there yet.
        known.add(ScopeKey(user, "default"))
    scopes = [ScopeTx.acquire(tx, address) for address in sorted(filter(None, known), key=lambda each: each.key)]
    touched, names = [], stale.threads if stale else frozenset(filter(None, [thread]))
    for scope in scopes:
        before = erased.counts["wordings"]
        docs = {doc for scope_id, doc in said if scope_id == scope.id}
        _Erasure(scope, erased, fact, cited, names, text, everything, stale, docs).run()
        scope.flush()
        if erased.counts["wordings"] > before:
            touched.append(scope)
    ask_for_purge(tx, touched)
    erased.counts, erased.scopes = +erased.counts, [scope.address.key for scope in touched]
    erased.texts, erased.origins = list(dict.fromkeys(erased.texts)), list(dict.fromkeys(erased.origins))
    return erased


def _flat(metadata: dict[str, Any]) -> list[object]:
    return [*metadata, *metadata.values()]


def _labels(record: FactRow) -> list[object]:
    return [record.topic, record.reason, *_flat(record.metadata)]


def _with_words(whole: set[str], records: dict[str, FactRow]) -> set[str]:
    """Add the kept words that these facts came from: a piece of a message, and then the message."""
    whole = whole & records.keys()
    while words := {records[id_].words or id_ for id_ in whole} & records.keys() - whole:
        whole |= words
    return whole


def _with_unsupported(whole: set[str], held: list[Wording], docs: set[int]) -> tuple[set[str], list[Wording]]:
    """Add the facts that rest on the wordings numbered `docs` alone. Also give all the wordings to remove."""
    supported = {each.fact for each in held if each.doc not in docs and not each.revoked}
    whole = whole | ({each.fact for each in held if each.doc in docs} - supported)
    return whole, [each for each in held if each.fact in whole or each.doc in docs]


@dataclass
class _Erasure:
    scope: ScopeTx
    erased: Erased
    fact: str | None
    source: Source | None
    threads: frozenset[str]
    text: str | None
    everything: bool
    stale: Stale | None
    said: set[int]

    def run(self) -> None:
        scope = self.scope
        records, held = self._candidates()
        whole, dropped = self._select_stale(records, held, self.stale) if self.stale else self._select(records, held)
        changed = {wording.fact for wording in dropped}
        links = self._delete_links(whole, dropped)
        context.drop(scope)
        self._close_operations(changed | links)
        if dropped:
            self._delete_facts(records, whole, dropped)
            scope.epoch += 1
        if self.source:
            lifecycle.revoke(scope, self.source.id, self.source.revision or None, revive=False)
        if self.everything:
            self._forget_names()
        elif self.text is not None:
            self.erased.counts["revocations"] += scope.address.revocations.hide_names(scope.tx, self._can_hide)

    @cached_property
    def _literals(self) -> tuple[str, ...]:
        return spellings(self.text)

    @cached_property
    def _named(self) -> set[str]:
        """The fact that the selector names. If that is a piece of a message, also the facts that it stands in for."""
        if self.fact is None:
            return set()
        drawn = self.scope.where(tables.facts.c.words == self.fact)
        return {self.fact, *(record.id for record in drawn)}

    def _has_text(self, *values: object) -> bool:
        texts = (str(value) for value in values if value is not None)
        return any(each in text and may_hold(text, len(each)) for text in texts for each in self._literals)

    def _from_source(self, source: str | None, revision: str | None) -> bool:
        return self.source is not None and source == self.source.id and self.source.revision in ("", revision)

    def _from_threads(self, held: list[Wording]) -> set[int]:
        return {each.doc for each in held if each.source in self.threads or each.doc in self.said}

    def _candidates(self) -> tuple[dict[str, FactRow], list[Wording]]:
        """Read the facts that the selector could touch, with their duplicates and all of their wordings."""
        scope, columns = self.scope, tables.wordings.c
        if self.everything or self.text is not None:
            return {record.id: record for record in scope.where()}, scope.wordings()
        sources = [self.source.id] if self.source else [*self.threads]
        new = {each.fact for each in scope.wordings(columns.source.in_(sources))}
        new |= {each.fact for some in batches(self.said) for each in scope.wordings(columns.doc.in_(some))}
        new |= self.stale.expired if self.stale else self._named
        ids, held, records = set[str](), list[Wording](), dict[str, FactRow]()
        while new:
            ids |= new
            records |= scope.get_many(new)
            found = [each for some in batches(new) for each in scope.wordings(columns.fact.in_(some))]
            supported = [each.fact for some in batches(new) for each in scope.wordings(columns.origin.in_(some))]
            held += found
            words = (record.words for record in records.values() if record.words)
            new = {*supported, *words, *(each.origin for each in found if each.origin)} - ids
        return dict(sorted(records.items(), key=lambda pair: pair[1].seq)), sorted(held, key=lambda each: each.doc)

    def _select(self, records: dict[str, FactRow], held: list[Wording]) -> tuple[set[str], list[Wording]]:
        """Choose the ids of the facts to remove entirely, and all the wordings to remove."""
        whole = set(records) if self.everything else self._named & records.keys()
        for each in held:
            names = each.text, each.asked, each.source, each.revision, each.speaker, *each.message_ids
            if self._from_source(each.source, each.revision) or self._has_text(*names):
                whole.add(each.fact)
        if self.text is not None:
            whole |= {record.id for record in records.values() if self._has_text(*_labels(record))}
            for line in self._rows(tables.changes):
                if self._has_text(line.reason, *_flat(line.metadata)):
                    whole.add(line.fact)
        # A duplicate and the fact that it supports hold the same words, so neither outlives the other.
        while (
            joined := {
                id_
                for each in held
                if each.origin and whole & {each.origin, each.fact}
                for id_ in (each.origin, each.fact)
            }
            - whole
        ):
            whole |= joined
        return _with_unsupported(_with_words(whole, records), held, self._from_threads(held))

    def _select_stale(
        self, records: dict[str, FactRow], held: list[Wording], stale: Stale
    ) -> tuple[set[str], list[Wording]]:
        """Like `_select`, for a purge, which takes no fact that is pinned or that still holds on other grounds."""
        now = self.scope.now
        pinned = {
            id_: record.wording.doc for id_, record in records.items() if record.pinned and record.state == "active"
        }
        gone = {each.doc for each in held if stale.assumed_gone & {each.source, (self.scope.id, each.doc)}}
        held = [each for each in held if each.doc not in gone or pinned.get(each.fact) == each.doc]
        due = {id_ for id_, record in records.items() if record.expires_at is not None and record.expires_at <= now}
        whole = (stale.expired & due) - pinned.keys()
        duplicates = {each.origin for each in held if each.fact in whole and each.origin}
        whole |= {id_ for id_ in duplicates & records.keys() if not records[id_].usable(now)} - pinned.keys()
        docs = self._from_threads(held) - {*pinned.values()}
        return _with_unsupported(_with_words(set(whole), records) - pinned.keys(), held, docs)

    def _delete_facts(self, records: dict[str, FactRow], whole: set[str], dropped: list[Wording]) -> None:
        scope, erased, docs = self.scope, self.erased, {wording.doc for wording in dropped}
        for wording in dropped:
            erased.texts.append(wording.text)
            erased.text_by_receipt[wording.fact, wording.version] = wording.text
            erased.receipts.append({"id": wording.fact, "version": wording.version})
            place = scope.address.project, scope.address.agent
            erased.origins.append(Origin(*place, wording.cited, tuple(wording.message_ids)))
            erased.adopted |= records[wording.fact].adopted
        listed = [id_ for id_, record in records.items() if id_ in whole and not record.is_words]
        erased.fact_ids += listed
        indexed = [wording.doc for wording in dropped if wording.indexed]
        erased.counts.update(facts=len(listed), wordings=len(docs), vectors=len(indexed))
        if self.everything:
            scope.unindex_all(indexed)
        else:
            scope.unindex(indexed)
        lifecycle.fall_back(scope, {wording.fact for wording in dropped} - whole, "erase", without=docs)
        self._delete(tables.changes.c.fact, whole)
        self._delete(tables.changes.c.doc, docs)
        self._delete(tables.wordings.c.doc, docs)
        self._delete(tables.reviews.c.fact, whole)
        self._delete(tables.facts.c.id, whole)

    def _delete_links(self, whole: set[str], dropped: list[Wording]) -> set[str]:
        if not dropped and self.text is None:
            return set()
        versions = {(wording.fact, wording.version) for wording in dropped}
        ids = {
            row.id
            for row in self._rows(tables.links)
            if versions & {(row.from_id, row.from_version), (row.to_id, row.to_version)}
            or whole & {row.from_id, row.to_id}
            or self._has_text(row.note, row.relation)
        }
        self._delete(tables.links.c.id, ids)
        self.erased.counts["links"] += len(ids)
        self.scope.epoch += bool(ids)
        return ids

    def _close_operations(self, ids: set[str]) -> None:
        """Blank the operations that the erasure touches. Each keeps its key's hash, so a retry writes nothing."""
        ended = {
            job.id
            for job in self._rows(tables.captures)
            if self.everything
            or self._from_source(job.source, job.revision)
            or self.threads & {job.source, job.thread}
            or any(turn.get("words") in ids for turn in job.turns)
            or self._has_text(job.source, job.revision, job.thread, job.error, *_flat(job.metadata or {}))
            or self._has_text(*(value for turn in job.turns for value in turn.values()))
        }
        by_origin = self.source is not None or bool(self.threads)
        closed = []
        for row in self._operations(ids):
            # A capture that found nothing cites no source, so it might have come from the one being erased.
            barren = by_origin and not row.result and row.state != "queued" and row.kind in ("remember", "extract")
            hit = (
                self.everything or row.id in ended or barren or self._has_text(row.key) or ids & dict(row.result).keys()
            )
            if hit and row.state == "queued":
                operations.end(self.scope, row.id, "erased")
                self.erased.counts["captures"] += 1
            if hit and row.input is not None:
                closed.append(row)
        table = tables.operations
        # Only its key says that a thread's capture wrote an operation. A purge needs that once the thread is deleted.
        captures = [row.id for row in closed if str(row.key).startswith("capture:")]
        for ids_, values in (
            (captures, {"kind": "capture"}),
            ([row.id for row in closed], {"key": None, "input": None}),
        ):
            for batch in batches(ids_):
                self.scope.run(update(table).where(table.c.scope == HERE, table.c.id.in_(batch)).values(**values))
        self.erased.counts["operations"] += len(closed)

    def _operations(self, ids: set[str]) -> Iterable[Row[Any]]:
        """The operations that the selector could touch: those with one of these ids in their result, or no result."""
        if self.everything or self.text is not None:
            return self._rows(tables.operations)
        scope, columns = self.scope, tables.operations.c
        keys = select(columns.id).where(columns.scope == scope.id)
        no_result = (type_coerce(columns.result, Text) == "[]") & columns.input.is_not(None)
        found = scope.tx.execute(keys.where(no_result | (columns.state == "queued"))).scalars().all()
        return operations.find(scope, {*found, *mentioning(scope.tx, keys, columns.result, ids)}).values()

    def _can_hide(self, source: str, revision: str) -> bool:
        """Whether a revocation holds the literal, and is not of a thread, whose copies find it by its plain name."""
        if not self._has_text(source, revision):
            return False
        theirs = core.threads.c.owner == threads.owner_of(self.scope.address.user)
        copied = (history.messages.c.thread == core.threads.c.id) & (history.messages.c.origin == source)
        queries = (select(core.threads.c.id).where(theirs, each) for each in (core.threads.c.name == source, copied))
        return not any(self.scope.tx.execute(query.limit(1)).first() for query in queries)

    def _forget_names(self) -> None:
        self.scope.address.revocations.hide_names(self.scope.tx)
        self.scope.change(user_id=None, project=None, agent=None)

    def _rows(self, table: Table) -> Iterable[Row[Any]]:
        return self.scope.run(_select_in_scope(table))

    def _delete(self, column: Column[Any], values: Collection[object]) -> None:
        for batch in batches(values):
            self.scope.run(_delete_in_scope(column), batch=batch)


@cache
def _select_in_scope(table: Table) -> Executable:
    return select(table).where(table.c.scope == HERE)


@cache
def _delete_in_scope(column: Column[Any]) -> Executable:
    return delete(column.table).where(column.table.c.scope == HERE, column.in_(bindparam("batch", expanding=True)))
