"""What the inspector's pages show and change, on both databases."""

import json
import re

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from langgraph_memory import Budget, ProviderError
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, side_model

pytestmark = pytest.mark.usefixtures("location")


def test_users_are_searched_and_paged(memory, operator):
    for number in range(30):
        memory.facts(f"user-{number:02}").set_paused(False)
    memory.facts("100%").add("Likes figs", state="pending")
    first = operator.read("/")
    assert "user-22" in first and "user-23" not in first and "100% 1 to review" in first
    assert "user-29" in operator.read("/", after="user-22")
    assert re.findall(r"user-\d+", operator.read("/", q="USER-1")) == [f"user-1{digit}" for digit in range(10)]
    assert "ana" not in operator.read("/", q="%").split()


def test_memories_are_filtered_and_chatter_is_hidden(memory, ana, operator):
    agent = Agent(memory)
    for text in ("I'm allergic to peanuts.", "ok thanks"):
        agent.say(text, to=config("t", "ana"))
    ana.add("Élodie is her sister", valid_from="2020-05-01", state="disabled")
    shown = operator.read("/users/ana")
    assert "peanuts" in shown and "Porto" in shown and "ok thanks" not in shown and "Élodie" not in shown

    def find(**filters):
        listed = operator.read("/users/ana", **filters).partition("Profile")[0]
        return [word for word in ("peanuts", "ok thanks", "Porto", "Élodie") if word in listed]

    assert find(kind="chatter") == find(q="THANKS") == ["ok thanks"]
    assert find(kind="health") == find(source="t") == ["peanuts"]
    assert find(state="disabled") == find(state="all", until="2020-05-01") == find(state="all", q="éLO") == ["Élodie"]
    assert find(state="all", since="2020-05-02") == ["peanuts", "Porto"]


def test_the_profile_and_a_tried_request_are_what_the_model_gets(memory, ana, operator):
    agent = Agent(memory, window=128_000)
    agent.say("I'm allergic to peanuts.", to=config("t1", "ana"))
    agent.say("My landlord Viktor only takes calls before noon.", to=config("t1", "ana"))
    before = [line for line in memory.export("ana") if json.loads(line)["type"] != "usage"][1:]
    tried = operator.submit("/try", user="ana", text="When should I call my landlord?")
    profile = operator.read("/users/ana")
    assert [line for line in memory.export("ana") if json.loads(line)["type"] != "usage"][1:] == before

    agent.say("When should I call my landlord?", to=config("t2", "ana"))
    blocks = [" ".join(block[0].split()) for block in re.finditer(r"(?s)<(memory_\w+)>.*?</\1>", agent.seen)]
    assert "peanuts" in blocks[0] and blocks[0] in profile
    assert "before noon" in " ".join(blocks) and all(block in tried for block in blocks)


def test_a_memory_shows_its_turn_versions_links_and_what_it_replaced(memory, ana, operator):
    Agent(memory).say("I keep bees.", "How many hives?", to=config("t", "ana"))
    (bees,) = ana.list(source="t")
    bees = ana.update(bees.id, "I keep wasps.", version=bees.version)
    old = ana.add("Drives a Fiat", topic="car", valid_from="2020-01-01")
    new = ana.add("Drives a Saab", topic="car")
    ana.link(bees, new, "explains")
    shown = operator.read("/memory", user="ana", id=bees.id)
    assert "User I keep bees. Assistant How many hives?" in shown and "2: update" in shown
    assert "Links Drives a Saab explains" in shown
    assert "It replaced Drives a Fiat" in operator.read("/memory", user="ana", id=new.id)
    assert "Replaced by Drives a Saab" in operator.read("/memory", user="ana", id=old.id)
    ana.delete(new.id, version=ana.get(new.id).version)
    assert "was deleted" in operator.read("/memory", user="ana", id=new.id)


def test_days_are_the_users_own(ana, operator, personal):
    ana.remember("I keep bees.", said_at="2025-03-03T19:30:00-08:00")
    assert "3 Mar 2025" in operator.read("/users/ana", since="2025-03-03", until="2025-03-03")
    assert "3 Mar 2025" in personal.read("/")
    assert "bees. (3 Mar 2025)" in personal.read("/download")


def test_a_bulk_change_applies_to_the_rest_if_one_is_stale(ana, operator):
    first, second = ana.add_many(["Has a cat", "Has a dog"])
    ana.update(first.id, "Has two cats", version=first.version)
    picks = [operator.pick(first), operator.pick(second)]
    assert "1 of 2 could not be changed Has two cats" in operator.submit(
        "/change", 409, user="ana", pick=picks, action="pin"
    )
    assert [fact.text for fact in ana.list() if fact.pinned] == ["Has a dog"]


