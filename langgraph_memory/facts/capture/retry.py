"""Trying unfinished captures again."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Row

from langgraph_memory.concurrency.background import report
from langgraph_memory.errors import StorageError
from langgraph_memory.facts import leases
from langgraph_memory.facts.capture.job import GIVE_UP, find, finish, needs_model
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import operations
from langgraph_memory.facts.storage.transaction import ScopeKey

_AGAIN = "The capture is kept, and will be tried again."


def retry(services: Services, address: ScopeKey, due: Callable[[Row[Any], float], bool]) -> None:
    """Run a scope's unfinished captures that are `due`, oldest first. A failure is reported as an event."""
    for row in services.read(address, operations.unfinished):
        if due(row, time.time()):
            attempt(services, address, row.id, wait=False)


def attempt(services: Services, address: ScopeKey, id_: str, *, wait: bool) -> bool:
    """Run one capture, and say whether this attempt ended it. A failure is reported as an event."""
    try:
        with leases.holder() as me:
            return finish(services, address, id_, me, wait=wait) is not None
    except Exception as error:
        report("capture", error, outlook(services, address, id_))
        return False


def outlook(services: Services, address: ScopeKey, id_: str) -> str:
    """Say what will become of a capture that has just failed."""
    try:
        row = services.read(address, lambda scope: find(scope, id_))
    except StorageError:
        return _AGAIN
    if row is None:
        return "The capture has ended, and whatever it stored is kept."
    if row.failures >= GIVE_UP or (needs_model(row) and not services.extracts):
        return "The capture is kept. Put the cause right, and call reconcile() to finish it."
    return _AGAIN


def state_of(row: Row[Any], now: float) -> str:
    """Say whether an unfinished capture is running, has failed or is queued."""
    if leases.held(row.holder, row.until, now):
        return "running"
    return "failed" if row.error else "queued"


def is_due(row: Row[Any], now: float, *, hopeful: bool) -> bool:
    """Say whether to retry a capture that nobody has asked for. `hopeful` means that another has just succeeded."""
    if row.holder or not row.error:
        return not leases.held(row.holder, row.until, now)
    return bool(row.failures < GIVE_UP and (row.until <= now or (hopeful and row.failures <= 2)))
