import asyncio
import operator
import threading
from itertools import pairwise
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from langgraph_memory import AgentMemoryError, Budget, CompactionPolicy, JournalMiddleware, MemoryNodes, MemoryState
from langgraph_memory.context.history import summaries
from langgraph_memory.context.history.additions import Additions
from langgraph_memory.testing import ScriptedModel
from langgraph_memory.tokens import count_messages
from tests.agents import MARKER, Agent, call, calls, config, flat, fork_point, prose, repeat_markers

LARGE = {"max_input_tokens": 100_000}


@pytest.fixture
def side():
    return ScriptedModel(repeat_markers, profile=LARGE)


@pytest.fixture
def agent_with(open_memory, side):
    return lambda *args, **options: Agent(open_memory(model=side), *args, facts=False, **options)


def markers(count):
    return {f"MARK{number}X" for number in range(count)}


def test_the_trigger_follows_the_window_of_the_models_profile(memory):
    model = ScriptedModel(profile={"max_input_tokens": 200_000})
    create_agent(model, middleware=[JournalMiddleware(memory)]).invoke({"messages": ["Hi"]}, config())
    assert memory.status("t").trigger == 158_000


def test_an_unknown_window_is_a_clear_error(memory):
    with pytest.raises(AgentMemoryError, match="window=") as caught:
        create_agent(ScriptedModel(), middleware=[JournalMiddleware(memory)]).invoke({"messages": ["Hi"]}, config())
    assert caught.value.code == "unknown_window"


@pytest.mark.parametrize(("kind", "evict"), [("middleware", True), ("nodes", False)])
def test_every_marker_survives_ten_compactions(location, open_memory, side, kind, evict):
    memory = open_memory(model=side)
    agent = Agent(memory, kind, facts=False, compaction=CompactionPolicy(evict=evict))
    agent.chat(34, words=650)
    state = agent.say("And now?")
    assert agent.count("committed") >= 10
    assert agent.count("step", "roll_up") and not agent.count("fallback")
    assert set(MARKER.findall(agent.seen)) == markers(68)
    assert max(map(count_messages, agent.prompts)) <= 6_000
    assert len(state["messages"]) < 14 if evict else len(state["messages"]) == 70
    assert MARKER.findall(flat(memory.history("t"))) == [f"MARK{number}X" for number in range(68)]


def test_the_cheapest_step_that_reaches_the_target_is_the_last(agent_with, side):
    agent = agent_with()
    for number in range(6):
        agent.say(f"Task {number}", calls(call("fetch", words=900, label=f"page{number}")), "Done")
    assert [event.step for event in agent.events if event.kind == "step"] == ["stub"]
    assert "history_read id=" in agent.seen and "end of page0" not in agent.seen and "end of page4" in agent.seen
    assert not side.prompts


def test_hidden_exchanges_leave_what_was_said_and_exempt_tools(agent_with):
    agent = agent_with(compaction=CompactionPolicy(keep_tools=["note_list"], thinking_tools=["context_status"]))
    agent.say(
        "First", calls(call("context_status", idea="a thought"), text="Let me see"), calls(call("note_list")), "Hm"
    )
    for number in range(14):
        agent.say(f"Task {number}", calls(*(call("fetch", words=30) for _ in range(6))), "Done")
    assert agent.count("step", "hide") and not agent.count("step", "summarise")
    assert all(text in agent.seen for text in ("Let me see", "a thought", "note_list(", "Task 0"))
    assert "context_status(" not in agent.seen


@pytest.mark.parametrize(
    ("summariser", "count"),
    [(repeat_markers, 200), ([""], 90), ([RuntimeError("down")], 90)],
    ids=["model", "empty", "failing"],
)
def test_a_turn_of_many_calls_and_a_huge_result_finishes(open_memory, summariser, count):
    memory = open_memory(model=ScriptedModel(summariser))
    agent = Agent(memory, window=20_000, facts=False, checkpointer=None)
    work = [
        calls(call("fetch", words=100_000 if number == 7 else 300, label=f"MARK{number}X")) for number in range(count)
    ]
    state = agent.say("Do it, but never touch prod.", *work, "Done")
    assert state["messages"][-1].text == "Done"
    assert all("Do it, but never touch prod." in flat(prompt) for prompt in agent.prompts)
    assert max(map(count_messages, agent.prompts)) <= 15_000
    assert all(f"end of MARK{number}X" in prompt[-1].text for number, prompt in enumerate(agent.prompts[1:]))
    assert memory.history("t").read(state["messages"][16].id).text == state["messages"][16].content
    if summariser is repeat_markers:
        assert set(MARKER.findall(agent.seen)) == markers(200)
    else:
        assert "extractive" in agent.seen and agent.count("fallback", "summarise")


