import json
import re

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from langgraph_memory import AgentMemoryError, Budget, HandoffPolicy
from langgraph_memory.context import handoff
from langgraph_memory.context.history import search
from langgraph_memory.testing import ScriptedModel
from langgraph_memory.tokens import count_messages
from tests.agents import Agent, call, calls, config, fetch, flat, fork_point, prose, repeat_markers


@pytest.fixture
def agent(memory, kind):
    return Agent(memory, kind, facts=False)


def found(memory, query, thread="t", **options):
    return [hit.text for hit in memory.history(thread).search(query, **options)]


def test_search_is_ranked_or_literal_and_any_text_is_a_safe_query(location, memory):
    agent = Agent(memory, facts=False)
    for text in (
        "The flights were delayed",
        "A flight to Porto was cancelled",
        "Order AB-1234 is 100% late\0",
        "我住在里斯本",
    ):
        agent.say(text)
    assert found(memory, "cancelled flight")[0] == "A flight to Porto was cancelled"
    assert found(memory, "flight", literal=True) == ["A flight to Porto was cancelled", "The flights were delayed"]
    assert [
        len(found(memory, query, literal=True)) for query in ("b-123", "er AB-1234 i", "0% late\0", "%_", ".*")
    ] == [1, 1, 1, 0, 0]
    assert found(memory, "里斯本") == ["我住在里斯本"] and found(memory, '" OR *') == []


@pytest.mark.parametrize("literal", [False, True])
def test_a_cursor_pages_through_everything_and_is_tied_to_query_scope_and_branch(memory, literal):
    agent = Agent(memory, facts=False)
    agent.say("Hello")
    fork = fork_point(agent.graph, config())
    for number in range(7):
        agent.say(f"zebra {number}")
    history = memory.history("t")
    first = history.search("zebra", literal=literal, limit=4)
    agent.say("zebra later")
    second = history.search("zebra", literal=literal, limit=4, cursor=first.next)
    assert sorted(hit.text for hit in (*first, *second)) == [f"zebra {n}" for n in range(7)] and second.next is None
    for query, scope in (("other", "branch"), ("zebra", "threads")):
        with pytest.raises(AgentMemoryError, match="cursor"):
            history.search(query, literal=literal, scope=scope, cursor=first.next)
    agent.say("Elsewhere", to=fork)
    with pytest.raises(AgentMemoryError, match="cursor"):
        history.search("zebra", literal=literal, cursor=first.next)


def test_no_scope_reaches_another_user_project_or_abandoned_branch(location, memory):
    agent = Agent(memory, facts=False)
    agent.say("zebra kept", to=config("other"))
    fork = fork_point(agent.graph, config("other"))
    agent.say(HumanMessage("zebra abandoned", id="abandoned"), to=config("other"))
    agent.say("Something else", to=fork)
    agent.say(HumanMessage("zebra of a stranger", id="strange"), to=config("theirs", "stranger"))
    Agent(memory, facts=False, project="work").say("zebra at work", to=config("work"))
    assert "No matches" in agent.use("history_search", query="zebra").text
    assert re.findall(r"zebra \w+", agent.use("history_search", query="zebra", scope="threads").text) == ["zebra kept"]
    assert all("unknown_id" in agent.use("history_read", id=id_).text for id_ in ("abandoned", "strange"))


def test_reading_pages_through_a_long_result_exactly(agent):
    original = agent.use("fetch", words=4_000, label="long")
    pages, offset = [], 0
    while offset is not None:
        text = agent.use("history_read", id=original.id, offset=offset).text
        assert "tool (original)" in text and "past data" in text
        pages.append(re.search(r">\n(.*)\n</memory_history>", text, re.DOTALL)[1])
        offset = int(more[1]) if (more := re.search(r"More: offset=(\d+)", text)) else None
    assert len(pages) > 2 and "".join(pages) == original.content


