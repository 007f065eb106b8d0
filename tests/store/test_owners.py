"""Items that agents write: whose they are, who pays, and how erasure, export and migration reach them."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends import StoreBackend
from langchain.agents import create_agent
from langgraph.func import entrypoint
from langmem import create_manage_memory_tool, create_search_memory_tool
from sqlalchemy import select

from langgraph_memory import Budget, JournalMiddleware, JournalStore
from langgraph_memory.db.schema import metadata
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.memory import parts_of
from langgraph_memory.migration import migrate
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import call, calls, config

MARKER = "MARK7701X"
TEAM = ("team",)


def scripted(*replies):
    return ScriptedModel([*replies, "Done"], profile={"max_input_tokens": 100_000})


def in_run(memory, user, thread, work):
    @entrypoint(checkpointer=memory.checkpointer, store=memory.store)
    def graph(_, *, store):
        work(store)

    graph.invoke("go", config(thread, user))


def put_as(memory, user, thread, key, text="Some words"):
    in_run(memory, user, thread, lambda store: store.put(TEAM, key, {"text": text}))


def keys(memory):
    return sorted(item.key for item in memory.store.search((), limit=100))


def stored(memory):
    """Every row, and every file's bytes."""
    db = parts_of(memory).db
    rows = db.read(lambda tx: [tx.execute(select(table)).all() for table in metadata.sorted_tables])
    files = (
        [path.read_bytes() for path in Path(db.backend.folder).rglob("*") if path.is_file()]
        if db.backend.folder
        else []
    )
    return repr([tuple(row) for table in rows for row in table]).encode() + b"".join(files)


@pytest.mark.parametrize("namespace", [("memories", "{user_id}"), ("memories",)], ids=["own", "common"])
async def test_what_langmem_saves_is_found_and_then_erased_with_its_user(memory, location, namespace):
    tools = [create_manage_memory_tool(namespace), create_search_memory_tool(namespace)]
    saving = calls(call("manage_memory", content=f"The locker code is {MARKER}"))
    model = scripted(saving, "Saved", calls(call("search_memory", query="locker")))
    middleware = [JournalMiddleware(memory)]
    agent = create_agent(model, tools, middleware=middleware, checkpointer=memory.checkpointer, store=memory.store)
    agent.invoke({"messages": ["Remember my code"]}, config("first", "ana"))
    found = await agent.ainvoke({"messages": ["What is my code?"]}, config("second", "ana"))
    assert MARKER in found["messages"][-2].text and MARKER.encode() in stored(memory)

    assert (await memory.aerase("ana", everything=True)).counts["store_items"] == 1
    assert MARKER.encode() not in stored(memory) and memory.store.search((), query="locker") == []


def test_deepagents_keeps_its_files_across_threads(memory, location):
    model = scripted(
        calls(call("write_file", file_path="/plans/bees.md", content="Two hives\nin May")),
        calls(call("edit_file", file_path="/plans/bees.md", old_string="Two", new_string="Three")),
        "Written",
        calls(call("ls", path="/plans"), call("read_file", file_path="/plans/bees.md")),
    )
    agent = create_deep_agent(model, backend=StoreBackend(namespace=lambda _: ("files",)), store=memory.store)
    agent.invoke({"messages": ["Plan"]}, config("first", "ana"))
    listing, content, _ = agent.invoke({"messages": ["Read"]}, config("second", "ana"))["messages"][-3:]
    assert "/plans/bees.md" in listing.text and "Three hives" in content.text
    assert memory.erase("ana", everything=True).counts["store_items"] == 1


def test_the_user_option_names_the_owner(memory):
    model, tools = scripted(calls(call("manage_memory", content="Agenda"))), [create_manage_memory_tool(TEAM)]
    middleware = [JournalMiddleware(memory, user="room")]
    agent = create_agent(model, tools, middleware=middleware, checkpointer=memory.checkpointer, store=memory.store)
    agent.invoke({"messages": ["Note the agenda"]}, config("t", "ana"))
    assert [memory.erase(user, everything=True).counts.get("store_items") for user in ("ana", "room")] == [None, 1]


def test_a_label_must_be_the_whole_user_id(memory, location):
    for key, namespace in {"own": ("x", "a_a"), "case": ("A_A",), "part": ("a_ab",), "like": ("aba",)}.items():
        memory.store.put(namespace, key, {})
    memory.erase("x.a_a", everything=True)
    assert len(keys(memory)) == 4
    memory.erase("a_a", everything=True)
    assert keys(memory) == ["case", "like", "part"]


@pytest.mark.parametrize("order", [1, -1], ids=["id last", "id first"])
def test_a_user_named_like_a_label_gets_no_one_elses_items(memory, location, order):
    in_run(memory, "bo", "b", lambda store: store.put(("notes", "bo")[::order], "written", {"text": MARKER}))
    memory.store.put(("notes", "bo")[::order], "seeded", {"text": MARKER})
    memory.store.put(("notes", "cy")[::order], "unknown user's", {"text": MARKER})
    put_as(memory, "notes", "n", "own")
    assert MARKER not in "".join(memory.export("notes"))
    assert "store_items" not in memory.erase("notes", text=MARKER).counts
    report = memory.erase("notes", everything=True)
    assert report.counts["store_items"] == 1 and "3 store item(s)" in " ".join(report.out_of_reach)
    memory.erase("bo", everything=True)
    assert keys(memory) == ["unknown user's"]


def test_an_item_that_is_labelled_with_two_users_is_left(memory):
    for user in ("ana", "bo"):
        put_as(memory, user, user, user)
    memory.store.put(("ana", "bo"), "whose", {})
    assert "1 store item(s)" in " ".join(memory.erase("ana", everything=True).out_of_reach)
    assert keys(memory) == ["bo", "whose"]


