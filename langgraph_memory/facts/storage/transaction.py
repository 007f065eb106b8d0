"""One scope's rows, within one transaction."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import accumulate
from typing import Any, Self

from sqlalchemy import (
    ColumnElement,
    Executable,
    Integer,
    Row,
    Table,
    bindparam,
    cast,
    delete,
    exists,
    insert,
    select,
    update,
)

from langgraph_memory.budgets import Payer
from langgraph_memory.db import Tx, batches, threads, unindexing, upsert
from langgraph_memory.db.driver import Statement
from langgraph_memory.db.revocations import Revocations
from langgraph_memory.db.schema.core import FACTS
from langgraph_memory.db.schema.facts import captures, changes, facts, operations, queue, reviews, scopes, wordings
from langgraph_memory.db.schema.recall import progress
from langgraph_memory.errors import ConflictError, no_such_fact
from langgraph_memory.facts.storage import labels
from langgraph_memory.facts.storage.analysis import Prepared, add_to_index
from langgraph_memory.facts.storage.records import FactRow, Wording, text_digest
from langgraph_memory.facts.storage.spec import STORED_SPEC, IndexSpec
from langgraph_memory.facts.values import Source
from langgraph_memory.fence import Fence
from langgraph_memory.ids import digest
from langgraph_memory.labelling import labeller_version

WordingAddress = tuple[int, int]  # a scope's id, and a wording's number
_CHARS_A_WRITE = 100_000

HERE = bindparam("here", type_=scopes.c.id.type)
KEYED = select(scopes.c.id).where(scopes.c.key == bindparam("key")).scalar_subquery()
"""The id of the scope with that `key`. With it, a query need not wait for the scope's row to arrive."""
_WORDING = [wordings.c[each.name] for each in fields(Wording)]
_RECORD = [facts.c[each.name] for each in fields(FactRow)[1:]]
WORDINGS = select(*_WORDING).where(wordings.c.scope == HERE)
RECORDS = select(*_WORDING, *_RECORD).where(facts.c.scope == HERE, wordings.c.scope == HERE)
INDEXED = WORDINGS.add_columns(facts.c.lasting).where(
    wordings.c.indexed, facts.c.scope == HERE, facts.c.id == wordings.c.fact
)
"""The wordings that belong in the index. `split_indexed` reads its rows."""
RECORDS_BY_KEY = select(*_WORDING, *_RECORD).where(wordings.c.scope == KEYED, facts.c.scope == wordings.c.scope)
CURRENT = RECORDS.where(wordings.c.doc == facts.c.doc)
_NAMED = facts.c.id.in_(bindparam("ids", expanding=True))
BY_ID = CURRENT.where(_NAMED)
BY_KEY_AND_ID = select(facts.c.scope, *_WORDING, *_RECORD).where(
    facts.c.scope == KEYED, wordings.c.scope == facts.c.scope, wordings.c.doc == facts.c.doc, _NAMED
)
FIND = (
    select(
        scopes,
        exists().where(queue.c.scope == scopes.c.id).label("queued"),
        exists().where(captures.c.scope == scopes.c.id).label("capturing"),
        progress.c.undivided,
        progress.c.labeller,
        progress.c.answered,
        STORED_SPEC.label("spec"),
    )
    .select_from(scopes.outerjoin(progress, progress.c.scope == scopes.c.id))
    .where(scopes.c.key == bindparam("key"))
)
_NOTHING_UNDIVIDED = insert(progress).from_select(
    ["scope", "undivided", "labeller"],
    select(scopes.c.id, scopes.c.docs, cast(bindparam("labeller"), Integer)).where(scopes.c.key == bindparam("key")),
)
_ADVANCE = update(scopes).where(scopes.c.id == HERE)
_UPDATE = update(facts).where(facts.c.scope == HERE, facts.c.id == bindparam("fact"))
_UNREVIEW = delete(reviews).where(reviews.c.scope == HERE, reviews.c.fact == bindparam("id"))
_ENQUEUE = upsert(queue, add=["ticket"], replace=["failures"])
_ENQUEUE_REBUILD = upsert(queue, add=["ticket"], replace=["failures", "rebuild"])
_DEQUEUE = delete(queue).where(queue.c.scope == HERE, queue.c.doc.in_(bindparam("docs", expanding=True)))
_INSERT: dict[Table, Executable] = {table: insert(table) for table in (facts, wordings, changes, operations)}


