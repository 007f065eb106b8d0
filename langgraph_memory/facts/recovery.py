"""Taking up, in the background, the work that a crash, an outage or another process has left unfinished."""

import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Row, select

from langgraph_memory.db import Tx
from langgraph_memory.db.schema.facts import captures, queue, scopes
from langgraph_memory.errors import AgentMemoryError, BudgetExceededError, StorageError
from langgraph_memory.events import working_for
from langgraph_memory.facts.capture.job import needs_model
from langgraph_memory.facts.capture.retry import is_due, retry
from langgraph_memory.facts.indexing.purging import purge, purge_mark
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx, addresses

SWEEP_SECONDS = 10.0


def recover(services: Services, scope: ScopeTx, *, hopeful: bool = False) -> None:
    """Retry this scope's unfinished captures, and now and then sweep all scopes. Operations call this as they end.

    `hopeful` says that a capture has just succeeded, so those that failed need not wait out their pause.
    """
    if scope.row and scope.row.capturing:
        _retry_later(services, scope.address, hopeful)
    if time.monotonic() >= services.next_sweep:
        with suppress(AgentMemoryError):
            sweep(services)


def sweep(services: Services) -> None:
    """Look through all scopes for unfinished captures, queued index writes and a purge that is due."""
    services.next_sweep = time.monotonic() + SWEEP_SECONDS

    def find(tx: Tx) -> tuple[bool, dict[str, ScopeKey | None], dict[str, ScopeKey | None]]:
        unfinished, queued = (addresses(tx, scopes.c.id.in_(select(each.c.scope))) for each in (captures, queue))
        return bool(purge_mark(tx)), unfinished, queued

    def index() -> None:
        try:
            services.vectors.reach(services.db.read(IndexSpec.read))
        except StorageError:
            return  # The process that can reach the index will do this work.
        if purging:
            purge(services.vectors, services.indexer)
        for key in queued:
            # One user's spent budget is no reason to keep the others waiting.
            with suppress(BudgetExceededError):
                if not services.closing:
                    services.indexer.flush(key, go_on=lambda: not services.closing)

    purging, unfinished, queued = services.db.read(find)
    with working_for(None):  # This work is not for the user whose call happened to start it.
        for address in filter(None, unfinished.values()):
            with working_for(address.user):
                _retry_later(services, address)
        if purging or queued:
            services.background.submit("sweep", "index", index, unless_busy=True)


def _retry_later(services: Services, address: ScopeKey, hopeful: bool = False) -> None:
    def due(row: Row[Any], now: float) -> bool:
        able = services.extracts or not needs_model(row)
        return able and not services.closing and is_due(row, now, hopeful=hopeful)

    def job() -> None:
        retry(services, address, due)

    services.background.submit(f"capture:{address.key}", "capture", job, unless_busy=not hopeful)
