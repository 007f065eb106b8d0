"""Each prompt extends the last, unless it was compacted, edited, or showed something that no longer holds."""

import json
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_model, before_model, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from langgraph_memory import CompactionPolicy, JournalMiddleware, MemoryNodes, MemoryState, RecallPolicy
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, fetch, flat, fork_point, prose

ANIMALS = ["zebra", "quokka", "narwhal", "ibis", "tapir", "gecko", "okapi", "lemur", "heron", "bison"]
ON_REQUEST = RecallPolicy(profile=0)


def grows(prompts):
    plain = [[(each.type, each.content) for each in prompt] for prompt in prompts]
    return len(plain) > 1 and all(new[: len(old)] == old for old, new in pairwise(plain))


def thinking(text, *tool_calls):
    content = [{"type": "thinking", "thinking": "Hm", "signature": text}, {"type": "text", "text": text}]
    return AIMessage(content, tool_calls=list(tool_calls), response_metadata={"model_name": "claude-opus-5-5"})


def signatures(prompt):
    blocks = (block for each in prompt if each.type == "ai" for block in each.content if isinstance(block, dict))
    return [block["signature"] for block in blocks if "signature" in block]


def stock(memory, words=0):
    memory.facts("u").add_many({"text": f"{name} code{name}{f' {name}' * words}", "source": name} for name in ANIMALS)


@pytest.mark.parametrize("checkpointer", ["ours", "other"])
def test_what_a_turn_was_given_stays_with_it_across_a_restart_and_a_fork(location, open_memory, kind, checkpointer):
    saver, memory = InMemorySaver() if checkpointer == "other" else "ours", open_memory()
    stock(memory)
    first = Agent(memory, kind, checkpointer=saver, recall=ON_REQUEST, window=50_000)
    first.say("zebra?", calls(call("note_add", text="First draft", key="plan")))
    first.say("quokka?", calls(call("note_add", text="Second draft", key="plan")), calls(call("fetch")))
    fork = fork_point(first.graph, config())
    first.say("narwhal?")
    memory.close()
    second = Agent(open_memory(), kind, checkpointer=saver, recall=ON_REQUEST, window=50_000)
    second.say("zebra or ibis?", to=fork)
    assert grows(first.prompts) and grows([first.prompts[-2], second.prompts[-1]])
    assert [second.seen.count(f"code{name}") for name in ANIMALS[:4]] == [1, 1, 0, 1]
    assert second.seen.count("): First draft") == second.seen.count("): Second draft") == 1
    state = json.dumps(second.graph.get_state(config()).values["memory_context"])
    assert "codezebra" not in state and "draft" not in state


def test_a_revoked_fact_leaves_earlier_turns_at_once_and_the_prompt_then_grows_again(memory, kind):
    stock(memory)
    agent = Agent(memory, kind, recall=ON_REQUEST, capture=False)
    agent.say("zebra?")
    agent.say("quokka?")
    memory.facts("u").revoke("zebra")
    agent.say("ibis?")
    agent.say("tapir?")
    assert "codezebra" not in flat(agent.prompts[-2]) and "codequokka" in agent.seen and grows(agent.prompts[-2:])


def test_a_note_that_the_agent_deletes_stays_and_one_that_the_application_deletes_goes(memory, kind):
    agent = Agent(memory, kind, facts=False)
    book = agent.controls.notebook(agent.graph, config())
    book.add("Mine")
    book.add("Yours")
    agent.use("note_delete", number=2)
    agent.say("Hi")
    assert grows(agent.prompts) and "#2 was deleted" in agent.prompts[-1][-1].text
    agent.controls.notebook(agent.graph, config()).delete(1)
    agent.say("Hi")
    assert "Mine" not in agent.seen


def test_recalled_text_stays_within_its_share_by_dropping_old_blocks_alone(memory, kind):
    stock(memory, words=60)
    agent = Agent(memory, kind, recall=ON_REQUEST, capture=False)
    for name in ANIMALS:
        agent.say(f"{name}?")
        status = memory.status("t")
        assert f"code{name}" in agent.prompts[-1][-1].text
        assert status.parts["recalled"] <= (status.trigger - status.parts["tools"]) * 0.1
    assert {event.step for event in agent.events if event.kind == "step"} == {"drop_recalled"}
    assert all(f"{name}?" in agent.seen for name in ANIMALS) and "codezebra" not in agent.seen


