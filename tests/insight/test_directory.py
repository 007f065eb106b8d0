from langgraph.graph import START, MessagesState, StateGraph

from tests.agents import Agent, config


def paged(listing):
    page = listing(limit=2)
    found = list(page)
    while page.next:
        found += (page := listing(limit=2, after=page.next))
    return found


def test_users_and_threads_are_listed_in_pages_until_they_are_erased(location, memory):
    agent = Agent(memory)
    for thread in ("t3", "t1", "t2", "t4"):
        agent.say("Hi", to=config(thread, "bo"))
    for user in ("cy", "al", "di"):
        memory.facts(user).add("Rows")
    memory.erase("bo", thread="t1")
    memory.erase("cy", everything=True)
    assert paged(memory.users) == ["al", "bo", "di"]
    assert paged(lambda **page: memory.threads("bo", **page)) == ["t3", "t2", "t4"] and not memory.threads("al")


def test_users_who_have_only_store_items_are_listed(location, memory):
    def keep(state, config):
        memory.store.put(("likes", config["configurable"]["user_id"]), "drink", {"is": "tea"})

    graph = StateGraph(MessagesState).add_node(keep).add_edge(START, "keep").compile(store=memory.store)
    for user in ("al", "bo", "di", "ed"):
        graph.invoke({"messages": []}, {"configurable": {"user_id": user}})
    for user in ("bo", "cy"):
        memory.facts(user).add("Rows")
    memory.erase("di", everything=True)
    assert paged(memory.users) == ["al", "bo", "cy", "ed"]


async def test_the_review_queue_spans_users_and_shrinks_as_it_is_worked(location, memory):
    scopes = [("al", "default", None), ("bo", "shop", "clerk"), ("al", "default", None)]
    for number, scope in enumerate(scopes):
        memory.facts(*scope).add(f"Fact {number}", state="pending")
        memory.facts(*scope).add(f"Active {number}")
    queue = paged(memory.pending)
    assert [(each.text, each.user, each.project, each.agent) for each in queue] == [
        (f"Fact {number}", *scopes[number]) for number in (0, 2, 1)
    ]
    memory.facts(queue[2].user, queue[2].project, queue[2].agent).resolve(queue[2].id, "activate")
    assert [each.to_dict()["user"] for each in await memory.apending()] == ["al", "al"]
