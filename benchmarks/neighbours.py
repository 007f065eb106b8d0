"""What one user costs the others on Postgres.

While an erasure of one user is held open, 100 of that user's requests wait, each on a thread of its own, and another
user takes turns. Then the rows that an erasure and `users(limit=5)` read are counted, among few users and among many.
"""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.erasure import seconds, speaker
from benchmarks.fact_setup import SIZE, analyse, scratch, texts_of
from langgraph_memory import AgentMemory
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.db.crowd import ERASURES, add_user, count_rows_read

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
        phases = {"Before": time_turns(5)}
        erasure = executor.submit(parts_of(eraser).db.write, hold_erasure)
        try:
            assert is_holding.wait(60)
            waiters = [executor.submit(say, "ann", f"ann-{number}", "I sell honey") for number in range(WAITERS)]
            phases[f"The first 3 s, in which the {WAITERS} requests start"] = time_turns(3)
            phases["The next 10 s, in which they wait"] = time_turns(10)
            assert not any(waiter.done() for waiter in waiters)
        finally:
            release.set()
        erasure.result()
        released = time.perf_counter()
        for waiter in waiters:
            waiter.result()
        drained = time.perf_counter() - released
        phases["Afterwards"] = time_turns(5)
    print("| Another user's turn | Median ms | Slowest ms |\n|---|---|---|")
    for name, times in phases.items():
        print(f"| {name} | {median(times) * 1000:.0f} | {max(times) * 1000:.0f} |")
    print(f"\nAll {WAITERS} requests finished, within {drained:.1f} s of the erasure's end.\n")


def count_rows_among_users(url: str, sizes: list[int]) -> None:
    print(f"| Rows read, among this many users | {' | '.join(['users(limit=5)', *ERASURES])} |")
    print("|---" * (len(ERASURES) + 2) + "|")
    with AgentMemory(url, embeddings=HashEmbeddings(SIZE)) as memory:
        for start, size in zip([0, *sizes], sizes, strict=False):
            for number in range(start, size):
                add_user(memory, f"user-{number}")
            analyse(url)
            counts = [count_rows_read(memory, lambda: memory.users(limit=5))]
            for name, erase in ERASURES.items():
                user = f"{name}-{size}"
                add_user(memory, user)
                counts.append(count_rows_read(memory, lambda erase=erase, user=user: erase(memory, user)))
            print(f"| {size:,} | {' | '.join(f'{count.total():,}' for count in counts)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", required=True, metavar="URL")
    parser.add_argument("--users", type=int, nargs="*", default=[1_000, 3_000])
    args = parser.parse_args()
    with scratch(args.postgres) as location:
        time_turns_beside_waiters(location)
    with scratch(args.postgres) as location:
        count_rows_among_users(location, args.users)
