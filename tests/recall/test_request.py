import threading
from contextlib import closing

import pytest
from langchain_core.documents import BaseDocumentCompressor

from langgraph_memory import Budget, ExtractionPolicy, RecallPolicy
from langgraph_memory.index.mem0.loading import load_mem0
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import Agent, config

MATCHES_ONLY = RecallPolicy(profile=0)


@pytest.fixture
def memory(open_memory):
    return open_memory(embeddings=HashEmbeddings(2_048))


def test_an_old_question_is_recalled_only_for_a_request_about_the_past(tell, ask):
    tell("Where is parcel 5512?", "Hello")
    assert ask("Explain how post offices sort a parcel") == ask("Hello") == ""
    assert "parcel 5512" in ask("Which parcel did I ask about?")


def test_the_request_beside_a_statement_in_view_is_not_recalled(tell, ask):
    tell("Our shop runs on Postgres. Can you show me how to add a custom user model?")
    shown = ask("Add a Postgres index for the shop")
    assert "runs on Postgres" in shown and "custom user model" not in shown


def test_the_material_beside_a_statement_in_view_is_recalled(tell, ask):
    tell("Our proxy is nginx.\n```\nproxy_read_timeout 75s\n```")
    assert "75s" in ask("Raise the nginx proxy timeout")


def test_a_wish_with_a_figure_is_recalled(tell, ask):
    tell("I'd like hiking boots in size 42.")
    assert "size 42" in ask("Find socks for hiking boots")


def test_the_name_of_a_field_is_no_speaker(tell, ask):
    tell("Email: rita@example.com")
    assert ": Email: rita@example.com" in ask("What is my email?")


def test_a_question_about_the_past_is_not_searched_with_the_last_message(memory, tell):
    tell(("Why is there a connection error on startup?", "The proxy was off, so attach the database again."))
    agent = Agent(memory, window=128_000)
    agent.say("Suggest a birthday cake with oranges, almonds and polenta for Saturday")
    agent.say("How did we fix that connection error?")
    assert "attach the database" in agent.prompts[-1][-1].text


@pytest.mark.parametrize("heading", ["Update", "Correction", "FYI"])
def test_a_heading_is_no_speaker_so_it_does_not_hide_a_correction(tell, ask, heading):
    tell("I live in Leeds.", f"{heading}: I moved to Porto.")
    assert f"user: {heading}: I moved to Porto" in ask("Trains from Leeds?", recall=MATCHES_ONLY)


def test_a_request_that_needs_no_memory_adds_none(memory, ask):
    memory.facts("u").add_many(["Plays the cello", "Sister lives near Tromso"])
    assert ask("Explain TCP congestion control", recall=MATCHES_ONLY) == ""


def test_a_short_follow_up_searches_with_its_context(memory):
    agent = Agent(memory, recall=MATCHES_ONLY)
    agent.say("Which birthday present suits Odile?")
    memory.facts("u").add("Odile collects fountain pens")
    agent.say("And for her?")
    assert "fountain pens" in agent.prompts[-1][-1].text


def test_a_long_turn_is_shown_as_the_part_that_matched(tell, ask):
    log = [f"Step {n} of the nightly job finished in {n * 3} seconds." for n in range(150)]
    tell(" ".join([*log[:120], "The staging database listens on port 6543.", *log[120:]]))
    shown = ask("Which port has the staging database?")
    assert "listens on port 6543" in shown and "Step 3 " not in shown and len(shown) < 1_200


def test_what_is_in_view_takes_no_place_under_the_limit(memory):
    memory.facts("u").add_many([f"Kiln firing {n} cracked" for n in range(4)])
    agent = Agent(memory, recall=RecallPolicy(profile=0, k=2), capture=False)
    for count in (2, 4, 4):
        agent.say("Which kiln firing cracked?")
        assert [agent.seen.count(f"firing {n}") for n in range(4)].count(1) == count


def test_a_correction_that_the_request_does_not_match_follows_its_statement(tell, ask):
    tell("I live at 9 Mill Lane, Leeds.", "I like jazz.")
    tell("We have moved to Porto.")
    shown = ask("Is Mill Lane in Leeds noisy?", recall=MATCHES_ONLY)
    assert -1 < shown.find("Mill Lane") < shown.find("Porto") and "jazz" not in shown


def test_a_correction_stands_last_across_turns(memory, tell):
    tell("My locker code is 1188.")
    agent = Agent(memory, recall=MATCHES_ONLY)
    agent.say("What is my locker code?")
    tell("My locker code is now 2299.")
    agent.say("Thanks")
    assert -1 < agent.seen.find("1188") < agent.seen.rfind("2299")


def test_a_statement_that_comes_after_its_correction_brings_that_again(memory, tell):
    tell("I live in Leeds.", "I moved to Porto.")
    agent = Agent(memory, recall=MATCHES_ONLY, capture=False)
    agent.say("Weather for Porto?")
    assert "Leeds" not in agent.seen
    agent.say("Trains from Leeds?")
    assert -1 < agent.seen.find("live in Leeds") < agent.seen.rfind("moved to Porto")