@dataclass(frozen=True)
class ScopeKey:
    """The address of a scope: its user, project and agent.

    `thread` and `fence` are those of the run that uses the scope. They say whose budget pays, and what it may write.
    """

    user: str
    project: str
    agent: str | None = None
    thread: str | None = None
    fence: Fence | None = field(default=None, compare=False, repr=False)

    @functools.cached_property
    def key(self) -> str:
        return digest(self.user, self.project, self.agent)

    @functools.cached_property
    def space(self) -> str:
        return digest(self.user, self.project)

    @property
    def revocations(self) -> Revocations:
        return Revocations(self.user, self.project, self.agent)

    def payer(self, operation: str | None = None) -> Payer:
        return Payer(self.user, self.thread, operation)


class ScopeTx:
    """Reads and writes one scope. New rows wait for the next statement or `flush`, and are then inserted together.

    Attributes:
        epoch: The scope's count of changes.
        docs: The number of its latest wording.
        touched: The facts that this transaction has saved.
        queued: Some of its index writes are waiting.
        spec: How the vector index was built. It is None until something has been embedded, or if there is no row.
        prepared: What was derived beforehand from the texts that this transaction adds.
    """

    def __init__(self, tx: Tx, address: ScopeKey, row: Row[Any] | None) -> None:
        self.tx = tx
        self.address = address
        self.row = row
        self.id: int = row.id if row else 0
        self.epoch: int = row.epoch if row else 0
        self.docs: int = row.docs if row else 0
        self.operation: str | None = None  # what changes are recorded under
        self.touched: list[FactRow] = []
        self.queued = bool(row and row.queued)
        self.spec = IndexSpec.of(row.spec) if row else None
        self.prepared = Prepared()
        self._stored = self.epoch, self.docs
        self._rows: dict[Table, list[Mapping[str, Any]]] = defaultdict(list)
        self._to_index: dict[int, Wording] = {}
        self._lasting: dict[int, bool | None] = {}
        self.revoked: dict[Source, bool] = {}

    @classmethod
    def find(cls, tx: Tx, address: ScopeKey) -> Self:
        """Open a scope for reading. A scope that was never written has id 0, and no rows."""
        return cls(tx, address, tx.execute(FIND, {"key": address.key}).first())

    @classmethod
    def lock(cls, tx: Tx, address: ScopeKey) -> Self:
        tx.lock(f"scope:{address.key}")
        return cls.find(tx, address)

    @classmethod
    def acquire(cls, tx: Tx, address: ScopeKey) -> Self:
        """Lock a scope for writing, and create it if need be."""
        return cls.acquiring(tx, address)()

    @classmethod
    def acquiring(cls, tx: Tx, address: ScopeKey) -> Callable[[], Self]:
        """Begin to `acquire`. Queries that are submitted before the result is called share its round trip."""
        if address.agent and not ((row := cls.find(tx, address).row) and row.user_id is not None):
            tx.lock(f"agents:{address.space}")  # or a revocation that is under way would miss the new scope
        tx.lock(f"scope:{address.key}")
        found = tx.execute(FIND, {"key": address.key})
        return lambda: cls._named(cls(tx, address, found.first()))

    @classmethod
    def _named(cls, scope: Self) -> Self:
        """Give a locked scope its row, or give back the names that an erasure took from it."""
        tx = scope.tx
        address = scope.address
        if scope.row and scope.row.user_id is not None:
            return scope
        names = {"user_id": address.user, "project": address.project, "agent": address.agent}
        if scope.row:
            scope.change(**names)
        else:
            tx.execute(insert(scopes), {"key": address.key, "owner": threads.owner_of(address.user), **names})
            tx.execute(_NOTHING_UNDIVIDED, {"key": address.key, "labeller": labeller_version()})
        return cls.find(tx, address)

    @property
    def undivided(self) -> int:
        """The number of the latest wording that may lack keywords or this labeller's labels."""
        if self.row is None:
            return 0
        is_known = self.row.undivided is not None and self.row.labeller == labeller_version()
        return int(self.row.undivided) if is_known else self.docs

    @property
    def answered(self) -> int:
        """The replies to the turns of wordings up to this number are indexed."""
        return int(self.row.answered or 0) if self.row else 0

    @property
    def may_be_outside(self) -> bool:
        """Whether an outside store may hold its vectors. With no spec yet, a worker may be writing the first."""
        return self.spec.is_outside if self.spec else bool(self.row and self.row.holder)

    @functools.cached_property
    def now(self) -> int:
        return round(self.tx.present() * 1_000_000)

    def run(self, statement: Executable, **params: Any) -> Sequence[Row[Any]]:
        """Run a statement in which `HERE` is this scope."""
        self.write_rows()
        result = self.tx.execute(statement, {"here": self.id, **params})
        return result.all() if statement.is_select else []

    def change(self, **values: Any) -> None:
        self.tx.execute(_ADVANCE, {"here": self.id, **values})

    def append(self, table: Table, row: Mapping[str, Any]) -> None:
        self._rows[table].append({"scope": self.id, **row})

    def flush(self) -> None:
        self.write_rows()
        if self._stored != (self.epoch, self.docs):
            self.change(epoch=self.epoch, docs=self.docs)
            self._stored = self.epoch, self.docs

    def write_rows(self) -> None:
        while self._rows:
            table, rows = self._rows.popitem()
            self.tx.execute(_INSERT[table], rows)
        if self._to_index:
            added = list(self._to_index.values())
            embedded = add_to_index(self.tx, self.id, self.address.key, self.spec, added, self._lasting, self.prepared)
            self.enqueue([doc for doc in self._to_index if doc not in embedded or self.may_be_outside])
            self._to_index = {}

    def records(self, statement: Statement, **params: Any) -> list[FactRow]:
        """The rows of a statement made from `RECORDS` or `CURRENT`."""
        self.write_rows()
        found = [record_of(row) for row in self.tx.execute(statement, {"here": self.id, **params}).rows]
        for record in found:
            if record.state == "active" and record.ended_at is not None:
                record.settle(self.now)
        return found

    def where(self, *conditions: ColumnElement[bool]) -> list[FactRow]:
        return self.records(CURRENT.where(*conditions).order_by(facts.c.seq))

    def wordings(self, *conditions: ColumnElement[bool]) -> list[Wording]:
        # Sorted here, since ORDER BY would make SQLite pass over the index that fits the conditions.
        return sorted((Wording(*row) for row in self.run(WORDINGS.where(*conditions))), key=lambda each: each.doc)

    def get_many(self, ids: Iterable[str]) -> dict[str, FactRow]:
        return {record.id: record for batch in batches(set(ids)) for record in self.records(BY_ID, ids=batch)}

    def get(self, id_: str) -> FactRow | None:
        return self.get_many([id_]).get(id_)

    def need(self, id_: str, version: int | None = None) -> FactRow:
        """A fact that is about to be changed."""
        record = self.get(id_)
        if record is None or record.state == "deleted":
            raise no_such_fact(id_)
        if version is not None and version != record.version:
            raise ConflictError(
                "stale_version", f"Fact {id_} is at version {record.version}, not {version}. Read it again."
            )
        return record

    def refuse_revoked(self, source: Source | None) -> None:
        if source and self.is_revoked(source):
            raise ConflictError("source_revoked", "That source was revoked, for good. Write from another.")

    def is_revoked(self, source: Source) -> bool:
        if source not in self.revoked:
            found = self.address.revocations.among(self.tx, [source.id])
            self.revoked[source] = found.covers(source.id, source.revision)
        return self.revoked[source]

    def next_number(self) -> int:
        self.docs += 1
        return self.docs

    def add_wording(self, record: FactRow, wording: Wording, *, support: bool = False) -> None:
        """Give `record` a new text or, with `support`, another source for its text. The caller then calls `save`."""
        wording.doc, wording.fact, wording.version = self.next_number(), record.id, record.version + 1
        wording.edition = record.wording.edition if support else wording.version
        wording.digest, wording.indexed = text_digest(wording.text, wording.speaker), not support
        if not support:
            record.wording = wording
        self._lasting[wording.doc] = record.lasting
        self.put_wording(wording)

    def put_wording(self, wording: Wording) -> None:
        self.append(wordings, vars(wording))
        if wording.indexed:
            self._to_index[wording.doc] = wording

    def index(self, wording: Wording) -> None:
        if not wording.indexed:
            wording.indexed = True
            self.mark([wording.doc], indexed=True)
            self._to_index[wording.doc] = wording

    def unindex(self, docs: Collection[int]) -> None:
        self.mark(docs, indexed=False)
        unindexing.remove(self.tx, FACTS, self.id, docs)
        self._forget(docs)

    def unindex_all(self, docs: Collection[int]) -> None:
        """A faster `unindex`, for when `docs` are all of the scope's indexed wordings and will be deleted."""
        unindexing.drop(self.tx, FACTS, self.id)
        self._forget(docs)

    def _forget(self, docs: Collection[int]) -> None:
        labels.remove(self.tx, self.id, docs)
        if self.may_be_outside:
            self.enqueue(docs)
        else:
            for batch in batches(docs):
                self.run(_DEQUEUE, docs=batch)

    def mark(self, docs: Iterable[int], **values: bool) -> None:
        for batch in batches(docs):
            self.run(update(wordings).where(wordings.c.scope == HERE, wordings.c.doc.in_(batch)).values(**values))

    def enqueue(self, docs: Collection[int]) -> None:
        enqueue(self.tx, ((self.id, doc) for doc in docs))
        self.queued |= bool(docs)

    def save(self, record: FactRow, action: str) -> None:
        """Store the next version of a fact, with its line of history."""
        self.epoch += 1
        record.version += 1
        record.updated_at = self.now
        if record.version == 1:
            record.seq, record.recorded_at = record.wording.doc, self.now
            self.append(facts, row_of(record))
        else:
            self.store(record)
            self.run(_UNREVIEW, id=record.id)
        versioned = "version", "state", "reason", "metadata", "expires_at", "pinned"
        line = {name: getattr(record, name) for name in versioned}
        where = {"fact": record.id, "doc": record.wording.doc, "operation": self.operation}
        self.append(changes, {**line, **where, "action": action, "at": self.now})
        self.touched.append(record)

    def store(self, record: FactRow) -> None:
        """Write a fact's row as it is, for bookkeeping that does not make a new version."""
        self.run(_UPDATE, fact=record.id, **row_of(record))


