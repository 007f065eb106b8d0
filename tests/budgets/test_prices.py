"""Usage by model, its cost, and budgets in dollars."""

import pytest
from genai_prices import Usage
from genai_prices.data import providers
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.types import Command

from langgraph_memory import BudgetExceededError, InvalidInputError, ProviderError
from langgraph_memory.budgets import Accounts, Budget, Cost, Ledger, Meter, Model, SideModel, ask_for_more, reported
from langgraph_memory.budgets.prices import quote
from langgraph_memory.testing import ScriptedModel
from tests.budgets.test_metering import ANN, CONFIG, HI, REPLY, chat

MINI = "openai", "gpt-4o-mini"  # A million tokens cost $0.15 in, $0.075 from the cache, and $0.60 out.
CALL = Cost(1_000, 1_000, model_calls=1)


@pytest.fixture
def accounts(db):
    return Accounts(db)


@pytest.fixture
def ledger(accounts):
    return Ledger(accounts)


def report(read, written, of_input=None, of_output=None):
    details = {"input_token_details": of_input or {}, "output_token_details": of_output or {}}
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written, **details}
    return reported(AIMessage("", usage_metadata=usage))


def test_usage_is_kept_by_model_and_says_what_has_no_price(accounts, ledger):
    mini = Model.of(ChatOpenAI(model="gpt-4o", api_key="none").bind(model="gpt-4o-mini"))
    charge = accounts.reserve(ANN, "agent", CALL, model=mini)
    assert ledger.usage("ann").unsettled.usd == 0.00075
    charge.report(report(2_000, 500, {"cache_read": 1_000}, {"reasoning": 300}))
    accounts.reserve(ANN, "summary", CALL, model=Model.named("ollama", "llama3"))
    accounts.charge(ANN, "embedding", Cost(embedding_calls=1))

    for usage in (ledger.usage(), ledger.usage("ann"), ledger.usage(thread="t")):
        assert list(usage.by_model) == ["ollama:llama3", "openai:gpt-4o-mini"]
        used = usage.by_model["openai:gpt-4o-mini"].used
        assert (used.tokens, used.cached_tokens, used.reasoning_tokens, used.usd) == (2_500, 1_000, 300, 0.000525)
        assert (usage.used.model_calls, usage.used.unpriced_calls, usage.used.usd) == (2, 1, 0.000525)
    assert usage.to_dict()["by_model"]["ollama:llama3"]["used"]["unpriced_calls"] == 1
    assert "0.000525" in usage._repr_html_()


@pytest.mark.parametrize(
    ("read", "details", "usd"),
    [
        (1_000, {"cache_creation": 1_000}, 0.00375),
        (1_000, {"cache_creation": 0, "ephemeral_5m_input_tokens": 600, "ephemeral_1h_input_tokens": 400}, 0.00465),
        (1_000, {"cache_read": 5_000, "cache_creation": 5_000}, 0.0003),
        (300_000, {}, 1.8),
    ],
)
def test_cache_writes_and_long_prompts_have_their_own_prices(accounts, ledger, read, details, usd):
    model = Model.of(ChatAnthropic(model="claude-sonnet-4-5", api_key="none"))
    accounts.reserve(ANN, "agent", CALL, model=model).report(report(read, 0, details))
    assert ledger.usage().used.usd == usd


@pytest.mark.parametrize("read", [1_000, 300_000])
def test_each_listed_model_costs_what_the_library_says(read):
    cost = Cost(read, 70, 1, cached_tokens=300, cache_write_tokens=200, cache_write_1h_tokens=50)
    usage = Usage(
        input_tokens=read, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200, cache_write_1h_tokens=50
    )
    for provider in providers:
        for listed in provider.models:
            expected = float(listed.calc_price(usage, provider).total_price)
            assert quote(Model("m", listed), None, cost).on(cost).usd == pytest.approx(expected, abs=3e-9), listed.id


def test_dollars_cap_the_output_then_refuse_until_more_are_granted(accounts, ledger):
    ledger.set(Budget("b", period="month", usd=0.00045))
    charge = accounts.reserve(ANN, "agent", CALL, model=Model.named(*MINI))
    assert (charge.max_output, charge.reserved.usd) == (500, 0.00045)
    with pytest.raises(BudgetExceededError) as caught:
        accounts.reserve(ANN, "agent", CALL, model=Model.named(*MINI), least_output=100)
    assert (caught.value.measure, caught.value.used, caught.value.needed) == ("usd", 0.00045, 0.00021)
    assert caught.value.resets_at.day == 1
    accounts.charge(ANN, "embedding", Cost(embedding_calls=1))

    ledger.grant("b", user="ann", usd=0.00021)
    assert accounts.reserve(ANN, "agent", CALL, model=Model.named(*MINI), least_output=100).max_output == 100
    assert [(each.limit, each.left) for each in ledger.usage("ann").budgets] == [(0.00066, 0)]


def test_a_model_with_no_price_is_refused_under_dollars_until_it_is_given_one(db, accounts, ledger, caplog):
    ledger.set(Budget("b", usd=1))
    model = ScriptedModel([REPLY])
    calls = (
        lambda: chat(model, ledger.meter).invoke(HI, CONFIG),
        lambda: SideModel(accounts, model).ask(["Hi"], payer=ANN, purpose="summary"),
    )
    for call in calls:
        with pytest.raises(ProviderError, match=r"set_price\('scriptedmodel'") as caught:
            call()
        assert caught.value.code == "unknown_price"
    assert not (model.prompts or caplog.records or ledger.usage().used.model_calls)

    Ledger(Accounts(db)).set_price("scriptedmodel", input=1_000, output=10_000)
    for call in calls:
        call()
    assert ledger.usage("ann").by_model["scriptedmodel"].used.usd == 0.074


def test_a_given_price_replaces_the_listed_one_and_a_free_model_is_not_capped(accounts, ledger):
    ledger.set(Budget("b", usd=0))
    ledger.set_price("openai:gpt-4o-mini", input=0, output=0)
    assert accounts.reserve(ANN, "agent", CALL, model=Model.named(*MINI)).max_output is None
    assert (ledger.usage().used.usd, ledger.usage().used.unpriced_calls) == (0, 0)


@pytest.mark.parametrize("answer", [True, {"usd": 0.5}])
def test_a_run_asks_for_dollars(accounts, ledger, answer):
    ledger.set(Budget("b", usd=0))
    ledger.set_price("scriptedmodel", input=0, output=10)
    graph = chat(ScriptedModel([REPLY]), Meter(accounts, ask=ask_for_more))
    (asked,) = graph.invoke(HI, CONFIG)["__interrupt__"]
    assert asked.value["offer"] == {"usd": 0.01025}
    assert graph.invoke(Command(resume=answer), CONFIG)["messages"][-1].text == "Hello there"
    assert ledger.usage("ann").budgets[0].limit == (0.01025 if answer is True else 0.5)


def test_bad_amounts_of_money_are_refused(ledger):
    ledger.set(Budget("b", usd=1))
    for bad in (-1, float("nan"), float("inf"), 2e6, "5", True):
        with pytest.raises(InvalidInputError, match="usd must be"):
            Budget("b", usd=bad)
        with pytest.raises(InvalidInputError, match="usd must be"):
            ledger.grant("b", user="ann", usd=bad)
        with pytest.raises(InvalidInputError, match="cached must be"):
            ledger.set_price("m", input=1, output=1, cached=bad)
