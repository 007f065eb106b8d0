"""What the prompt knows of time: today, when things were said, when they happen, and what has passed."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from langchain.agents import create_agent

from langgraph_memory import AgentMemory, ExtractionPolicy, InvalidInputError, JournalMiddleware
from langgraph_memory.evaluation import recall, replay
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import Agent, config

ZONE = "America/Los_Angeles"
MONDAY_EVENING = datetime(2025, 3, 3, 19, 30, tzinfo=ZoneInfo(ZONE))  # Tuesday in UTC
REQUESTS = ["Explain tides.", "Draft a toast.", "Fix this query.", "Name a comet.", "Plan a picnic.", "Define entropy."]


class Clock:
    def __init__(self):
        self.now = MONDAY_EVENING

    def __call__(self):
        return self.now.astimezone(UTC)

    def advance(self, **amount):
        self.now += timedelta(**amount)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memory(location, clock):
    with AgentMemory(location, embeddings=HashEmbeddings(), clock=clock) as opened:
        yield opened


@pytest.fixture
def agent(memory):
    return Agent(memory, timezone=ZONE)


def ask(agent, text, thread=None):
    """Send a message, by default in a new thread, and return it with what memory added."""
    agent.say(text, to=config(thread or f"thread-{len(agent.prompts)}"))
    return agent.prompts[-1][-1].text


def test_a_line_has_the_users_own_date_and_the_day_that_its_words_mean(agent, clock):
    ask(agent, "My driving test is tomorrow.")
    shown = ask(agent, "When is my driving test?")
    assert "Today is Monday, 2025-03-03." in shown
    assert "[2025-03-03 Mon] user: My driving test is tomorrow. [tomorrow: 2025-03-04 Tue]" in shown
    clock.advance(days=2)
    assert "[tomorrow: 2025-03-04 Tue, now past]" in ask(agent, "When is my driving test?")


def test_a_prompt_with_no_dated_line_has_no_date(agent):
    assert ask(agent, "Name a river.") == "Name a river."


def test_a_thread_that_runs_over_midnight_only_grows(memory, clock, kind):
    memory.facts("u").add("Prefers metric units", pinned=True)
    agent = Agent(memory, kind, timezone=ZONE)
    for hours in (0, 1, 5, 1):
        clock.advance(hours=hours)
        ask(agent, f"Name {hours} rivers.", "t")
    texts = [[message.text for message in prompt] for prompt in agent.prompts]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(texts))
    days = [line for text in texts[-1] for line in text.splitlines() if line.startswith("Today is")]
    assert days == ["Today is Monday, 2025-03-03.", "Today is Tuesday, 2025-03-04."]


def test_a_turn_that_ends_after_midnight_is_of_the_day_on_which_it_began(memory, clock):
    def reply_slowly(messages):
        clock.advance(hours=6)
        return "Good luck."

    middleware = JournalMiddleware(memory, window=32_000, timezone=ZONE)
    graph = create_agent(ScriptedModel(reply_slowly), middleware=[middleware], checkpointer=memory.checkpointer)
    graph.invoke({"messages": [("user", "My driving test is tomorrow.")]}, config())
    assert "[tomorrow: 2025-03-04 Tue]" in ask(Agent(memory, timezone=ZONE), "When is my driving test?")


def test_the_zone_comes_from_the_config_and_an_unknown_one_is_refused(memory):
    memory.facts("u").add("Prefers metric units", pinned=True)
    agent = Agent(memory)
    agent.say("Hello", to={"configurable": {"thread_id": "a", "user_id": "u", "timezone": ZONE}})
    assert "Today is Monday" in agent.prompts[-1][-1].text
    assert "Today is Tuesday" in ask(agent, "Hello")
    with pytest.raises(InvalidInputError, match="IANA"):
        agent.say("Hello", to={"configurable": {"thread_id": "b", "user_id": "u", "timezone": "Mars/Olympus"}})
    with pytest.raises(InvalidInputError, match="IANA"):
        Agent(memory, timezone="../etc")


def test_a_clock_must_give_a_zone(folder):
    with AgentMemory(folder, embeddings=HashEmbeddings(), clock=datetime.now) as memory:
        facts = memory.facts("u")
        with pytest.raises(InvalidInputError, match="clock"):
            facts.add("Likes tea")


def test_yesterday_is_the_users_own_across_clock_changes_and_the_years_end(folder, clock):
    chance = random.Random(7)
    edges = [datetime(2025, *day, tzinfo=UTC) for day in ((3, 9), (3, 30), (4, 6), (10, 5), (11, 2), (12, 31))]
    zones = [ZONE, "Pacific/Kiritimati", "Pacific/Pago_Pago", "Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu"]
    with AgentMemory(folder, embeddings=HashEmbeddings(), clock=clock) as memory:
        for number, (edge, zone) in enumerate((edge, zone) for edge in edges for zone in zones):
            facts = memory.facts(f"u{number}")
            clock.now = edge + timedelta(minutes=chance.randrange(48 * 60))
            moments = [clock.now - timedelta(minutes=chance.randrange(72 * 60)) for _ in range(6)]
            said = {text: moment.astimezone(ZoneInfo(zone)) for text, moment in zip(REQUESTS, moments, strict=True)}
            for text, moment in said.items():
                facts.remember(text, said_at=moment)
            agent = Agent(memory, timezone=zone, capture=False)
            agent.say("What did I tell you yesterday?", to=config(f"t{number}", f"u{number}"))
            yesterday = clock.now.astimezone(ZoneInfo(zone)).date() - timedelta(days=1)
            expected = {f"- [{yesterday:%Y-%m-%d %a}] user: {text}" for text in said if said[text].date() == yesterday}
            block = agent.prompts[-1][-1].text.partition("<memory_facts>")[2]
            assert not expected or {line for line in block.splitlines() if line.startswith("- ")} == expected


def test_a_limit_leaves_the_profile_when_it_is_over_and_what_is_lasting_stays(agent, clock):
    ask(agent, "I'm vegetarian until Sunday.")
    ask(agent, "I was diagnosed with asthma today.")
    ask(agent, "I live with my aunt this week.")
    ask(agent, "I'm allergic to shellfish and I'm away until Friday.")
    assert "vegetarian" in ask(agent, "Name a river.")
    clock.advance(days=90)
    shown = ask(agent, "Name a river.")
    assert "asthma" in shown
    assert "shellfish" in shown
    assert "vegetarian" not in shown
    assert "aunt" not in shown
    assert "until Sunday: 2025-03-09 Sun, now past" in ask(agent, "When was I vegetarian?")


@pytest.mark.parametrize("plan", ["My report is due on Friday.", "My report is due this week."])
def test_a_plan_is_in_the_profile_until_its_day_is_over(agent, clock, plan):
    for text in (plan, "My recital is on April 2.", "I ran 5k today.", "Will it rain tomorrow?"):
        ask(agent, text)
    shown = ask(agent, "Name a river.")
    assert [word for word in ("report", "recital", "5k", "rain") if word in shown] == ["report"]
    clock.advance(days=7)
    assert "report" not in ask(agent, "Name a comet.")
    clock.advance(days=20)
    assert "recital" in ask(agent, "Name a tree.")


def test_a_plan_that_was_called_off_is_not_in_the_profile(agent):
    ask(agent, "I have a dentist appointment on Wednesday.", "t")
    ask(agent, "I cancelled the dentist appointment.", "t")
    assert "Wednesday" not in ask(agent, "Name a river.")


def test_this_weekend_with_a_past_verb_is_the_one_that_has_been(agent):
    ask(agent, "I went kayaking this weekend.")
    assert "[this weekend: 2025-03-01 to 2025-03-02]" in ask(agent, "When did I go kayaking?")


def test_a_greeting_does_not_ask_for_the_days_messages(agent):
    ask(agent, "Explain tides.")
    assert "tides" not in ask(agent, "How are you today?")


def test_a_long_period_is_not_answered_from_its_last_days_alone(memory, agent, clock):
    facts = memory.facts("u")
    facts.remember("I repainted the shed.", said_at="2025-02-02")
    for number in range(90):
        facts.remember(f"I sold lot {number}.", said_at="2025-02-27")
    assert "shed" in ask(agent, "What did I tell you last month?")


def test_a_tool_of_the_applications_remembers_in_the_users_zone(memory):
    def note() -> str:
        """Note the test."""
        memory.current_facts().remember("My driving test is tomorrow.")
        return "Noted."

    agent = Agent(memory, tools=[note], timezone=ZONE, capture=False)
    agent.use("note")
    assert "[tomorrow: 2025-03-04 Tue]" in ask(agent, "When is my driving test?")


def test_a_state_with_a_length_leaves_the_profile_and_shows_no_date(agent, clock):
    ask(agent, "I'm on antibiotics for ten days.")
    ask(agent, "I'm allergic to gluten and get ill for two days.")
    assert "antibiotics for ten days.\n" in ask(agent, "Name a river.")
    clock.advance(days=11)
    shown = ask(agent, "Name a comet.")
    assert "gluten" in shown
    assert "antibiotics" not in shown


def test_what_is_coming_up_is_soonest_first(agent, clock):
    for text in ("My recital is on April 2.", "The plumber comes tomorrow.", "I fly to Oslo on March 20."):
        ask(agent, text)
    clock.advance(days=3)
    shown = ask(agent, "What's coming up?")
    assert shown.index("soonest first") < shown.index("Oslo") < shown.index("recital")
    assert "plumber" not in shown


@pytest.mark.parametrize("earlier", [[], ["Name a river."]])
def test_what_is_coming_up_includes_the_plans_of_the_profile(agent, earlier):
    for text in ("My recital is on April 2.", "The plumber comes tomorrow."):
        ask(agent, text)
    for text in (*earlier, "What's coming up?"):
        shown = ask(agent, text, "t")
    assert shown.index("soonest first") < shown.index("plumber") < shown.index("recital")


def test_a_day_finds_what_was_said_or_happened_then(agent, clock):
    for text in ("I repainted the shed.", "I lost my umbrella.", "I saw a heron on Monday."):
        ask(agent, text)
        clock.advance(days=1)
    told = ask(agent, "What did I tell you on Tuesday?")
    assert [word for word in ("shed", "umbrella", "heron") if word in told] == ["umbrella"]
    happened = ask(agent, "What did I do on Monday?")
    assert [word for word in ("shed", "umbrella", "heron") if word in happened] == ["shed", "heron"]


def test_last_time_is_the_previous_conversation(agent, clock):
    ask(agent, "I repainted the shed.")
    clock.advance(days=1)
    ask(agent, "I lost my umbrella.", "second")
    ask(agent, "The bus was late.", "second")
    clock.advance(days=9)
    shown = ask(agent, "What did we talk about last time?")
    assert [word for word in ("shed", "umbrella", "bus") if word in shown] == ["umbrella", "bus"]


def test_a_message_in_view_gets_its_date_when_a_day_is_asked_for(agent, clock):
    ask(agent, "I repainted the shed.", "t")
    clock.advance(days=1)
    assert "[2025-03-03 Mon] user: I repainted the shed." in ask(agent, "What did I say yesterday?", "t")


def test_the_search_tools_take_a_range(agent, clock):
    for text in ("I bought a kite.", "I bought a canoe.", "I bought a drum."):
        ask(agent, text)
        clock.advance(days=7)
    for tool, more in (("memory_search", {}), ("history_search", {"scope": "threads"})):
        for query in ("bought", None):
            result = agent.use(tool, query=query, when="2025-03-09 to 2025-03-12", **more).text
            assert [word for word in ("kite", "canoe", "drum") if word in result] == ["canoe"]
            assert "2025-03-10 Mon" in result
            assert "Today is Monday, 2025-03-24." in result
        assert "invalid_argument" in agent.use(tool, query="bought", when="whenever", **more).text


def test_a_search_puts_the_time_that_it_names_first(memory, clock):
    facts = memory.facts("u")
    for days, text in enumerate(["I tuned the piano.", "I fed the goat.", "I sold the piano.", "I waxed the skis."], 1):
        facts.remember(text, said_at=clock() - timedelta(days=days))
    assert facts.search("What did I say two days ago?", k=1)[0].fact.text == "I fed the goat."
    assert facts.search("piano yesterday", k=1)[0].fact.text == "I tuned the piano."
    assert facts.search("piano three days ago", k=1)[0].fact.text == "I sold the piano."


def test_a_change_shows_replaced_facts_until_their_heir_is_gone(memory, agent):
    facts = memory.facts("u")
    facts.add("Eats steak daily", topic="diet", valid_from="2021-01-04")
    facts.add("Eats fish only", topic="diet", valid_from="2022-01-03")
    latest = facts.add("Has a vegan diet", topic="diet", valid_from="2024-01-01")
    assert "steak" not in ask(agent, "What is my diet?")
    assert "(no longer true): Eats steak" in ask(agent, "Did I use to eat steak daily?")
    shown = ask(agent, "How has my diet changed?", "t")
    assert "[2021-01-04 Mon] saved (no longer true): Eats steak daily" in shown
    assert shown.index("steak") < shown.index("fish")
    ask(agent, "Thanks.", "t")
    assert "steak" in agent.seen
    facts.delete(latest.id, version=latest.version)
    ask(agent, "How has my diet changed?", "t")
    assert "steak" not in agent.seen


def test_a_corrected_fact_keeps_its_date_and_its_earlier_text_held_until_the_correction(memory, agent, clock):
    facts = memory.facts("u")
    (fact,) = facts.remember("My recitl is tomorrow.", said_at="2024-05-01T22:00:00-04:00")
    facts.update(fact.id, "My recital is tomorrow.", version=fact.version)
    assert "[2024-05-01 Wed] saved: My recital is tomorrow. [tomorrow: 2024-05-02" in ask(agent, "When was my recital?")
    assert [hit.fact.id for hit in facts.search("recitl", as_of="2024-06-01")] == [fact.id]


def test_a_fact_that_was_said_again_is_not_replaced_by_an_older_import(location):
    def extract_and_review(prompt):
        text = prompt[-1].text
        if "Observation Date" in text:
            return json.dumps({"memory": [{"text": "User drives a " + text.split()[-1]}]})
        return json.dumps({"labels": {"f1": {"f2": "supersede" if "Fiat" in text else "duplicate"}}})

    side = ScriptedModel(extract_and_review)
    options = {"model": side, "embeddings": HashEmbeddings(), "extraction": ExtractionPolicy(extractor="compact")}
    with AgentMemory(location, **options) as memory:
        facts = memory.facts("u")
        for car, time in (("Saab", "2019-06-01"), ("Saab", "2023-06-01T23:00:00-07:00"), ("Fiat", "2021-06-01")):
            facts.remember(f"I drive a {car}", said_at=time)
        assert any("Observation Date: 2023-06-01 (Thursday)" in prompt[-1].text for prompt in side.prompts)
        assert [fact.text for fact in facts.list()] == ["User drives a Saab"]
        assert "[2023-06-01 Thu] noted: User drives a Saab" in ask(Agent(memory, capture=False), "Do I drive a Saab?")


def list_found(facts):
    return [hit.fact.text for hit in facts.search("rent")]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2, 1), (1, 0, 2), (2, 0, 1)])
def test_each_scheduled_fact_takes_over_on_its_day(memory, clock, order):
    facts = memory.facts("u")
    rents = [("Rent is 900", "2024-01-01"), ("Rent is 950", "2025-06-01"), ("Rent is 990", "2026-01-01")]
    for text, day in (rents[index] for index in order):
        facts.add(text, topic="rent", valid_from=day)
    for text, _ in rents:
        assert list_found(facts) == [text]
        clock.advance(days=200)
    assert [fact.text for fact in facts.list()] == ["Rent is 990"]
    assert {fact.reason for fact in facts.list(state="disabled")} == {"superseded"}


@pytest.mark.parametrize("how", ["delete", "disable", "revoke"])
def test_calling_off_a_scheduled_fact_leaves_the_current_one(memory, clock, how):
    facts = memory.facts("u")
    facts.add("Rent is 900", topic="rent", valid_from="2024-01-01")
    planned = facts.add("Rent is 950", topic="rent", valid_from="2025-06-01", source="letter")
    if how == "delete":
        facts.delete(planned.id, version=planned.version)
    elif how == "disable":
        facts.set_state(planned.id, "disabled", version=planned.version)
    else:
        facts.revoke("letter")
    clock.advance(days=200)
    assert list_found(facts) == ["Rent is 900"]


def test_replay_and_evaluation_run_at_the_recorded_times():
    told = [{"role": "user", "content": "My recital is tomorrow.", "timestamp": "2022-08-01T21:00:00-07:00"}]
    asked = {"messages": [("user", "When is my recital?"), ("ai", "Soon.")], "timestamp": "2022-08-05T12:00:00Z"}
    chats = [[*told, {"role": "assistant", "content": "Good luck."}], asked]
    shown = replay(chats, user="ana", embeddings=HashEmbeddings()).calls[-1].prompt[-1].text
    assert "Today is Friday, 2022-08-05." in shown
    assert "[2022-08-01 Mon] user: My recital is tomorrow. [tomorrow: 2022-08-02 Tue, now past]" in shown
    history = {"conversations": chats, "questions": {"What did I say on Monday?": "My recital is tomorrow."}}
    assert recall(history, embeddings=HashEmbeddings()).evidence_share == 1