def enqueue(tx: Tx, places: Iterable[WordingAddress], *, rebuild: bool = False) -> None:
    """Queue these wordings to be embedded if they need it, and to be written to or dropped from an outside store."""
    rows = [{"scope": id_, "doc": doc, "ticket": 1, "failures": 0, "rebuild": rebuild} for id_, doc in sorted(places)]
    tx.run(_ENQUEUE_REBUILD if rebuild else _ENQUEUE, *rows)


def split_indexed(rows: Iterable[Any]) -> tuple[list[Wording], dict[int, bool | None]]:
    """From rows of `INDEXED`, give the wordings, and the extractor's mark on the fact of each, by its number."""
    pairs = [(Wording(*row[:-1]), row[-1]) for row in rows]
    return [wording for wording, _ in pairs], {wording.doc: lasting for wording, lasting in pairs}


def within_limit(lengths: Sequence[int]) -> int:
    """Say how many texts of these lengths one write of upkeep may index, so that other writers do not wait long."""
    return max(sum(total <= _CHARS_A_WRITE for total in accumulate(lengths)), 1)


def record_of(row: Sequence[Any]) -> FactRow:
    return FactRow(Wording(*row[: len(_WORDING)]), *row[len(_WORDING) :])


def row_of(record: FactRow) -> dict[str, Any]:
    row = {**vars(record), "doc": record.wording.doc}
    del row["wording"]
    return row


def addresses(tx: Tx, *conditions: ColumnElement[bool]) -> dict[str, ScopeKey | None]:
    """Scopes by key, in the order in which to lock them. One whose user was erased has no address."""
    rows = tx.execute(select(scopes).where(*conditions).order_by(scopes.c.key))
    return {row.key: None if row.user_id is None else ScopeKey(row.user_id, row.project, row.agent) for row in rows}
