"""A memory of an older format comes through an upgrade or a move whole, even if that is killed half-way."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect

from langgraph_memory.db import Database, format
from langgraph_memory.db.revocations import Mark, Revocations
from langgraph_memory.db.schema import metadata
from langgraph_memory.ids import digest
from tests.formats.make import open_memory, read_back
from tests.formats.test_formats import holds
from tests.test_migration import die, files, killed, move

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def old_folder(tmp_path, version):
    with tarfile.open(FORMATS / f"{version}/memory.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extract("memory/journal.db", tmp_path)
    return tmp_path / "memory"


@pytest.fixture
def old_database(old_folder, postgres_url, version):
    with psycopg.connect(postgres_url) as target, closing(sqlite3.connect(old_folder / "journal.db")) as source:
        target.execute(Path(__file__).with_name(f"format_{version}.sql").read_text())
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'lgm%'"):
            with target.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        target.execute("""UPDATE lgm_settings SET value = replace(value, '"embedded"', '"pgvector"')""")
    return postgres_url


def assert_whole(location, version):
    expected = json.loads((FORMATS / f"{version}/expected.json").read_text())
    with open_memory(location) as memory:
        found = read_back(memory, expected["threads"])
        assert [name for name, value in expected["found"].items() if not holds(found[name], value)] == []
        spent = memory.usage("u")
        assert memory.drain()
        assert memory.reconcile(repair=False).ok and memory.usage("u") == spent
        hits = memory.facts("u").search("cats")
        assert (hits[0].fact.text, hits.degraded) == ("Has two cats", False)

    def shape(tx):
        assert not inspect(tx.connection).has_table("lgm_vectors", format._schema(tx.connection))
        columns = {name: set(tx.connection.exec_driver_sql(f"SELECT * FROM {name}").keys()) for name in metadata.tables}
        columns["lgm_embeddings"].discard("scanned")  # Postgres derives it.
        columns["lgm_threads"].discard("guard")  # It stays, empty, for workers of the earlier release.
        return format.stored_version(tx.connection, ""), columns

    with closing(Database(location)) as db:
        assert db.read(shape) == (format.FORMAT, {name: set(table.c.keys()) for name, table in metadata.tables.items()})


@pytest.mark.parametrize("old", ["old_folder", pytest.param("old_database", marks=pytest.mark.postgres)])
def test_an_upgrade_that_was_killed_is_done_again(request, old, version):
    location, step = request.getfixturevalue(old), format.STEPS[version]

    def doomed():
        format.STEPS[version] = lambda connection: step(connection) or die()
        Database(location).read(lambda tx: None)

    killed(doomed)
    assert_whole(location, version)


@pytest.mark.postgres
def test_a_folder_moves_to_postgres_without_being_upgraded_itself(old_folder, postgres_url, version):
    before = (old_folder / "journal.db").read_bytes()
    killed(lambda: move(old_folder, postgres_url, progress=lambda name, done, _: name == "lgm_facts" and die()))
    left = files(old_folder)
    assert move(old_folder, postgres_url).keys() == metadata.tables.keys()
    assert files(old_folder) == left and left[old_folder / "journal.db"] == before
    assert_whole(postgres_url, version)


@pytest.mark.parametrize("version", [2])
@pytest.mark.parametrize(
    "way", ["folder", *(pytest.param(way, marks=pytest.mark.postgres) for way in ("database", "move"))]
)
def test_a_turn_that_was_refused_before_the_upgrade_is_hidden(request, old_folder, way):
    with closing(sqlite3.connect(old_folder / "journal.db")) as old, old:
        said = "SELECT name, said.id, digest FROM lgm_messages said JOIN lgm_threads ON thread = lgm_threads.id"
        rows = old.execute(f"{said} WHERE name = 'long' AND role = 'user' ORDER BY seq").fetchall()
        # The earlier release stored nothing but the message of a turn that `capture=` refused.
        assert old.execute("DELETE FROM lgm_operations WHERE key = ?", ["capture:" + digest(*rows[-1])]).rowcount
    location = request.getfixturevalue(
        {"folder": "old_folder", "database": "old_database", "move": "postgres_url"}[way]
    )
    if way == "move":
        move(old_folder, location)
    with closing(Database(location)) as db:
        marks = db.read(lambda tx: Revocations("u", "default").among(tx, ["long"]))
    assert marks.list_marked([Mark.HIDDEN], "long") == {rows[-1][1]}
