import pytest
from sqlalchemy import bindparam, func, select, text

from langgraph_memory.db import threads
from langgraph_memory.db.schema.core import threads as table
from langgraph_memory.errors import StorageError

NAME = "nul\0 100% :x"
QUERIES = [
    select(table).where(table.c.name == bindparam("name")),
    select(table.c.name, table.c.guard.label("g"))
    .where((table.c.name == NAME) | (table.c.name == "b"))
    .order_by(table.c.id),
    select(table.c.id % 2, table.c.shared, table.c.name, table.c.name).order_by(table.c.id).limit(1).offset(1),
    select(func.count(), func.sum(table.c.id), func.avg(table.c.id)).where(~table.c.shared, table.c.name != NAME),
]


@pytest.mark.parametrize("query", QUERIES)
def test_a_precompiled_query_gives_what_sqlalchemy_gives(db, query):
    db.write(lambda tx: [threads.change(tx, threads.acquire(tx, name), guard={"a": [1]}) for name in (NAME, "b")])

    def seen(rows):
        return repr([tuple(row) for row in rows])

    expected = db.read(lambda tx: seen(tx.execute(query, {"name": NAME})))
    assert expected != "[]"
    assert {db.read(lambda tx: seen(tx.rows(query, {"name": NAME}))) for _ in range(2)} == {expected}


def test_a_refused_statement_is_a_storage_error(db):
    with pytest.raises(StorageError) as caught:
        db.write(lambda tx: tx.run(text("DELETE FROM lgm_nothing"), {}))
    assert caught.value.code == "database_error"
