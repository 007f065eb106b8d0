"""The speed of `search` and `add_many` on real prose, beside LangGraph's store and Mem0, with one cheap embedder.

LangGraph's store is the fast peer: it searches by vector alone. It is `PostgresStore`, or beside a folder `InMemoryStore`,
which stores nothing on disk. Mem0 is the slow one, on its default local Qdrant, which
searches in Python. Facts are sentences of the LoCoMo dialogues under BENCH_DATA, and queries are their questions.

A cold search finds none of its vectors in the process's cache, which only a folder has. The file is in the system's cache.
"""

import argparse
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.fact_setup import (
    SIZE,
    analyse,
    fill_mem0,
    fill_store,
    open_mem0,
    open_store,
    populate,
    populated_folder,
    questions,
    scratch,
    texts_of,
)
from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings


@contextmanager
def populated(users: int, postgres: str | None) -> Iterator[str]:
    """A scratch location in which so many users have 100 facts each."""
    with scratch(postgres) if postgres else populated_folder(users) as location:
        if postgres:
            with AgentMemory(location, embeddings=HashEmbeddings(SIZE)) as memory:
                populate(memory, range(users))
        yield location


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure on this server, in place of a folder")
    parser.add_argument("--users", type=int, default=1_000, help="users in the larger memory, with 100 facts each")
    parser.add_argument("--no-mem0", action="store_true", help="leave out Mem0, which does not use the server")
    options = parser.parse_args()
    embeddings, rng = HashEmbeddings(SIZE), random.Random(0)
    with ExitStack() as stack:
        locations = [stack.enter_context(populated(users, options.postgres)) for users in (100, options.users)]
        small, large = (stack.enter_context(AgentMemory(each, embeddings=embeddings)) for each in locations)
        locations.append(stack.enter_context(scratch(options.postgres)))
        store = stack.enter_context(open_store(locations[-1], embeddings))
        fill_store(store, range(100))
        if not options.no_mem0:
            client = open_mem0(stack.enter_context(tempfile.TemporaryDirectory()), embeddings)
            stack.callback(client.vector_store.client.close)
            for user in range(100):
                fill_mem0(client, embeddings, f"user-{user}", texts_of(user))
        for location in locations:
            analyse(location)
        wait_until_alone()

        def stored(user: int, query: str) -> None:
            assert len(store.search((f"user-{user}",), query=query, limit=10)) == 10

        def ours(memory: AgentMemory, user: int, query: str) -> None:
            hits = memory.facts(f"user-{user}").search(query, k=10)
            assert len(hits) == 10 and not hits.degraded

        def search_cold_and_warm(name: str, memory: AgentMemory, user: int) -> None:
            parts_of(memory).journal.purge(None)  # This empties the cache.
            for state in ("cold", "warm"):
                times[f"{name} {state}"].append(timed(ours, memory, user, rng.choice(questions())))

        def theirs(user: int, query: str) -> None:
            assert client.search(query, filters={"user_id": f"user-{user}"}, top_k=10)["results"]

        def loop(user: int, texts: list[str]) -> None:
            for text in texts:
                client.add(text, user_id=f"user-{user}", infer=False)

        times: dict[str, list[float]] = defaultdict(list)
        for _ in range(15):
            if not options.no_mem0:
                times["mem0"].append(timed(theirs, rng.randrange(100), rng.choice(questions())))
            for _ in range(20):
                search_cold_and_warm("small", small, rng.randrange(100))
                times["store"].append(timed(stored, rng.randrange(100), rng.choice(questions())))
                search_cold_and_warm("large", large, rng.randrange(options.users))
        for user in range(100, 103):
            texts = texts_of(user)
            times["add_many"].append(timed(small.facts(f"user-{user}").add_many, texts) / len(texts))
            times["batch"].append(timed(fill_store, store, range(user, user + 1)) / len(texts))
            times["put"] += [timed(store.put, (f"single-{user}",), str(n), {"text": texts[n]}) for n in range(20)]
            if not options.no_mem0:
                times["loop"].append(timed(loop, user, texts) / len(texts))
            times["add"] += [timed(small.facts(f"single-{user}").add, text) for text in texts[:20]]
    ms = {name: median(values) for name, values in times.items()}
    print("| Median ms | Ours | Ours, cold | LangGraph's store | Ours / store | Mem0 |\n|---|---|---|---|---|---|")
    for label, own, cold, fast, slow in (
        ("`search`, 10,000 facts over 100 users", "small warm", "small cold", "store", "mem0"),
        (f"`search`, {options.users * 100:,} facts over {options.users:,} users", "large warm", "large cold", "", ""),
        ("`add_many` of 100, a fact; `batch`; `add(infer=False)`", "add_many", "", "batch", "loop"),
        ("`add` of one; `put`; `add(infer=False)`", "add", "", "put", "loop"),
    ):
        cells = [f"{ms[name]:.2f}" if name in ms else "" for name in (own, cold, fast, slow)]
        cells.insert(3, f"{ms[own] / ms[fast]:.2f}" if fast else "")
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
