"""The time to erase one user among 1,000, with 100,000 facts, beside Mem0's `delete_all` on a tenth of that."""

import statistics
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent

from benchmarks.fact_setup import open_mem0, populate, texts_of
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def is_on_disk(folder, text):
    return any(path.is_file() and text.encode() in path.read_bytes() for path in Path(folder).rglob("*"))


def ours(folder):
    with AgentMemory(folder, embeddings=HashEmbeddings(384)) as memory:
        populate(memory, range(1_000))
        middleware = [JournalMiddleware(memory, window=8_000, capture=False)]
        agent = create_agent(ScriptedModel(), middleware=middleware, checkpointer=memory.checkpointer)
        for user in range(3):
            for text in texts_of(user, 50):
                agent.invoke(
                    {"messages": [text]}, {"configurable": {"thread_id": f"t{user}", "user_id": f"user-{user}"}}
                )
        memory.drain()
        assert is_on_disk(folder, texts_of(0)[0])
        dry = seconds(lambda: memory.erase("user-0", everything=True, dry_run=True))
        reports = []
        times = [seconds(lambda n=n: reports.append(memory.erase(f"user-{n}", everything=True))) for n in range(3)]
        assert all(report.complete for report in reports) and len(memory.facts("user-3").list()) == 100
        return dry, statistics.median(times), is_on_disk(folder, texts_of(0)[0])


def mem0s(folder):
    client = open_mem0(folder, HashEmbeddings(384))
    for user in range(100):
        for text in texts_of(user):
            client.add(text, user_id=f"user-{user}", infer=False)
    times = [seconds(lambda n=n: client.delete_all(user_id=f"user-{n}")) for n in range(3)]
    client.vector_store.client.close()
    return statistics.median(times), is_on_disk(folder, texts_of(0)[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        (dry, whole, left), (theirs, theirs_left) = ours(first), mem0s(second)
    print("| Removing a user with 100 facts | Facts in all | Seconds | Text left on disk |\n|---|---|---|---|")
    print(f"| `erase`, with a thread of 50 turns | 100,000 | {whole:.1f} | {'yes' if left else 'no'} |")
    print(f"| its SQL part alone, as a dry run | 100,000 | {dry:.2f} | |")
    print(f"| Mem0's `delete_all` | 10,000 | {theirs:.1f} | {'yes' if theirs_left else 'no'} |")
