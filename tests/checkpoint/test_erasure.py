import re
from collections import deque, namedtuple
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph, add_messages
from langgraph.store.base import Item
from langgraph.types import Command, Interrupt, Overwrite, Send, interrupt
from pydantic import SecretStr

from langgraph_memory.checkpoint import JournalSaver, rewrite
from langgraph_memory.db import erasures, threads
from langgraph_memory.db.schema.checkpoints import blobs
from langgraph_memory.erasure_filter import ERASED, ErasureFilter, Fingerprint
from tests.checkpoint.chats import DeltaState, State, aes, chat, config, noise, rows, say, stored, texts

KEY = "sk-TOPSECRET-0123456789"
LITERAL = ErasureFilter(literals=(Fingerprint.of(KEY),))
Pair = namedtuple("Pair", "a b")


@dataclass(frozen=True, slots=True)
class Frozen:
    text: str


def erase(db, erased, serde=None):
    def work(tx):
        thread = threads.mark(tx, threads.acquire(tx, "t"), erased.ids)
        erasures.add(tx, erasures.thread_subject("t"), ErasureFilter(literals=erased.literals))
        return rewrite.rewrite(tx, thread, erased.apply, serde or JsonPlusSerializer())

    return db.write(work)


def close(db):
    def work(tx):
        thread = threads.mark(tx, threads.acquire(tx, "t"))
        erasures.add(tx, erasures.thread_subject("t"), ErasureFilter(), closes=True)
        rewrite.clear(tx, threads.change(tx, thread, closed=True))

    db.write(work)


HOLDERS = [
    lambda text: {text: [(1, {text})]},
    lambda text: b"\xff" + text.encode(),
    lambda text: bytearray(text.encode()),
    lambda text: deque([Pair(1, text)]),
    lambda text: Send("node", {"a": text}),
    lambda text: Command(update={"a": text}, resume=text, goto=[Send("node", text)]),
    lambda text: Interrupt(text, id="i"),
    lambda text: Overwrite([text]),
    lambda text: ValueError(f"bad {text}"),
    lambda text: OSError(2, text),
    lambda text: Frozen(text),
    lambda text: Document("", metadata={"a": text}),
    lambda text: SecretStr(text),
    lambda text: Path("/tmp", text),
    lambda text: re.compile(text),
    lambda text: np.array([text.encode()]),
    lambda text: Item(value={"a": text}, key="k", namespace=(), created_at="2020-01-01", updated_at="2020-01-01"),
    lambda text: HumanMessage("", extra=text),
    lambda text: ToolMessage("", tool_call_id="c", artifact=Frozen(text), name=text),
    lambda text: AIMessage("", tool_calls=[{"id": "c", "name": "f", "args": {"a": text}}]),
]


@pytest.mark.parametrize("hold", HOLDERS)
def test_a_literal_is_found_in_whatever_state_can_hold(hold):
    dump, value, clean = JsonPlusSerializer().dumps_typed, hold(KEY), hold("harmless")
    assert KEY.encode() not in dump(once := LITERAL.apply(value))[1]
    assert KEY.encode() in dump(value)[1]
    assert LITERAL.apply(once) is once
    assert LITERAL.apply(clean) is clean


def test_a_message_dict_becomes_a_marker_that_still_pairs_and_a_removal_stays_one():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": f'{{"a": "{KEY}"}}'}}
    erased, removal = ErasureFilter(frozenset({"m"})), RemoveMessage("m")
    (message,) = add_messages(
        [], erased.apply([{"role": "assistant", "id": "m", "content": KEY, "tool_calls": [call]}])
    )
    assert (message.content, message.tool_calls[0]["id"], message.tool_calls[0]["args"]) == (ERASED, "c", {})
    assert erased.apply(removal) is removal


@pytest.mark.parametrize("state", [State, DeltaState])
def test_a_literal_leaves_every_row_and_the_thread_resumes(saver, db, state):
    def fail(_):
        raise ValueError(KEY)

    graph = StateGraph(state)
    graph.add_node("ask", chat(None, lambda state: {"other": [interrupt(KEY), noise(0, 40_000) + KEY]}))
    graph.add_conditional_edges(START, lambda state: [Send("ask", {**state, "other": {KEY: KEY}})])
    app = graph.compile(checkpointer=saver)
    with pytest.raises(ValueError):
        say(chat(saver, fail, state), "first")
    for turn in range(6):
        say(app, noise(turn) + KEY, tag=KEY)
        app.invoke(Command(resume=KEY), config())
    say(app, "last")
    say(chat(saver), KEY, "untouched")
    before = {row.digest for row in rows(db, [blobs])}
    report = erase(db, LITERAL)
    assert min(report.values, report.checkpoints, report.writes) > 0 == report.undecodable
    assert texts(app, "untouched")[0] == KEY
    saver.delete_thread("untouched")
    assert b"TOPSECRET" not in stored(db)
    assert before - {row.digest for row in rows(db, [blobs])}
    assert KEY not in repr(list(saver.list(config())))
    assert erase(db, LITERAL) == rewrite.Rewritten()
    result = app.invoke(Command(resume="fine"), config())
    assert [message.content for message in result["messages"]] == ["first", *[ERASED] * 6, "last"]


