"""Users with a little of everything, and counting the rows that Postgres reads on behalf of one."""

from collections import Counter

from langgraph.graph import START, MessagesState, StateGraph
from sqlalchemy import text

from langgraph_memory.db.schema import metadata
from langgraph_memory.memory import parts_of
from tests.agents import Agent, config

ERASURES = {
    "everything": lambda memory, user: memory.erase(user, everything=True),
    "thread": lambda memory, user: memory.erase(user, thread=f"{user}-chat"),
    "text": lambda memory, user: memory.erase(user, text="keep bees"),
    "source": lambda memory, user: memory.erase(user, source="diary"),
    "fact": lambda memory, user: memory.erase(user, fact=memory.facts(user).list()[0].id),
}
# For a table this counts the rows of sequential scans, and for an index the entries that it returned.
_ROWS_READ = text(
    "SELECT coalesce(indrelid, oid)::regclass::text, sum(pg_stat_get_xact_tuples_returned(oid))::bigint"
    " FROM pg_class LEFT JOIN pg_index ON indexrelid = oid"
    " WHERE relnamespace = current_schema::regnamespace AND relkind IN ('r', 'i') GROUP BY 1"
)
_FEWEST_ROWS = ("enable_seqscan = off", "plan_cache_mode = force_custom_plan", "cpu_tuple_cost = 10", "jit = off")


def add_user(memory, user):
    """Give a user a conversation, linked facts, a revocation and store items. One more user has only a store item."""
    Agent(memory).say("I keep bees", "Bees need a sunny hive.", to=config(f"{user}-chat", user))
    facts = memory.facts(user)
    first, second = facts.add_many([{"text": "Sells honey", "source": "diary"}, "Lives in Lyon"])
    facts.link(first, second, "near")
    facts.revoke("rumour")
    memory.store.put((user, "given"), "key", {"text": "I keep bees"})
    for author in (user, f"{user}-guest"):
        graph = StateGraph(MessagesState).add_edge(START, "save")
        graph.add_node("save", lambda state, label=author: memory.store.put(("notes", label), "key", {"n": 1}))
        graph.compile(store=memory.store).invoke({"messages": []}, {"configurable": {"user_id": author}})


def count_rows_read(memory, call, *, prefer_indexes=False):
    """The rows that `call` reads, by table. On small tables the planner scans unless told otherwise."""

    def measure(tx):
        if prefer_indexes:
            tx.execute(text(f"ANALYZE {', '.join(metadata.tables)}"))
            for setting in _FEWEST_ROWS:
                tx.execute(text(f"SET LOCAL {setting}"))
        before = Counter(dict(tx.execute(_ROWS_READ).rows))
        call()
        return Counter(dict(tx.execute(_ROWS_READ).rows)) - before

    return parts_of(memory).db.write(measure)
