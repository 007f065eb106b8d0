"""Leases. A lease gives one worker, its holder, the right to do a job until a set time.

Each commit first checks that the worker is still the holder, so it is always safe to take a lease over. Noticing that
a holder has died only saves waiting for its time to run out.
"""

import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

_live: set[str] = set()


@contextmanager
def holder() -> Iterator[str]:
    """Give a holder's name for one attempt. It is never used again, so an old attempt cannot pass for a new one."""
    name = f"{uuid.uuid4().hex} {os.getpid()} {socket.gethostname()}"
    _live.add(name)
    try:
        yield name
    finally:
        _live.discard(name)


def held(name: str | None, until: float | None, now: float) -> bool:
    """Say whether a lease is still held."""
    if name is None or until is None or until <= now:
        return False
    _, pid, host = name.split(" ", 2)
    same_host = host == socket.gethostname()
    if same_host and int(pid) == os.getpid():
        return name in _live
    if same_host and os.name == "posix":
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True
