"""A user's facts as a person looks through them: newest first, each with its kind, and with chatter set apart."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
from sqlalchemy import and_, func, select

from langgraph_memory.dates.clock import to_local
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.recall import labels
from langgraph_memory.facts import Fact
from langgraph_memory.facts.storage.entries import Reader
from langgraph_memory.facts.storage.labels import CERTAIN, stored_type, unpack_sentences
from langgraph_memory.facts.storage.records import EXTRACTED
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.labelling import What, Whose

_TOLD = ("instruction", "health", "identity", "taste", "event", "state")  # in the order of `What`
KINDS = (*_TOLD, "other", "quoted", "chatter")
"""A fact has the first kind that any of its sentences has. Chatter includes requests that tell nothing."""
STATES = ("active", "pinned", "pending", "disabled", "expired")
_MAY_TELL = CERTAIN // 4
_SECOND = 1_000_000

_F = facts.c
_W = wordings.c
_L = labels.c
_LOCAL_TIME = _F.valid_from + func.coalesce(_W.utc_offset, 0) * _SECOND
_ROWS = (
    select(*_F["scope", "id", "state", "pinned", "expires_at"], _W.spoken, *_L["kind", "sentences"])
    .join_from(facts, wordings, and_(_W.scope == _F.scope, _W.doc == _F.doc))
    .outerjoin(labels, and_(_L.scope == _F.scope, _L.doc == _F.doc))
    .where(_F.state != "deleted", _F.reason.is_distinct_from(EXTRACTED))
)


class _Row(NamedTuple):
    """What is read of every fact that may be listed. The text is read only for a search."""

    scope: int
    id: str
    state: str
    pinned: bool
    expires_at: int | None
    spoken: bool
    kind: int | None
    sentences: bytes | None
    text: str = ""
    asked: str | None = None


@dataclass(frozen=True, slots=True)
class Remembered:
    """A fact with its scope, its kind, one of `STATES`, and the assistant's question if the fact is an answer.

    `said_at` is as the user's own clock showed it.
    """

    fact: Fact
    scope: ScopeKey
    kind: str
    state: str
    asked: str | None
    said_at: datetime


@dataclass(frozen=True, slots=True)
class Filters:
    """Which facts to list. `since` and `until` are microseconds since 1970 by the user's clock. `text` ignores case."""

    states: Collection[str] = STATES
    kinds: Collection[str] = KINDS
    source: str = ""
    text: str = ""
    since: int | None = None
    until: int | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    """One page of facts.

    Attributes:
        total: How many facts pass the filters.
        by_kind: How many of each kind pass the other filters. `by_state` is the same for states.
    """

    items: list[Remembered]
    total: int
    by_kind: Counter[str] = field(default_factory=Counter)
    by_state: Counter[str] = field(default_factory=Counter)


def browse(db: Database, addresses: Iterable[ScopeKey], filters: Filters, page: slice) -> Listing:
    """List the facts of these scopes."""

    def load(tx: Tx) -> Listing:
        scopes = {scope.id: scope for scope in (ScopeTx.find(tx, address) for address in addresses) if scope.row}
        rows = _read_rows(tx, scopes, filters)
        by_kind: Counter[str] = Counter()
        by_state: Counter[str] = Counter()
        passing = []
        now = max((scope.now for scope in scopes.values()), default=0)
        for row, kind in zip(rows, _find_kinds(rows), strict=True):
            state = _find_state(row, now)
            by_kind[kind] += state in filters.states
            by_state[state] += kind in filters.kinds
            if state in filters.states and kind in filters.kinds:
                passing.append((row, kind))
        return Listing(_complete(scopes, passing[page]), len(passing), +by_kind, +by_state)

    return db.read(load)


def find(db: Database, address: ScopeKey, ids: Collection[str]) -> list[Remembered]:
    """Return those of these facts that the scope has, and that are not deleted."""
    return db.read(lambda tx: _find(ScopeTx.find(tx, address), ids))