def test_reading_gives_neighbours_and_tells_a_summary_from_an_original(agent, memory):
    agent.say(HumanMessage("Question", id="q"), "Answer")
    assert re.search(
        "Question.*assistant .original.*Answer", agent.use("history_read", id="q", neighbours=1).text, re.DOTALL
    )
    agent.chat(10)
    assert "summary (derived)" in agent.use("history_read", id=memory.status("t").summaries[0]["id"]).text


def test_reading_cannot_overflow_and_its_allowance_is_renewed(agent):
    big = agent.use("fetch", words=30_000).id
    reads = [calls(*(call("history_read", id=big, offset=5_000 * n) for n in range(3))) for _ in range(5)]
    state = agent.say("Read it all", *reads, "Enough")
    assert "allowance_used" in state["messages"][-2].text and max(map(count_messages, agent.prompts)) < 6_000
    assert "(original)" in agent.use("history_read", id=big).text


def test_the_request_and_goals_recall_history_that_has_left_the_prompt(open_memory, kind):
    agent = Agent(open_memory(model=ScriptedModel(["Gist"])), kind, facts=False)
    agent.say("The locker code is 4711")
    agent.say("The ferry leaves from pier nine")
    agent.say("What is the locker code?")
    assert "memory_history" not in agent.seen
    agent.chat(10)
    agent.say("What was the locker code again?")
    assert "4711" in agent.prompts[-1][-1].text and "pier" not in agent.seen
    agent.use("note_add", text="Catch the ferry", kind="goal")
    assert "pier nine" in agent.prompts[-1][-1].text  # within the turn that set the goal
    agent.say("Hm?")
    assert agent.seen.count("pier nine") == 1


def test_recall_indexes_a_thread_again_only_when_more_has_left_the_prompt(location, open_memory, monkeypatch):
    agent = Agent(open_memory(model=ScriptedModel(["Gist"])), facts=False)
    agent.chat(12)
    agent.say("The locker code is 4711")
    with monkeypatch.context() as patched:
        patched.setattr(search, "catch_up", pytest.fail)
        agent.say("Thank you")
    agent.chat(12, start=12)
    assert "4711" not in agent.seen
    agent.say("What was the locker code again?")
    assert "4711" in agent.prompts[-1][-1].text


def test_a_copy_keeps_its_history_and_summaries_when_the_original_is_deleted(location, open_memory):
    side = ScriptedModel(repeat_markers)
    memory = open_memory(model=side)
    agent = Agent(memory, facts=False)
    agent.chat(10)
    paid = len(side.prompts)
    memory.checkpointer.copy_thread("t", "copy")
    memory.checkpointer.delete_thread("t")
    agent.say("Hi", to=config("copy"))
    assert "MARK0X" in agent.prompts[-1][0].text and len(side.prompts) == paid and len(memory.history("t")) == 0
    assert memory.history("copy").search("MARK0X")[0].thread_id == "t"


def test_a_handoff_has_the_notes_a_summary_and_the_old_branch_as_it_stood(location, open_memory, kind):
    memory = open_memory(model=ScriptedModel(repeat_markers))
    agent = Agent(memory, kind, facts=False)
    agent.say(SystemMessage("Be brief."))
    agent.chat(2)
    agent.use("note_add", text="Half done")
    new = agent.controls.handoff(agent.graph, config())
    name = new["configurable"]["thread_id"]
    assert new == agent.controls.handoff(agent.graph, config()) and name != "t"
    assert [note.text for note in memory.checkpointer.notes(new)] == ["Half done"]
    agent.say("MARK77X afterwards")
    state = agent.say("Carry on", to=new)
    assert [message.text for message in state["messages"]] == ["Be brief.", "Carry on", "OK"]
    assert "MARK3X" in agent.prompts[-1][1].text and "Half done" in agent.seen
    assert len(found(memory, "MARK0X MARK77X", name, scope="handoff")) == 1 and not found(memory, "MARK0X", name)
    assert [message.text for message in memory.history(name)] == ["Be brief.", "Carry on", "OK"]


