"""Reading and writing the rows of items, in the caller's transaction."""

import json
import secrets
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, Self

from langgraph.store.base import Item, ListNamespacesOp, MatchCondition, PutOp, SearchItem
from sqlalchemy import BigInteger, Select, bindparam, delete, or_, select, update

from langgraph_memory.db import Tx, batches, threads, upsert
from langgraph_memory.db.schema.store import items, writers
from langgraph_memory.ids import digest
from langgraph_memory.search.postings import Terms
from langgraph_memory.store import checks, indexing
from langgraph_memory.store.filters import Filter

MINUTE = 60_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PAGE = 500


class ItemRow(NamedTuple):
    """An item as it is stored, without its index. db/schema/store.py describes the columns."""

    id: str
    namespace: str
    key: str
    value: str
    created_at: int
    updated_at: int
    ttl: int | None

    def item(self) -> Item:
        return Item(**self._parts())

    def hit(self, score: float | None = None) -> SearchItem:
        return SearchItem(**self._parts(), score=score)

    def _parts(self) -> dict[str, Any]:
        times = {"created_at": as_date(self.created_at), "updated_at": as_date(self.updated_at)}
        return {"namespace": labels(self.namespace), "key": self.key, "value": json.loads(self.value), **times}


@dataclass(frozen=True, slots=True)
class Draft:
    """A checked item that is ready to be written. `texts` is empty if it is not indexed."""

    row: ItemRow
    fields: list[str]
    texts: list[str]
    terms: Terms | None
    expires_at: int | None
    embedded: indexing.Embedded | None = None

    @classmethod
    def of(cls, op: PutOp, at: int) -> Self:
        text, value = checks.encoded(op.value)
        fields = [indexing.WHOLE] if op.index is None else list(op.index or ())
        texts = indexing.texts_of(value, fields)
        ttl = None if op.ttl is None else round(op.ttl * MINUTE)
        row = ItemRow(id_of(op.namespace, op.key), path(op.namespace), str(op.key), text, at, at, ttl)
        return cls(row, fields, texts, indexing.terms_of(texts) if texts else None, None if ttl is None else at + ttl)

    @property
    def entry(self) -> indexing.Entry:
        return indexing.Entry(self.row.id, self.row.namespace, self.terms, self.embedded)

    def dated(self, created_at: datetime, updated_at: datetime) -> Self:
        return replace(self, row=self.row._replace(created_at=as_time(created_at), updated_at=as_time(updated_at)))


LIVE = or_(items.c.expires_at.is_(None), items.c.expires_at > bindparam("now", type_=BigInteger))
UNDER = (items.c.namespace >= bindparam("low"), items.c.namespace < bindparam("high"))
AMONG = items.c.id.in_(bindparam("ids", expanding=True))
_ROWS = select(*(items.c[name] for name in ItemRow._fields)).where(LIVE)
_GET = _ROWS.where(items.c.id == bindparam("id"))
_SOME = _ROWS.where(AMONG)
_NUMBERED = _ROWS.where(items.c.doc.in_(bindparam("ids", expanding=True)), items.c.stamp.is_not(None))
_IN_ORDER = (items.c.updated_at.desc(), items.c.id)
_NEWEST = _ROWS.where(*UNDER).order_by(*_IN_ORDER)
_NEWEST = _NEWEST.limit(bindparam("limit", type_=BigInteger)).offset(bindparam("offset", type_=BigInteger))
_NEWEST_IDS = select(items.c.id).where(*UNDER).order_by(*_IN_ORDER)
_NAMESPACES = select(items.c.namespace).distinct().where(LIVE, *UNDER)
_KEPT = ("id", "namespace", "key", "created_at", "outside")
_PUT = upsert(items, replace=[name for name in items.c.keys() if name not in _KEPT], add=["outside"])  # noqa: SIM118
_SIGN = upsert(writers)
_RENEW = update(items).where(AMONG, LIVE, items.c.ttl.is_not(None)).values(expires_at=items.c.ttl + bindparam("now"))


def now() -> int:
    return time.time_ns() // 1_000


def as_date(at: int) -> datetime:
    return _EPOCH + timedelta(microseconds=at)


