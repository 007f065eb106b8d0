"""A folder moves into Postgres whole, or not at all."""

import multiprocessing
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.types import Command
from sqlalchemy import select, text

from langgraph_memory import AgentMemory, AgentMemoryError, Budget, BudgetExceededError
from langgraph_memory.db import Database, bulk_copy, threads
from langgraph_memory.db.schema import metadata
from langgraph_memory.migration import migrate
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, config, side_model
from tests.facts.kit import Embedder, fail

pytestmark = pytest.mark.postgres
ODD = "Tabs\tand \\N, NUL \0, a lone \ud800 and 中文 survive"
REBUILT = ("lgm_settings", "lgm_index_queue", "lgm_spending")  # by making the vectors anew


def opened(location, **options):
    return AgentMemory(location, embeddings=HashEmbeddings(), **options)


def move(source, target, **options):
    return migrate(source, target, **{"embeddings": HashEmbeddings(), **options})


def refusal(source, target, **options):
    with pytest.raises(AgentMemoryError) as caught:
        move(source, target, **options)
    return caught.value.code


def rows(location, without=REBUILT):
    tables = [table for name, table in metadata.tables.items() if name not in without]
    if "lgm_spending" in without:  # a lease's end is rewritten too
        queries = {table.name: select(*(each for each in table.c if each.name != "until")) for table in tables}
    else:
        queries = {table.name: select(table) for table in tables}
    with closing(Database(location)) as db:
        return db.read(lambda tx: {name: sorted(map(repr, tx.execute(query))) for name, query in queries.items()})


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".db-shm"}


def staging_tables(url):
    query = text("SELECT 1 FROM pg_tables WHERE schemaname = current_schema AND tablename LIKE '%incoming'")
    with closing(Database(url)) as db:
        return db.read(lambda tx: tx.execute(query).all())


def new_thread(location, name):
    with closing(Database(location)) as db:
        return db.write(lambda tx: threads.acquire(tx, name)).id


def once(action):
    """A progress callback that acts at its first call."""
    actions = [action]
    return lambda *_: actions and actions.pop()()