async def test_a_handoff_waits_for_the_turn_to_end(agent):
    with pytest.raises(RuntimeError):
        agent.say("Hi", RuntimeError())
    with pytest.raises(AgentMemoryError, match="between turns"):
        await agent.controls.ahandoff(agent.graph, config())


@pytest.mark.parametrize(
    ("used", "growth", "ages", "due"),
    [(0.8, 0, [], True), (0.79, 0.1, [], False), (0.65, 0.25, [], True), (0.64, 0.5, [], False), (0.9, 0, [299], False),
     (0.9, 0, [300, 900], True), (0.9, 0, [400, 900, 3_500], False), (0.9, 0, [400, 900, 3_700], True)],
)  # fmt: skip
def test_the_policy(used, growth, ages, due):
    assert HandoffPolicy()._due(used, growth, ages) is due


def test_a_crashed_handoff_pauses_the_policy_until_it_is_switched_on(memory, monkeypatch):
    agent = Agent(memory, facts=False, handoff=HandoffPolicy(spacing=0))
    controls, args = agent.controls, (agent.graph, config())
    agent.chat(2)
    assert controls.handoff_if_due(*args) == config()
    agent.chat(6)
    controls.set_auto_handoff(*args, False)
    assert not controls.handoff_due(*args)
    controls.set_auto_handoff(*args, True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(handoff, "bequeath", lambda *_: 1 / 0)
        controls.handoff_if_due(*args)
    assert controls.handoff_if_due(*args) == config()
    controls.set_auto_handoff(*args, True)
    assert controls.handoff_if_due(*args) != config()


def test_a_stop_ends_the_running_turn_and_no_other(location, open_memory, kind):
    agent, elsewhere = Agent(open_memory(), kind), open_memory()

    def stop_then(reply):
        return lambda _: elsewhere.request_stop("t") and reply

    state = agent.say("Work", stop_then(calls(call("fetch"), call("fetch"))), "Never")
    assert [message.text for message in state["messages"][2:4]] == ["Not run: stopped by user."] * 2
    assert len(agent.prompts) == 1 and not elsewhere.request_stop("t") and not elsewhere.request_stop("unknown")
    assert "end of" in agent.use("fetch").text
    with pytest.raises(RuntimeError):
        agent.say("Crash", stop_then(RuntimeError()))
    agent.say("Ends anyway", stop_then("Done"))
    assert "end of" in agent.use("fetch").text


def test_a_stopped_turn_can_be_run_again_from_its_start(memory):
    agent = Agent(memory)
    agent.say("Work", lambda _: memory.request_stop("t") and calls(call("fetch")))
    start = next(state for state in agent.graph.get_state_history(config()) if len(state.values["messages"]) == 1)
    agent.replies = [calls(call("fetch"))]
    assert "end of" in agent.graph.invoke(None, start.config)["messages"][-2].text


def test_status_has_the_numbers_and_no_text(open_memory, kind):
    memory = open_memory(budgets=[Budget("calls", model_calls=99)])
    agent = Agent(memory, kind, tools=[fetch], system_prompt="Be SECRET.", capture=False)
    agent.chat(10)
    again = [calls(call("fetch", label="SECRET")) for _ in range(3)]
    state = agent.say("SECRET", calls(call("note_add", text="SECRET")), *again, calls(call("context_status")))
    status = memory.status("t")
    assert (
        status.tokens
        == sum(status.parts.values())
        == pytest.approx(count_messages(agent.prompts[-1]) + status.parts["tools"], rel=0.02)
    )
    assert (status.repeated_calls, status.notes["count"], status.budgets[0]["used"], len(status.calls)) == (
        {"fetch": 3},
        1,
        16,
        16,
    )
    assert (
        status.last_compaction["before"] > status.trigger
        and sum(each["compacted"] for each in status.calls) == status.compactions
    )
    assert json.loads(state["messages"][-2].text)["repeated_calls"] == {"fetch": 3}
    assert "SECRET" not in json.dumps(status.to_dict()) + flat(state["messages"][-2:]) and prose(3) not in str(status)
