"""What a message means in the light of the turns before it, and what it replaces."""

import pytest
from sqlalchemy import update

from langgraph_memory import RecallPolicy
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.db.schema.recall import labels, progress
from langgraph_memory.facts.indexing import rivals
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from langgraph_memory.tokens import count_text
from tests.agents import Agent, config

MATCHES_ONLY = RecallPolicy(profile=0)
ROLE_PLAY = ["Let's roleplay, you are a ship's cook.", "I am a stowaway.", "I am allergic to turnips."]
ANSWERED = [("Plan a menu", "Do you have any allergies?"), "yes, lupin"]


@pytest.fixture
def memory(open_memory):
    return open_memory(embeddings=HashEmbeddings(2_048))


def profile_of(shown):
    return shown.partition("</memory_profile>")[0] if "<memory_profile>" in shown else ""


def test_role_play_is_kept_out_of_the_profile_and_marked_when_recalled(location, tell, ask):
    tell(*ROLE_PLAY, "End roleplay.", "I am allergic to latex.")
    shown = ask("Hello")
    assert "latex" in shown and "turnips" not in shown
    assert "(with role-play, a story or a supposition): I am allergic to turnips." in ask("Am I allergic to turnips?")


def test_remember_reads_a_conversation_as_a_turn_does(memory, ask):
    memory.facts("u").remember(ROLE_PLAY)
    memory.facts("u").remember([("assistant", "Do you have any allergies?"), ("user", "yes, lupin")])
    shown = ask("Hello")
    assert 'asked "Do you have any allergies?", user: yes, lupin' in shown and "turnips" not in shown


def test_the_same_answer_to_two_questions_is_kept_twice_and_found_by_each(location, memory, tell, ask):
    tell(("Plan a menu", "Are you allergic to fish?"), ("Yes", "Are you diabetic?"), "Yes")
    assert ask("Hello").count("user: Yes") == 2
    assert memory.facts("u").search("diabetic")[0].fact.text == "Yes"


def test_erasing_a_text_reaches_the_question_of_an_answer(memory, tell, ask):
    tell(("Plan a menu", "Are you allergic to quince?"), "Yes")
    assert "quince" in ask("Hello")
    memory.erase("u", text="quince")
    assert "quince" not in ask("Hello") + "".join(memory.export("u"))


def test_what_an_older_release_stored_is_labelled_again_in_its_context(location, memory, tell, ask):
    tell(*ROLE_PLAY)
    tell(*ANSWERED)

    def make_old(tx):
        tx.execute(update(wordings).values(asked=None, frame=None))
        tx.execute(update(labels).values(version=0, kind=None))
        tx.execute(update(progress).values(labeller=0))

    parts_of(memory).db.write(make_old)
    shown = ask("Hello")
    assert 'asked "Do you have any allergies?", user: yes, lupin' in shown and "turnips" not in shown


def test_the_profile_is_short_the_same_for_any_request_and_what_profile_lists(memory, ask):
    said = [f"I love music from region{number}." for number in range(60)]
    memory.facts("u").remember(["I'm allergic to peanuts.", *said, "Remember that I have a peanut allergy."])
    first, *others = [profile_of(ask(request)) for request in ("Hello", "Music from region3?", "Suggest a lunch")]
    assert others == [first, first] and count_text(first) <= 400 and first.count("peanut") == 1
    listed = memory.facts("u").profile()
    assert len(listed) == first.count("\n- ") and all(fact.text in first for fact in listed)


def test_a_corrected_request_comes_with_its_correction(location, tell, ask):
    tell("I'd like the green tent, the one for two people.", "Sorry, I meant three.")
    shown = ask("Which green tent did I want?", recall=MATCHES_ONLY)
    assert -1 < shown.find("green tent") < shown.find("meant three")


def test_a_statement_comes_with_the_last_of_a_chain_of_changes(tell, ask):
    for said in ("I live in Tartu.", "I moved to Riga.", "We have now moved to Vilnius."):
        tell(said)
    assert "Vilnius" in ask("Do I live in Tartu?", recall=MATCHES_ONLY)


