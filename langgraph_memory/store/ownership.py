"""Erasing, purging, exporting and restoring a user's items, in the caller's transaction.

An item belongs to every user whose run has written it since it was created. An item that no user's run wrote belongs to
the user whose id is a label of its namespace, unless that label may mean something else.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from langgraph.store.base import PutOp
from sqlalchemy import select

from langgraph_memory.db import Tx, batches, threads
from langgraph_memory.db.schema import core
from langgraph_memory.db.schema.facts import scopes
from langgraph_memory.db.schema.store import items as table
from langgraph_memory.db.schema.store import may_have_label, writers
from langgraph_memory.erasure_filter import may_hold
from langgraph_memory.store import checks, items

TYPE = "store_item"
_COLUMNS = [*(table.c[name] for name in items.ItemRow._fields), table.c.expires_at, table.c.fields]


def owned(tx: Tx, user: str) -> set[str]:
    """The ids of a user's items, with those that have expired but are still stored."""
    return _sort_items(tx, user)[0]


def count_doubtful(tx: Tx, user: str, literals: Sequence[str]) -> int:
    """Count the items that have the user's id as a label, but may be someone else's. Erasure and export leave them.

    If there are `literals`, only the items that contain one count.
    """
    doubtful = _sort_items(tx, user)[1]
    return len(_find_among(tx, doubtful, partial(_has_literal, literals)) if literals else doubtful)


def _sort_items(tx: Tx, user: str) -> tuple[set[str], set[str]]:
    """The ids of the items that are the user's, and of the other items that have the user's id as a label."""
    own = set(tx.execute(select(writers.c.item).where(writers.c.owner == threads.owner_of(user))).scalars())
    doubtful = set()
    labelled = _find_labelled(tx, user)
    is_common = _is_common_label(user, labelled)
    other_labels = {label for row in labelled for label in items.labels(row.namespace)} - {user}
    other_users = _find_users(tx, other_labels)
    rivals = {label for label in other_users if not _is_common_label(label, _find_labelled(tx, label))}
    with_writer = {row.id for row in labelled if row.owner}
    unclear = with_writer if is_common else with_writer | _find_among_possible_users(tx, user, labelled)
    for row in labelled:
        if row.id in unclear or is_common or rivals.intersection(items.labels(row.namespace)):
            doubtful.add(row.id)
        else:
            own.add(row.id)
    return own, doubtful - own


def _find_labelled(tx: Tx, label: str) -> list[Any]:
    """The id, namespace and writer of the items that have this label. An item has a row for each of its writers."""
    named = may_have_label(tx.dialect, label)
    query = select(table.c.id, table.c.namespace, writers.c.owner).outerjoin(writers, writers.c.item == table.c.id)
    return [row for row in tx.execute(query.where(named)).all() if label in items.labels(row.namespace)]


def _is_common_label(label: str, labelled: Iterable[Any]) -> bool:
    """Whether another user's run wrote under this label beside their own id, as in `("memories", "bob")`."""
    for namespace, owner in {(row.namespace, row.owner) for row in labelled if row.owner}:
        if any(other != label and threads.owner_of(other) == owner for other in items.labels(namespace)):
            return True
    return False


