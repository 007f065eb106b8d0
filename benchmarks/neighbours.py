"""What one user costs the others on Postgres.

While an erasure of one user is held open, 100 of that user's requests wait, each on a thread of its own, and another
user takes turns.
"""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.erasure import seconds, speaker
from benchmarks.fact_setup import SIZE, scratch, texts_of
from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings

WAITERS = 100


def time_turns_beside_waiters(url: str) -> None:
    with (
        AgentMemory(url, embeddings=HashEmbeddings(SIZE)) as memory,
        AgentMemory(url, embeddings=HashEmbeddings(SIZE)) as eraser,
        ThreadPoolExecutor(WAITERS + 1) as executor,
    ):
        say = speaker(memory)
        texts = enumerate(texts_of(0, 10_000))
        is_holding = threading.Event()
        release = threading.Event()

        def time_turns(duration: float) -> list[float]:
            times = []
            while sum(times) < duration:
                number, text = next(texts)
                times.append(seconds(lambda number=number, text=text: say("bob", f"bob-{number // 10}", text)))
            return times

        def hold_erasure(tx) -> None:
            eraser.erase("ann", text="a text that nobody said")
            tx.now()
            is_holding.set()
            release.wait()

        for number in range(WAITERS):
            say("ann", f"ann-{number}", "I keep bees")
        wait_until_alone()
        phases = {"Before": time_turns(4)}
        erasure = executor.submit(parts_of(eraser).db.write, hold_erasure)
        try:
            assert is_holding.wait(60)
            waiters = [executor.submit(say, "ann", f"ann-{number}", "I sell honey") for number in range(WAITERS)]
            phases[f"The first 3 s, in which the {WAITERS} requests start"] = time_turns(3)
            phases["The next 6 s, in which they wait"] = time_turns(6)
            assert not any(waiter.done() for waiter in waiters)
        finally:
            release.set()
        erasure.result()
        released = time.perf_counter()
        for waiter in waiters:
            waiter.result()
        drained = time.perf_counter() - released
        phases["Afterwards"] = time_turns(2)
    print("| Another user's turn | Median ms | Slowest ms |\n|---|---|---|")
    for name, times in phases.items():
        print(f"| {name} | {median(times) * 1000:.0f} | {max(times) * 1000:.0f} |")
    print(f"\nAll {WAITERS} requests finished, within {drained:.1f} s of the erasure's end.\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", required=True, metavar="URL")
    args = parser.parse_args()
    with scratch(args.postgres) as location:
        time_turns_beside_waiters(location)
