"""An agent that another agent's tool starts: its task is not the user's words, and its calls are the user's cost."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool

from langgraph_memory import Budget, BudgetExceededError, JournalMiddleware
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config

TASK = "I always travel first class"


def delegating_to(graph, to=None):
    @tool
    def delegate() -> str:
        """Hand over a task."""
        return graph.invoke({"messages": [TASK]}, to)["messages"][-1].text

    return delegate


@pytest.mark.parametrize("to", [None, config("own")], ids=["same thread", "own thread"])
@pytest.mark.parametrize("outer_has_memory", [True, False])
def test_a_task_is_neither_captured_nor_saved(memory, kind, to, outer_has_memory):
    inner = Agent(memory, kind, checkpointer=None)
    inner.replies = [calls(call("memory_save", text=TASK, quote=TASK))]
    middleware = [JournalMiddleware(memory, window=8_000)] if outer_has_memory else []
    model = ScriptedModel([calls(call("delegate")), "Done"])
    outer = create_agent(model, [delegating_to(inner.graph, to)], middleware=middleware)
    outer.invoke({"messages": ["I keep bees"]}, config())
    assert len(inner.prompts) == 2
    assert [fact.text for fact in memory.facts("u").list()] == (["I keep bees"] if outer_has_memory else [])


@pytest.mark.parametrize("inner_has_memory", [True, False])
@pytest.mark.parametrize("to", [None, config("own")], ids=["same thread", "own thread"])
def test_each_call_of_a_sub_agent_is_charged_once(memory, kind, inner_has_memory, to):
    middleware = [JournalMiddleware(memory, window=8_000)] if inner_has_memory else []
    inner = create_agent(ScriptedModel(), middleware=middleware)
    Agent(memory, kind, tools=[delegating_to(inner, to)]).use("delegate")
    assert memory.usage("u").used.model_calls == 3


async def test_a_deep_agents_sub_agent_stops_at_the_budget(open_memory):
    memory = open_memory(budgets=[Budget("three", model_calls=3)])
    task = calls(call("task", description="Look around", subagent_type="general-purpose"))
    model = ScriptedModel([task, *(calls(call("ls", path="/")) for _ in range(5)), "Done"])
    agent = create_deep_agent(model, middleware=[JournalMiddleware(memory, window=100_000)])
    with pytest.raises(BudgetExceededError):
        await agent.ainvoke({"messages": ["Go"]}, config())
    assert len(model.prompts) == 3


@pytest.mark.parametrize(
    ("argument", "meanwhile", "is_kept"),
    [
        (TASK, f"Your task: {TASK}", False),
        (TASK, "I row on Sundays", True),
        ("Lisbon", "I live in Lisbon", True),
        ("keep bees in my garden", "I said that I keep bees in my garden", True),
    ],
    ids=["its task", "another message", "a short argument", "the user's own words"],
)
def test_a_run_in_a_plain_thread_pool_is_known_by_its_task(memory, kind, argument, meanwhile, is_kept):
    other = Agent(memory, kind)

    @tool
    def delegate(tasks: list[str]) -> str:
        """Hand over tasks."""
        with ThreadPoolExecutor() as pool:
            return pool.submit(other.say, meanwhile, to=config("own")).result()["messages"][-1].text

    Agent(memory, kind, tools=[delegate]).say("I keep bees in my garden", calls(call("delegate", tasks=[argument])))
    assert (meanwhile in [fact.text for fact in memory.facts("u").list()]) == is_kept


@pytest.mark.parametrize("to", [config(), {"configurable": {"user_id": "u"}}], ids=["same thread", "no thread"])
def test_a_task_that_a_tools_code_wrote_is_known_by_its_thread(memory, kind, to):
    inner = Agent(memory, kind, agent="inner", checkpointer=None)

    @tool
    def delegate() -> str:
        """Hand over a task."""
        with ThreadPoolExecutor() as pool:
            return pool.submit(inner.say, TASK, to=to).result()["messages"][-1].text

    outer = Agent(memory, kind, tools=[delegate])
    outer.say("I keep bees", calls(call("delegate")), "Buy a Quillon hive.")
    assert [fact.text for fact in memory.facts("u").list()] == ["I keep bees"]
    assert "Buy a Quillon" in outer.use("history_search", config("new"), query="hive", scope="threads").text
