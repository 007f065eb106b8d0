import threading
import time

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_memory import MemoryNodes
from langgraph_memory.budgets import (
    Accounts,
    Budget,
    Cost,
    Ledger,
    Meter,
    Payer,
    SideModel,
    already_charged,
    ask_for_more,
    estimate,
    reported,
)
from langgraph_memory.db import Database, threads
from langgraph_memory.errors import BudgetExceededError, InvalidInputError, ProviderError
from langgraph_memory.testing import ScriptedModel

REPLY = AIMessage("Hello there", usage_metadata={"input_tokens": 7, "output_tokens": 3, "total_tokens": 10})
HI = {"messages": [("user", "Hi")]}
CONFIG = {"configurable": {"thread_id": "t", "user_id": "ann"}}
ANN = Payer("ann", "t")


@pytest.fixture
def ledger(folder):
    db = Database(folder)
    yield Ledger(Accounts(db))
    db.close()


def graph_of(node, *callbacks):
    builder = StateGraph(MessagesState).add_node("model", node).add_edge(START, "model")
    return builder.compile(checkpointer=InMemorySaver()).with_config(callbacks=list(callbacks))


def chat(model, *callbacks):
    return graph_of(lambda state: {"messages": [model.invoke(state["messages"])]}, *callbacks)


def test_a_limit_of_two_calls_allows_two_however_often_the_thread_is_rewound(db):
    ledger, model = Ledger(Accounts(db, [Budget("b", per="thread", model_calls=2)])), ScriptedModel([REPLY])
    graph = chat(model, ledger.meter)
    graph.invoke(HI, CONFIG)
    before = next(state.config for state in graph.get_state_history(CONFIG) if state.next == ("model",))
    graph.invoke(None, before)
    for _ in range(2):
        with pytest.raises(BudgetExceededError):
            graph.invoke(None, before)
    assert len(model.prompts) == 2
    ledger.grant("b", thread="t", model_calls=1)
    assert graph.invoke(None, CONFIG)["messages"][-1].text == "Hello there"


