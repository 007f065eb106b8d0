import pytest

from tests.erasure.test_purge import checkpoint, kept


@pytest.fixture(autouse=True)
def old_threads(memory):
    for user in ("ana", "ben"):
        checkpoint(memory, f"{user}-old", user)


def test_it_asks_and_can_be_held_to_one_user(cli, memory):
    assert "Would be erased" in cli("purge", "--older-than", "90d", input="n\n", status=1).out
    assert cli("purge", "--older-than", "90d", "--dry-run", "--json").json["counts"]["threads"] == 2
    assert "Nothing matches" in cli("purge", "--older-than", "200w").out
    assert "complete" in cli("purge", "--older-than", "90d", "-u", "ana", input="y\n").out
    assert kept(memory) == {"ben-old"}
    assert cli("purge", "--older-than", "12h", "--yes", "--json").json["complete"] and not kept(memory)


@pytest.mark.parametrize("options", [["90"], ["3m"], ["-1d"], ["1d", "--user", ""]])
def test_an_unclear_request_purges_nothing(cli, memory, options):
    cli("purge", "--yes", "--older-than", *options, status=1)
    assert len(kept(memory)) == 2
