"""Factories for `checkpointer.path` in langgraph.json.

They open the same location as the graphs: erasure reaches only the checkpoints that are in the memory's database.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langgraph_memory import JournalSaver


@asynccontextmanager
async def sqlite_or_postgres() -> AsyncIterator[JournalSaver]:
    """A folder, `.memory` by default, or a postgresql:// URL."""
    location = os.environ.get("LANGGRAPH_MEMORY_LOCATION") or ".memory"
    # Resolving a relative path is a system call, which the server forbids on its event loop.
    async with await asyncio.to_thread(JournalSaver, location) as saver:
        yield saver


@asynccontextmanager
async def postgres() -> AsyncIterator[JournalSaver]:
    """For containers, where falling back on a folder would lose every thread with the container."""
    url = os.environ.get("LANGGRAPH_MEMORY_LOCATION", "")
    if not url.startswith(("postgres://", "postgresql://", "postgresql+")):
        raise RuntimeError("Set LANGGRAPH_MEMORY_LOCATION to a postgresql:// URL.")
    async with JournalSaver(url) as saver:
        yield saver
