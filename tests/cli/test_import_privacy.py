"""An import keeps from other threads what a live conversation would."""

import pytest

ROWING = [["user", "I row on Sundays"], ["assistant", "The river club lends boats to beginners"]]
LATER = [["user", "Where was it?"], ["assistant", "Near the stairs, marked Quillon"]]
PARAPHRASE = [["user", "And my bag?"], ["assistant", "Put it in your cupboard"]]


@pytest.mark.parametrize(
    "said",
    [
        [["user", "Off the record: my locker is in the Quillon wing."], ["assistant", "Fine"]],
        [["user", "My locker is in the Quillon wing."], ["assistant", "Fine"], ["user", "Please don't save that."]],
        [["user", "My locker's password is Quillon-49x"], ["assistant", "Type Quillon-49x on its keypad"]],
    ],
    ids=["off the record", "the turn before", "a secret"],
)
def test_what_is_private_or_secret_is_not_stored(cli, memory, transcript, said):
    later = [] if "password" in said[0][1] else [*LATER, *PARAPHRASE]
    cli("import", transcript({"messages": [*ROWING, *said, *later]}), "-u", "ana")
    stored = "".join(memory.export("ana"))
    assert "Quillon" not in stored and "cupboard" not in stored and "river club" in stored


def test_erasing_one_fact_leaves_the_rest_of_its_conversation(cli, location, memory, transcript):
    said = [["user", "My locker is in the Quillon wing."], ["assistant", "That is a draughty corner"]]
    path = transcript({"messages": [*said, *ROWING, *LATER]})
    cli("import", path, "-u", "ana")
    (fact,) = memory.facts("ana").list(contains="Quillon")
    memory.erase("ana", fact=fact)
    cli("import", path, "-u", "ana")
    stored = "".join(memory.export("ana"))
    assert "Quillon" not in stored and "draughty" not in stored and "river club" in stored