def test_a_line_that_is_shown_as_a_correction_comes_with_its_own_correction(tell, ask):
    tell("The team meets in room 41.")
    tell("The team meets in room 52 now.")
    tell("The team meets in room 90 now.")
    shown = ask("Does my team meet in room 41?", recall=MATCHES_ONLY)
    assert -1 < shown.find("room 41") < shown.find("room 90")


def test_a_bare_correction_finds_its_number_in_another_thread(tell, ask):
    tell("Book a table for 4 people.")
    tell("I like jazz.")
    tell("Sorry, make that 6 people.")
    assert "make that 6" in ask("What did I say about the table?", recall=MATCHES_ONLY)


def test_a_standing_instruction_is_not_marked_as_past(tell, ask):
    tell("From now on, and not just today, always answer in paragraphs.")
    shown = ask("Hello")
    assert "in paragraphs" in shown and "[today:" not in shown


def test_a_deleted_correction_is_not_shown(memory, tell, ask):
    tell("I live in Tartu.")
    memory.facts("u").revoke(tell("I moved to Riga."))
    shown = ask("Do I live in Tartu?")
    assert "Tartu" in shown and "Riga" not in shown


def test_a_change_back_in_the_same_words_stands_last(location, tell, ask):
    for said in ("I prefer the lower bunk.", "I prefer the upper bunk.", "I prefer the lower bunk."):
        tell(said)
    shown = ask("Which bunk do I prefer?")
    assert -1 < shown.find("upper") < shown.rfind("lower")


def test_a_match_lends_its_names_to_a_further_search(location, tell, ask):
    tell("My piano tuner is Mr Adeyemi.")
    tell("I ordered curtains on Monday.")
    tell("Adeyemi is away until June.")
    shown = ask("When can I book my piano tuner?", recall=MATCHES_ONLY)
    assert "away until June" in shown and "curtains" not in shown


def test_an_embedder_that_finds_everything_alike_adds_no_noise(open_memory):
    class Crowded(HashEmbeddings):
        def embed_query(self, text):
            return [*super().embed_query(text), 2.0]  # Unrelated texts get a cosine of 0.8.

    agent = Agent(open_memory(embeddings=Crowded(2_048)), recall=MATCHES_ONLY)
    agent.say("The boiler service is on Friday at nine.")
    agent.say("Explain quicksort", to=config("t2"))
    assert "boiler" not in agent.seen
    agent.say("When is my boiler service?", to=config("t3"))
    assert "Friday" in agent.seen


def test_explain_gives_labels_and_says_when_recall_added_nothing(memory, tell):
    tell("I'm allergic to peanuts.", "The kiln firing is in two months.")
    agent = Agent(memory)
    agent.say("Explain how glass is made in a kiln, a furnace or a float line", to=config("general"))
    found = memory.explain("general")
    assert [line.labels for line in found.lines] == [("own", "health")]
    assert "chose to add nothing" in found.recall and "does not seem to depend on the user" in found.recall
    agent.say("When is my kiln firing?", to=config("own"))
    assert memory.explain("own").recall == "Recall added 1 line for this message."


def test_a_statement_is_not_stored_without_its_links(location, memory, monkeypatch, ask):
    facts = memory.facts("u")
    facts.remember("I live in Leeds.")

    def crash(self, tx):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rivals._Links, "store", crash)
        facts.remember("We moved to Porto.")
    assert [fact.text for fact in facts.list()] == ["I live in Leeds."]
    facts.remember("We moved to Porto.")
    assert "Porto" in ask("Trains from Leeds?", recall=MATCHES_ONLY)


def test_a_request_finds_what_was_said_on_its_subject_in_other_words(location, tell, ask):
    tell("We moved to Ghent.", "I have a greyhound.")
    shown = ask("What's on near me this weekend?", recall=MATCHES_ONLY)
    assert "Ghent" in shown and "greyhound" not in shown


def test_a_statement_that_is_taken_back_is_never_shown_without_that(tell, ask):
    tell("I work as a dentist in Leeds. Just kidding.")
    assert ask("Hello") == ""
    assert "I work as a dentist in Leeds. Just kidding." in ask("Did I say that I work as a dentist?")


def test_an_old_bare_request_is_shown_only_to_one_that_looks_back(tell, ask):
    tell("Can I return a saddle?")
    assert ask("Can I return a saddle bag?") == ""
    assert "saddle" in ask("What did I ask about returning a saddle?")
