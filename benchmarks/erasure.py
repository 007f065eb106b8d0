"""What an erasure costs, and what it costs other users, in a folder.

One user among 500, with 50,000 facts in all, is erased while two others take turns: one in this process, and one in
another. Then several users are erased at once.
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from langchain.agents import create_agent

from benchmarks.fact_setup import populated_folder, texts_of
from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel

ROUNDS = 3
BURST = 8
ERASED = 2 * ROUNDS + BURST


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


def keep_talking(memory, user, is_ready, is_done):
    """Take turns until told to stop. Return the median time before `is_ready`, and the longest after it."""
    say = speaker(memory)
    texts = enumerate(texts_of(10_000, 20_000))

    def take_turn():
        number, text = next(texts)
        return seconds(lambda: say(user, f"{user}-{number // 20}", text))

    usual = statistics.median(take_turn() for _ in range(20))
    is_ready.wait()
    slowest = take_turn()
    while not is_done.is_set():
        slowest = max(slowest, take_turn())
    return usual, slowest


def talk_in_another_process(folder, *arguments):
    with AgentMemory(folder, embeddings=HashEmbeddings(384)) as memory:
        return keep_talking(memory, *arguments)


def erase_users(memory, folder):
    """Erase users who have 100 facts and a thread of 50 turns. Any turn that fails meanwhile ends the benchmark."""
    say = speaker(memory)
    for user in range(ERASED):
        for text in (secret(user), *texts_of(user + 5_000, 49)):
            say(f"user-{user}", f"t{user}", text)
    memory.close()  # Reading the database's file would release this process's locks on it.
    assert all(is_on_disk(folder, secret(user)) for user in range(ERASED))
    megabytes = Path(folder, "journal.db").stat().st_size / 1e6

    def erase(user):
        assert memory.erase(f"user-{user}", everything=True).complete

    wait_until_alone()
    cpu_before = time.process_time()
    alone = [seconds(partial(erase, user)) for user in range(ROUNDS)]
    cpu = (time.process_time() - cpu_before) / ROUNDS
    context = multiprocessing.get_context("spawn")
    with (
        context.Manager() as manager,
        ThreadPoolExecutor(BURST + 1) as threads,
        ProcessPoolExecutor(1, context) as other,
    ):
        signals = manager.Barrier(3), manager.Event()
        here = threads.submit(keep_talking, memory, "talker", *signals)
        there = other.submit(talk_in_another_process, folder, "other-talker", *signals)
        try:
            signals[0].wait(300)
            busy = [seconds(partial(erase, user)) for user in range(ROUNDS, 2 * ROUNDS)]
            burst = seconds(lambda: list(threads.map(erase, range(2 * ROUNDS, ERASED))))
        finally:
            signals[1].set()
        turns = {"this": here.result(), "another": there.result()}
    assert len(memory.facts(f"user-{ERASED}").list()) == 100
    memory.close()
    is_left = any(is_on_disk(folder, secret(user)) for user in range(ERASED))

    print(f"| Erasing a user with 100 facts and a thread of 50 turns, in {megabytes:.0f} MB | |\n|---|---|")
    print(f"| With nothing else running | {statistics.median(alone):.2f} s, with {cpu:.2f} s of CPU |")
    print(f"| While two others take turns | {statistics.median(busy):.2f} s |")
    print(f"| {BURST} such users at once | {burst:.2f} s in all |")
    for name, (usual, slowest) in turns.items():
        print(f"| The slowest turn meanwhile, in {name} process | {slowest:.2f} s; usually {usual:.2f} s |")
    print(f"| Text left on disk | {'yes' if is_left else 'no'} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=500, help="each has 100 facts")
    with (
        populated_folder(parser.parse_args().users) as folder,
        AgentMemory(folder, embeddings=HashEmbeddings(384)) as memory,
    ):
        erase_users(memory, folder)
