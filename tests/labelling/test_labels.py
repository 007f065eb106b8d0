"""The labeller is learned, so these are plain cases of each kind, and properties that hold for any text."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory import labelling
from langgraph_memory.labelling import Frame, Privacy, Subject, What, Whose, label_message
from langgraph_memory.labelling.languages import guess_language
from langgraph_memory.search import keywords

ROOT = Path(__file__).parents[2]


def own_lasting(text, **context):
    sentences = label_message(text, **context).sentences
    return [text[s.start : s.stop] for s in sentences if s.whose == Whose.OWN and s.lasting > 0.5]


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("From now on, give me distances in miles.", What.INSTRUCTION),
        ("I'm allergic to hazelnuts.", What.HEALTH),
        ("Ich bin allergisch gegen Sellerie.", What.HEALTH),
        ("我对芒果过敏。", What.HEALTH),
        ("I work as a locksmith.", What.IDENTITY),
        ("J'habite à Grenoble avec ma femme.", What.IDENTITY),
        ("Me encanta el flamenco.", What.TASTE),
        ("The inspection is on Tuesday at four.", What.EVENT),
        ("What is the capital of Laos?", What.REQUEST),
        ("thanks, that's great", What.CHATTER),
    ],
)
def test_what_a_sentence_tells(text, what):
    assert [(sentence.whose, sentence.what) for sentence in label_message(text).sentences] == [(Whose.OWN, what)]


@pytest.mark.parametrize(
    "wrapped",
    [
        "<context>{}</context>\nWhat now?",
        "What does this do?\n```\n{}\n```",
        "What does he mean?\n> {}",
        "From: Ola <ola@example.org>\nSubject: Lunch\n\n{}\n\nOla\n\nHow do I answer?",
        "Translate into Italian: {}",
        "Proofread this: {}",
        "Imagine I'm an astronaut. {}",
    ],
)
def test_a_statement_within_a_frame_is_not_the_users_own(wrapped):
    assert own_lasting("I am allergic to oats.") and not own_lasting(wrapped.format("I am allergic to oats."))


def test_the_users_words_within_a_wrapper_are_still_theirs():
    text = "<envelope><channel>sms</channel>\n<user_message>I am allergic to oats.</user_message></envelope>"
    assert own_lasting(text) == ["I am allergic to oats."]


def test_one_plain_statement_after_another_opens_no_frame():
    frame = Frame.NONE
    for line in ("I bought a canoe last week.", "My son plays the cello.", "Our van is twenty years old."):
        (sentence,), frame = label_message(line, frame=frame)
        assert sentence.whose == Whose.OWN


def test_a_role_play_lasts_until_it_is_ended():
    frame = labelling.find_next_frame("Let's do a role-play, you are a harbour master.", Frame.NONE)
    for line in ("I am a smuggler from Cadiz.", "I have a wooden leg."):
        assert not own_lasting(line, frame=frame)
        frame = labelling.find_next_frame(line, frame)
    assert labelling.find_next_frame("Ok, end of the roleplay.", frame) == Frame.NONE


def test_a_short_answer_tells_what_its_question_was_about():
    question = labelling.find_question("I can book that. Do you have any food allergies?")
    assert question == "Do you have any food allergies?" and labelling.find_question("Booked.") is None
    assert labelling.find_question('Try this: "Could we meet on Monday?"') is None
    assert label_message("yes, mustard", question=question).sentences[0].what == What.HEALTH


def test_a_request_depends_on_the_user_or_does_not():
    assert labelling.judge_request("What did I say my sister's name was?").past > 0.5
    assert labelling.judge_request("Which novel did you recommend to me?").reply > 0.35
    assert labelling.judge_request("Where should I go for a weekend away?").personal > 0.5
    assert labelling.judge_request("Explain how a transistor works.").personal < 0.2


def test_a_wish_to_stay_off_the_record():
    assert labelling.privacy("Please don't save that.") == Privacy.PREVIOUS_TOO
    assert labelling.privacy("This is off the record. I have epilepsy.") == Privacy.THIS
    assert labelling.privacy("Don't forget that I have epilepsy.") == Privacy.NONE


def test_a_wish_to_forget_leaves_the_previous_turn_to_the_tool():
    assert labelling.judge_privacy("Forget that") != Privacy.PREVIOUS_TOO
    assert labelling.judge_privacy("不要保存这条消息") == Privacy.PREVIOUS_TOO


def test_a_name_is_told_from_a_heading_and_from_a_command():
    assert all(map(labelling.is_name, ["Caroline", "Maria do Carmo", "Will"]))
    assert not any(map(labelling.is_name, ["Update", "Dear diary", "Traduce esta frase", "Hinweis"]))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.text() | st.sampled_from(["```", "<a1>", "</a1>", ". ", "\n\n", ": ", "\ud800", "> ", "？"])).map(
        "".join
    )
)
def test_sentences_cover_any_text_in_order(text):
    sentences = label_message(text, question="Any allergies?").sentences
    assert all(before.stop <= after.start for before, after in pairwise(sentences))
    kept = "".join(text[sentence.start : sentence.stop] for sentence in sentences)
    assert [char for char in kept if char.isalnum()] == [char for char in text if char.isalnum()]


def test_a_message_of_any_length_has_a_bounded_number_of_sentences():
    assert 100 < len(label_message("a\n" * 16_000).sentences) <= 300


@pytest.mark.parametrize(
    ("said", "asked", "language"),
    [
        ("Ich habe zwei Wohnungen in der Stadt", "Wo ist meine Wohnung?", "german"),
        ("Mis hijos cantaban en el coro", "¿Quién es el que canta?", "spanish"),
        ("Nous avons des chevaux dans la ferme", "Où est mon cheval ?", "french"),
    ],
)
def test_words_are_stemmed_by_their_language(said, asked, language):
    assert guess_language(said) == language
    assert keywords.telling_terms(said) & keywords.telling_terms(asked)


def test_the_weights_are_small_and_the_examples_can_be_read():
    assert (ROOT / "langgraph_memory/labelling/weights.npz").stat().st_size <= 2_000_000
    subprocess.run(
        [sys.executable, "-c", "import labeller.examples as e; assert e.read_examples() and e.read_lives()"],
        cwd=ROOT,
        check=True,
    )


def test_a_signed_letter_with_a_remark_after_it_is_someone_elses():
    letter = "Hello Ruth,\nI am allergic to oats.\nRegards, Tom"
    assert own_lasting(f"{letter}\n\nWhat should I cook for him?") == []
    assert all(piece.whose is None for piece in labelling.divide_message(letter))
    assert all(piece.whose is None for piece in labelling.divide_message(f"{letter}\n\nPS: and to rye"))


def test_a_sentence_can_have_two_subjects():
    (sentence,) = label_message("I work as a nurse and I live in Leeds.").sentences
    assert Subject.WORK | Subject.HOME in sentence.subjects


def test_an_age_ends_a_sentence_and_a_german_ordinal_does_not():
    assert len(labelling.split_sentences("I am 71. I taught chemistry.")) == 2
    assert len(labelling.split_sentences("Ich komme am 3. März.")) == 1


@pytest.mark.parametrize(
    "text", ["Going forward, give me prices in euros.", "In future, write dates with the day first"]
)
def test_a_standing_instruction_is_not_cut_at_its_comma(text):
    assert own_lasting(text) == [text]