def _find_among_possible_users(tx: Tx, label: str, labelled: Iterable[Any]) -> set[str]:
    """The ids of the items in which this label is next to a place that several possible user ids fill.

    With `("memories", "ana")` and `("memories", "bo")`, either place may be the user's, unless runs have shown which.
    """
    places: dict[tuple[int, int], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in labelled:
        labels = items.labels(row.namespace)
        own_place = labels.index(label)
        for place in (own_place - 1, own_place + 1):
            if 0 <= place < len(labels) and not row.owner:
                places[own_place, place][labels[place]].add(row.id)
    found: set[str] = set()
    for ids_by_label in places.values():
        possible = (other for other in ids_by_label if not _is_common_label(other, _find_labelled(tx, other)))
        if len(ids_by_label) > 1 and len(list(islice(possible, 2))) > 1:
            found.update(*ids_by_label.values())
    return found


def _find_users(tx: Tx, labels: Iterable[str]) -> set[str]:
    """Those of the labels that are the id of a user who has threads, facts or store items."""
    by_owner = {threads.owner_of(label): label for label in labels}
    found: set[str] = set()
    for column in (core.threads.c.owner, scopes.c.owner, writers.c.owner):
        for batch in batches(by_owner):
            owners = tx.execute(select(column).distinct().where(column.in_(batch))).scalars()
            found.update(by_owner[owner] for owner in owners)
    return found


def erase_user(tx: Tx, user: str) -> Counter[str]:
    """Delete all of a user's items. `shared_store_items` counts those of them that another user wrote too."""
    return _erase(tx, user, owned(tx, user))


def erase_text(tx: Tx, user: str, literals: Sequence[str]) -> Counter[str]:
    """Delete, whole, each of the user's items that has one of the literals in its value, key or namespace."""
    return _erase(tx, user, find_items(tx, user, partial(_has_literal, literals)))


def _has_literal(literals: Sequence[str], text: str) -> bool:
    return any(literal in text and may_hold(text, len(literal)) for literal in literals)


def find_items(tx: Tx, user: str, matches: Callable[[str], bool]) -> set[str]:
    """The ids of the user's items that have a matching text in their value, key or namespace."""
    return _find_among(tx, owned(tx, user), matches)


def _find_among(tx: Tx, ids: Iterable[str], matches: Callable[[str], bool]) -> set[str]:
    rows = _rows(tx, ids)
    return {row.id for row in rows if any(map(matches, _texts([row.key, row.namespace, json.loads(row.value)])))}


def erase_thread(tx: Tx, user: str, thread: str) -> tuple[Counter[str], int]:
    """Delete the user's items that this thread alone wrote. Also count the others that it wrote, which stay."""
    mine = select(writers.c.item, writers.c.owner).where(writers.c.thread == thread)
    rows = tx.execute(mine.where(writers.c.owner.in_(["", threads.owner_of(user)]))).all()
    written = {row.item for row in rows if row.owner}
    if len(written) < len(rows):  # some runs named no user
        stored = threads.find(tx, thread)
        anonymous = {row.item for row in rows}
        written |= anonymous if stored and stored.owner == threads.owner_of(user) else anonymous & owned(tx, user)
    others = (writers.c.thread != thread) | writers.c.owner.not_in(["", threads.owner_of(user)])
    shared = select(writers.c.item).where(writers.c.item == table.c.id, others).exists()
    gone = items.remove(tx, written, table.c.outside == 0, ~shared)
    return +Counter(store_items=gone), len(written) - gone


def purge(tx: Tx, user: str | None = None) -> Counter[str]:
    """Delete a user's expired items, or everyone's."""
    gone = items.sweep(tx) if user is None else items.remove(tx, owned(tx, user), table.c.expires_at <= items.now())
    return +Counter(store_items=gone)


def _erase(tx: Tx, user: str, ids: set[str]) -> Counter[str]:
    others = select(writers.c.item).distinct().where(writers.c.owner.not_in(["", threads.owner_of(user)]))
    shared = sum(len(tx.execute(others.where(writers.c.item.in_(batch))).all()) for batch in batches(ids))
    return +Counter(store_items=items.remove(tx, ids), shared_store_items=shared)


def _rows(tx: Tx, ids: Iterable[str]) -> Iterator[Any]:
    for batch in batches(ids, 200):
        yield from tx.execute(select(*_COLUMNS).where(items.AMONG), {"ids": batch}).all()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def export(tx: Tx, user: str) -> list[dict[str, Any]]:
    """A record of plain data for each of the user's items."""
    return [
        {
            "type": TYPE,
            **items.ItemRow._make(row[: len(items.ItemRow._fields)]).item().dict(),
            "index": row.fields,
            "ttl": None if row.ttl is None else row.ttl / items.MINUTE,
            "expires_at": None if row.expires_at is None else items.as_date(row.expires_at).isoformat(),
        }
        for row in sorted(_rows(tx, owned(tx, user)), key=lambda row: (row.namespace, row.key))
    ]


def drafts_of(records: Iterable[Mapping[str, Any]], user: str, exported_as: str) -> list[items.Draft]:
    """Check and tokenise the items among an export's records, before the transaction that restores them.

    A label that is the id of the exported user, `exported_as`, becomes the id of `user`.
    """
    drafts = []
    for record in (each for each in records if each["type"] == TYPE):
        namespace = tuple(user if label == exported_as and "." not in user else label for label in record["namespace"])
        op = PutOp(namespace, record["key"], record["value"], record["index"], record["ttl"])
        checks.check(op)
        dates = (datetime.fromisoformat(record[name]) for name in ("created_at", "updated_at"))
        expiry = record["expires_at"] and items.as_time(datetime.fromisoformat(record["expires_at"]))
        drafts.append(replace(items.Draft.of(op, items.now()).dated(*dates), expires_at=expiry))
    return drafts


def restore(tx: Tx, given: Iterable[items.Draft], user: str) -> Counter[str]:
    """Write items as `user`'s, and keep any that exist. Search embeds them later."""
    drafts = {}
    for draft in given:
        if items.get(tx, draft.row.id) is None and (draft.expires_at is None or draft.expires_at > items.now()):
            drafts[draft.row.id] = draft
    items.remove(tx, drafts)  # an expired item of the same key must not pass on its writers
    items.write(tx, list(drafts.values()), user)
    return +Counter({TYPE: len(drafts)})
