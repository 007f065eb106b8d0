import pytest

from langgraph_memory import InvalidInputError, RecallPolicy
from langgraph_memory.evaluation import compare, recall, replay
from langgraph_memory.evaluation.evidence import holds

CHATS = [
    [("user", "I am allergic to peanuts."), ("assistant", "Noted.")],
    [("user", "My sister Marta lives in Porto."), ("assistant", "A fine city.")],
]
QUESTIONS = {"Dinner ideas?": "allergic to peanuts", "Where does my sister live?": ["Marta", "lives in Porto"]}
HISTORY = {"conversations": CHATS, "questions": QUESTIONS}
WORDS = [f"w{number}" for number in range(100)]


def test_policies_are_told_apart_by_the_evidence_in_the_prompt(memory):
    policies = RecallPolicy(), RecallPolicy(profile=0), RecallPolicy(tokens=0)
    # Only the profile shows an allergy with a request that has nothing to do with it.
    questions = {"Name a river.": "allergic to peanuts", "Where does my sister live?": "lives in Porto"}
    history = {"conversations": CHATS, "questions": questions}
    results = usual, no_profile, nothing = [recall(history, memory=memory, recall=each) for each in policies]
    assert [each.evidence_share for each in results] == [1, 0.5, 0]
    assert no_profile.questions[0].missing == ["allergic to peanuts"]
    assert "<memory_profile>" in usual.questions[0].supplied
    assert usual.mean_tokens > no_profile.mean_tokens > nothing.mean_tokens == 0
    assert [bar.get_width() for bar in compare(*results).plot().axes[0].patches] == [1, 0.5, 0]
    assert "recall.profile=0" in compare(*results)._repr_html_()
    assert "0 of 1" in no_profile._repr_html_()
    assert "&lt;memory_profile&gt;" in usual.questions[0]._repr_html_()


def test_a_question_is_no_evidence_for_itself_or_for_the_next(memory):
    history = {"conversations": CHATS, "questions": [("I know that Marta lives in Porto. Right?", "Marta")] * 2}
    assert recall(history, memory=memory, recall=RecallPolicy(tokens=0)).evidence_share == 0
    assert all("I know" not in each.supplied for each in recall(history, memory=memory).questions)


def test_each_history_has_a_user_of_its_own(memory):
    other = {"conversations": [("user", "I keep bees.")], "questions": {"Am I allergic to peanuts?": "bees"}}
    supplied = recall([HISTORY, other], memory=memory).questions[-1].supplied
    assert "bees" in supplied and "peanuts" not in supplied


def test_evidence_may_come_from_shared_facts(memory):
    (company := memory.facts("acme")).add("Refunds take five days")
    history = {"conversations": CHATS, "questions": {"How many days do refunds take?": "five days"}}
    assert recall(history, memory=memory, shared=[company]).evidence_share == 1


@pytest.mark.parametrize(
    ("text", "evidence", "expected"),
    [
        ("- user: I'm ALLERGIC to peanuts!", "allergic to peanuts", True),
        ("A catalogue", "cat", False),
        ("allergic to cats, fond of peanuts", "allergic to peanuts", False),
        ("我对花生过敏。", "花生过敏", True),
        (" ".join(WORDS[40:70]), " ".join(WORDS), True),
        (" ".join(WORDS[40:69]), " ".join(WORDS), False),
    ],
)
def test_evidence_is_matched_by_whole_words_and_a_long_text_by_an_excerpt(text, evidence, expected):
    assert holds(text, evidence) is expected


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ([], "no histories"),
        ("chats.jsonl", "must be a dict with the keys"),
        ([HISTORY, {"conversations": CHATS}], "History 2: It must be a dict"),
        (HISTORY | {"conversations": []}, "no conversations"),
        (HISTORY | {"questions": {}}, "at least one"),
        (HISTORY | {"questions": ["Dinner ideas?"]}, "paired with its evidence"),
        (HISTORY | {"questions": {"Dinner?": []}}, "must be some words"),
        (HISTORY | {"questions": {"Dinner?": "…"}}, "must be some words"),
        (HISTORY | {"questions": {"Dinner?": "alergic"}}, "'alergic' for 'Dinner\\?' is in none"),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(memory, given, complaint):
    with pytest.raises(InvalidInputError, match=complaint):
        recall(given, memory=memory)
    assert not memory.users()


def test_only_results_of_one_kind_are_compared(memory):
    recalled, replayed = recall(HISTORY, memory=memory), replay(CHATS, memory=memory)
    for given in ((), (recalled, replayed), ([recalled],)):
        with pytest.raises(InvalidInputError, match="results of replay, or results of recall"):
            compare(*given)