def test_a_form_that_is_sent_twice_adds_once(ana, operator):
    for _ in range(2):
        operator.submit("/add", user="ana", text="Has a cat\r\n\r\nHas a dog", lines="on", key="k")
    assert [fact.text for fact in ana.list()] == ["Lives in Porto", "Has a cat", "Has a dog"]


def test_a_thread_shows_notes_summaries_compactions_and_pages(memory, operator):
    agent = Agent(memory, window=4_000)
    to = config("long", "ana")
    agent.say("Go on.", calls(call("note_add", text="Book the ferry")), to=to)
    agent.chat(26, words=60, to=to)
    shown = operator.read("/thread", id="long")
    assert "Book the ferry" in shown and "Summary of" in shown and re.search(r"\d+ compactions?", shown)
    assert "7–56 of 56" in shown and "What memory supplied" in shown
    first_reply = memory.history("long")[1].id
    assert "1–50 of 56" in operator.read("/thread", id="long", reply=first_reply)
    assert "long Go on. ana 56" in operator.read("/threads", user="ana")


def test_a_review_that_went_stale_is_not_applied(open_memory, open_operator):
    memory = open_memory(model=side_model("supersede"))
    facts = memory.facts("ana")
    old = facts.add("Lives in Porto")
    (new,) = facts.remember("I live in Oslo", review="ask")
    operator = open_operator(memory)
    assert re.search("New Lives in Oslo .* Already remembered Lives in Porto supersede", operator.read("/review"))
    decision = {"user": "ana", "id": new.id, "review": facts.review(new.id).id, "decision": "proposal"}
    facts.update(old.id, "Lives in Braga", version=old.version)
    assert "nothing was applied" in operator.submit("/review", 409, **decision)
    assert "Nothing waits" in operator.submit("/review", **decision | {"review": facts.review(new.id).id})
    assert [fact.text for fact in facts.list()] == ["Lives in Oslo"]


def test_spending_and_failed_work_are_shown_and_retried(open_memory, open_operator):
    model = ScriptedModel([TimeoutError()], profile={"max_input_tokens": 100_000})
    memory = open_memory(model=model, budgets=[Budget("daily", period="day", model_calls=50)])
    with pytest.raises(ProviderError):
        memory.facts("ana").remember("I live in Oslo", source="letter")
    operator = open_operator(memory)
    assert re.search(r"daily \d+ of 50 model calls", operator.read("/spending", user="ana"))
    assert "daily Each user has its own" in operator.read("/spending")
    assert re.search("1 turn not yet remembered .* ana letter .* 1 failure", operator.read("/work"))
    model.script = ['{"memory": [{"text": "Lives in Oslo"}]}']
    assert "Nothing is waiting" in operator.submit("/work")
    assert [fact.text for fact in memory.facts("ana").list()] == ["Lives in Oslo"]


def test_revoking_asks_first_and_the_export_is_whole(memory, ana, operator):
    assert "Lives in Porto" in operator.submit("/revoke", user="ana", source="form") and ana.list()
    assert "Memories changed: 1" in operator.submit("/revoke", user="ana", source="form", confirmed="yes")
    assert not ana.list()
    exported = operator.get("/export", params={"user": "ana"}).text.splitlines(keepends=True)
    assert exported[1:] == list(memory.export("ana"))[1:]


@pytest.mark.parametrize("user", ["a/b?c#d", "..", "line\nbreak", "مريم", "50% off"])
def test_any_user_id_has_a_page(memory, operator, user):
    memory.facts(user).add("Plays the oud \x00 \ud800")
    links = re.findall(r'href="(/users/[^"]*)"', operator.get("/").text)
    assert sum("Plays the oud" in operator.read(link) for link in links) == 1


def test_an_encrypted_memory_is_listed_and_searched(open_memory, open_operator):
    memory = open_memory(serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 32))
    Agent(memory).say("I'm allergic to peanuts.", to=config("t", "ana"))
    operator = open_operator(memory)
    assert "1 memory" in operator.read("/users/ana", q="PEANUTS", kind="health")
    assert "Source turn" in operator.read("/memory", user="ana", id=memory.facts("ana").list()[0].id)
    assert "peanuts" in operator.read("/thread", id="t") and "Nothing is waiting" in operator.read("/work")
