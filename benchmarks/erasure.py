"""What an erasure costs, and what it costs other users, in a folder.

One user among 1,000, with 100,000 facts in all, is erased while another takes turns. The peer is Mem0's `delete_all`
on a tenth of that. Then one thread is erased, for a user with few threads and for one with many.
"""

import argparse
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from langchain.agents import create_agent

from benchmarks.fact_setup import open_mem0, populate, texts_of
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel

ROUNDS = 3


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def secret(user):
    """A text that only this user has. The other facts are drawn from a common stock."""
    return f"The key to my locker is kept-by-{user}-alone"


def is_on_disk(folder, text):
    return any(path.is_file() and text.encode() in path.read_bytes() for path in Path(folder).rglob("*"))


def speaker(memory):
    """A function that takes one turn, with default options."""
    middleware = [JournalMiddleware(memory, window=8_000)]
    agent = create_agent(ScriptedModel(), middleware=middleware, checkpointer=memory.checkpointer)
    return lambda user, thread, text: agent.invoke(
        {"messages": [text]}, {"configurable": {"thread_id": thread, "user_id": user}}
    )


def beside_turns(say, user, work):
    """Do `work` while `user` takes turns. Give its time, their median turn before it, and their slowest during it."""
    texts, done = iter(texts_of(10_000, 5_000)), threading.Event()

    def turn():
        return seconds(lambda: say(user, f"{user}-busy", next(texts)))

    def keep_talking():
        times = [turn()]
        while not done.is_set():
            times.append(turn())
        return times

    usual = statistics.median(turn() for _ in range(20))
    with ThreadPoolExecutor(1) as pool:
        during = pool.submit(keep_talking)
        try:
            took = seconds(work)
        finally:
            done.set()
    return took, usual, max(during.result())


def erase_users(memory, folder):
    """Erase users who have 100 facts and a thread of 50 turns: some with nothing else going on, and some not."""
    say = speaker(memory)
    for user in range(2 * ROUNDS):
        for text in (secret(user), *texts_of(user + 5_000, 49)):
            say(f"user-{user}", f"t{user}", text)
    memory.drain()
    assert is_on_disk(folder, secret(0))
    memory.close()  # Reading the database's file has released this process's locks on it.
    memory.facts("user-0").search("Open the index again")

    def erase(user):
        assert memory.erase(f"user-{user}", everything=True).complete

    alone = [seconds(lambda n=n: erase(n)) for n in range(ROUNDS)]
    busy = [beside_turns(say, f"user-{n + ROUNDS}", lambda n=n: erase(n)) for n in range(ROUNDS, 2 * ROUNDS)]
    assert len(memory.facts(f"user-{3 * ROUNDS}").list()) == 100
    memory.close()
    return alone, busy, any(is_on_disk(folder, secret(user)) for user in range(2 * ROUNDS))


def erase_threads(memory, count):
    """The times to erase one of the newest and one of the oldest of a user's `count` threads, of one turn each."""
    say, user = speaker(memory), f"with-{count}"
    for number, text in enumerate(texts_of(count, count)):
        say(user, f"{user}-{number}", text)
    memory.drain()
    return [
        statistics.median(seconds(lambda n=n: memory.erase(user, thread=f"{user}-{n}")) for n in numbers)
        for numbers in (range(count - ROUNDS, count), range(ROUNDS))
    ]


def mem0s(folder):
    client = open_mem0(folder, HashEmbeddings(384))
    for user in range(100):
        for text in (secret(user), *texts_of(user, 99)):
            client.add(text, user_id=f"user-{user}", infer=False)
    times = [seconds(lambda n=n: client.delete_all(user_id=f"user-{n}")) for n in range(3)]
    client.vector_store.client.close()
    return statistics.median(times), is_on_disk(folder, secret(0))


def show(alone, busy, left):
    _, usual, slowest = max(busy, key=lambda figures: figures[2] / figures[1])
    print("| Erasing a user with 100 facts and a thread of 50 turns | |\n|---|---|")
    print(f"| With nothing else running | {statistics.median(alone):.2f} s (the first: {alone[0]:.2f} s) |")
    print(f"| While another user takes turns | {statistics.median(each[0] for each in busy):.2f} s |")
    print(f"| That user's slowest turn | {slowest * 1000:.0f} ms, {slowest / usual:.1f} times their median |")
    print(f"| Text left on disk | {'yes' if left else 'no'} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000, help="each has 100 facts")
    parser.add_argument("--threads", type=int, default=2_000, help="of the user who has many")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        with AgentMemory(first, embeddings=HashEmbeddings(384)) as memory:
            populate(memory, range(args.users))
            show(*erase_users(memory, first))
            for count in (2 * ROUNDS, args.threads):
                newest, oldest = erase_threads(memory, count)
                print(f"| A new thread of a user who has {count:,}; an old one | {newest:.2f} s; {oldest:.2f} s |")
        theirs, theirs_left = mem0s(second)
    print(f"| Mem0's `delete_all`, among 10,000 facts | {theirs:.2f} s; text left: {'yes' if theirs_left else 'no'} |")