def killed(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    assert child.exitcode == -signal.SIGKILL


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "a folder #1?"
    budget = Budget("calls", model_calls=14, covers="agent")
    with opened(folder, model=side_model(), budgets=[budget]) as memory:
        agent = Agent(memory, window=4_000)
        agent.use("note_add", text="Keep to the aisle seat", pinned=True)
        agent.chat(7)
        assert agent.count("committed")
        agent.say("I live in Lisbon", to=config("first"))
        Agent(memory, review="ask").say("I live in Berlin", to=config("asking"))
        memory.facts("other").add_many([ODD, "Plays the oboe", "Was told in confidence"])
        memory.facts("other").add("Drives a van", source="leak")
        memory.facts("other").revoke("leak")
        memory.checkpointer.ledger.grant("calls", user="u", model_calls=1)
        agent.say("Hello", to=config("deleted", "third"))
        memory.checkpointer.delete_thread("deleted")
    return folder


@pytest.fixture
def source(original, tmp_path):
    return shutil.copytree(original, tmp_path / original.name)


def test_every_row_arrives_and_the_source_is_untouched(source, postgres_url):
    before, steps = files(source), []
    counts = move(source, postgres_url, progress=lambda *step: steps.append(step))

    assert files(source) == before
    assert rows(postgres_url) == rows(source)
    assert counts == {name: len(found) for name, found in rows(source, without=()).items()}
    assert {(name, count, count) for name, count in counts.items() if count} <= set(steps)
    assert steps[-1][0] == "vectors" and steps[-1][1] == steps[-1][2] > 0
    assert not staging_tables(postgres_url)


def test_threads_facts_history_notes_and_budgets_carry_on(source, postgres_url):
    move(source, postgres_url)
    with opened(source) as old, opened(postgres_url, model=side_model()) as memory:
        assert memory.usage(user="u") == old.usage(user="u")
        report = memory.reconcile(repair=False)
        assert report.checked and not report.remaining
        hits = memory.facts("other").search("oboe")
        assert (hits[0].fact.text, hits.degraded) == ("Plays the oboe", False)
        assert [fact.text for fact in memory.facts("other").list()][:2] == [ODD, "Plays the oboe"]
        with pytest.raises(AgentMemoryError, match="revoked"):
            memory.facts("other").add("Drives a van", source="leak")
        assert memory.history("t").search("MARK2X")

        Agent(memory, review="ask").graph.invoke(Command(resume=True), config("asking"))
        assert [fact.text for fact in memory.facts("u").list()] == ["Lives in Berlin"]
        agent = Agent(memory, window=4_000)
        assert len(agent.say("And now?")["messages"]) == 20
        assert "aisle seat" in agent.seen and "MARK0X" in agent.seen
        for number in range(3):  # eleven calls came before the move, and one was granted
            agent.say("Hi", to=config(f"new{number}"))
        with pytest.raises(BudgetExceededError):
            agent.say("One too many")


def test_a_deleted_threads_key_is_not_given_out_again(source, postgres_url):
    move(source, postgres_url)
    assert new_thread(postgres_url, "next") == new_thread(source, "next") == 5


@pytest.mark.parametrize("during", ["lgm_checkpoints", "publishing", "vectors"])
def test_a_killed_migration_goes_on_where_it_stopped(source, postgres_url, monkeypatch, during):
    monkeypatch.setattr(bulk_copy, "BATCH_ROWS", 20)
    publish = bulk_copy.publish

    def doomed():
        if during == "publishing":
            bulk_copy.publish = lambda *args: publish(*args) and die()
        move(source, postgres_url, progress=lambda name, done, _: name == during and done and die())

    killed(doomed)
    assert any(rows(postgres_url).values()) == (during == "vectors")
    first = {}
    move(source, postgres_url, progress=lambda name, done, total: first.setdefault(name, (done, total)))

    if during == "vectors":
        assert list(first) == ["vectors"]
    else:
        assert first["lgm_checkpoints"][0] == (20 if during == "lgm_checkpoints" else first["lgm_checkpoints"][1])
    assert rows(postgres_url) == rows(source)
    with opened(postgres_url) as memory:
        assert not memory.reconcile(repair=False).remaining


def test_repeating_it_keeps_what_the_target_has_learnt_since(source, postgres_url):
    counts = move(source, postgres_url)
    with opened(postgres_url) as memory:
        fact = memory.facts("u").add("Has a cat")
        assert move(source, postgres_url) == counts
        assert memory.facts("u").get(fact.id) == fact


def test_a_source_that_changed_after_the_move_is_not_called_migrated(source, postgres_url):
    move(source, postgres_url)
    new_thread(source, "late")
    assert refusal(source, postgres_url) == "target_not_empty"


def test_a_source_that_changed_between_attempts_is_copied_anew(source, postgres_url):
    killed(lambda: move(source, postgres_url, progress=lambda name, done, _: name == "lgm_wordings" and die()))
    with closing(Database(source)) as db:  # no count changes
        db.write(lambda tx: tx.execute(text("UPDATE lgm_budgets SET model_calls = 99")))
    move(source, postgres_url)
    assert rows(postgres_url) == rows(source)


def test_a_source_that_changes_during_the_copy_is_refused(source, postgres_url):
    assert refusal(source, postgres_url, progress=once(lambda: new_thread(source, "late"))) == "source_changed"
    assert not any(rows(postgres_url).values()) and not staging_tables(postgres_url)
    move(source, postgres_url)
    assert rows(postgres_url) == rows(source)


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_target_that_holds_other_data_is_left_alone(source, postgres_url, when):
    write = once(lambda: new_thread(postgres_url, "theirs"))
    if when == "before":
        write()
    assert refusal(source, postgres_url, progress=write) == "target_not_empty"
    assert {name: len(found) for name, found in rows(postgres_url).items() if found} == {"lgm_threads": 1}
    assert not staging_tables(postgres_url)


def test_two_migrations_at_once_double_nothing(source, postgres_url):
    assert refusal(source, postgres_url, progress=once(lambda: move(source, postgres_url))) == "migration_running"
    assert rows(postgres_url) == rows(source)


def test_rows_lost_on_the_way_are_noticed(source, postgres_url, monkeypatch):
    stage = bulk_copy.stage
    with monkeypatch.context() as patch:
        patch.setattr(
            bulk_copy, "stage", lambda tx, to, got, *rest: stage(tx, to, got[to.name == "lgm_facts" :], *rest)
        )
        assert refusal(source, postgres_url) == "count_mismatch"
    assert not any(rows(postgres_url).values())
    move(source, postgres_url)
    assert rows(postgres_url) == rows(source)


def test_a_crashed_writers_log_is_read_and_left_in_place(source, postgres_url):
    db = Database(source)
    killed(lambda: db.write(lambda tx: threads.acquire(tx, "last words")) and die())
    before = files(source)
    assert move(source, postgres_url)["lgm_threads"] == 4
    assert files(source) == before


def test_without_the_folders_embedder_the_application_makes_the_vectors(source, postgres_url, caplog):
    with AgentMemory(source, embeddings=(down := Embedder())) as memory:
        down.hook = fail
        memory.facts("other").add("Was added during an outage")
    migrate(source, postgres_url)
    assert "default embedder" in caplog.text
    with opened(postgres_url) as memory:
        memory.drain()
        assert not memory.reconcile(repair=False).remaining
        assert not memory.facts("other").search("oboe").degraded


def test_another_embedder_is_refused_and_the_right_one_finishes(source, postgres_url):
    assert refusal(source, postgres_url, embeddings=HashEmbeddings(32)) == "embedder_mismatch"
    move(source, postgres_url)
    with opened(postgres_url) as memory:
        assert not memory.reconcile(repair=False).remaining


def test_wrong_locations_create_nothing(source, postgres_url, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    assert refusal(tmp_path / "typo", postgres_url) == refusal(empty, postgres_url) == "no_memory"
    assert refusal(source, tmp_path / "typo") == refusal(postgres_url, postgres_url) == "invalid_location"
    assert not (tmp_path / "typo").exists() and not list(empty.iterdir())
    (empty / "journal.db").write_bytes(b"not a database" * 100)
    assert refusal(empty, postgres_url) == "damaged"