def test_the_prefix_changes_rarely_in_a_long_turn(agent_with, kind):
    agent = agent_with(kind, window=20_000)
    agent.say("Work", *(calls(call("fetch", words=1_000)) for _ in range(40)), "Done")
    assert 1 <= sum(new[: len(old)] != old for old, new in pairwise(agent.prompts)) <= 5


def test_an_oversized_request_shows_both_ends_and_how_to_read_the_rest(agent_with):
    agent = agent_with()
    state = agent.say(HumanMessage(f"HEAD {prose(50_000)} TAIL", id="big"))
    assert all(text in agent.seen for text in ("HEAD", "TAIL", "history_read id=big"))
    assert len(state["messages"][0].text) > 150_000


def test_the_summariser_reads_three_zones_and_no_tool_output(agent_with, side):
    agent = agent_with()
    agent.say("Look", calls(call("fetch", label="SECRET")), "Seen")
    agent.chat(10)
    data = side.prompts[0][-1].text
    assert all(text in data for text in ("<memory_leaving>", "<memory_middle>", "<memory_recent>", "fetch x1"))
    assert "SECRET" not in data


def test_what_is_too_long_for_one_call_is_read_in_chunks(agent_with, side):
    side.profile = None
    agent = agent_with()
    old = [HumanMessage(" ".join(f"MARK{number}X {prose(600)}" for number in range(40))), AIMessage("Noted")]
    agent.graph.invoke({"messages": [*old, *(HumanMessage(prose(900)) for _ in range(6))]}, config())
    assert len(side.prompts) > 5 and max(map(count_messages, side.prompts)) < 8_000
    assert set(MARKER.findall(agent.seen)) == markers(40)


def test_the_summariser_may_keep_nothing_pin_and_save_notes(open_memory):
    memory = open_memory(model=ScriptedModel(["NOTHING\nPIN: first\nPIN: invented\nNOTE: Use metric units"]))
    agent = Agent(memory, facts=False)
    agent.say(HumanMessage("The code is 4711", id="first"))
    agent.chat(9)
    assert "memory_summary" not in agent.seen and "MARK0X" not in agent.seen and "The code is 4711" in agent.seen
    assert [(note.text, note.inferred) for note in memory.checkpointer.notes(config())] == [("Use metric units", True)]


def test_a_failed_call_and_a_fork_do_not_pay_for_the_summary_again(agent_with, side):
    agent = agent_with()
    agent.chat(8)
    assert not side.prompts
    with pytest.raises(RuntimeError):
        agent.say(prose(900), RuntimeError("down"))
    before_call = agent.graph.get_state(config()).config
    agent.graph.invoke(None, config())
    agent.graph.invoke(None, before_call)
    assert len(side.prompts) == 1 and "memory_summary" in agent.seen


def test_a_fallback_is_labelled_and_replaced_by_a_later_pass(open_memory):
    side = ScriptedModel([prose(5_000)])
    agent = Agent(open_memory(model=side), facts=False)
    agent.chat(10)
    assert len(side.prompts) == 2 and "kind=extractive" in agent.seen and "MARK0X" in agent.seen
    side.script = repeat_markers
    agent.chat(5, start=10)
    assert "extractive" not in agent.seen and set(MARKER.findall(agent.seen)) >= markers(28)


def test_a_shortened_extractive_line_keeps_the_start_of_both_the_request_and_the_reply(memory):
    agent = Agent(memory, facts=False, window=4_000)
    for number in range(12):
        agent.say(f"Ask{number} {prose(250)}", f"Answer{number} {prose(250)}")
    summary = agent.prompts[-1][0].text
    asked = [number for number in range(12) if f"Ask{number} " in summary]
    assert len(asked) > 4 and all(f"Answer{number} " in summary for number in asked) and "……" not in summary


def test_a_slow_summariser_times_out(open_memory):
    release = threading.Event()
    memory = open_memory(model=ScriptedModel(lambda _: str(release.wait(30))))
    agent = Agent(memory, facts=False, compaction=CompactionPolicy(timeout=0.05, retries=0))
    agent.chat(10)
    release.set()
    assert "model_timeout" in memory.status("t").last_failure["detail"]


