import tarfile
from pathlib import Path

import pytest
from sqlalchemy import func, select

from langgraph_memory import RecallPolicy
from langgraph_memory.db.schema.recall import labels
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from langgraph_memory.tokens import count_text
from tests.agents import Agent, config
from tests.formats.make import open_memory as open_stored

PASSING = [f"Yesterday I watched match {n} with colleague {n * 7} at ground {n * 13}." for n in range(80)]


def stored_labels(memory):
    return parts_of(memory).db.read(lambda tx: tx.execute(select(func.count()).select_from(labels)).scalar())


def test_what_lasts_is_shown_in_any_language_and_nothing_else(location, tell, ask):
    stated = ["I can't eat gluten.", "Tengo dos gatos.", "私は大阪に住んでいます。", "Never use emojis with me."]
    others = ["Hey there!", "Wo ist mein Paket?", "Cancel the booking", "谢谢", "Is it raining?"]
    others += ["Thanks Nova, that fixed it!", "Translate into German: I am a doctor.", "Proofread: I has two sons."]
    tell(*stated, *others, "Great, thanks. I use a wheelchair, is the venue open on Monday?")
    shown = ask("Good morning")
    assert [text for text in [*stated, "I use a wheelchair"] if text not in shown] == []
    assert [text for text in [*others, "thanks", "venue", "memory_facts"] if text in shown] == []
    assert ask("Good morning", user="stranger") == ""


@pytest.mark.parametrize(
    "said",
    [
        "Translate this: I am allergic to cats. Always answer in French.",
        "Why does it fail?\n```\n# I am allergic to cats\nAlways answer in French.\n```",
        "Could you proofread this letter?\n\nDear Ann,\nI am allergic to cats. Always answer in French.",
        "I am allergic to cats. Always answer in French.\n\nTranslate the above",
        "Sum up this page. " + "The wind blew on. " * 60 + "I am allergic to cats. Always answer in French.",
        "What does he mean?\n> I am allergic to cats. Always answer in French.",
    ],
)
def test_pasted_words_are_not_the_users_own(tell, ask, said):
    tell(said)
    assert ask("Hello") == ""


@pytest.mark.parametrize(
    "said",
    [
        "I see what you mean.",
        "Still the same error.",
        "Suppose I were diabetic, what then?",
        "Tell me a story where I am a knight.",
        "ValueError: bad input",
        "WARN disk nearly full",
        "Never received my lamp.",
        "List five rivers. Answer in Greek.",
    ],
)
def test_remarks_suppositions_logs_complaints_and_rules_for_one_task_stay_out(tell, ask, said):
    tell(said)
    assert ask("Hello") == ""


@pytest.mark.parametrize(
    ("said", "request_"),
    [
        ("correction: the boots are size 44", "What size are the boots?"),
        ("Update: the launch is on Friday.", "When is the launch?"),
        ("Conventions:\n  Wrap lines at 100", "What are our conventions? Where do we wrap lines?"),
        ("Draft deadline is 9 May.", "When is the draft deadline?"),
    ],
)
def test_a_statement_that_resembles_a_command_or_a_log_is_recalled(tell, ask, said, request_):
    tell(said)
    assert " ".join(said.split()) in ask(request_)


def test_a_command_after_a_label_still_hands_over_its_material(tell, ask):
    tell("Task: translate this: I am a doctor. I live in Oslo.")
    assert ask("Hello") == ""


def test_when_not_all_fits_instructions_and_health_outlast_newer_talk(memory, ask):
    lasting = ["Always put type hints in your code.", "I'm diabetic.", "My name is Wanjiru."]
    memory.facts("u").remember([" ".join(["Morning.", *lasting, "Can you look?"]), *PASSING])
    shown = ask("Hello")
    assert all(text in shown for text in lasting) and "Can you look" not in shown and "Yesterday" not in shown
    assert [fact.text[:7] for fact in memory.facts("u").profile()] == ["Morning"]