@pytest.mark.parametrize("given", [lambda t: [("user", t)], lambda t: [{"role": "user", "content": t}], lambda t: t])
def test_copies_made_before_a_message_had_an_id_go_with_it(saver, db, given):
    class Own(State):
        messages: Annotated[list, lambda old, new: add_messages(old, new)]

    calls = [{"id": "c", "name": "f", "args": {"key": KEY}}]
    graph = StateGraph(Own)
    graph.add_node("model", lambda _: {"messages": [AIMessage("", tool_calls=calls)]})
    graph.add_node("tool", lambda _: {})
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", lambda state: Send("tool", state["messages"][-1].tool_calls))
    app = graph.compile(checkpointer=saver)
    ids = frozenset(message.id for message in app.invoke({"messages": given(noise(0))}, config())["messages"])
    erase(db, ErasureFilter(ids))
    assert noise(0).encode() not in stored(db)
    assert KEY.encode() not in stored(db)
    assert texts(app) == [ERASED, ERASED]


def test_a_message_with_the_same_text_and_another_id_stays(saver, db):
    app = chat(saver)
    for id_ in "ab":
        app.invoke({"messages": [HumanMessage(noise(0), id=id_)]}, config())
    erase(db, ErasureFilter(frozenset("a")))
    assert texts(app)[::2] == [ERASED, noise(0)]
    erase(db, ErasureFilter(frozenset("b")))
    assert noise(0).encode() not in stored(db)


def test_a_dry_run_counts_the_same_and_changes_nothing(saver, db):
    say(app := chat(saver), KEY)
    before = rows(db)

    def dry(tx):
        raise KeyError(rewrite.rewrite(tx, threads.find(tx, "t"), LITERAL.apply, saver.serde))

    with pytest.raises(KeyError) as caught:
        db.write(dry)
    assert (rows(db), texts(app)[0]) == (before, KEY)
    assert caught.value.args[0] == erase(db, LITERAL) != rewrite.Rewritten()


def test_rows_that_the_serde_cannot_read_are_counted_and_kept(db):
    say(app := chat(JournalSaver(db, serde=aes())), KEY)
    assert erase(db, LITERAL).undecodable > 0
    assert texts(app)[0] == KEY
    assert erase(db, LITERAL, aes()).undecodable == 0
    assert texts(app)[0] == ERASED


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_run_in_flight_does_not_write_erased_text_back(saver, db, durability):
    def node(state):
        erase(db, LITERAL)
        return {"messages": [AIMessage(f"you said {KEY}")], "other": KEY}

    say(chat(saver), KEY)
    say(chat(saver, node), "next", durability=durability)
    assert b"TOPSECRET" not in stored(db)
    # What the user says afterwards is new.
    say(chat(saver), KEY, durability=durability)
    assert texts(chat(saver))[::2] == [ERASED, "next", KEY]


@pytest.mark.parametrize("state", [State, DeltaState])
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_closed_thread_drops_the_run_in_flight_and_opens_for_the_next(saver, db, state, durability):
    say(chat(saver, state=state), KEY)
    say(chat(saver, lambda _: close(db) or {"other": KEY}, state), "next", durability=durability)
    assert rows(db) == []
    say(chat(saver, state=state), "anew", durability=durability)
    assert texts(chat(saver, state=state)) == ["anew", "reply 1"]


def test_a_write_that_outruns_the_checkpoint_which_reopens_a_thread_is_kept(saver, db):
    say(chat(saver), "old")
    checkpoint = saver.get(config())
    close(db)
    assert saver.get_tuple(config()) is None
    saver.put_writes(config(checkpoint_id=checkpoint["id"]), [("messages", "early")], "task")
    saver.put(config(), checkpoint, {"source": "input"}, {})
    assert saver.get_tuple(config()).pending_writes == [("task", "messages", "early")]


def test_a_subgraph_that_pauses_in_the_run_which_reopens_a_thread_resumes(saver, db):
    close(db)
    graph = StateGraph(State)
    graph.add_node("ask", chat(None, lambda _: {"other": interrupt("ok?")}))
    graph.add_edge(START, "ask")
    say(app := graph.compile(checkpointer=saver), "anew", durability="exit")
    assert app.get_state(config(), subgraphs=True).tasks[0].state.interrupts[0].value == "ok?"
    assert app.invoke(Command(resume="yes"), config())["other"] == "yes"


def test_export_gives_each_message_once(saver, db):
    app = chat(saver)
    for turn in range(5):
        say(app, noise(turn))
    items = db.read(lambda tx: list(rewrite.contents(tx, threads.find(tx, "t"), saver.serde)))
    shown = [
        message for item in items if item["kind"] == "checkpoint" for message in item["values"].get("messages", ())
    ]
    assert shown == app.get_state(config()).values["messages"]