@pytest.mark.parametrize(
    ("budgets", "policy"),
    [([Budget("side", covers="memory", model_calls=1)], {}), ([], {"max_rounds": 1})],
    ids=["budget", "rounds"],
)
def test_the_breaker_ends_model_summaries_for_the_turn_and_reports_once(open_memory, side, budgets, policy):
    agent = Agent(
        open_memory(model=side, budgets=budgets), window=20_000, facts=False, compaction=CompactionPolicy(**policy)
    )
    agent.say("Work", *(calls(call("fetch", words=1_500)) for _ in range(36)), "Done")
    assert agent.count("committed") >= 3 and agent.count("breaker") == 1 and len(side.prompts) <= 2


def test_rounds_that_free_little_trip_the_breaker(agent_with):
    agent = agent_with(system_prompt=prose(5_000))
    agent.say("Work", *(calls(call("fetch", words=30)) for _ in range(12)), "Done")
    assert ["under 5%" in event.detail for event in agent.events if event.kind == "breaker"] == [True]


def test_what_must_stay_and_cannot_fit_is_an_error_with_each_size(agent_with, kind):
    with pytest.raises(AgentMemoryError, match=r"system 7,\d+, tools \d+, messages \d+") as caught:
        agent_with(kind, system_prompt=prose(7_000)).say("Hi")
    assert caught.value.code == "context_too_large"


@pytest.mark.parametrize("error", [ContextOverflowError("no"), RuntimeError("prompt is too long: 9 > 8")])
def test_an_overflow_is_resent_once_at_half_the_size(agent_with, error):
    agent = agent_with(window=100_000)
    agent.chat(10)
    agent.say("More", error, "Fine")
    assert count_messages(agent.prompts[-1]) <= count_messages(agent.prompts[-2]) / 2
    with pytest.raises(type(error)):
        agent.say("More", error, error, "Never")
    assert agent.replies == ["Never"]


def test_counts_follow_the_usage_that_the_provider_reports(agent_with, kind):
    def reply(prompt):
        real = 2 * (count_messages(prompt) + 800)
        return AIMessage(
            prose(300), usage_metadata={"input_tokens": real, "output_tokens": 1, "total_tokens": real + 1}
        )

    agent = agent_with(kind, window=16_000)
    for _ in range(25):
        agent.say(prose(300), reply)
    assert 9_000 < max(2 * (count_messages(prompt) + 800) for prompt in agent.prompts) <= 12_800


def test_a_users_counter_sees_each_message_once(agent_with):
    counted = []
    agent = agent_with(compaction=CompactionPolicy(token_counter=lambda messages: counted.append(messages[0].id) or 3))
    agent.chat(12)
    ids = list(filter(None, counted))
    assert len(ids) == len(set(ids)) == 23 and not agent.count("started")


@pytest.mark.parametrize("change", ["edit", "remove"])
def test_summaries_of_changed_messages_are_rebuilt(agent_with, kind, change):
    agent = agent_with(kind)
    agent.chat(14)
    second = agent.graph.get_state(config()).values["messages"][2]
    update = HumanMessage("MARK999X", id=second.id) if change == "edit" else RemoveMessage(second.id)
    agent.graph.update_state(config(), {"messages": [update]})
    agent.say("Well?")
    assert set(MARKER.findall(agent.seen)) == markers(28) - {"MARK2X"} | ({"MARK999X"} if change == "edit" else set())


def test_a_fork_sees_nothing_that_the_summariser_read_on_the_other_branch(agent_with):
    agent = agent_with()
    agent.chat(8)
    fork = fork_point(agent.graph, config())
    agent.say(f"MARK500X {prose(900)}")
    agent.say(f"MARK600X {prose(900)}", to=fork)
    assert "memory_summary" in agent.seen and "MARK500X" not in agent.seen


def test_editing_the_opening_system_message_undoes_no_summary(agent_with, side):
    agent = agent_with(system_prompt="Be brief.")
    agent.say(SystemMessage("Monday", id="system"))
    agent.chat(10)
    paid = len(side.prompts)
    agent.graph.update_state(config(), {"messages": [SystemMessage("Tuesday", id="system")]})
    agent.say("Hi")
    assert agent.prompts[-1][0].text == "Be brief.\n\nTuesday" and len(side.prompts) == paid == 1


def test_the_agent_and_the_application_can_compress(agent_with, kind):
    agent = agent_with(kind)
    assert "nothing_to_compress" in agent.use("compress_context", summary="Early").text
    agent.chat(2)
    agent.use("compress_context", summary="We discussed cats.")
    assert "We discussed cats." in agent.prompts[-1][0].text and "MARK0X" not in agent.prompts[-1][1].text
    agent.chat(2, start=2)
    agent.controls.compact_now(agent.graph, config())
    agent.say("Hi")
    assert "MARK4X" in agent.prompts[-1][0].text and len(agent.prompts[-1]) == 4


