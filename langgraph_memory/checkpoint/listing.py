"""Listing checkpoints a page at a time, so that no transaction stays open while the caller iterates."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import select

from langgraph_memory.checkpoint import records
from langgraph_memory.checkpoint.blobs import BlobStore
from langgraph_memory.checkpoint.records import Loaded
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.checkpoints import checkpoints
from langgraph_memory.db.schema.core import threads

Address = tuple[str, str, str]  # thread, namespace and checkpoint id


def addresses(
    tx: Tx, thread: str | None, ns: str | None, id_: str | None, before: str | None, limit: int | None
) -> list[Address]:
    """The addresses of the matching checkpoints, newest first. An argument that is None matches everything."""
    c = checkpoints.c
    equal = ((threads.c.name, thread), (c.ns, ns), (c.id, id_))
    query = select(threads.c.name, c.ns, c.id).join_from(checkpoints, threads, c.thread == threads.c.id)
    query = query.where(*(column == value for column, value in equal if value is not None))
    if before:
        query = query.where(c.id < before)
    return [tuple(row) for row in tx.execute(query.order_by(c.id.desc()).limit(limit))]


def page(
    open_: Callable[[str], BlobStore | None], wanted: Sequence[Address], filter_: Mapping[str, Any]
) -> list[Loaded]:
    """Load the `wanted` checkpoints that still exist and whose metadata matches, in the same order."""
    groups = defaultdict(list)
    for thread, ns, id_ in wanted:
        groups[thread, ns].append(id_)
    found: dict[Address, Loaded] = {}
    for (thread, ns), ids in groups.items():
        if blob_store := open_(thread):
            some = records.some(blob_store, ns, ids)
            if filter_:
                some = [record for record in some if _matches(blob_store.codec.build(record.metadata), filter_)]
            found |= {(thread, ns, loaded.record.id): loaded for loaded in records.load(blob_store, some)}
    return [found[address] for address in wanted if address in found]


def _matches(metadata: Mapping[str, Any], filter_: Mapping[str, Any]) -> bool:
    return all(_lookup(metadata, key) == value for key, value in filter_.items())


def _lookup(metadata: Any, key: str) -> Any:
    """As in SqliteSaver, a dotted key reaches into nested dicts."""
    for part in [key] if key in metadata else key.split("."):
        metadata = metadata.get(part) if isinstance(metadata, Mapping) else None
    return metadata
