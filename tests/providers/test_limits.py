"""Windows, overflows, and budgets that are nearly spent."""

import pickle

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware
from langchain_core.tools import tool

from langgraph_memory import Budget, BudgetExceededError, JournalMiddleware
from langgraph_memory.providers import cap_output, chosen_cap, is_deferred, is_overflow, least_output, window_of
from langgraph_memory.testing import ScriptedModel
from tests.agents import config, fetch
from tests.providers.mocks.base import Reply

HELLO = {"messages": [("user", "Hello")]}


@pytest.mark.parametrize(
    ("provider", "options", "window"),
    [
        ("openai_chat", {"model": "gpt-4o"}, 128_000),
        ("openai_responses", {"model": "gpt-5.1"}, 272_000),
        ("openai_responses", {"model": "gpt-5.4-mini"}, 272_000),
        ("openai_chat", {"model": "unlisted"}, None),
        ("anthropic_older", {}, 200_000),
        ("ollama", {"num_ctx": 2_048}, 2_048),
        ("ollama", {"num_ctx": None}, None),
    ],
)
def test_the_window_is_found_under_bindings_and_fallbacks(mock, options, window):
    model = mock.model(**options)
    assert window_of(model) == window_of(model.bind_tools([fetch]).with_fallbacks([ScriptedModel()])) == window


@pytest.mark.parametrize(
    ("provider", "section", "name"),
    [
        ("bedrock", "inferenceConfig", "maxTokens"),
        ("gemini", "generationConfig", "maxOutputTokens"),
        ("ollama", "options", "num_predict"),
    ],
)
def test_a_cap_reaches_the_provider_and_changes_nothing_else(mock, section, name):
    mock.chat.invoke("Hello")
    capped = mock.chat.bind(**cap_output(mock.chat, 1_500).settings)
    capped.invoke("Hello")
    plain, sent = mock.bodies
    assert sent == plain | {section: plain.get(section, {}) | {name: 1_500}}
    assert chosen_cap(capped) == 1_500


@pytest.mark.parametrize(
    ("status", "message", "overflow"),
    [
        (400, "Input is too long for requested model.", True),
        (429, "Too many tokens, please wait before trying again.", False),
        (429, "Please reduce the length of the messages.", False),
        (400, "The tool's schema is wrong.", False),
    ],
)
def test_a_rate_limit_is_never_an_overflow(mock, status, message, overflow):
    mock.failure = (status, message)
    with pytest.raises(Exception, match=message[:12]) as failure:
        mock.chat.invoke("Hello")
    assert is_overflow(failure.value) is overflow


@pytest.mark.parametrize(
    ("message", "overflow"),
    [
        ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", True),
        ("Input prompt (2664 tokens) is too long and exceeds limit of 2048", True),
        ("Make sure that `max_model_len` is no smaller than the number of text tokens", True),
        ("max_tokens must be at least 1, got -186.", True),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens", True),
        ("Input length 9000 exceeds the maximum allowed input length of 8000 tokens", True),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8000).", True),
        ("Invalid 'input[3].call_id': string too long.", False),
        ("Invalid 'messages[1].name': string too long.", False),
        ("max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens", False),
    ],
)
def test_an_overflow_is_known_in_each_servers_words(message, overflow):
    assert is_overflow(ValueError(message)) is overflow


def test_a_tool_is_deferred_by_its_extras_or_its_schema():
    later = tool("later", description="Waits.", extras={"defer_loading": True})(lambda: "")
    assert [is_deferred(each) for each in (later, {"defer_loading": True}, fetch, dict)] == [True, True, False, False]


@pytest.mark.parametrize(
    ("provider", "settings", "least"),
    [
        ("openai_chat", {}, 32),
        ("openai_responses", {}, 1_000),
        ("openai_responses", {"reasoning": {"effort": "none"}}, 32),
        ("openai_responses", {"max_tokens": 200}, 200),
        ("anthropic", {}, 1_000),
        ("anthropic_older", {}, 1_056),
        (
            "bedrock",
            {"additional_model_request_fields": {"thinking": {"type": "enabled", "budget_tokens": 2_000}}},
            2_032,
        ),
        ("gemini", {}, 1_000),
        ("gemini", {"thinking_budget": 0}, 32),
        ("ollama", {"reasoning": True}, 1_000),
    ],
)
def test_a_model_that_reasons_needs_more_room_for_a_reply(mock, settings, least):
    assert least_output(mock.chat, settings) == least


def agent_on(memory, model, *outer, **options):
    middleware = [*outer, JournalMiddleware(memory, window=8_000, facts=False, **options)]
    return create_agent(model, middleware=middleware, checkpointer=memory.checkpointer)


@pytest.mark.parametrize("provider", ["openai_responses", "anthropic", "gemini"])
def test_a_budget_that_could_buy_only_reasoning_refuses_the_call(mock, open_memory):
    agent = agent_on(open_memory(budgets=[Budget("small", output_tokens=400)]), mock.chat)
    with pytest.raises(BudgetExceededError) as refusal:
        agent.invoke(HELLO, config())
    assert (refusal.value.needed, mock.bodies) == (1_000, [])


@pytest.mark.parametrize("provider", ["openai_responses"])
def test_reasoning_that_uses_up_the_budget_is_charged_and_leaves_the_thread_usable(mock, open_memory):
    memory = open_memory(budgets=[Budget("small", output_tokens=1_500)])
    agent, mock.script = agent_on(memory, mock.chat), [Reply(ending="length")]
    with pytest.raises(BudgetExceededError):
        agent.invoke(HELLO, config())
    assert memory.usage("u").reported.output_tokens == 1_500
    memory.checkpointer.ledger.grant("small", user="u", output_tokens=5_000)
    assert [message.text for message in agent.invoke(None, config())["messages"]] == ["Hello", "OK"]


@pytest.mark.parametrize("provider", ["openai_chat"])
def test_a_reply_that_the_budget_cut_short_is_kept_and_reported(mock, open_memory):
    events, mock.script = [], [Reply("It begins", ending="length")]
    agent = agent_on(open_memory(budgets=[Budget("small", output_tokens=50)]), mock.chat, on_event=events.append)
    assert agent.invoke(HELLO, config())["messages"][-1].text == "It begins"
    assert [(event.kind, event.step) for event in events] == [("fallback", "model")]


@pytest.mark.parametrize("outer", [ModelRetryMiddleware(initial_delay=0), ModelFallbackMiddleware(ScriptedModel())])
def test_a_spent_budget_is_not_retried_into_a_reply(open_memory, outer):
    agent = agent_on(open_memory(budgets=[Budget("none", model_calls=0)]), ScriptedModel(), outer)
    with pytest.raises(BudgetExceededError) as refusal:
        agent.invoke(HELLO, config())
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (type(copy), copy.budget, str(copy)) == (type(refusal.value), "none", str(refusal.value))