def find_replaced(db: Database, address: ScopeKey, id_: str) -> list[Remembered]:
    """Return the facts that this one displaced."""

    def load(tx: Tx) -> list[Remembered]:
        scope = ScopeTx.find(tx, address)
        displaced = select(_F.id, _F.successors).where(_F.scope == scope.id, _F.state == "disabled")
        return _find(scope, [row.id for row in tx.execute(displaced) if id_ in (row.successors or ())])

    return db.read(load)


def find_rivals(db: Database, address: ScopeKey, id_: str) -> list[Remembered]:
    """Return the usable facts that probably do not hold together with this one, which recall shows beside it."""

    def load(tx: Tx) -> list[Remembered]:
        scope = ScopeTx.find(tx, address)
        reader = Reader(tx, address.key, scope.now)
        docs = {rival.doc for entry in reader.ask_contested([id_])() for rival in entry.rivals}
        return _find(scope, [entry.id for entry in reader.ask_numbered(docs)()])

    return db.read(load)


def _read_rows(tx: Tx, scopes: Collection[int], filters: Filters) -> list[_Row]:
    query = _ROWS.where(_F.scope.in_(list(scopes))).order_by(_F.valid_from.desc(), _F.seq.desc())
    if filters.source:
        query = query.where(_W.source == filters.source)
    if filters.since is not None:
        query = query.where(filters.since <= _LOCAL_TIME)
    if filters.until is not None:
        query = query.where(filters.until > _LOCAL_TIME)
    if not filters.text:
        return [_Row(*row) for row in tx.rows(query, {})]
    words = filters.text.casefold().split()  # SQLite ignores the case of ASCII letters only.
    rows = [_Row(*row) for row in tx.rows(query.add_columns(_W.text, _W.asked), {})]
    return [row for row in rows if _has_all(f"{row.asked or ''} {row.text}".casefold(), words)]


def _has_all(text: str, words: Iterable[str]) -> bool:
    return all(word in text for word in words)


def _find(scope: ScopeTx, ids: Collection[str]) -> list[Remembered]:
    query = _ROWS.where(_F.scope == scope.id, _F.id.in_(list(ids))).order_by(_F.seq)
    rows = [_Row(*row) for row in scope.tx.rows(query, {})]
    return _complete({scope.id: scope}, list(zip(rows, _find_kinds(rows), strict=True)))


def _complete(scopes: dict[int, ScopeTx], chosen: Sequence[tuple[_Row, str]]) -> list[Remembered]:
    records = {
        number: scope.get_many(row.id for row, _ in chosen if row.scope == number) for number, scope in scopes.items()
    }
    items = []
    for row, kind in chosen:
        scope = scopes[row.scope]
        record = records[row.scope][row.id]
        state = _find_state(row, scope.now)
        said_at = to_local(record.valid_from / _SECOND, record.wording.utc_offset)
        items.append(Remembered(record.to_fact(), scope.address, kind, state, record.wording.asked, said_at))
    return items


def _find_state(row: _Row, now: int) -> str:
    if row.state != "active":
        return row.state
    if row.expires_at is not None and row.expires_at <= now:
        return "expired"
    return "pinned" if row.pinned else "active"


def _find_kinds(rows: Sequence[_Row]) -> list[str]:
    sentences = unpack_sentences(b"".join([row.sentences or b"" for row in rows if row.kind is None]))
    numbers = np.where(sentences["telling"] > _MAY_TELL, KINDS.index("other"), KINDS.index("chatter"))
    numbers = np.where(sentences["what"] < What.REQUEST, sentences["what"], numbers)
    numbers = np.where(sentences["whose"] == Whose.OWN, numbers, KINDS.index("quoted")).tolist()
    size = stored_type().itemsize
    kinds = []
    stop = 0
    for row in rows:
        if row.kind is not None:  # It has a lasting sentence.
            kinds.append(KINDS[row.kind])
            continue
        start = stop
        stop += len(row.sentences or b"") // size
        kind = KINDS[min(numbers[start:stop], default=KINDS.index("other"))]
        if kind == "chatter" and (row.pinned or not row.spoken):  # Somebody chose to keep it.
            kind = "other"
        kinds.append(kind)
    return kinds
