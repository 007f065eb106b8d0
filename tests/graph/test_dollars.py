"""The agent's own calls under a budget in dollars."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_openai import ChatOpenAI

from langgraph_memory import Budget, BudgetExceededError, JournalMiddleware, ProviderError
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, config, side_model
from tests.mock_openai import MockOpenAI

HI = {"messages": [("user", "Hi")]}


def test_the_agents_calls_are_priced_capped_and_refused(memory, monkeypatch):
    ledger = memory.checkpointer.ledger
    ledger.set(Budget("b", usd=0.001))
    with MockOpenAI(lambda sent: "Hello") as mock:
        for name, value in {**mock.environment, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), middleware=[JournalMiddleware(memory)])
        agent.invoke(HI, config("t", "ana"))
        assert 0 < memory.usage("ana").by_model["openai:gpt-4o-mini"].reported.usd < 0.001
        ledger.set(Budget("b", usd=0.00001))
        with pytest.raises(BudgetExceededError, match=r"of 0\.00001 usd"):
            agent.invoke(HI, config("t", "ana"))
    (request,) = mock.requests
    assert 1_000 < request["max_completion_tokens"] < 0.001 / 0.6e-6


def test_an_unknown_price_is_raised_and_not_retried(memory):
    memory.checkpointer.ledger.set(Budget("b", usd=1))
    middleware = [ModelRetryMiddleware(initial_delay=0), JournalMiddleware(memory, window=8_000)]
    with pytest.raises(ProviderError, match="no price is known for the model 'scriptedmodel'"):
        create_agent(ScriptedModel(), middleware=middleware).invoke(HI, config("t", "ana"))


def test_a_side_model_with_no_price_costs_no_reply(open_memory):
    side = side_model()
    memory = open_memory(model=side, budgets=[Budget("b", covers="memory", usd=1)])
    Agent(memory, window=4_000).chat(8)
    assert memory.status("t").compactions and not side.prompts
    assert memory.usage().by_purpose["agent"].used.unpriced_calls == 8
