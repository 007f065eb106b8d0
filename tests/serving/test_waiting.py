import asyncio
import contextvars
import threading

import pytest

from langgraph_memory.waiting import off_loop, within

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
