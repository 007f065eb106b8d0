"""The inspector and the end user's page: the time of each page, with 100,000 facts among 1,000 users."""

import argparse
import gc
import re
import statistics
import time

from langchain.agents import create_agent
from starlette.testclient import TestClient

from benchmarks.fact_setup import SIZE, analyse, populate, populated_folder, questions, said, scratch, texts_of
from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory, Budget, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from langgraph_memory.web import create_app

USERS = 1_000
RUNS = 5
USER = "user-500"


def fill(memory):
    """Give one user a long thread, some others a short one and a pending fact, and `large` 10,000 facts."""
    for start in range(0, 10_000, 1_000):
        memory.facts("large").add_many(texts_of(start, 1_000))
    middleware = JournalMiddleware(memory, window=6_000)
    agent = create_agent(ScriptedModel(said()[1::2]), middleware=[middleware], checkpointer=memory.checkpointer)
    turns = [(USER, "long")] * 150 + [(f"user-{number}", f"short-{number}") for number in range(60)]
    for (user, thread), text in zip(turns, said()[::2], strict=False):
        agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": thread, "user_id": user}})
    for number in range(60):
        memory.facts(f"user-{number}").add(said()[number], state="pending")
    memory.drain()


def list_pages(memory, operator, personal):
    fact = memory.facts(USER).list(source="long")[0].id
    short = memory.facts("user-1").list(source="short-1")[0].id
    return [
        ("Users", operator, "/", None),
        ("Users, searched", operator, "/?q=99", None),
        ("A user", operator, f"/users/{USER}", None),
        ("A user with 10,000 facts", operator, "/users/large", None),
        ("The same, searched", operator, "/users/large?q=the", None),
        ("A memory", operator, f"/memory?user={USER}&id={fact}", None),
        ("Try a request", operator, f"/try?user={USER}", {"text": questions()[0]}),
        ("Threads", operator, "/threads", None),
        ("A thread of 300 messages", operator, "/thread?id=long", None),
        ("Review", operator, "/review", None),
        ("Spending", operator, "/spending", None),
        ("Work", operator, "/work", None),
        ("Dry run of erasing a memory", operator, "/erase?user=user-1", {"selector": "fact", "value": short}),
        ("The same, from the long thread", operator, f"/erase?user={USER}", {"selector": "fact", "value": fact}),
        ("Dry run of erasing a user", operator, f"/erase?user={USER}", {"selector": "everything"}),
        ("End user's page", personal, f"/?as={USER}", None),
        ("The same, with 10,000 facts", personal, "/?as=large", None),
    ]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--postgres", metavar="URL")
    postgres = parser.parse_args().postgres
    budgets = [Budget("daily", period="day", tokens=10**9)]
    with (
        scratch(postgres) if postgres else populated_folder(USERS) as location,
        AgentMemory(location, embeddings=HashEmbeddings(SIZE), budgets=budgets) as memory,
        TestClient(create_app(memory, token="token")) as operator,
        TestClient(create_app(memory, user=lambda request: request.query_params["as"])) as personal,
    ):
        if postgres:
            populate(memory, range(USERS))
        fill(memory)
        analyse(location)
        wait_until_alone()
        gc.freeze()  # as the `inspect` command does
        form_token = re.search(r'"form_token" value="(\w+)"', operator.get(f"/data?user={USER}&token=token").text)[1]
        print("| Page | First, ms | Median, ms | Slowest, ms | Median CPU, ms |\n|---|---|---|---|---|")
        for name, client, path, form in list_pages(memory, operator, personal):
            times = []
            cpu_times = []
            for _ in range(RUNS):
                start = time.perf_counter()
                cpu_start = time.process_time()
                response = client.post(path, data={"form_token": form_token, **form}) if form else client.get(path)
                times.append(1_000 * (time.perf_counter() - start))
                cpu_times.append(1_000 * (time.process_time() - cpu_start))
                assert response.status_code == 200, response.text
            figures = times[0], statistics.median(times), max(times), statistics.median(cpu_times)
            print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