@pytest.mark.parametrize("mode", ["values", "messages"])
async def test_async_calls_are_metered_off_the_event_loop(ledger, mode):
    ledger.set(Budget("b", model_calls=1))
    model, seen = ScriptedModel([REPLY]), []

    async def node(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = graph_of(node, Meter(ledger._accounts, lambda: seen.append(threading.current_thread()) or ANN))
    assert [chunk async for chunk in graph.astream(HI, CONFIG, stream_mode=mode)]
    with pytest.raises(BudgetExceededError):
        [chunk async for chunk in graph.astream(HI, CONFIG, stream_mode=mode)]
    assert (len(model.prompts), ledger.usage("ann").reported) == (1, Cost(7, 3, 1, 0, 2))
    assert threading.current_thread() not in seen


async def test_two_meters_charge_once_and_pass_over_what_is_already_charged(ledger):
    model = ScriptedModel([REPLY])

    async def node(state):
        with already_charged():
            await model.ainvoke("paid for")
        return {"messages": [chunk async for chunk in model.astream("new")][-1:]}

    await graph_of(node, ledger.meter, Meter(ledger._accounts)).ainvoke(HI, CONFIG)
    assert ledger.usage("ann").used == ledger.usage(thread="t").reported == Cost(7, 3, 1, 0, 3)


def test_a_run_that_names_no_user_is_charged_to_the_threads_owner(ledger):
    ledger._accounts.db.write(lambda tx: threads.admit(tx, threads.acquire(tx, "7"), "ann"))
    chat(ScriptedModel(), ledger.meter).invoke(HI, {"configurable": {"thread_id": 7}})
    assert ledger.usage("ann").unsettled.model_calls == ledger.usage(thread=7).used.model_calls == 1


def test_failed_batched_and_text_calls_are_each_charged(ledger):
    config = {"callbacks": [ledger.meter], "metadata": {"user_id": "ann"}}
    with pytest.raises(TimeoutError):
        ScriptedModel([TimeoutError()]).invoke("Hi", config, max_tokens=50)
    assert ledger.usage("ann").unsettled.output_tokens == 50
    ScriptedModel([REPLY]).batch(["a", "b"], config)
    FakeListLLM(responses=["x"]).invoke("Hi", config)
    usage = ledger.usage("ann")
    assert (usage.reported.model_calls, usage.unsettled.model_calls) == (2, 2)


@pytest.mark.parametrize("timeout", [None, 10])
def test_a_side_call_is_traced_but_not_streamed_or_charged_twice(ledger, timeout):
    class Tracer(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, name, parent_run_id, **kwargs):
            traced.append((name, parent_run_id is not None))

    traced, side, main = [], SideModel(ledger._accounts, ScriptedModel(["side"])), ScriptedModel([REPLY])

    def node(state):
        assert side.call(state["messages"], payer=ANN, purpose="summary", timeout=timeout).text == "side"
        return {"messages": [main.invoke(state["messages"])]}

    streamed = graph_of(node, ledger.meter, Tracer()).stream(HI, CONFIG, stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in streamed) == "Hello there"
    calls = {purpose: spent.used.model_calls for purpose, spent in ledger.usage("ann").by_purpose.items()}
    assert calls == {"agent": 1, "summary": 1}
    assert traced[0] == ("memory_summary", True)


def test_a_failed_side_call_stays_charged_and_does_not_quote_the_provider(ledger):
    ledger.set(Budget("b", covers="memory", model_calls=1))
    model = ScriptedModel([RuntimeError("my secret")])
    with pytest.raises(ProviderError, match=r"review call failed \(RuntimeError\)") as failed:
        SideModel(ledger._accounts, model).call([("user", "Hi")], payer=ANN, purpose="review")
    assert "secret" not in str(failed.value)
    with pytest.raises(BudgetExceededError):
        SideModel(ledger._accounts, model).call([("user", "Hi")], payer=ANN, purpose="review")
    assert len(model.prompts) == 1


def test_a_side_call_times_out_and_is_settled_if_it_returns_later(ledger):
    release = threading.Event()
    side = SideModel(ledger._accounts, ScriptedModel(lambda messages: release.wait(10) and REPLY))
    with pytest.raises(ProviderError) as failed:
        side.call([("user", "Hi")], payer=ANN, purpose="summary", max_output=40, timeout=0.01)
    assert (failed.value.code, ledger.usage().unsettled.output_tokens) == ("model_timeout", 40)
    release.set()
    deadline = time.monotonic() + 10
    while ledger.usage().unsettled.model_calls and time.monotonic() < deadline:
        time.sleep(0.01)
    assert ledger.usage().used.tokens == 10


def test_a_side_model_named_wrongly_fails_on_first_use_and_costs_nothing(ledger):
    side = SideModel(ledger._accounts, "nobody:nothing")
    with pytest.raises(ProviderError, match="nobody:nothing") as failed:
        side.call([("user", "Hi")], payer=ANN, purpose="summary")
    assert (failed.value.code, ledger.usage().used) == ("model_unavailable", Cost())
    assert SideModel(ledger._accounts, ScriptedModel()).window is None
    assert SideModel(ledger._accounts, ScriptedModel(profile={"max_input_tokens": 9})).window == 9


def test_estimates_count_tools_and_reports_count_hidden_reasoning():
    @tool
    def look_up(order: str) -> str:
        """Find an order."""

    bare, armed = estimate([HumanMessage("Hi")]), estimate([HumanMessage("Hi")], tools=[look_up])
    assert armed.input_tokens > bare.input_tokens + 20

    def with_usage(*counts):
        names = ("input_tokens", "output_tokens", "total_tokens")
        return reported(AIMessage("", usage_metadata=dict(zip(names, counts, strict=True))))

    assert with_usage(5, 1, 30) == Cost(5, 25, 1, reasoning_tokens=24)
    assert with_usage(0, 0, 0) is with_usage(-5, 1, 0) is reported(AIMessage("")) is None


def asking(ledger, calls=1):
    def node(state):
        while True:
            try:
                ledger._accounts.reserve(ANN, "agent", Cost(model_calls=calls))
                return {"messages": [REPLY]}
            except BudgetExceededError as error:
                ask_for_more(ledger._accounts, error, ANN)

    return graph_of(node)


def limits(ledger):
    return {each.budget: each.limit for each in ledger.usage("ann", "t").budgets}


def test_each_answer_is_granted_once_though_the_node_starts_again(db):
    ledger = Ledger(Accounts(db, [Budget("a", model_calls=0), Budget("b", per="thread", model_calls=2)]))
    graph = asking(ledger, calls=3)
    asked, command = [], HI
    for answer in [{"model_calls": 1}] * 3 + [True]:
        (question,) = graph.invoke(command, CONFIG)["__interrupt__"]
        asked.append((question.value["budget"], question.value["limit"]))
        command = Command(resume=answer)
    assert graph.invoke(command, CONFIG)["messages"][-1].text == "Hello there"
    assert asked == [("a", 0), ("a", 1), ("a", 2), ("b", 2)]
    assert limits(ledger) == {"a": 3, "b": 4}
    assert "__interrupt__" in graph.invoke(HI, CONFIG)


@pytest.mark.parametrize(
    ("answer", "error"), [(False, BudgetExceededError), ("sure", InvalidInputError), ({"tokens": 1}, InvalidInputError)]
)
def test_a_no_or_a_bad_answer_raises_and_the_thread_can_still_be_answered(ledger, answer, error):
    ledger.set(Budget("b", model_calls=0))
    graph = asking(ledger)
    graph.invoke(HI, CONFIG)
    with pytest.raises(error):
        graph.invoke(Command(resume=answer), CONFIG)
    assert limits(ledger) == {"b": 0}
    assert graph.invoke(Command(resume=True), CONFIG)["messages"][-1].text == "Hello there"
    assert limits(ledger) == {"b": 1}


def test_a_yes_is_granted_to_the_budget_that_asked(ledger):
    ledger.set(Budget("mine", model_calls=0))
    graph = asking(ledger)
    graph.invoke(HI, CONFIG)
    ledger.set(Budget("company", per="all", model_calls=0))
    (question,) = graph.invoke(Command(resume=True), CONFIG)["__interrupt__"]
    assert (question.value["budget"], limits(ledger)) == ("company", {"company": 0, "mine": 1})


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_hand_wired_graph_can_ask_and_a_refusal_is_not_logged_as_a_fault(open_memory, caplog, is_async):
    memory = open_memory(budgets=[Budget("b", model_calls=0)])
    model = ScriptedModel([REPLY])

    async def node(state):
        return {"messages": [await model.ainvoke("Hi") if is_async else model.invoke("Hi")]}

    graph = graph_of(node, MemoryNodes(memory, on_budget="ask").meter)
    assert (await graph.ainvoke(HI, CONFIG))["__interrupt__"][0].value["budget"] == "b"
    with pytest.raises(BudgetExceededError):
        await graph.ainvoke(Command(resume=False), CONFIG)
    assert not model.prompts
    assert (await graph.ainvoke(Command(resume=True), CONFIG))["messages"][-1].text == "Hello there"
    assert memory.usage("ann").used.model_calls == 1 and not caplog.records