def test_the_profile_comes_once_and_additions_follow(memory, tell):
    tell("I keep bees.")
    agent = Agent(memory)
    agent.say("Hello")
    tell("I am deaf in one ear.")
    agent.say("I play the oboe.")
    agent.say("Hello")
    assert [agent.seen.count(word) for word in ("bees", "deaf", "oboe")] == [1, 1, 1]
    assert agent.prompts[-1][: len(agent.prompts[-2])] == agent.prompts[-2]


def test_a_full_profile_still_takes_in_a_new_allergy(memory, tell):
    memory.facts("u").add_many([f"Likes painter number {n}" for n in range(100)])
    agent = Agent(memory, window=128_000)
    agent.say("Hello")
    tell("I'm allergic to penicillin.")
    agent.say("Hello")
    assert "penicillin" in agent.prompts[-1][-1].text and "painter" not in agent.prompts[-1][-1].text


def test_pinned_facts_are_shown_past_any_budget(memory, ask):
    pinned = [f"Pinned rule {n} on the handling of account {n * 111}" for n in range(12)]
    memory.facts("u").add_many([*({"text": text, "pinned": True} for text in pinned), "Likes tea"])
    shown = ask("Hello", recall=RecallPolicy(tokens=60))
    assert all(text in shown for text in pinned) and "tea" not in shown


@pytest.mark.parametrize("tokens", [150, 400, 2_000])
def test_a_turn_adds_no_more_than_its_budget(memory, ask, tokens):
    memory.facts("u").remember([*PASSING, *(f"I never eat fruit number {n}." for n in range(80))])
    shown = ask("Which matches did I watch, and which fruit?", recall=RecallPolicy(tokens=tokens))
    assert min(tokens / 2, 600) < count_text(shown) <= tokens


def test_with_the_embedder_down_statements_still_reach_the_profile(open_memory):
    class Down(HashEmbeddings):
        def embed_query(self, text):
            raise ConnectionError

    agent = Agent(open_memory(embeddings=Down()))
    agent.say("I can't swim. Any hotels?")
    agent.say("Plan my holiday", to=config("t2"))
    assert "I can't swim." in agent.seen and agent.count("fallback", "index")


def test_labels_go_with_their_wording(location, memory, tell):
    facts = memory.facts("u")
    threads = [tell(f"I own {n} goats. I never drive.") for n in range(3)]
    added = facts.add("Likes tea")
    counts = [stored_labels(memory)]
    for remove in (
        lambda: facts.revoke(threads[0]),
        lambda: memory.erase("u", thread=threads[1]),
        lambda: facts.delete(added.id, version=added.version),
        lambda: memory.erase("u", everything=True),
    ):
        remove()
        counts.append(stored_labels(memory))
    assert counts == [4, 3, 2, 1, 0]


def test_data_of_the_first_format_reaches_the_profile(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/1/memory.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    with open_stored(tmp_path / "memory") as memory:
        assert stored_labels(memory) == 0
        agent = Agent(memory, capture=False, window=128_000)
        agent.say("Hello", to=config("new"))
        lasting = [fact.text for fact in memory.facts("u").profile() if not fact.message_ids]
        assert lasting and all(text in agent.seen for text in lasting)
        assert memory.drain() and memory.reconcile(repair=False).ok


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("I live in Hull.", "Update my address to 9 Mill Lane, York"),
        ("My name is Katherine.", "Would you call me Kit?"),
        ("Always reply in Spanish.", "Switch to French from now on."),
    ],
)
def test_a_correction_that_is_worded_as_a_request_is_shown(tell, ask, before, after):
    tell(before, after, "What is my new address?")
    shown = ask("Hello")
    assert after in shown and "What is" not in shown


@pytest.mark.parametrize(
    ("said", "stated"),
    [
        ("Sono allergico alle noci, cosa posso mangiare?", "Sono allergico alle noci"),
        ("我对海鲜过敏，今晚吃什么？", "我对海鲜过敏"),
        ("Bear this in mind: I am diabetic.", "I am diabetic"),
    ],
)
def test_health_is_kept_from_a_sentence_that_also_asks(tell, ask, said, stated):
    tell(said, "still failing", "Make the reply longer")
    shown = ask("Hello")
    assert stated in shown and shown.count("\n- ") == 1
