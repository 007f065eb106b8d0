"""The record of what memory put in each prompt. A supply is stored once, however many prompts show it."""

from collections.abc import Collection
from typing import Any, TypedDict

from sqlalchemy import bindparam, select

from langgraph_memory.context.supply import Supply
from langgraph_memory.db import Tx, upsert
from langgraph_memory.db.schema.history import supplied
from langgraph_memory.ids import digest64

_ADD = upsert(supplied, replace=["data"])
_READ = select(supplied.c.id, supplied.c.data).where(
    supplied.c.thread == bindparam("thread"), supplied.c.id.in_(bindparam("ids", expanding=True))
)


class PromptRecord(TypedDict):
    """One prompt: its agent, the ids of its supplies and summaries, what recall left out, and its tokens by part."""

    agent: str
    supplies: list[int]
    summaries: list[str]
    left_out: list[Any]
    parts: dict[str, int]


def id_of(supply: Supply) -> int:
    return digest64(repr(supply).encode(errors="surrogatepass"))


def keep(tx: Tx, thread: int, records: dict[int, Supply | PromptRecord]) -> None:
    tx.run(_ADD, *({"thread": thread, "id": id_, "data": data} for id_, data in records.items()))


def load(tx: Tx, thread: int, ids: Collection[int]) -> dict[int, Any]:
    return {id_: data for id_, data in tx.rows(_READ, {"thread": thread, "ids": list(ids)})}  # noqa: C416