def test_a_line_in_view_gets_a_correction_that_came_before_the_last_turn_was_extracted(open_memory):
    def extract(*_):
        facts.add("The shed key hangs behind the green door")
        return ["Plays the cello", "Grows leeks"]

    memory = open_memory(extraction=ExtractionPolicy(extractor=extract))
    facts, agent = memory.facts("u"), Agent(memory, window=128_000, recall=RecallPolicy(profile=0, k=0))
    facts.add("The shed key hangs behind the blue door", pinned=True)
    agent.say("I play the cello and grow leeks.")
    memory.drain()
    agent.say("Hello")
    assert "green door" in agent.prompts[-1][-1].text


def test_shared_facts_are_marked_and_only_their_pins_join_the_profile(location, memory, ask):
    acme = memory.facts("acme")
    acme.add("Never promise delivery dates", pinned=True)
    acme.add("Refunds take nine days")
    assert "shared: Never promise" in (shown := ask("Hello", shared=[acme])) and "Refunds" not in shown
    assert "not from this user" in shown and "not from this user" not in ask("Hello")
    assert "shared: Refunds take nine days" in ask("How long do refunds take?", shared=[acme])


def test_an_excerpt_is_redacted_before_it_is_cut(tell, ask):
    tell("Hello! My desk is 9931. I hate queues. Is the bank open? " + "Is the lift working today? " * 3)
    shown = ask("Where is my desk?", redact=lambda text: text.replace("9931", "[a much longer mask]"))
    assert "My desk is [a much longer mask]." in shown and "… I hate queues. …" in shown


class Scorer:
    def score(self, pairs):
        return [len(text) for _, text in pairs]


class Compressor(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        return [max(documents, key=lambda each: len(each.page_content))]


TEAS = ["Green tea", "Tea, if it is brewed for long enough"]


@pytest.mark.parametrize("reranker", [Scorer(), Compressor()])
def test_a_reranker_reorders_search_and_recall_and_is_metered(open_memory, reranker):
    memory = open_memory(reranker=reranker)
    memory.facts("u").add_many(TEAS)
    hits = memory.facts("u").search("green tea")
    assert [hit.fact.text for hit in hits] == TEAS[::-1] and hits[0].score > hits[1].score
    agent = Agent(memory, recall=RecallPolicy(profile=0, k=1))
    agent.say("Any green tea?", to=config())
    assert "brewed" in agent.seen and memory.usage(user="u").by_purpose["rerank"].reserved.embedding_calls == 2


@pytest.mark.parametrize("fault", ["raises", "hangs", "is short", "is over budget"])
def test_without_the_reranker_the_order_stays(open_memory, monkeypatch, caplog, fault):
    released = threading.Event()
    replies = {
        "raises": lambda: 1 / 0,
        "hangs": released.wait,
        "is short": lambda: [1],
        "is over budget": lambda: [0, 1],
    }
    monkeypatch.setattr(Scorer, "score", lambda self, pairs: replies[fault]())
    timeouts = (0.05 if fault == "hangs" else 60, 3_600)
    budgets = [Budget("few", per="user", embedding_calls=2)] if fault == "is over budget" else []
    facts = open_memory(reranker=Scorer(), budgets=budgets, embedding_timeout=timeouts).facts("u")
    facts.add_many(TEAS)
    assert [hit.fact.text for hit in facts.search("green tea")] == TEAS and "keep the order" in caplog.text
    released.set()


@pytest.mark.parametrize("nonsense", [0.0, 0.99])
def test_a_mem0_store_whose_scores_are_no_cosines_is_still_ranked_rightly(open_memory, tmp_path, monkeypatch, nonsense):
    load_mem0()
    from mem0 import Memory

    parts = {
        "vector_store": {"provider": "qdrant", "config": {"path": str(tmp_path / "q"), "embedding_model_dims": 2_048}},
        "embedder": {"provider": "langchain", "config": {"model": HashEmbeddings(2_048)}},
        "llm": {"provider": "langchain", "config": {"model": ScriptedModel()}},
    }
    client = Memory.from_config({**parts, "history_db_path": str(tmp_path / "history.db")})
    search = client.vector_store.search
    monkeypatch.setattr(
        client.vector_store,
        "search",
        lambda **given: [row.model_copy(update={"score": nonsense}) for row in search(**given)],
    )
    with closing(client.vector_store.client), open_memory(mem0=client, embeddings=None) as memory:
        memory.facts("u").add_many(["it is what it is", "Plays the cello"])
        hits = memory.facts("u").search("what is it")
        assert [(hit.fact.text, hit.relevant) for hit in hits] == [
            ("it is what it is", True),
            ("Plays the cello", False),
        ]
