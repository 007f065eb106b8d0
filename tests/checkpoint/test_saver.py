import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from langgraph_memory.checkpoint import JournalSaver
from langgraph_memory.db import threads
from langgraph_memory.errors import AgentMemoryError
from tests.checkpoint.chats import DeltaState, State, chat, config, noise, rows, say, stored, texts


def code(call):
    with pytest.raises(AgentMemoryError) as caught:
        call()
    return caught.value.code


def test_nothing_is_opened_until_it_is_used(folder):
    with JournalSaver(folder) as saver:
        chat(saver)
    assert not Path(folder).exists()


async def test_one_saver_serves_sync_and_async_runs(saver):
    app = chat(saver, state=DeltaState)
    await app.ainvoke({"messages": [("user", "a")]}, config())
    say(app, "b")
    assert (await app.aget_state(config())).values == app.get_state(config()).values
    assert [state async for state in app.aget_state_history(config())] == list(app.get_state_history(config()))


@pytest.mark.no_tables
def test_savers_write_to_one_thread_at_once(location):
    def work(n):
        with JournalSaver(location) as saver:
            return [(say(chat(saver), noise((n + turn) % 7), checkpoint_ns=""), n) for turn in range(5)]

    with ThreadPoolExecutor(4) as pool:
        results = [result["messages"] for some in pool.map(work, range(4)) for result, _ in some]
    with JournalSaver(location) as saver:
        history = [item.checkpoint["channel_values"].get("messages") for item in saver.list(config())]
    assert len(history) == 60
    assert all(result in history for result in results)


def test_the_caller_may_write_while_it_lists(saver):
    app = chat(saver)
    for turn in range(15):
        say(app, str(turn), tag=turn % 2)
    assert len([say(app, "x", "other") for _ in saver.list(config(), filter={"tag": 1, "source": "input"})]) == 7
    assert [item.metadata["step"] for item in saver.list(config())] == list(range(43, -2, -1))
    assert len(list(saver.list(None, filter={"tag": 0}, limit=20))) == 20


def test_another_user_is_refused_before_anything_is_streamed(saver):
    app = chat(saver)
    say(app, "mine", user_id="ann")
    stream = app.stream({"messages": [("user", "hi")]}, bob := config(user_id="bob"), stream_mode="values")
    latest = saver.get_tuple(config())
    calls = [
        lambda: next(stream),
        lambda: next(saver.list(bob)),
        lambda: saver.notes(bob),
        lambda: saver.get_delta_channel_history(config=bob, channels=["messages"]),
        lambda: saver.put(bob, latest.checkpoint, {}, {}),
        lambda: saver.put_writes(config(user_id="bob", checkpoint_id=latest.checkpoint["id"]), [("a", 1)], "task"),
    ]
    assert {code(call) for call in calls} == {"foreign_thread"}
    assert saver.get_tuple(config(user_id="ann")) == latest


def test_special_writes_replace_and_others_keep_the_first(saver):
    say(chat(saver), "a")
    where = saver.get_tuple(config()).config
    for n in (1, 2):
        saver.put_writes(where, [("__resume__", n)], "a", "late")
        saver.put_writes(where, [("x", n)] * n, "b", "early")
    assert saver.get_tuple(where).pending_writes == [("b", "x", 1), ("b", "x", 2), ("a", "__resume__", 2)]


def test_notes_are_those_of_the_checkpoint(saver):
    class Noted(State):
        memory_notes: dict

    def node(state):
        return {"memory_notes": {"default": {"notes": [{"number": 1, "text": state["messages"][-1].content}]}}}

    app = chat(saver, node, Noted)
    assert saver.notes(config()) == []
    say(app, "first")
    earlier = app.get_state(config()).config
    say(app, "second")
    assert [saver.notes(where)[0].text for where in (earlier, config())] == ["first", "second"]
    assert saver.notes(config(), "another") == []


def test_pruning_frees_what_only_old_checkpoints_held(saver, db):
    app = chat(saver)
    first = say(app, noise(0))["messages"][0]
    app.update_state(config(), {"messages": [RemoveMessage(first.id)]})
    say(app, noise(1))
    saver.prune(["t"])
    assert noise(0).encode() not in stored(db)
    assert texts(app) == ["reply 1", noise(1), "reply 2"]
    saver.prune(["t"], strategy="delete_all")
    assert rows(db) == []
    assert db.read(lambda tx: threads.find(tx, "t"))


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_pruning_keeps_what_a_delta_channel_replays(saver, durability):
    app = chat(saver, state=DeltaState)
    for turn in range(9):
        expected = say(app, str(turn), durability=durability)["messages"]
        saver.prune(["t"])
        assert app.get_state(config()).values["messages"] == expected
        assert len(expected) == 2 * turn + 2
        assert len(list(saver.list(config()))) <= 6
        # LangGraph's server replays with the base class's method.
        asked = {"config": config(), "channels": ["messages"]}
        assert saver.get_delta_channel_history(**asked) == BaseCheckpointSaver.get_delta_channel_history(saver, **asked)


