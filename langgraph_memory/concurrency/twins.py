"""Async twins of synchronous methods, and of `with`."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Self, TypeVar

from langgraph_memory.concurrency.waiting import off_loop

P = ParamSpec("P")
T = TypeVar("T")


def twin(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of `method`, which runs it in a thread: `aget = twin(get)`."""

    @functools.wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        # By name, so that a subclass's override is the one that runs.
        bound: Callable[..., T] = getattr(args[0], method.__name__)
        return await off_loop(bound, *args[1:], **kwargs)

    run.__name__ = f"a{method.__name__}"
    return run


class Closing:
    """Gives a class that has `close` its `aclose`, `with` and `async with`."""

    def close(self) -> None:
        raise NotImplementedError

    async def aclose(self) -> None:
        """`close`, without blocking the event loop."""
        await off_loop(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
