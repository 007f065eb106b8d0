import json
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_tests.integration_tests import RetrieversIntegrationTests
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_memory import (
    AgentMemoryError,
    Budget,
    BudgetExceededError,
    JournalMiddleware,
    MemoryNodes,
    MemoryRetriever,
    MemoryState,
    RecallPolicy,
)
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, flat, fork_point, prose, repeat_markers, side_model


def texts(facts, **options):
    return [fact.text for fact in facts.list(**options)]


def test_importing_loads_no_heavy_dependency_and_writes_nothing(tmp_path):
    code = "from langgraph_memory import *; import sys; AgentMemory()\n"
    code += "assert {'mem0', 'onnxruntime', 'genai_prices', 'langgraph_memory.display.views'}.isdisjoint(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


def test_what_a_user_said_is_recalled_in_a_new_thread_after_reopening(location, open_memory, kind):
    memory = open_memory()
    Agent(memory, kind).say("I moved to Lisbon", calls(call("fetch", label="Lisbon")), "Lisbon is lovely")
    memory.close()
    agent = Agent(open_memory(), kind)
    agent.say("Any tips for Lisbon?", to=config("t2"))
    assert re.search(r"\n- \[[-\d]{10} \w{3}\] user: I moved to Lisbon\n</memory_", agent.prompts[-1][-1].text)
    assert "Lisbon" not in json.dumps(agent.graph.get_state(config("t2")).values["memory_context"])
    agent.say("Any tips for Lisbon?", to=config("t3", "stranger"))
    assert "moved" not in agent.seen


def test_recall_packs_whole_facts_and_skips_the_irrelevant_and_what_is_in_view(memory):
    memory.facts("u").add_many([f"Zebra fact {n}: {prose(40)}." for n in range(6)] + ["Unrelated trivia"])
    agent = Agent(memory, recall=RecallPolicy(tokens=280, profile=0))
    agent.say("Own words on a zebra")
    agent.say("Zebra?")
    block = agent.prompts[-1][-1].text
    assert (
        block.count("Zebra fact") == block.count(prose(40)) == 3 and "trivia" not in block and "Own words" not in block
    )


def test_a_replay_from_an_old_checkpoint_stores_nothing_twice(memory, kind):
    agent = Agent(memory, kind)
    agent.say(HumanMessage("I like tea", id="m1"))
    epoch = memory.facts("u").epoch
    for state in list(agent.graph.get_state_history(config())):
        agent.graph.invoke(None, state.config)
    (fact,) = memory.facts("u").list(state=None)
    assert (fact.source.id, fact.source.revision, memory.facts("u").epoch) == ("t", "m1", epoch)


def test_a_turn_that_ended_without_a_capture_is_caught_up(memory):
    agent = Agent(memory)
    with pytest.raises(RuntimeError):
        agent.say("I like tea", RuntimeError())
    agent.say("I own a boat")
    assert texts(memory.facts("u")) == ["I like tea", "I own a boat"]


def test_a_failed_capture_is_reported_and_costs_no_reply(open_memory, kind):
    agent = Agent(open_memory(model=ScriptedModel(["not JSON"])), kind)
    assert agent.say("I like tea", "Noted")["messages"][-1].text == "Noted"
    assert agent.count("fallback", "capture")


def test_the_user_comes_from_the_option_the_context_the_config_or_the_thread(memory):
    @dataclass
    class Context:
        user_id: str

    def run(text, configurable, context=None, **options):
        middleware = [JournalMiddleware(memory, window=8_000, **options)]
        agent = create_agent(
            ScriptedModel(), middleware=middleware, checkpointer=memory.checkpointer, context_schema=Context
        )
        agent.invoke({"messages": [text]}, {"configurable": configurable}, context=context)

    run("from context", {"thread_id": "a", "user_id": "no"}, Context("yes"))
    for user in ("ann", "bob"):
        run(
            f"from {user}",
            {"thread_id": "room", "user_id": user},
            user=lambda config: config["configurable"]["thread_id"],
        )
    assert texts(memory.facts("yes")) == ["from context"] and texts(memory.facts("room")) == [
        "from ann",
        "from bob",
    ]
    with pytest.raises(AgentMemoryError, match='"user_id"') as caught:
        run("from nobody", {"thread_id": "b"})
    assert caught.value.code == "missing_user"


@pytest.mark.parametrize("checkpointer", ["ours", InMemorySaver()], ids=["ours", "other"])
def test_a_thread_refuses_another_user_or_project(memory, checkpointer, kind):
    Agent(memory, kind, checkpointer=checkpointer, facts=False).say("Mine")
    for user, project in (("other", "default"), ("u", "other")):
        with pytest.raises(AgentMemoryError, match="belongs to another"):
            Agent(memory, kind, checkpointer=checkpointer, project=project).say("Theirs", to=config(user=user))


def test_a_state_without_our_keys_is_a_clear_error(memory):
    graph = StateGraph(MessagesState).add_node("recall", MemoryNodes(memory).recall).add_edge(START, "recall").compile()
    with pytest.raises(AgentMemoryError, match="Extend MemoryState"):
        graph.invoke({"messages": ["Hi"]}, config())