def as_time(date: datetime) -> int:
    """A date as it is stored. One with no time zone is taken as UTC."""
    return (date.replace(tzinfo=date.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def path(namespace: Iterable[str]) -> str:
    return "".join(f"{label}." for label in namespace)


def labels(stored: str) -> tuple[str, ...]:
    return tuple(stored.split(".")[:-1])


def id_of(namespace: Sequence[str], key: object) -> str:
    return digest(list(namespace), str(key))


def bounds(prefix: Sequence[str]) -> dict[str, str]:
    """The parameters of `UNDER` for the namespaces that begin with these labels."""
    low = path(prefix)
    return {"low": low, "high": f"{low[:-1]}/" if low else "\U0010ffff" * checks.MAX_NAMESPACE_BYTES}


def get(tx: Tx, id_: str) -> ItemRow | None:
    return ask(tx, id_)()


def ask(tx: Tx, id_: str) -> Callable[[], ItemRow | None]:
    """Begin to `get`. Calling the result after the transaction saves a round trip."""
    reply = tx.ask(_GET, {"id": id_, "now": now()})
    return lambda: next(map(ItemRow._make, reply.rows), None)


def passing(tx: Tx, ids: Iterable[str], wanted: Filter, first: int) -> Iterator[ItemRow]:
    """The unexpired items of these ids that pass the filter, in the same order. `first` is how many are needed."""
    return _in_order(tx, _SOME, ids, str, wanted, first)


def passing_docs(tx: Tx, within: dict[str, str], docs: Iterable[int], wanted: Filter, first: int) -> Iterator[ItemRow]:
    """Like `passing`, for the items within some `bounds` that have these numbers in the search index."""
    rows = _in_order(tx, _NUMBERED, docs, indexing.doc_of, wanted, first)
    return (row for row in rows if row.namespace.startswith(within["low"]))


def _in_order(
    tx: Tx,
    statement: Select[*tuple[Any, ...]],
    names: Iterable[object],
    name_of: Callable[[str], object],
    wanted: Filter,
    first: int,
) -> Iterator[ItemRow]:
    statement = _narrowed(tx, statement, wanted)
    rest = iter(names)
    size = min(first, _PAGE)
    while page := list(islice(rest, size)):
        found = {
            name_of(row[0]): ItemRow._make(row) for row in tx.execute(statement, {"ids": page, "now": now()}).all()
        }
        rows = (found[name] for name in page if name in found)
        yield from (row for row in rows if wanted.is_empty or wanted.accepts(json.loads(row.value)))
        size = min(size * 4, _PAGE)


def newest(tx: Tx, prefix: Sequence[str], wanted: Filter, offset: int, limit: int) -> list[ItemRow]:
    """A page of the items under a prefix that pass the filter, the last written first."""
    if wanted.is_empty:
        page = {"offset": min(offset, 2**62), "limit": min(limit, 2**62), "now": now()}
        return list(map(ItemRow._make, tx.rows(_NEWEST, bounds(prefix) | page)))
    ids = tx.execute(_narrowed(tx, _NEWEST_IDS, wanted), bounds(prefix)).scalars().all()
    return page_of(passing(tx, ids, wanted, offset + limit), offset, limit)


def page_of(rows: Iterable[ItemRow], offset: int, limit: int) -> list[ItemRow]:
    return list(islice(rows, min(offset, sys.maxsize), min(offset + limit, sys.maxsize)))


def _narrowed(tx: Tx, statement: Select[*tuple[Any, ...]], wanted: Filter) -> Select[*tuple[Any, ...]]:
    for needle in () if tx.keyring else wanted.needles:
        statement = statement.where(items.c.value.contains(needle, autoescape=True))
    return statement


def namespaces(tx: Tx, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    conditions = op.match_conditions or ()
    prefix = next((each.path for each in conditions if each.match_type == "prefix"), ())
    fixed = prefix[: prefix.index("*")] if "*" in prefix else prefix
    stored = (labels(row[0]) for row in tx.rows(_NAMESPACES, bounds(fixed) | {"now": now()}))
    found = {each[: op.max_depth] for each in stored if all(_matches(each, condition) for condition in conditions)}
    return sorted(found, key=".".join)[op.offset : op.offset + op.limit]


def _matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    part = namespace if condition.match_type == "prefix" else namespace[spare:]
    return spare >= 0 and all(wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=False))


def write(tx: Tx, drafts: Sequence[Draft], user: str | None = None, thread: str | None = None) -> None:
    """Add or replace items, and record the user and the thread as writers of each."""
    rows = [
        {
            **draft.row._asdict(),
            **draft.entry.columns(),
            "expires_at": draft.expires_at,
            "outside": int(thread is None),
            "stamp": secrets.randbits(62) if draft.texts else None,
            "fields": draft.fields,
            "terms": None,
            "vectors": None,
        }
        for draft in sorted(drafts, key=lambda draft: draft.row.id)  # one order, so that two batches cannot deadlock
    ]
    tx.run(_PUT, *rows)
    indexing.replace(tx, [draft.entry for draft in drafts])
    if user or thread:
        writer = {"owner": threads.owner_of(user) if user else "", "thread": thread or ""}
        signatures = [
            {"item": row["id"], "user_id": user if user in labels(row["namespace"]) else None, **writer} for row in rows
        ]
        tx.run(_SIGN, *signatures)


def remove(tx: Tx, ids: Collection[str], *still: Any) -> int:
    """Delete those of the items that meet the conditions in `still`, with their index and writers. Count them."""
    count = 0
    for batch in batches(sorted(ids)):
        gone = tx.execute(
            delete(items).where(AMONG, *still).returning(*items.c["id", "namespace"]), {"ids": batch}
        ).all()
        if gone:
            tx.execute(delete(writers).where(writers.c.item.in_([row.id for row in gone])))
            indexing.replace(tx, [indexing.Entry(row.id, row.namespace) for row in gone])
        count += len(gone)
    return count


def remove_where(tx: Tx, *conditions: Any) -> int:
    """Delete the items that meet the conditions. One that another process rewrites meanwhile is judged again."""
    return remove(tx, tx.execute(select(items.c.id).where(*conditions)).scalars().all(), *conditions)


def sweep(tx: Tx) -> int:
    """Delete the items that have expired."""
    return remove_where(tx, items.c.expires_at <= now())


def renew(tx: Tx, ids: Collection[str]) -> None:
    """Start the time to live of these items again."""
    for batch in batches(sorted(ids)):
        tx.execute(_RENEW, {"ids": batch, "now": now()})
