"""Small graphs, and a look at what is stored."""

import random
from typing import Annotated, Any, TypedDict

import zstandard
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph, add_messages
from langgraph.graph.message import _messages_delta_reducer
from sqlalchemy import select

from langgraph_memory.db.schema.checkpoints import blobs, checkpoints, vaults, writes

TABLES = (blobs, checkpoints, vaults, writes)


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    other: Any


class DeltaState(TypedDict, total=False):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=5)]
    other: Any


def config(thread="t", **more):
    return {"configurable": {"thread_id": thread, **more}}


def noise(seed, size=1000):
    return random.Random(seed).randbytes(size // 2).hex()


def aes(key=b"k" * 16):
    return EncryptedSerializer.from_pycryptodome_aes(key=key)


def chat(saver, node=None, state=State):
    graph = StateGraph(state)
    graph.add_node("model", node or (lambda state: {"messages": [AIMessage(f"reply {len(state['messages'])}")]}))
    graph.add_edge(START, "model")
    return graph.compile(checkpointer=saver)


def say(app, text, thread="t", durability="sync", **more):
    return app.invoke({"messages": [("user", text)]}, config(thread, **more), durability=durability)


def texts(app, thread="t"):
    return [message.content for message in app.get_state(config(thread)).values.get("messages", [])]


def rows(db, tables=TABLES):
    return db.read(lambda tx: [row for table in tables for row in tx.execute(select(table))])


def size(db):
    return sum(len(cell) for row in rows(db) for cell in row if isinstance(cell, bytes | str))


def stored(db):
    """Every cell of every row, decompressed."""
    cells = [cell if isinstance(cell, bytes) else str(cell).encode() for row in rows(db) for cell in row]
    return b"\n".join(zstandard.decompress(cell) if cell.startswith(b"\x28\xb5\x2f\xfd") else cell for cell in cells)