def test_each_checkpoint_that_pruning_keeps_is_whole(saver):
    class TwoChannels(DeltaState):
        log: Annotated[list, DeltaChannel(lambda log, writes: [*log, *writes], snapshot_frequency=3)]

    app = chat(saver, lambda state: {"messages": [("ai", "OK")], "log": len(state["messages"])}, TwoChannels)
    for turn in range(8):
        say(app, str(turn))
    before = {str(snapshot.config): snapshot.values for snapshot in app.get_state_history(config())}
    saver.prune(["t"])
    after = {str(snapshot.config): snapshot.values for snapshot in app.get_state_history(config())}
    assert 1 < len(after) < len(before) and after == {key: before[key] for key in after}


@pytest.mark.parametrize("state", [State, DeltaState])
def test_deleting_a_run_rolls_it_back_and_later_runs_keep_their_state(saver, db, state):
    app, runs = chat(saver, state=state), [uuid.uuid4() for _ in range(4)]
    for turn, run in enumerate(runs):
        say(app, noise(turn), run_id=str(run))
    saver.copy_thread("t", "copy")
    saver.delete_for_runs(run for run in runs[1:2])
    assert texts(app)[::2] == [noise(turn) for turn in range(4)]
    saver.delete_for_runs([runs[3]])
    assert texts(app)[::2] == [noise(turn) for turn in range(3)]
    assert len(texts(app, "copy")) == 8
    saver.delete_thread("copy")
    assert noise(3).encode() not in stored(db)


def test_a_copy_outlives_its_original_and_keeps_its_owner(saver, db):
    app = chat(saver)
    app.invoke({"messages": [("user", noise(0))]}, config(user_id="ann"))
    latest = saver.get_tuple(config())
    saver.put(latest.parent_config, latest.checkpoint, {**latest.metadata, "thread_id": "t"}, {})
    saver.copy_thread("t", "copy")
    assert [code(lambda to=to: saver.copy_thread("t", to)) for to in ("t", "copy")] == ["thread_exists"] * 2
    saver.delete_thread("t")
    assert saver.get_tuple(config("copy")).metadata["thread_id"] == "copy"
    assert code(lambda: say(app, "hi", "copy", user_id="bob")) == "foreign_thread"
    assert say(app, "more", "copy", user_id="ann")["messages"][0].content == noise(0)
    saver.delete_thread("copy")
    assert rows(db) == []


@pytest.mark.parametrize("state", [State, DeltaState])
@pytest.mark.parametrize("kind", ["sqlite", "memory"])
def test_imported_threads_keep_their_history_and_resume(saver, state, kind):
    def build(checkpointer):
        graph = StateGraph(state)
        for name in "abcd":
            graph.add_node(name, lambda _, name=name: {"messages": [AIMessage(name)]})
            graph.add_edge(START, name)
        graph.add_node("ask", chat(None, lambda _: {"other": interrupt("ok?")}))
        graph.add_edge("a", "ask")
        return graph.compile(checkpointer=checkpointer)

    old = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)) if kind == "sqlite" else InMemorySaver()
    for thread in ("t", "t", "u"):
        say(build(old), "hello", thread, user_id="ann")
    first = saver.import_from(old, ["u"])
    assert 0 < first < first + saver.import_from(old) == len(list(old.list(None)))
    assert saver.import_from(old) == 0
    assert [item[:3] + item[4:] for item in saver.list(config())] == [
        item[:3] + item[4:] for item in sorted(old.list(config()), key=lambda item: item.checkpoint["id"], reverse=True)
    ]
    assert code(lambda: saver.get_tuple(config(user_id="bob"))) == "foreign_thread"
    assert build(saver).invoke(Command(resume="yes"), config()) == build(old).invoke(Command(resume="yes"), config())
    assert len(say(build(saver), "again", user_id="ann")["messages"]) == 15


def test_bad_arguments_are_named(saver):
    assert code(lambda: saver.get_tuple({"configurable": {}})) == "invalid_id"
    assert code(lambda: saver.prune("thread")) == "invalid_id"
    assert code(lambda: saver.prune(["t"], strategy="newest")) == "invalid_strategy"
    assert code(lambda: saver.import_from("old.db")) == "invalid_saver"