def test_a_tool_reaches_the_facts_of_its_own_run(memory, kind):
    @tool
    def save() -> str:
        """Save."""
        return memory.current_facts().add("Saved by a tool").id

    agent = Agent(memory, kind, tools=[save], agent="scout", agent_facts=True, capture=False)
    agent.use("save")
    assert "Saved by a tool" in agent.use("memory_search", query="saved").text
    assert texts(memory.facts("u", agent="scout")) == ["Saved by a tool"] and not texts(memory.facts("u"))


def test_outer_middleware_still_shapes_the_request(memory):
    @wrap_model_call
    def outer(request, handler):
        messages = [each.model_copy(update={"content": each.text.replace("1234", "****")}) for each in request.messages]
        return handler(request.override(messages=[*messages, HumanMessage("Reminder")]))

    model = ScriptedModel()
    agent = create_agent(model, middleware=[outer, JournalMiddleware(memory, window=8_000, facts=False)])
    agent.invoke({"messages": ["PIN 1234", AIMessage("OK"), "Again"]}, config())
    assert [message.text for message in model.prompts[0]] == ["PIN ****", "OK", "Again", "Reminder"]
    assert [message.text for message in memory.history("t")] == ["PIN 1234", "OK", "Again", "OK"]


def test_a_limit_of_two_calls_allows_two_however_the_thread_is_rewound(location, open_memory, kind):
    memory = open_memory(budgets=[Budget("two", covers="agent", model_calls=2)])
    agent = Agent(memory, kind)
    agent.say("One")
    start = fork_point(agent.graph, config())
    agent.say("Two", to=start)
    with pytest.raises(BudgetExceededError, match="2 of 2"):
        agent.say("Three", to=start)
    assert len(agent.prompts) == 2
    memory.checkpointer.ledger.grant("two", user="u", model_calls=1)
    assert agent.graph.invoke(None, config())["messages"][-2].text == "Three"


