import pytest

from tests.agents import Agent, config

SECRET = "sk-4f9c1e77b2"


@pytest.fixture
def fact(memory):
    Agent(memory).say(f"My key is {SECRET}", to=config("monday", "ana"))
    return memory.facts("ana").list()[0]


def is_held(memory):
    return any(SECRET in each.text for each in (*memory.history("monday"), *memory.facts("ana").list(state=None)))


@pytest.mark.parametrize(("options", "answer", "status"), [([], "n\n", 1), ([], "", 1), (["--dry-run", "-y"], "", 0)])
def test_without_a_yes_it_only_shows_what_would_go(cli, memory, fact, options, answer, status):
    assert "Would be erased" in cli("erase", "-u", "ana", "--everything", *options, input=answer, status=status).out
    assert is_held(memory)


def test_a_fact_is_erased_by_the_start_of_its_id_once_confirmed(cli, location, memory, fact):
    report = cli("erase", "-u", "ana", "--fact", fact.id[:8], "--json", input="y\n")
    assert "Would be erased" in report.err
    assert (report.json["dry_run"], report.json["complete"]) == (False, True)
    assert not is_held(memory)


def test_the_literal_can_come_from_standard_input_and_is_never_shown(cli, memory, fact):
    shown = cli("erase", "-u", "ana", "--text", "-", "--yes", input=SECRET + "\r\n")
    assert "complete" in shown.out
    assert SECRET not in shown.out + shown.err
    assert not is_held(memory)


def test_it_does_not_ask_when_nothing_matches(cli, fact):
    assert "Nothing matches" in cli("erase", "-u", "ana", "--text", "never said").out


@pytest.mark.parametrize("options", [[], ["--everything", "--thread", "monday"], ["--fact", ""], ["--text", "-"]])
def test_an_unclear_request_erases_nothing(cli, memory, fact, options):
    cli("erase", "-u", "ana", "--yes", *options, status=1)
    assert is_held(memory)


@pytest.mark.parametrize("options", [["--yes"], ["--yes", "--json"], ["--dry-run"], []])
def test_it_says_when_another_spelling_is_left(cli, memory, options):
    Agent(memory).say("My doctor is Wren Okafor", to=config("monday", "ana"))
    memory.store.put(("notes", "ana"), "doctor", {"name": "WREN OKAFOR"})
    shown = cli("erase", "-u", "ana", "--text", "wren okafor", *options)
    told = " ".join((shown.err if "--json" in options else shown.out).split())
    assert "not complete" in told.replace("not be", "not") and "3 text(s) that have the literal in another" in told


@pytest.mark.parametrize(
    ("stored", "piped"),
    [
        ("Käse 4471", "Käse 4471\r\n".encode("utf-8-sig")),
        ("Käse 4471", "Käse 4471\r\n".encode("utf-16")),
        ("Käse\n4471", "Käse \r\n4471 \r\n".encode()),
        ("Käse\r\n4471", "Käse\r\n4471\r\n".encode()),
    ],
)
def test_a_piped_literal_is_erased_however_it_was_saved(cli, memory, stored, piped):
    memory.facts("ana").add(f"My code is {stored}")
    cli("erase", "-u", "ana", "--text", "-", "--yes", input=piped)
    assert "4471" not in "".join(fact.text for fact in memory.facts("ana").list(state=None))


def test_a_piped_literal_that_cannot_be_decoded_is_refused(cli, fact):
    assert "UTF-8" in cli("erase", "-u", "ana", "--text", "-", input="Käse".encode("cp1252"), status=1).err


@pytest.mark.parametrize(("option", "verb"), [("--dry-run", "will not be"), ("--yes", "was not")])
def test_it_says_how_to_erase_the_later_messages_that_stay(cli, memory, option, verb):
    fact = memory.facts("ana").add("Has asthma", pinned=True)
    Agent(memory).say("Any advice?", to=config("monday", "ana"))
    told = " ".join(cli("erase", "-u", "ana", "--fact", fact.id, option).out.split())
    assert f"1 later message may repeat it, in monday. That text {verb} erased. To erase it, run" in told
