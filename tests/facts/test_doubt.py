"""A side model's word is checked, and what stays in doubt is shown and waits for a person."""

import json
import re
from functools import partial

import pytest

from langgraph_memory.facts.capture import judging, prompts
from tests.facts.kit import Embedder, fail, is_review, texts
from tests.facts.scripted import Chat


@pytest.fixture
def chat(folder, open_at):
    return Chat(open_at, folder)


@pytest.mark.parametrize("policy", [{}, {"instructions": "Only the user's origins."}])
@pytest.mark.parametrize(("label", "code"), [("conflict", "review_conflict"), ("uncertain", "review_undecided")])
def test_a_doubt_shows_both_statements_emits_an_event_and_waits(location, open_at, policy, label, code):
    chat = Chat(open_at, location, policy=policy)
    chat.facts.add("Was born in Rome", valid_from="2020-03-02")
    chat.tell("I was born in Oslo", "User was born in Oslo", label=label)
    lines = re.findall(r"- \[(\S+) \w+\] .* born in (\w+)", chat.ask("Tell me about Rome, where I was born"))
    assert [place for _, place in lines] == ["Rome", "Oslo"] and lines[0][0] == "2020-03-02"
    assert chat.codes == [code]
    assert [item.id for item in chat.memory.pending()] == [chat.find("Oslo").id]
    chat.facts.resolve(chat.find("Oslo").id, "supersede", targets=[chat.find("Rome").id])
    assert "Rome" not in chat.ask("Where was I born?")


def test_a_fact_that_many_reviews_contest_stays_in_the_profile(chat):
    chat.tell("I am allergic to sesame", "User is allergic to sesame")
    for thing in ("kayak", "tractor", "telescope", "canoe"):
        chat.tell(f"I bought a {thing}", {"text": f"User bought a {thing}", "lasting": False}, label="conflict")
    assert "sesame" in chat.ask("Explain photosynthesis")


def test_a_conflict_is_shown_although_the_two_statements_share_no_word(chat):
    chat.facts.add("The delivery goes to the loading dock")
    chat.tell("I collected everything myself", "User collected everything", label="conflict")
    assert "collected everything" in chat.ask("Does my delivery go to the loading dock?")


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("I keep bees", "User teaches chemistry"),
        ("I keep bees", "Bees are flying insects that gather nectar and pollen from flowers to produce honey"),
        ("I am flying to Peru in May. What is its capital?", "The capital of Peru is Lima"),
        ("I am a baker. Translate this: I am a retired pilot.", "User is a retired pilot"),
    ],
)
def test_a_fact_that_its_turn_does_not_support_waits_unseen(chat, said, fact):
    chat.facts.add("Plays the oboe")
    chat.tell(said, {"text": fact, "lasting": True})
    assert (chat.find(fact).state, chat.find(fact).reason, chat.codes) == (
        "pending",
        "unsupported",
        ["unsupported_fact"],
    )
    assert fact not in chat.ask(f"Is it so that {fact}?") and not any(map(is_review, chat.side.prompts))
    assert chat.facts.resolve(chat.find(fact).id, "activate").state == "active"


@pytest.mark.parametrize(
    ("stored", "said", "label"),
    [
        ([{"text": "Lives in Rome", "pinned": True}], "I live in Oslo", "supersede"),
        (["Lives in Rome", "Lives in Bern"], "I live in Oslo", "supersede"),
        (["Plays the oboe"], "I bought a kayak", "supersede"),
        (["Is allergic to sesame"], "I am allergic to penicillin", "supersede"),
        (["Is allergic to sesame"], "I am allergic to penicillin", "duplicate"),
        (["Has a peanut allergy"], "I have a shellfish allergy", "supersede"),
        (["Has a peanut allergy"], "I have a shellfish allergy", "duplicate"),
        (["Takes warfarin daily"], "I take metformin daily", "supersede"),
        (["Plays tennis with former colleagues from the bank each Sunday"], "I sing hymns on Sunday", "duplicate"),
        (["User's sister lives in Leeds"], "I live in Leeds", "duplicate"),
        (["Eats meat"], "I never eat meat", "duplicate"),
    ],
)
def test_a_drastic_or_implausible_proposal_waits_and_all_is_shown(chat, stored, said, label):
    old = texts(chat.facts.add_many(stored))
    chat.tell(said, said, label=label)
    assert (texts(chat.facts.list()), chat.codes) == (old, ["doubtful_replacement"])
    prompt = chat.ask(f"Did I say {said}, or {old[0]}?")
    assert said in prompt and old[0] in prompt


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("Works at Acme", "I started a job at Siemens"),
        ("Takes warfarin", "I stopped taking warfarin"),
        ("Takes 10mg lisinopril daily", "I take 20mg lisinopril"),
        ("Has no allergies", "I am allergic to penicillin"),
        ("Favourite colour is green", "My favourite colour is blue"),
    ],
)
def test_a_plausible_replacement_is_applied(chat, old, said):
    chat.facts.add(old, valid_from="2020-01-01")
    chat.tell(said, said, label="supersede")
    assert (texts(chat.facts.list()), chat.codes) == ([said], [])


