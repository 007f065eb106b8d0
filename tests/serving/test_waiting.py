import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_memory import events, waiting
from langgraph_memory.background import Background
from langgraph_memory.waiting import off_loop, within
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
