"""Lease holders. Fencing makes any takeover safe; knowing that a holder is dead only saves the wait."""

import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

_live: set[str] = set()


@contextmanager
def holder() -> Iterator[str]:
    """A name for one attempt, never used again, which is therefore its fencing token too."""
    name = f"{uuid.uuid4().hex} {os.getpid()} {socket.gethostname()}"
    _live.add(name)
    try:
        yield name
    finally:
        _live.discard(name)


def held(name: str | None, until: float | None, now: float, *, here_only: bool = False) -> bool:
    """Whether a lease stands. With `here_only`, no other process can be at work."""
    if name is None or until is None or until <= now:
        return False
    _, pid, host = name.split(" ", 2)
    same_host = host == socket.gethostname()
    if here_only or (same_host and int(pid) == os.getpid()):
        return name in _live and int(pid) == os.getpid()
    if same_host and os.name == "posix":
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True
