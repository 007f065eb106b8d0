import asyncio
import contextvars
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from langgraph_memory import AgentMemory, events
from langgraph_memory.concurrency import waiting
from langgraph_memory.concurrency.background import Background
from langgraph_memory.concurrency.waiting import off_loop, within
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config
from tests.facts.kit import Embedder, side_model

USER = contextvars.ContextVar("user")


def test_a_call_sees_the_callers_context_and_its_errors_reach_the_caller():
    USER.set("ann")
    assert within(30, USER.get) == "ann"
    with pytest.raises(ZeroDivisionError):
        within(30, lambda: 1 / 0)


def test_a_late_call_is_given_up():
    release = threading.Event()
    with pytest.raises(TimeoutError, match=r"0\.01 seconds"):
        within(0.01, release.wait)
    release.set()


async def test_calls_do_not_queue_behind_each_other_or_fill_the_default_executor():
    everybody = threading.Barrier(51)
    calls = [off_loop(everybody.wait, timeout=30) for _ in range(50)]
    assert sorted(await asyncio.gather(*calls, asyncio.to_thread(everybody.wait, 30))) == list(range(51))


@pytest.mark.parametrize("step", ["recall", "tool", "capture"])
async def test_a_turn_that_waits_for_a_provider_leaves_the_default_executor_free(open_memory, kind, step):
    loop, waits = asyncio.get_running_loop(), []
    loop.set_default_executor(ThreadPoolExecutor(1))

    def wait_for_the_application(*_):
        waits.append(asyncio.run_coroutine_threadsafe(asyncio.to_thread(bool, 1), loop).result(10))

    embedder = Embedder()
    model = side_model(wait_for_the_application if step == "capture" else None)
    memory = open_memory(embeddings=embedder, model=model, embedding_timeout=60)
    await memory.facts("u").aadd("Keeps bees")
    word = {"recall": "honey", "tool": "hive"}.get(step, "neither")
    embedder.hook = lambda sent: word in sent[0] and wait_for_the_application()
    agent = Agent(memory, kind)
    agent.replies = [calls(call("memory_search", query="hive"))]
    await agent.graph.ainvoke({"messages": ["I sell honey at the market"]}, config())
    assert waits and not agent.count("fallback")


def test_a_background_job_that_gets_no_thread_is_reported_and_blocks_no_later_one(monkeypatch):
    def refuse(function):
        raise RuntimeError("can't start new thread")

    background, heard, ran = Background(), [], []
    with monkeypatch.context() as patch, events.listening(heard.append):
        patch.setattr(waiting, "start", refuse)
        assert background.submit("ann", "capture", lambda: ran.append(1)).is_set()
    background.submit("ann", "capture", lambda: ran.append(2))
    assert background.wait(30) and ran == [2]
    assert [(event.kind, event.step) for event in heard] == [("fallback", "capture")]


@pytest.mark.postgres
def test_requests_that_wait_for_one_users_rows_leave_connections_for_other_users(postgres_url):
    def say(user, thread):
        return len(Agent(memory).say("I keep bees", to=config(thread, user))["messages"])

    def waiting_for_locks():
        query = "SELECT count(*) FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        return watcher.execute(query, [holder.info.backend_pid]).fetchone()[0]

    threads = [f"ann-{number}" for number in range(20)]
    with (
        AgentMemory(postgres_url, embeddings=HashEmbeddings()) as memory,
        ThreadPoolExecutor(len(threads) + 1) as pool,
        psycopg.connect(postgres_url, autocommit=True) as watcher,
        psycopg.connect(postgres_url) as holder,
    ):
        assert [say("ann", thread) for thread in threads] == [2] * len(threads)
        holder.execute("SELECT id FROM lgm_threads FOR UPDATE")  # as a long erasure does
        held_up = [pool.submit(say, "ann", thread) for thread in threads]
        deadline = time.monotonic() + 30
        while not waiting_for_locks() and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(1.5)  # By now the first of them have given up once, and wait again.
        assert pool.submit(say, "bob", "bob-0").result(30) == 2
        with psycopg.connect(postgres_url) as other:  # Bob's own wait ends when his lock is free, whoever else waits.
            other.execute("SELECT id FROM lgm_threads WHERE user_id = 'bob' FOR UPDATE")
            again = pool.submit(say, "bob", "bob-0")
            time.sleep(1.2)
        assert again.result(30) == 4
        assert not any(each.done() for each in held_up)
        holder.commit()
        assert [each.result(60) for each in held_up] == [4] * len(threads)
