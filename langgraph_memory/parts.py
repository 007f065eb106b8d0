"""The parts of one memory, as the package's own layers use them. `AgentMemory` is their public face."""

from dataclasses import dataclass

from langgraph_memory.background import Background
from langgraph_memory.budgets import Accounts, SideModel
from langgraph_memory.db import Database
from langgraph_memory.erasure.eraser import Eraser
from langgraph_memory.facts import Journal


@dataclass(frozen=True, slots=True)
class Parts:
    """`model` is the side model, which extracts facts and writes summaries."""

    db: Database
    ledger: Accounts
    model: SideModel | None
    journal: Journal
    background: Background
    eraser: Eraser