async def test_the_middleware_can_ask_for_more_budget_and_a_meter_charges_nothing_twice(open_memory):
    memory = open_memory(budgets=[Budget("one", covers="agent", model_calls=1)])
    agent = Agent(memory, on_budget="ask", facts=False)
    metered = config() | {"callbacks": [memory.checkpointer.ledger.meter]}
    agent.replies = [
        calls(call("fetch")),
        AIMessage("Done", usage_metadata={"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}),
    ]
    paused = await agent.graph.ainvoke({"messages": ["Go"]}, metered)
    assert paused["__interrupt__"][0].value["budget"] == "one"
    assert (await agent.graph.ainvoke(Command(resume=True), metered))["messages"][-1].text == "Done"
    usage = memory.usage(user="u")
    assert (usage.reserved.model_calls, usage.reported.input_tokens) == (2, 7)


class TestAsking:
    @pytest.fixture
    def asked(self, open_memory, kind):
        memory = open_memory(model=side_model())
        memory.facts("u").add("Lives in Berlin")
        agent = Agent(memory, kind, review="ask")
        (question,) = agent.say("I live in Lisbon")["__interrupt__"]
        return memory.facts("u"), agent, question.value["reviews"][0]

    @pytest.mark.parametrize(("answer", "active"), [(True, "Lisbon"), ("reject", "Berlin"), (False, "Berlin")])
    def test_the_answer_decides(self, asked, answer, active):
        facts, agent, review = asked
        assert (review["fact"]["text"], review["proposal"]) == ("Lives in Lisbon", "supersede")
        assert "__interrupt__" not in agent.graph.invoke(Command(resume=[answer]), config())
        assert texts(facts) == [f"Lives in {active}"] and len(agent.prompts) == 1

    def test_an_answer_to_an_outdated_question_is_not_applied(self, asked):
        facts, agent, _ = asked
        facts.add("Lives in Paris", valid_from="2020-01-01")
        (again,) = agent.graph.invoke(Command(resume=True), config())["__interrupt__"]
        assert len(again.value["reviews"][0]["neighbours"]) == len(texts(facts)) == 2
        agent.graph.invoke(Command(resume=True), config())
        assert texts(facts) == ["Lives in Lisbon"]

    def test_with_no_thread_the_review_stays_pending(self, open_memory):
        memory = open_memory(model=side_model())
        Agent(memory, checkpointer=None, review="ask").say("I live in Lisbon", to={"configurable": {"user_id": "u"}})
        assert texts(memory.facts("u"), state="pending") == ["Lives in Lisbon"]


async def test_the_curation_nodes_review_ask_resolve_link_and_revoke(open_memory):
    memory = open_memory(model=side_model("independent"))
    facts, nodes = memory.facts("u"), MemoryNodes(memory, review="ask")
    old, new = facts.add("Has a dog"), facts.add("Has a cat", state="pending")
    facts.add("Has a fish", source="rumour")
    steps = [(name, getattr(nodes, name)) for name in ("review", "resolve", "link", "revoke")]
    graph = (
        StateGraph(MemoryState).add_sequence(steps).add_edge(START, "review").compile(checkpointer=memory.checkpointer)
    )
    wanted = {
        "link": [{"from_fact": new.id, "to_fact": old.id, "relation": "lives_with"}],
        "revoke": [{"source_id": "rumour"}],
    }
    await graph.ainvoke({"messages": [], "memory_facts": {"default": wanted}}, config())
    result = (await graph.ainvoke(Command(resume=True), config()))["memory_facts"]["default"]
    assert result["resolved"] == [new.id] and len(result["linked"]) == len(result["revoked"]) == 1
    await graph.ainvoke({"memory_facts": {"default": wanted}}, config())
    assert texts(facts) == ["Has a dog", "Has a cat"] and len(facts.links()) == 1


@pytest.mark.parametrize("checkpointer", ["ours", "other"])
class TestRevocation:
    @pytest.fixture
    def agent(self, open_memory, checkpointer, kind):
        self.side = ScriptedModel(repeat_markers)
        self.memory = open_memory(model=self.side)
        self.facts = self.memory.facts("u")
        return Agent(
            self.memory, kind, capture=False, checkpointer=InMemorySaver() if checkpointer == "other" else "ours"
        )

    def test_it_reaches_the_next_prompt_of_a_turn_and_of_a_rewind(self, agent):
        self.facts.add("The zebra code is MARK9X", source="wiki")
        agent.say("Zebra?", calls(call("memory_search", query="zebra")), calls(call("note_add", text="Look it up")))
        assert agent.seen.count("MARK9X") == 2
        self.facts.revoke("wiki")
        agent.prompts.clear()
        for state in list(agent.graph.get_state_history(config())):
            agent.graph.invoke(None, state.config)
        assert agent.prompts and not any("MARK9X" in flat(prompt) for prompt in agent.prompts)

    def test_what_the_agent_wrote_with_the_fact_in_view_is_rebuilt_or_flagged(self, agent):
        self.facts.add("The zebra code is MARK9X", source="wiki")
        agent.say("Zebra MARK1X?", calls(call("memory_search", query="zebra")), calls(call("note_add", text="A guess")))
        agent.say("Zebra!", calls(call("compress_context", summary="It is MARK9X")))
        self.facts.revoke("wiki")
        agent.say("Hi")
        assert "MARK1X" in agent.prompts[-1][0].text and "MARK9X" not in agent.prompts[-1][0].text
        assert "may rest on a withdrawn fact" in agent.seen and not any(
            "MARK9X" in flat(each) for each in self.side.prompts
        )

    def test_other_threads_lose_the_turn_and_its_own_keeps_what_was_said(self, agent):
        said = HumanMessage("My zebra is MARK9X", id="m1")
        agent.say(said, calls(call("note_add", text="Noted NOTE9", sources=["m1"])), "MARK9X it is", to=config("old"))
        assert "MARK9X" in agent.use("history_search", query="zebra", scope="threads").text
        self.facts.revoke("old", "m1")
        agent.use("history_search", query="zebra MARK8X", scope="threads")
        assert "MARK9X" not in agent.seen and "unknown_id" in agent.use("history_read", id="m1").text
        agent.say("Hi", to=config("old"))
        assert "MARK9X" in agent.seen and "NOTE9" not in agent.prompts[-1][-1].text

    def test_a_handoff_does_not_get_round_it(self, agent):
        agent.say(HumanMessage("My zebra is MARK9X", id="m1"), calls(call("note_add", text="MARK9X", sources=["m1"])))
        agent.chat(2)
        new = agent.controls.handoff(agent.graph, config())
        agent.say("Zebra?", to=new)
        assert agent.seen.count("MARK9X") == 3
        self.facts.revoke("t", "m1")
        agent.use("history_search", to=new, query="zebra", scope="handoff")
        assert "MARK9X" not in agent.seen and "MARK0X" in agent.seen


def test_a_copy_does_not_get_round_a_revocation(location, memory):
    agent = Agent(memory)
    with pytest.raises(RuntimeError):
        agent.say("My zebra is MARK9X", RuntimeError())
    memory.checkpointer.copy_thread("t", "copy")
    agent.say("Hello", to=config("copy"))
    memory.facts("u").revoke("t")
    agent.say("Zebra?", to=config("copy"))
    assert "MARK9X" not in agent.seen and texts(memory.facts("u")) == ["Hello", "Zebra?"]


class TestRetriever(RetrieversIntegrationTests):
    @pytest.fixture(autouse=True)
    def _memory(self, memory):
        self.memory = memory
        memory.facts("u").add_many({"text": f"Tea number {n}", "source": "menu"} for n in range(5))

    @property
    def retriever_constructor(self):
        return MemoryRetriever

    @property
    def retriever_constructor_params(self):
        return {"memory": self.memory, "user": "u", "k": 2}

    @property
    def retriever_query_example(self):
        return "tea"

    def test_documents_carry_id_source_score_and_receipt(self, retriever):
        document = retriever.invoke("tea number 3")[0]
        assert self.memory.facts("u").get(document.id).text == document.page_content == "Tea number 3"
        assert document.metadata["source"] == "menu" and document.metadata["score"] > 0
        assert self.memory.facts("u").validate([document.metadata["receipt"]]) == [True]
