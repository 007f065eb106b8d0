"""Trying unfinished captures again."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Row

from langgraph_memory.background import report
from langgraph_memory.facts import leases
from langgraph_memory.facts.capture.job import GIVE_UP, finish
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import operations
from langgraph_memory.facts.storage.transaction import ScopeKey


def retry(services: Services, address: ScopeKey, due: Callable[[Row[Any], float], bool]) -> None:
    """Run a scope's unfinished captures that are `due`, oldest first. A failure is reported as an event."""
    for row in services.read(address, operations.unfinished):
        if due(row, time.time()):
            try:
                with leases.holder() as me:
                    finish(services, address, row.id, me, wait=False)
            except Exception as error:
                report("capture", error, "The capture is kept, and will be tried again.")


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