def test_a_summary_prepared_in_the_background_is_the_one_used(open_memory):
    threads = []
    memory = open_memory(
        model=ScriptedModel(lambda _: threads.append(threading.current_thread().name) or "Gist", profile=LARGE)
    )
    agent = Agent(memory, facts=False, window=16_000, compaction=CompactionPolicy(background=True))
    while not agent.count("committed"):
        agent.chat(1, words=200)
        memory.drain()
    assert len(threads) == 1 and "Gist" in agent.seen
    assert memory.usage().by_purpose["summary"].reserved.model_calls == 1


async def test_events_stream_and_side_calls_do_not(agent_with, kind):
    agent = agent_with(kind)
    await asyncio.to_thread(agent.chat, 8)
    stream = agent.graph.astream(
        {"messages": [prose(900)]}, config(), stream_mode=["custom", "messages"], durability="sync"
    )
    chunks = [chunk async for chunk in stream]
    events = [chunk for mode, chunk in chunks if mode == "custom"]
    assert events == agent.events and (events[0].kind, events[-1].kind) == ("started", "committed")
    last = [event for event in events if event.kind == "step"][-1]
    assert last.step == "summarise" and last.before > last.after
    assert "".join(chunk[0].text for mode, chunk in chunks if mode == "messages") == "OK"


async def test_a_cancelled_run_leaves_the_old_view(open_memory, kind):
    entered, release = threading.Event(), threading.Event()
    memory = open_memory(model=ScriptedModel(lambda _: str((entered.set(), release.wait(30)))))
    agent = Agent(memory, kind, facts=False, compaction=CompactionPolicy(evict=True))
    await asyncio.to_thread(agent.chat, 8)
    run = asyncio.create_task(agent.graph.ainvoke({"messages": [prose(900)]}, config()))
    await asyncio.to_thread(entered.wait, 30)
    run.cancel()
    await asyncio.wait([run])
    release.set()
    values = (await agent.graph.aget_state(config())).values
    assert len(values["messages"]) == 17 and "summaries" not in values["memory_context"]["default"]
    assert len((await agent.graph.ainvoke(None, config()))["messages"]) < 17


@pytest.mark.parametrize("broken", [(Additions, "write"), (summaries, "save")], ids=["originals", "summary"])
def test_nothing_is_dropped_if_it_cannot_be_stored(agent_with, monkeypatch, broken):
    agent = agent_with(compaction=CompactionPolicy(evict=True))
    agent.chat(8)
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        agent.say(prose(900))
    assert len(agent.graph.get_state(config()).values["messages"]) == 17


def test_it_works_on_another_checkpointer_and_on_none(agent_with, side, kind):
    other = agent_with(kind, checkpointer=InMemorySaver())
    other.chat(14)
    assert set(MARKER.findall(other.seen)) == markers(27)
    bare = agent_with(kind, checkpointer=None)
    bare.graph.invoke({"messages": [*other.graph.get_state(config()).values["messages"], "Well?"]})
    assert set(MARKER.findall(bare.seen)) == markers(28) and "memory_summary" in bare.seen


def test_a_prompt_fits_even_if_the_graph_never_compacts(memory):
    nodes = MemoryNodes(memory, window=2_000, facts=False)
    prompt = nodes.prompt({"messages": [HumanMessage(prose(300)) for _ in range(30)]}, config())
    assert count_messages(prompt) <= 1_500 and "extractive" in prompt[0].text


def test_eviction_is_refused_on_a_reducer_that_cannot_remove(memory):
    class State(MemoryState):
        log: Annotated[list, operator.add]

    nodes = MemoryNodes(memory, window=8_000, messages_key="log", compaction=CompactionPolicy(evict=True))
    graph = StateGraph(State).add_node("compact", nodes.compact).add_edge(START, "compact").compile()
    with pytest.raises(AgentMemoryError) as caught:
        graph.invoke({"log": [HumanMessage("Hi")]}, config())
    assert caught.value.code == "cannot_evict"


def test_the_subgraph_is_drawn_with_a_node_for_each_step(agent_with):
    drawn = agent_with("nodes").graph.get_graph(xray=True).nodes
    assert {f"compact:{step}" for step in ("stub", "hide", "summarise", "roll_up", "progress", "commit")} <= set(drawn)


@pytest.mark.parametrize("bad", [{"target": 0}, {"reserve": -1}, {"keep_tools": "fetch"}, {"timeout": 0}])
def test_a_bad_policy_is_refused(bad):
    with pytest.raises(AgentMemoryError, match=next(iter(bad))):
        CompactionPolicy(**bad)
