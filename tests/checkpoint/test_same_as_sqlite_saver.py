"""Random scripts must give the states and history that LangGraph's own saver gives."""

import sqlite3
import uuid
from datetime import UTC, datetime

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, Send, interrupt

from langgraph_memory.checkpoint import JournalSaver
from tests.checkpoint.chats import DeltaState, State, aes, config, noise
from tests.conftest import THOROUGH

TURNS = ["say", "many", "mutate", "edit", "remove", "evict", "overwrite", "send", "sub", "ask", "fail", "odd"]
DURABILITIES = ["sync", "async", "exit"]
STEPS = st.tuples(
    st.sampled_from([*TURNS, "fork", "replay", "update", "reopen"]),
    st.integers(0, 50),
    st.sampled_from(DURABILITIES),
)


def build(saver, schema):
    def act(state):
        messages = state["messages"]
        what, n, turn = messages[-1].additional_kwargs.get("do") or ("say", 0, "x")
        chosen, reply = messages[n % len(messages)], AIMessage(noise(n, n * 20), id=f"a{turn}")
        if what == "mutate":
            chosen.content += "!"
            chosen.response_metadata["n"] = [1, True, 1.0][n % 3]
        if what == "ask":
            reply.content = interrupt({"about": chosen.content}) + interrupt("sure?")
        if what == "fail":
            raise KeyError(turn)
        if what == "odd":
            reply = AIMessage([{"type": "text", "text": noise(n)}], id=reply.id, custom=(1, 2))
            reply.additional_kwargs["at"] = datetime(2020, 1, 1, tzinfo=UTC) if n % 2 else b"\xff"
        update = {
            "many": [HumanMessage("same", id=f"m{turn}.{i}") for i in range(n)],
            "edit": [HumanMessage("edited", id=chosen.id), reply],
            "remove": [RemoveMessage(chosen.id), reply],
            "evict": [*(RemoveMessage(message.id) for message in messages[: len(messages) // 2]), reply],
            "overwrite": Overwrite([*messages[::-1], reply]),
        }.get(what, [reply])
        sends = [Send("tool", {"messages": messages, "id": f"t{turn}.{i}"}) for i in range(3)]
        other = {"n": n, "big": [noise(i, 100) for i in range(n)], "set": {n}, "deep": {"pair": (n, noise(n))}}
        return Command(update={"messages": update, "other": other}, goto={"send": sends, "sub": "sub"}.get(what, END))

    inner = StateGraph(State)
    inner.add_node("think", lambda state: {"messages": [AIMessage("inner", id=f"s{len(state['messages'])}")]})
    inner.add_edge(START, "think")
    graph = StateGraph(schema)
    graph.add_node("act", act)
    graph.add_node("tool", lambda arg: {"messages": [ToolMessage(noise(1), tool_call_id="c", id=arg["id"])]})
    graph.add_node("sub", inner.compile())
    graph.add_edge(START, "act")
    # On any saver, timing otherwise decides the order of parallel writes, and whether one is saved before a mutation.
    return graph.compile(checkpointer=saver).with_config(max_concurrency=1)


def play(saver, schema, script, thread):
    app, results = build(saver, schema), []
    for turn, (what, n, durability) in enumerate(script):
        where, message = (
            thread,
            HumanMessage(noise(turn, 300), id=f"h{turn}", additional_kwargs={"do": [what, n, turn]}),
        )
        # A mutation races with a save in the background, on any saver.
        durability = "sync" if durability == "async" and any(step[0] == "mutate" for step in script) else durability
        if what in ("fork", "replay", "update") and (past := list(app.get_state_history(thread))):
            where = past[n % len(past)].config
        try:
            if what == "reopen":
                getattr(saver, "close", lambda: None)()
            elif what == "update":
                app.update_state(where, {"messages": [message]}, as_node="tool")
            else:
                given = None if what == "replay" else {"messages": [message]}
                results.append(app.invoke(given, where, durability=durability).get("messages"))
                for _ in range(n % 3 if what == "ask" else 0):
                    results.append(app.invoke(Command(resume="yes"), thread, durability=durability).get("messages"))
        except Exception as error:
            results.append(type(error))
    return results


def tasks(state):
    return [(task.name, task.result, task.error, [i.value for i in task.interrupts]) for task in state.tasks]


def history(saver, schema, thread):
    states = [
        (s.values, s.next, s.metadata.get("source"), s.metadata["step"], bool(s.parent_config), tasks(s))
        for s in build(saver, schema).get_state_history(thread)
    ]
    return repr(states), [item.checkpoint["channel_values"] for item in list(saver.list(thread))]


def script_of(*steps):
    return [(step, 5 + 3 * number, DURABILITIES[number % 3]) for number, step in enumerate(steps)]


def test_scripts_give_the_same_states_and_history_warm_and_reopened(location):
    @settings(max_examples=45 if THOROUGH else 4 if "://" in location else 14, phases=[Phase.explicit, Phase.generate])
    @example(script_of("many", "edit", "send", "fork", "remove", "reopen"), State, 0)
    @example(script_of("odd", "mutate", "sub", "update", "evict"), State, 4)
    @example(script_of("say", "ask", "fail", "replay", "overwrite"), DeltaState, 0)
    @given(st.lists(STEPS, min_size=3, max_size=9), st.sampled_from([State, DeltaState]), st.integers(0, 4))
    def check(script, schema, encrypted):
        thread, serde = config(uuid.uuid4().hex), aes() if encrypted == 4 else None
        peer = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
        with JournalSaver(location, serde=serde) as saver, JournalSaver(location, serde=serde) as reopened:
            assert play(saver, schema, script, thread) == play(peer, schema, script, thread)
            expected = history(peer, schema, thread)
            assert history(saver, schema, thread) == expected
            assert history(reopened, schema, thread) == expected
        peer.conn.close()

    check()
