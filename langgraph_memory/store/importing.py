"""Reading the items of another store, with their dates and their expiry."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from langgraph.store.base import BaseStore, Item, PutOp
from sqlalchemy import select

from langgraph_memory import compat
from langgraph_memory.db import Database
from langgraph_memory.db.schema.store import items as table
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.events import emit_fallback
from langgraph_memory.store import checks, items
from langgraph_memory.store.items import Draft

_ALL = 2**31 - 1
_EXPIRING = select(table.c.id, table.c.expires_at, table.c.ttl).where(table.c.expires_at.is_not(None))


class _Expiry(NamedTuple):
    """When an item expires, and by how much a read renews it. Both are in microseconds."""

    at: int
    ttl: int | None


def copy_items(store: BaseStore, db: Database | None, index: Literal[False] | list[str] | None) -> Iterator[Draft]:
    """A draft of each item that has not expired. `db` is the database of `store`, if that is one of ours."""
    namespaces = set(map(tuple, store.list_namespaces(limit=_ALL)))
    expiries = _read_our_expiries(db) if db else _read_expiries(store)
    by_default = _choose_default_expiry(store) if expiries is None else None
    for namespace in sorted(namespaces):
        if any(namespace[:depth] in namespaces for depth in range(len(namespace))):
            continue
        # Each outermost namespace is read whole, as `PostgresStore`'s pages overlap where items have the same date.
        for item in store.search(namespace, limit=_ALL, refresh_ttl=False):
            expiry = (expiries or {}).get(items.id_of(item.namespace, item.key), by_default)
            if expiry is None:
                yield _copy_item(item, index)
            elif expiry.at > items.now():
                draft = _copy_item(item, index)
                ttl = expiry.ttl or expiry.at - draft.row.updated_at  # PostgresStore rounds a TTL to whole minutes
                yield replace(draft, row=draft.row._replace(ttl=ttl), expires_at=expiry.at)


def _read_our_expiries(db: Database) -> Mapping[str, _Expiry]:
    return {id_: _Expiry(at, ttl) for id_, at, ttl in db.read(lambda tx: tx.execute(_EXPIRING))}


def _read_expiries(store: BaseStore) -> Mapping[str, _Expiry] | None:
    rows = compat.read_store_expiries(store)
    if rows is None:
        return None
    expiries = {}
    for prefix, key, expires_at, minutes in rows:
        date = expires_at if isinstance(expires_at, datetime) else datetime.fromisoformat(expires_at)
        expiries[items.id_of(prefix.split("."), key)] = _Expiry(
            items.as_time(date), round((minutes or 0) * items.MINUTE)
        )
    return expiries


def _choose_default_expiry(store: BaseStore) -> _Expiry | None:
    """For a store that cannot tell when an item expires: its default TTL, counted from now."""
    if not store.supports_ttl:
        return None
    minutes = (store.ttl_config or {}).get("default_ttl")
    outcome = "get its default TTL" if minutes else "never do"
    detail = f"a {type(store).__name__} does not tell when its items expire, so the copies {outcome}"
    emit_fallback("store", "unknown_expiry", detail)
    ttl = round((minutes or 0) * items.MINUTE)
    return _Expiry(items.now() + ttl, ttl) if ttl else None


def _copy_item(item: Item, index: Literal[False] | list[str] | None) -> Draft:
    op = PutOp(item.namespace, item.key, item.value, index)
    try:
        checks.check(op)
        return Draft.of(op, items.now()).dated(item.created_at, item.updated_at)
    except InvalidInputError as error:
        raise InvalidInputError(error.code, f"Cannot copy {item.key[:80]!r} of {item.namespace!r}. {error}") from None