def test_an_item_that_several_users_wrote_goes_with_any_of_them(memory, location):
    put_as(memory, "ana", "a", "both")
    put_as(memory, "bo", "b", "both")
    put_as(memory, "ana", "a", "reused")
    memory.store.delete(TEAM, "reused")
    put_as(memory, "bo", "b", "reused")
    counts = memory.erase("ana", everything=True).counts
    assert (counts["store_items"], counts["shared_store_items"], keys(memory)) == (1, 1, ["reused"])


def test_erasing_a_text_or_a_thread_takes_only_what_it_names(memory, location):
    put_as(memory, "ana", "a1", "secret", 'Code "né" 4471')
    put_as(memory, "bo", "b", "bo's", 'Code "né" 4471')
    memory.store.put(TEAM, "seeded", {})
    for thread, key in [("a1", "alone"), ("a1", "twice"), ("a2", "twice"), ("a1", "seeded")]:
        put_as(memory, "ana", thread, key)
    assert memory.erase("ana", text='"né" 4471').counts["store_items"] == 1
    report = memory.erase("ana", thread="a1")
    assert keys(memory) == ["bo's", "seeded", "twice"] and "2 store item" in " ".join(report.out_of_reach)


def test_a_short_literal_is_not_found_in_a_random_key(memory):
    random = "0b9e4711-5c1d-4f0a-9d52-7a3e8c6f1b24"
    for key in (random, "pin-4711"):
        put_as(memory, "ana", "t", key)
    memory.erase("ana", text="4711")
    assert keys(memory) == [random]


@pytest.mark.parametrize("selector", [{"everything": True}, {"text": MARKER}], ids=["everything", "text"])
def test_a_run_that_an_erasure_overtakes_does_not_write_the_text_back(memory, location, selector):
    def work(store):
        memory.erase("ana", **selector)
        store.put(TEAM, "late", {"text": MARKER})

    put_as(memory, "ana", "t", "early", MARKER)
    in_run(memory, "ana", "t", work)
    assert keys(memory) == []
    put_as(memory, "ana", "t", "afterwards")
    assert keys(memory) == ["afterwards"]


def test_embedding_is_charged_to_the_runs_user_and_a_spent_budget_loses_no_item(open_memory):
    memory = open_memory(budgets=[Budget("few", per="user", embedding_calls=1)])
    put_as(memory, "ana", "t", "paid")
    put_as(memory, "ana", "t", "unpaid", "Bees")
    assert memory.usage("ana").by_purpose["embedding"].reserved.embedding_calls == 1
    in_run(memory, "ana", "t", lambda store: store.put(TEAM, store.search(TEAM, query="bee")[0].key + " found", {}))
    assert keys(memory) == ["paid", "unpaid", "unpaid found"]


def test_an_export_is_restored_with_its_dates_and_index(memory, location):
    put_as(memory, "ana", "t", "written")
    memory.store.put(("notes", "ana"), "named", {"title": "bees", "body": "goats"}, ["title"], ttl=60)
    memory.store.put(("notes", "bo"), "other", {})
    before, records = memory.store.get(("notes", "ana"), "named"), [*map(json.loads, memory.export("ana"))]
    assert [each["key"] for each in records if each["type"] == "store_item"] == ["named", "written"]
    memory.erase("ana", everything=True)

    items = [each for each in records if each["type"] in ("langgraph_memory_export", "store_item")]
    assert [restore_user(parts_of(memory).db, items, "cy").get("store_item") for _ in "12"] == [2, None]
    (found,) = memory.store.search(("notes", "cy"), query="bees")
    assert (found.value, found.created_at, round(found.score, 2)) == (before.value, before.created_at, 1)
    assert memory.erase("cy", everything=True).counts["store_items"] == 2


def test_purge_takes_expired_items_and_leaves_old_ones(memory, location, wait):
    memory.store.put(TEAM, "brief", {}, ttl=1)
    memory.store.put(TEAM, "lasting", {})
    wait(60 * 48)
    assert memory.purge(older_than=timedelta(days=1)).counts["store_items"] == 1 and keys(memory) == ["lasting"]


@pytest.mark.postgres
def test_a_migration_carries_items_with_their_vectors(memory, folder, postgres_url):
    put_as(memory, "ana", "t", "k", "Bees")
    before = memory.store.search(TEAM, query="bees")
    memory.close()
    assert migrate(folder, postgres_url, embeddings=HashEmbeddings())["lgm_store_writers"] == 1
    with JournalStore(postgres_url, embeddings=HashEmbeddings()) as moved:
        assert [item.dict() for item in moved.search(TEAM, query="bees")] == [item.dict() for item in before]


@pytest.mark.parametrize("order", [1, -1], ids=["id last", "id first"])
def test_a_label_beside_several_unknown_users_is_doubtful(memory, order):
    for user in ("ana", "bo"):
        memory.store.put(("memories", user)[::order], user, {"text": MARKER})
    assert MARKER not in "".join(memory.export("memories"))
    assert "2 store item(s)" in " ".join(memory.erase("memories", everything=True).out_of_reach)
    memory.erase("ana", everything=True)
    assert keys(memory) == ["bo"]


def test_an_erasure_that_leaves_doubtful_items_is_not_complete(memory):
    for label in ("notes", "tasks"):
        memory.store.put(("ana", label), label, {"text": f"{MARKER} in {label}"})
    assert memory.erase("ana", text="in no item").complete
    assert not memory.erase("ana", text=MARKER).complete and not memory.erase("ana", everything=True).complete
    memory.store.delete(("ana", "notes"), "notes")
    assert memory.erase("ana", everything=True).complete and keys(memory) == []
