"""The speed of `search` and `add_many`, beside Mem0 on its default local Qdrant, with a cheap embedder for both."""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median

from benchmarks.fact_setup import fill_mem0, open_mem0, populate, scratch, sentence, texts_of
from langgraph_memory import AgentMemory
from langgraph_memory.testing import HashEmbeddings

SIZE = 384  # as the default embedder's vectors


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure on this server, in place of a folder")
    parser.add_argument("--users", type=int, default=1_000, help="users in the larger memory, with 100 facts each")
    options = parser.parse_args()
    embeddings, rng = HashEmbeddings(SIZE), random.Random(0)
    with ExitStack() as stack:
        small, large = (
            stack.enter_context(AgentMemory(stack.enter_context(scratch(options.postgres)), embeddings=embeddings))
            for _ in range(2)
        )
        client = open_mem0(stack.enter_context(tempfile.TemporaryDirectory()), embeddings)
        stack.callback(client.vector_store.client.close)
        populate(small, range(100))
        populate(large, range(options.users))
        for user in range(100):
            fill_mem0(client, embeddings, f"user-{user}", texts_of(user))

        def ours(memory: AgentMemory, user: int, query: str) -> None:
            hits = memory.facts(f"user-{user}").search(query, k=10)
            assert len(hits) == 10 and not hits.degraded

        def theirs(user: int, query: str) -> None:
            assert client.search(query, filters={"user_id": f"user-{user}"}, top_k=10)["results"]

        def loop(user: int, texts: list[str]) -> None:
            for text in texts:
                client.add(text, user_id=f"user-{user}", infer=False)

        times: dict[str, list[float]] = {name: [] for name in ("small", "large", "mem0", "add_many", "add", "loop")}
        for _ in range(15):
            times["mem0"].append(timed(theirs, rng.randrange(100), sentence(rng, 5)))
            for _ in range(20):
                times["small"].append(timed(ours, small, rng.randrange(100), sentence(rng, 5)))
                times["large"].append(timed(ours, large, rng.randrange(options.users), sentence(rng, 5)))
        for user in range(100, 103):
            texts = texts_of(user)
            times["add_many"].append(timed(small.facts(f"user-{user}").add_many, texts) / len(texts))
            times["loop"].append(timed(loop, user, texts) / len(texts))
            times["add"] += [timed(small.facts(f"single-{user}").add, text) for text in texts[:20]]
    ms = {name: median(values) for name, values in times.items()}
    print("| Median ms | Ours | Mem0 | Ratio |\n|---|---|---|---|")
    for label, name, peer in (
        ("`search`, 10,000 facts over 100 users", "small", "mem0"),
        ("`add_many` of 100, a fact; Mem0's `add(infer=False)`", "add_many", "loop"),
        ("`add` of one", "add", "loop"),
    ):
        print(f"| {label} | {ms[name]:.2f} | {ms[peer]:.2f} | Mem0 takes {ms[peer] / ms[name]:.1f} times as long |")
    label = f"`search`, {options.users * 100:,} facts over {options.users:,} users"
    print(f"| {label} | {ms['large']:.2f} | not run | {ms['large'] / ms['small']:.2f} times ours at 10,000 |")


if __name__ == "__main__":
    main()
