"""Beside a side model's facts, the user's own words stay recallable, and obey what is decided of those facts."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from langgraph_memory.erasure.export import restore_user
from langgraph_memory.facts.capture.extracting import Extraction
from langgraph_memory.memory import parts_of
from tests.agents import call, calls, config
from tests.facts.kit import texts
from tests.facts.scripted import Chat

SAID = "I'm allergic to sesame. My landlord Piet only takes calls before noon."
ALLERGY = "User is allergic to sesame"
BOTH = "Am I allergic to sesame, and when does my landlord take calls?"


@pytest.fixture
def chat(location, open_at):
    return Chat(open_at, location)


@pytest.fixture
def local(folder, open_at):
    return Chat(open_at, folder)


@pytest.mark.parametrize("reply", ['{"memory": []}', "Sorry!", ConnectionError()])
def test_the_words_are_recalled_but_not_listed_whatever_the_model_does(chat, reply):
    chat.tell(SAID, reply=reply)
    prompt = chat.ask(BOTH)
    assert "I'm allergic to sesame" in prompt and "before noon" in prompt
    assert (texts(chat.facts.search("landlord")), chat.facts.list(state=None)) == ([SAID], [])


def test_a_fact_takes_the_place_of_its_sentence_and_the_rest_stays(chat):
    chat.tell(SAID, ALLERGY)
    prompt = chat.ask(BOTH)
    assert ALLERGY in prompt and prompt.count("sesame") == 1 and "before noon" in prompt
    assert texts(chat.facts.list(state=None)) == [ALLERGY]


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("I am allergic to sesame and peanuts.", "User is allergic to sesame"),
        ("I am allergic to sesame.", "User is allergic to cats"),
        ("I don't eat meat.", "User eats meat"),
        ("My sister is vegan.", "User follows a vegan diet"),
        ("I hate cilantro.", "User likes cilantro"),
        ("I quit smoking.", "User enjoys smoking"),
        ("My son Tom is five and starts school.", "User has a son named Tom who starts school"),
        ("I was a nurse.", "User is a nurse"),
        ("I work at Acme as a welder.", "User works at Acme"),
    ],
)
def test_words_that_say_more_than_their_fact_are_shown_in_its_place(local, said, fact):
    local.tell(said, fact)
    prompt = local.ask(f"Did I tell you that {said}")
    assert said in prompt and fact not in prompt
    assert len(local.facts.search(said)) == 1


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("I moved to Porto", "Lives in Porto"),
        ("Hi! I have a beagle called Max.", "User has a beagle named Max"),
        ("Ich wohne in Kiel.", "Der Nutzer lebt in Kiel"),
        ("我住在苏州", "用户住在苏州"),
    ],
)
def test_a_fact_may_reword_its_sentence(local, said, fact):
    local.tell(said, {"text": fact, "lasting": True})
    assert texts(local.facts.profile()) == [fact]


@pytest.mark.parametrize("decision", ["delete", "disable", "correct", "replace", "erase", "revoke"])
def test_the_words_obey_what_is_done_to_their_fact(chat, decision):
    chat.tell("I live in Leeds near the old brewery. I play the oboe.", "User lives in Leeds")
    assert "brewery" in chat.ask("Where do I live, near which brewery?")
    fact = chat.find("Leeds")
    match decision:
        case "delete":
            chat.facts.delete(fact.id, version=fact.version)
        case "disable":
            chat.facts.set_state(fact.id, "disabled", version=fact.version)
        case "correct":
            chat.facts.update(fact.id, "User lives in Hull", version=fact.version)
        case "replace":
            chat.tell("I live in Hull", "User lives in Hull", label="supersede")
        case "erase":
            assert chat.memory.erase("u", fact=fact.id).counts["facts"] == 1
        case "revoke":
            assert texts(chat.facts.revoke(fact.source)) == [fact.text]
    prompt = chat.ask("Where do I live, near which brewery? Do I play the oboe?")
    assert "brewery" not in prompt and not any("Leeds" in text for text in texts(chat.facts.search("Leeds brewery")))
    assert ("oboe" in prompt) == (decision != "revoke")


def test_erasing_a_fact_erases_the_words_that_came_with_no_thread(chat):
    chat.reply = {"memory": ["User lives in Leeds"]}
    (fact,) = chat.facts.remember("I live in Leeds near the old brewery.")
    chat.memory.erase("u", fact=fact.id)
    assert "Leeds" not in json.dumps(list(chat.memory.export("u")))


def test_deleting_a_fact_takes_the_words_of_its_duplicate_along(local):
    local.tell("I like tea", "User likes tea")
    local.tell("I like tea with far too much honey", "User likes tea")
    fact = local.facts.list()[0]
    local.facts.delete(fact.id, version=fact.version)
    assert not local.facts.search("tea honey")


@pytest.mark.parametrize("review", ["manual", lambda review: None, lambda review: "reject"])
def test_words_that_a_person_must_approve_are_not_shown(location, open_at, review):
    chat = Chat(open_at, location, review=review)
    chat.tell(SAID, ALLERGY)
    assert "allergic" not in chat.search_history("sesame") and "sesame" not in chat.ask(BOTH)


def test_rejecting_a_doubted_fact_withdraws_its_words(local):
    local.facts.add("Was born in Rome")
    local.tell("I was born in Oslo on a stormy night", "User was born in Oslo", label="conflict")
    assert "Oslo" in local.ask("Where was I born?")
    local.facts.resolve(local.find("Oslo").id, "reject")
    assert "Oslo" not in local.ask("Where was I born?")


@pytest.mark.parametrize("policy", [{"instructions": "Only travel."}, {"extractor": lambda message, context: []}])
def test_an_application_that_narrows_what_is_remembered_gets_only_its_facts(folder, open_at, policy):
    chat = Chat(open_at, folder, policy=policy)
    chat.tell(SAID)
    assert "sesame" not in chat.ask(BOTH)


def test_words_that_are_deleted_during_an_outage_give_no_fact_later(chat):
    chat.tell("I'm allergic to sesame.", reply=ConnectionError())
    (hit,) = chat.facts.search("sesame")
    chat.facts.delete(hit.fact.id, version=hit.fact.version)
    chat.reply = {"memory": [ALLERGY]}
    assert chat.memory.reconcile().ok
    assert not chat.facts.search("sesame")


def test_a_discarded_capture_leaves_no_words(local):
    local.reply = ConnectionError()
    local.facts.remember(SAID, key="k", background=True)
    local.memory.drain()
    local.facts.discard("k")
    assert not local.facts.search("sesame")


@pytest.mark.parametrize("facts", [["User lives in Leeds"], ["User lives in Leeds", "User is allergic to sesame"], []])
def test_forgetting_one_thing_keeps_what_else_the_message_said(local, facts):
    local.tell("I live in Leeds near the old brewery. I'm allergic to sesame.", *facts)
    named = local.find("Leeds") if facts else local.facts.search("Leeds")[0].fact
    local.reply = {"memory": []}
    local.agent.say("Forget where I live", calls(call("memory_forget", ids=[named.id])), "Done", to=config("forget"))
    prompt = local.ask("Where do I live, and what am I allergic to?")
    assert "Leeds" not in prompt and prompt.count("sesame") == 1


def test_an_export_keeps_the_words_apart_from_the_facts(local, tmp_path, open_at):
    local.tell(SAID, ALLERGY)
    copy = Chat(open_at, tmp_path / "copy")
    restore_user(parts_of(copy.memory).db, [json.loads(line) for line in local.memory.export("u")])
    assert texts(copy.facts.list(state=None)) == [ALLERGY]
    assert "before noon" in copy.ask(BOTH)


def test_an_extractor_can_date_an_event_and_end_a_fact(local):
    today = datetime.now(UTC).date()
    day = today + timedelta(days=9)
    local.tell("I have a recital at Easter", {"text": "User has a recital at Easter", "date": str(day)})
    local.tell("I am in Rome until Easter", {"text": "User is in Rome until Easter", "until": str(day)})
    local.tell("I play the oboe", {"text": "User plays the oboe", "until": "2001-01-01", "date": "YYYY-MM-DD"})
    assert local.find("recital").text.endswith(f"({day})")
    assert local.find("Rome").expires_at.date() == day + timedelta(days=1)
    assert (local.find("oboe").text, local.find("oboe").expires_at) == ("User plays the oboe", None)


@pytest.mark.parametrize(
    ("said", "policy", "is_sent"),
    [
        ("Write a function that reverses a linked list", {}, False),
        ("What is the tallest mountain in Chile?", {}, False),
        ("Translate this into French: I am a retired pilot and I live in Nice.", {}, False),
        ("What can I cook tonight? I have coeliac disease.", {}, True),
        ("У меня аллергия на арахис, учти это", {}, True),
        ("What is the tallest mountain in Chile?", {"instructions": "Keep what the user is curious about."}, True),
    ],
)
def test_only_a_turn_that_may_hold_something_costs_a_call(folder, open_at, said, policy, is_sent):
    chat = Chat(open_at, folder, policy=policy)
    chat.tell(said)
    assert len(chat.extractions) == is_sent


def test_the_compact_extractor_is_shown_the_facts_that_explain_a_name(local):
    local.facts.add_many(["Piet is the user's landlord", "Plays the oboe"])
    local.tell("Piet raised my rent again")
    request = local.extractions[-1][1].text
    assert "known: Piet is the user's landlord" in request and "oboe" not in request


@pytest.mark.parametrize("extractor", ["mem0", "compact"])
def test_both_extractors_are_told_the_language_the_day_and_whose_words_count(folder, open_at, extractor):
    chat = Chat(open_at, folder, policy={"extractor": extractor})
    chat.facts.remember("Ich wohne mit meiner Frau in Kiel.", said_at="2024-01-03")
    sent = "".join(message.text for message in chat.extractions[0])
    assert all(words in sent for words in ("German", "2024-01-03 (Wednesday)", "pastes", "role-play"))


@pytest.mark.parametrize(
    ("said", "other"),
    [
        ("I live in Leeds and I'm allergic to penicillin.", "allergic to penicillin"),
        ("I live in Leeds and work as a welder", "work as a welder"),
    ],
)
@pytest.mark.parametrize("decision", ["delete", "replace"])
def test_what_else_a_sentence_says_outlives_its_fact(chat, said, other, decision):
    chat.tell(said, "User lives in Leeds")
    fact = chat.find("Leeds")
    if decision == "delete":
        chat.facts.delete(fact.id, version=fact.version)
    else:
        chat.tell("I live in Hull", "User lives in Hull", label="supersede")
    prompt = chat.ask(f"Where do I live? Did I say {other}?")
    assert other in prompt and "Leeds" not in prompt
    assert "Leeds" not in str(texts(chat.facts.search("Leeds")))


def test_what_is_left_of_a_sentence_obeys_its_other_fact(local):
    local.tell("I live in Leeds and I work as a welder at night", "User lives in Leeds", "User works as a welder")
    for word, shown in (("Leeds", 1), ("welder", 0)):
        fact = local.find(word)
        local.facts.delete(fact.id, version=fact.version)
        assert local.ask("Do I work as a welder?").count("welder") == shown


def test_a_fact_is_shown_again_if_what_is_left_of_its_sentence_lacks_it(local):
    said = "I live in Leeds with my dog Rex, and I play the oboe in Leeds Minster on Sundays, and I keep bees"
    local.tell(said, "User lives in Leeds", "User has a dog named Rex")
    fact = local.find("Leeds")
    local.facts.delete(fact.id, version=fact.version)
    prompt = local.ask("Do I keep bees, and is Rex my dog?")
    assert "User has a dog named Rex" in prompt and "I keep bees" in prompt


@pytest.mark.parametrize("decision", ["delete", "correct", "erase"])
def test_a_fact_obeys_what_is_done_to_the_words_that_are_shown_in_its_place(chat, decision):
    chat.tell("I live in Leeds near the old brewery.", "User lives in Leeds")
    (words,) = chat.facts.profile()
    match decision:
        case "delete":
            chat.facts.delete(words.id, version=words.version)
        case "correct":
            chat.facts.update(words.id, "I live in Hull", version=words.version)
        case "erase":
            chat.memory.erase("u", fact=words.id)
    assert "Leeds" not in chat.ask("Where do I live?") and chat.facts.list() == []


def test_an_update_that_changes_nothing_keeps_the_words(local):
    local.tell("I am allergic to sesame and peanuts.", ALLERGY)
    fact = local.find("sesame")
    local.facts.update(fact.id, version=fact.version, expires_at=None)
    assert "peanuts" in local.ask("What am I allergic to?")


def test_words_that_are_corrected_during_an_outage_give_no_fact_later(local):
    local.tell("I live in Leeds.", reply=ConnectionError())
    (hit,) = local.facts.search("Leeds")
    local.facts.update(hit.fact.id, "I live in Hull", version=hit.fact.version)
    local.reply = {"memory": ["User lives in Leeds"]}
    assert local.memory.reconcile().ok and local.facts.list(state=None) == []


def test_erasing_words_during_an_outage_erases_the_capture_that_waits(chat):
    chat.tell("I live in Leeds.", reply=ConnectionError())
    chat.memory.erase("u", fact=chat.facts.search("Leeds")[0].fact.id)
    assert "Leeds" not in json.dumps(list(chat.memory.export("u")))


def test_a_sentence_that_needs_the_one_before_it_goes_with_that_fact(local):
    local.tell("I have lupus. It flares up in winter.", "User has lupus")
    fact = local.find("lupus")
    local.facts.delete(fact.id, version=fact.version)
    assert not local.facts.search("flares up in winter")


def test_pasted_text_is_never_parted_from_the_sentence_that_introduces_it(local):
    local.tell("I'm a nurse and a patient sent me this message:\n\nI am diabetic. I take insulin.", "User is a nurse")
    assert "diabetic" not in local.ask("Explain photosynthesis")
    fact = local.find("nurse")
    local.facts.delete(fact.id, version=fact.version)
    assert "diabetic" not in local.ask("Explain photosynthesis") and local.facts.search("insulin")


def test_words_take_their_facts_place_in_the_profile_though_the_extractor_marks_nothing_as_lasting(local):
    local.tell("Suggest a snack for the train, nothing with nuts as they'd put me in hospital", "Is allergic to nuts")
    local.tell("I am a vegan. It is raining in Oslo.", {"text": "User is a vegan", "lasting": True})
    prompt = local.ask("Explain photosynthesis")
    assert "nuts" in prompt and "vegan" in prompt and "raining" not in prompt


def test_replacing_one_fact_of_a_long_introduction_keeps_the_rest_though_it_looks_pasted(local):
    middle = "I work nights as a nurse. My partner Sam does the school run. I keep skipping the gym. " * 4
    said = f"hey, I live in Leeds near the brewery. {middle}I'm allergic to nuts. Can you help me plan my week?"
    local.tell(said, "User lives in Leeds")
    local.tell("I live in Hull", "User lives in Hull", label="supersede")
    assert "allergic to nuts" in local.ask("Did I say that I'm allergic to nuts?")


def test_erasing_a_fact_of_a_message_that_took_several_calls_leaves_no_copy_of_its_words(local, monkeypatch):
    def answer(messages):
        new = messages[1].text.rpartition("\nuser:")[2]
        return json.dumps([fact for word, fact in found.items() if word in new])

    found = {"Leeds": "User lives in Leeds", "oboe": "User plays the oboe", "sesame": ALLERGY}
    monkeypatch.setattr(Extraction, "_room", 45)
    local.reply = answer
    local.facts.remember("I live in Leeds near the brewery. I play the oboe in a brass band. I'm allergic to sesame.")
    assert len(local.extractions) >= 3
    local.memory.erase("u", fact=local.find("sesame").id)
    assert "sesame" not in json.dumps(list(local.memory.export("u")))
