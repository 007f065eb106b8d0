import gc
import weakref

import pytest
from sqlalchemy import bindparam, func, select, text

from langgraph_memory.db import threads
from langgraph_memory.db.schema.core import threads as table
from langgraph_memory.errors import StorageError

NAME = "nul\0 100% :x"
QUERIES = [
    select(table).where(table.c.name == bindparam("name")),
    select(table.c.name, table.c.project.label("g"))
    .where((table.c.name == NAME) | (table.c.name == "b"))
    .order_by(table.c.id),
    select(table.c.id % 2, table.c.shared, table.c.name, table.c.name).order_by(table.c.id).limit(1).offset(1),
    select(func.count(), func.sum(table.c.id), func.avg(table.c.id)).where(~table.c.shared, table.c.name != NAME),
]


@pytest.mark.parametrize("query", QUERIES)
def test_a_precompiled_query_gives_what_sqlalchemy_gives(db, query):
    db.write(lambda tx: [threads.change(tx, threads.acquire(tx, name), project="p") for name in (NAME, "b")])

    def seen(rows):
        return repr([tuple(row) for row in rows])

    expected = db.read(lambda tx: seen(tx.connection.execute(query, {"name": NAME})))
    assert expected != "[]"
    assert {db.read(lambda tx: seen(tx.rows(query, {"name": NAME}))) for _ in range(2)} == {expected}


def test_a_refused_statement_is_a_storage_error(db):
    with pytest.raises(StorageError) as caught:
        db.write(lambda tx: tx.run(text("DELETE FROM lgm_nothing"), {}))
    assert caught.value.code == "database_error"


def test_a_list_of_any_texts_or_numbers_matches_exactly_those(db):
    names = [NAME, "", "NULL", "a,b", "a", '"', "\\", '\\"', "{}", " ", "'", "é\ud800\uffff"]
    ids = db.write(lambda tx: {name: threads.acquire(tx, name).id for name in names})

    def found(condition):
        return set(db.read(lambda tx: tx.execute(select(table.c.name).where(condition)).scalars().all()))

    for some in ([], names, *([name] for name in names)):
        assert found(table.c.name.in_(some)) == found(table.c.id.in_([ids[name] for name in some])) == set(some)
        assert found(table.c.name.not_in(some)) == set(names) - set(some)


def test_a_statement_is_not_kept_with_its_values_after_its_caller_has_dropped_it(db):
    class Secret(str):
        pass

    secret = Secret("a secret")
    db.read(lambda tx, name=secret: tx.execute(select(table).where(table.c.name == name)).all())
    reference = weakref.ref(secret)
    del secret
    gc.collect()
    assert reference() is None