def test_an_unusable_review_is_undecided_and_is_not_paid_for_again(chat):
    chat.facts.add("Plays the oboe")
    chat.tell("I live in Oslo", "User lives in Oslo", label=None)
    assert chat.codes == ["review_undecided"] and "Oslo" in chat.ask("Where do I live?")
    assert chat.memory.reconcile().ok and len(chat.side.prompts) == 2


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("El usuario vive en Sevilla con su familia", "I moved to Leeds"),
        ("Always answer in bullet points", "From now on, please write in plain paragraphs"),
    ],
)
def test_a_review_reads_facts_in_other_languages_and_standing_instructions(chat, old, said):
    chat.facts.add_many([old, *(f"{said} filler {number}".partition(" ")[2] for number in range(30))])
    chat.tell(said, said)
    assert old in chat.side.prompts[-1][1].text


def test_copying_the_prompts_examples_does_no_harm(chat):
    examples = [
        re.findall(r'\{"(?:memory|labels)".*', text, re.MULTILINE)
        for text in (prompts.compact_prompt(), judging.REVIEW_PROMPT)
    ]
    (extraction,), (review,) = examples
    chat.tell("I keep bees", reply=extraction)
    assert (chat.facts.list(state=None), chat.codes) == ([], [])
    assert set(json.loads(review)["labels"]["f1"].values()) == {"independent"}


@pytest.mark.parametrize(
    "reply",
    [
        '{"facts": ["Keeps bees"]}',
        '["Keeps bees"]',
        '["user: Keeps bees"]',
        'Sure [1]: ```json\n[{"fact": "Keeps bees"}]\n```',
        '{"memories": [{"memory": "Keeps bees"}]}',
        '{"text": "Keeps bees", "lasting": true}',
    ],
)
@pytest.mark.parametrize("extractor", ["mem0", "compact"])
def test_other_shapes_of_an_extraction_are_read(folder, open_at, reply, extractor):
    chat = Chat(open_at, folder, policy={"extractor": extractor})
    chat.tell("I keep bees", reply=reply)
    assert texts(chat.facts.list()) == ["Keeps bees"]


@pytest.mark.parametrize(
    "reply", ['{"f1": {"f2": "Supersede"}}', '{"labels": [{"new": "f1", "other": "f2", "label": "supersede"}]}']
)
def test_other_shapes_of_a_review_are_read(reply):
    assert judging.read_labels(reply, {"new": "f1", "old": "f2"}) == {("new", "old"): "supersede"}


def test_a_proposal_waits_if_it_would_withdraw_pinned_words(chat):
    chat.tell("I live in Leeds near the old brewery", "User lives in Leeds")
    (words,) = chat.facts.profile()
    chat.facts.pin(words.id, version=words.version)
    chat.tell("I live in Hull", "User lives in Hull", label="supersede")
    prompt = chat.ask("Where do I live?")
    assert chat.codes == ["doubtful_replacement"] and "brewery" in prompt and "Hull" in prompt


def test_a_comparison_that_the_embedder_fails_emits_an_event(folder, open_at):
    embedder = Embedder()
    chat = Chat(partial(open_at, embeddings=embedder), folder)
    embedder.hook = lambda texts: any("chemistry" in text for text in texts) and fail()
    chat.tell("I keep bees", {"text": "User teaches chemistry", "lasting": True})
    assert "review" in [event.step for event in chat.agent.events if "their words alone" in (event.detail or "")]
