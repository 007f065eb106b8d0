"""Exporting all that is held on a user as JSON Lines, and importing such an export."""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from dataclasses import fields as dataclass_fields
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from langgraph.checkpoint.serde.base import SerializerProtocol
from pydantic import BaseModel
from sqlalchemy import insert, select

from langgraph_memory.budgets import Accounts, Payer
from langgraph_memory.checkpoint import rewrite
from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import erase, positions, summaries
from langgraph_memory.context.messages import digest_of, dumps, encode
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.db.schema.bodies import from_fields
from langgraph_memory.db.schema.history import entries, messages, supplied
from langgraph_memory.errors import StorageError
from langgraph_memory.facts import export
from langgraph_memory.ids import check_id
from langgraph_memory.store import ownership

FORMAT = 1
Record = Mapping[str, Any]
# The parts of a position that keep refused or masked input out of other threads' prompts.
_CARRIED = ("reworded", "captures")
_AWKWARD = re.compile("[\x85\u2028\u2029\ud800-\udfff]")  # line ends to some readers, or not encodable


def export_user(db: Database, ledger: Accounts, serde: SerializerProtocol, user: str) -> Iterator[str]:
    """Yield a user's data as JSON lines. The facts are read in one snapshot, and each thread in one of its own."""

    def records() -> Iterator[Record]:
        yield {"type": "langgraph_memory_export", "format": FORMAT, "user": user, "at": datetime.now(UTC).isoformat()}
        yield from db.read(lambda tx: list(export.export(tx, user)))
        for name in db.read(lambda tx: threads.owned_by(tx, user)):
            yield from db.read(partial(_thread, name=name, serde=serde))
        yield from db.read(lambda tx: ownership.export(tx, user))
        yield {"type": "usage", **ledger.usage(Payer(user)).to_dict()}

    return (_AWKWARD.sub(lambda match: f"\\u{ord(match[0]):04x}", dumps(_plain(record))) + "\n" for record in records())


def _plain(value: Any) -> Any:
    """Prepare graph state for JSON, which lacks non-string keys, sets, arrays and NaN. `dumps` handles the rest."""
    if isinstance(value, BaseModel):
        value = {**vars(value), **(value.model_extra or {})}
    elif is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclass_fields(value)}
    elif hasattr(value, "dtype"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _thread(tx: Tx, name: str, serde: SerializerProtocol) -> list[Record]:
    thread = threads.find(tx, name)
    if thread is None or thread.closed:
        return []
    heads = [
        {
            "agent": position.agent,
            "path": position.path,
            "head": position.head.plain(),
            "lead": position.data.get("lead", []),
        }
        | {"inherited": position.data.get("view", {}).get("inherited", 0)}
        | {name: value for name, value in position.data.items() if name in _CARRIED}
        for position in positions.of_thread(tx, thread.id)
    ]
    records: list[Record] = [{"type": "thread", "project": thread.project, "shared": thread.shared, "heads": heads}]
    places = defaultdict(list)
    for entry in tx.execute(select(entries).where(entries.c.thread == thread.id)).all():
        places[entry.seq].append([entry.branch, entry.depth, entry.parent])
    for row in erase.held(tx, thread.id):
        fields = {name: getattr(row, name) for name in ("seq", "id", "role", "turn", "origin", "refs")}
        said = {
            "at": datetime.fromtimestamp(row.at, UTC).isoformat(),
            "places": places[row.seq],
            "message": row.message,
            **({"shown": row.shown} if row.shown_body else {}),
            **({} if row.prefix is None else {"prompt": row.prefix}),
        }
        records.append({"type": "note" if row.role == "note" else "message", **fields, **said})
    records += [{"type": "summary", **asdict(summary)} for summary in summaries.every(tx, thread.id)]
    explained = tx.execute(select(supplied).where(supplied.c.thread == thread.id).order_by(supplied.c.id))
    records += [{"type": "supplied", "id": row.id, "data": row.data} for row in explained]
    try:
        records += [{"type": record.pop("kind"), **record} for record in rewrite.contents(tx, thread, serde)]
    except StorageError as error:
        if error.code != "undecodable":
            raise
        records.append({"type": "undecodable", "detail": "This serde cannot decode the thread's checkpoints."})
    return [{"type": record["type"], "thread": name, **record} for record in records]


def restore_user(db: Database, records: Sequence[Record], user: str | None = None) -> dict[str, int]:
    """Import an export's facts, history and store items in one transaction.

    Existing data is kept. The export's checkpoints, records of prompts and usage are only there to be read.
    """

    with export.checked():
        owner = check_id(user or records[0]["user"], "user id")
        prepared = export.prepare(records)
        drafts = ownership.drafts_of(records, owner, records[0].get("user", owner))

    def work(tx: Tx) -> Counter[str]:
        by_thread = defaultdict(list)
        for record in records:
            if record["type"] in ("thread", "message", "note", "summary"):
                by_thread[check_id(record["thread"], "thread id")].append(record)
        counts = sum((_restore_thread(tx, owner, name, by_thread[name]) for name in sorted(by_thread)), Counter[str]())
        of_facts = [record for record in records if record["type"] in export.TYPES]
        counts += export.restore(tx, of_facts, user=user, prepared=prepared)
        return counts + ownership.restore(tx, drafts, owner)

    with export.checked():
        return dict(db.write(work))


def _restore_thread(tx: Tx, user: str, name: str, records: Iterable[Record]) -> Counter[str]:
    head, *rest = records
    threads.lock(tx, name)
    if known := threads.find(tx, name):
        threads.check_owner(known, user)
        return Counter()
    thread = threads.acquire(tx, name)
    threads.change(
        tx, thread, owner=threads.owner_of(user), user_id=user, project=head["project"], shared=bool(head["shared"])
    )
    threads.touch(tx, thread)
    for each in head["heads"]:
        data: positions.PositionData = {
            "head": Chain.of(each["head"]).plain(),
            "lead": [*map(int, each["lead"])],
            "view": {"inherited": int(each["inherited"])},
        }
        data |= cast(positions.PositionData, {name: each[name] for name in _CARRIED if name in each})
        positions.AgentPosition(thread.id, each["agent"], each["path"], data=data).save(tx)
    for record in rest:
        if record["type"] == "summary":
            fields = {key: record[key] for key in summaries.Summary.__dataclass_fields__}
            summaries.save(tx, thread.id, summaries.Summary(**fields))
            continue
        message = from_fields(record["message"])
        key = {"thread": thread.id, "seq": int(record["seq"]), "digest": digest_of(message)}
        fields = {name: record[name] for name in ("id", "role", "turn", "origin")} | {
            "refs": dict(record["refs"]) or None,
            "shown": encode(from_fields(record["shown"])) if "shown" in record else None,
        }
        tx.execute(
            insert(messages),
            key | fields | {"at": datetime.fromisoformat(record["at"]).timestamp(), "body": encode(message)},
        )
        places = [dict(zip(("branch", "depth", "parent"), map(int, place), strict=True)) for place in record["places"]]
        threads.borrow(tx, thread, (each["scope"] for each in record["refs"].get("facts", ()) if "scope" in each))
        tx.execute_each(insert(entries), [key | place for place in places])
    return Counter(record["type"] for record in (head, *rest))