def test_calibration_moves_no_cut_in_what_was_sent(memory, kind):
    def reporting(tokens):
        return AIMessage("OK", usage_metadata={"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1})

    agent = Agent(memory, kind, facts=False, window=40_000)
    agent.say(prose(12_000), reporting(12_000))
    agent.say("Next")
    agent.say(prose(12_000))
    cut = [len(each.text) for each in agent.prompts[-1] if "left out" in each.text]
    assert grows(agent.prompts) and cut[0] > cut[1]


def test_a_graph_without_a_recall_node_keeps_its_notes_in_place(memory):
    nodes, model = MemoryNodes(memory, window=8_000, facts=False), ScriptedModel()
    graph = StateGraph(MemoryState).add_node("model", lambda state: {"messages": [model.invoke(nodes.prompt(state))]})
    graph = graph.add_edge(START, "model").compile(checkpointer=memory.checkpointer)
    for text in ("One", "Two", "Three"):
        nodes.notebook(graph, config()).add(f"Note {text}")
        graph.invoke({"messages": [text]}, config())
    assert grows(model.prompts) and flat(model.prompts[-1]).count("Note ") == 3


def test_only_the_thinking_after_a_rewrite_is_left_out(memory, kind):
    stock(memory)
    agent = Agent(memory, kind, recall=ON_REQUEST, capture=False)
    agent.say("zebra?", thinking("a"))
    agent.say("quokka?", thinking("b"))

    def revoking(prompt):
        memory.facts("u").revoke("quokka")
        return thinking("c", call("fetch"))

    agent.say("ibis?", revoking, thinking("d"))
    agent.say("Thanks")
    assert [*map(signatures, agent.prompts)] == [[], ["a"], ["a", "b"], ["a"], ["a", "d"]]


def test_a_changed_system_prompt_spoils_all_earlier_thinking(memory, kind):
    Agent(memory, kind, system_prompt="One", facts=False).say("Hi", thinking("a"))
    for prompt, kept in (("One", ["a"]), ("Two", [])):
        (agent := Agent(memory, kind, system_prompt=prompt, facts=False)).say("Hi")
        assert signatures(agent.prompts[-1]) == kept


def test_state_stays_flat_with_eviction(memory):
    agent, sizes = Agent(memory, compaction=CompactionPolicy(evict=True)), []
    for start in (0, 15, 30):
        agent.chat(15, start=start)
        sizes.append(len(json.dumps(agent.graph.get_state(config()).values["memory_context"])))
    assert max(sizes) < 2_500


@pytest.mark.parametrize("mark", [{"lc_source": "todo"}, {"hide_from_ui": True}])
def test_a_message_that_middleware_wrote_starts_no_turn_and_is_no_fact(memory, mark):
    @before_model
    def remind(state, runtime):
        return {"messages": [HumanMessage("Mind the quokka list", additional_kwargs=mark)]}

    stock(memory)
    model = ScriptedModel([*(calls(call("fetch", words=700)) for _ in range(12)), "Done"])
    middleware = [remind, JournalMiddleware(memory, window=8_000, recall=ON_REQUEST)]
    create_agent(model, [fetch], middleware=middleware).invoke({"messages": ["Count each zebra"]}, config())
    assert all("Count each zebra" in flat(each) and "codezebra" in flat(each) for each in model.prompts)
    assert "codequokka" not in flat(model.prompts[0]) and memory.status("t").compactions
    assert [fact.text for fact in memory.facts("u").list(source="t")] == ["Count each zebra"]


def test_a_system_message_that_adds_tools_stays_one_through_compaction(memory):
    adding = SystemMessage([{"type": "tool_addition", "tool": {"name": "extra"}}])

    @wrap_model_call
    def add(request, handler):
        return handler(request.override(messages=[request.messages[0], adding, *request.messages[1:]]))

    model = ScriptedModel([prose(900)])
    middleware = [add, JournalMiddleware(memory, window=8_000, facts=False)]
    agent = create_agent(model, middleware=middleware, checkpointer=memory.checkpointer)
    for _ in range(8):
        agent.invoke({"messages": [prose(300)]}, config())
    assert memory.status("t").summaries
    for prompt in model.prompts:
        at = [each.content for each in prompt].index(adding.content)
        assert prompt[at].type == "system" and prompt[at - 1].type == "human"


def test_broken_unicode_reaches_no_other_prompt(memory):
    agent = Agent(memory)
    memory.facts("u").add("I keep a zebra \ud83d at home")
    agent.say("My zebra?", calls(call("memory_search", query="zebra")))
    assert agent.seen.encode().count(b"at home") == 2


def test_an_added_tool_outlasts_eviction(memory):
    adding = SystemMessage([{"type": "tool_addition", "tool": {"name": "extra"}}])
    model = ScriptedModel([prose(900)])
    middleware = JournalMiddleware(memory, window=8_000, facts=False, compaction=CompactionPolicy(evict=True))
    agent = create_agent(model, middleware=[middleware], checkpointer=memory.checkpointer)
    for messages in (["Hello", adding], *[[prose(300)]] * 8):
        state = agent.invoke({"messages": messages}, config())
    assert "system" not in [each.type for each in state["messages"]]
    assert all(adding.content in [each.content for each in prompt] for prompt in model.prompts)


def test_a_reply_that_a_guard_edits_loses_its_response_id(memory):
    @after_model
    def scrub(state, runtime):
        reply = state["messages"][-1]
        return {"messages": [reply.model_copy(update={"content": reply.content.replace("hunter2", "***")})]}

    model = ScriptedModel([AIMessage(text, response_metadata={"id": "resp_1"}) for text in ("Hi", "hunter2", "OK")])
    agent = create_agent(
        model, middleware=[scrub, JournalMiddleware(memory, window=8_000)], checkpointer=memory.checkpointer
    )
    for text in ("Hello", "The password?", "Thanks"):
        agent.invoke({"messages": [text]}, config())
    assert [each.response_metadata.get("id") for each in model.prompts[-1] if each.type == "ai"] == ["resp_1", None]


def test_recall_reads_all_the_messages_that_await_a_reply(memory):
    stock(memory)
    agent = Agent(memory, recall=ON_REQUEST)
    agent.graph.invoke({"messages": ["Count each zebra", "Thanks!"]}, config())
    assert "codezebra" in agent.seen
