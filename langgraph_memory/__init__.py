"""Memory for LangGraph agents: journaled facts, compaction, and a checkpointer that grows linearly.

Names load on first use, so that importing the package, and the command's `--help`, are instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langgraph_memory.budgets import Budget as Budget
    from langgraph_memory.budgets import Usage as Usage
    from langgraph_memory.checkpoint import JournalSaver as JournalSaver
    from langgraph_memory.context.history.reader import History as History
    from langgraph_memory.context.policy import CompactionPolicy as CompactionPolicy
    from langgraph_memory.context.policy import HandoffPolicy as HandoffPolicy
    from langgraph_memory.context.policy import NotesPolicy as NotesPolicy
    from langgraph_memory.context.policy import RecallPolicy as RecallPolicy
    from langgraph_memory.context.prompt.status import Status as Status
    from langgraph_memory.erasure.report import ErasureReport as ErasureReport
    from langgraph_memory.errors import AgentMemoryError as AgentMemoryError
    from langgraph_memory.errors import BudgetExceededError as BudgetExceededError
    from langgraph_memory.errors import ConflictError as ConflictError
    from langgraph_memory.errors import InvalidInputError as InvalidInputError
    from langgraph_memory.errors import ProviderError as ProviderError
    from langgraph_memory.errors import StorageError as StorageError
    from langgraph_memory.events import MemoryEvent as MemoryEvent
    from langgraph_memory.facts import ExtractionPolicy as ExtractionPolicy
    from langgraph_memory.facts import Fact as Fact
    from langgraph_memory.facts import Facts as Facts
    from langgraph_memory.facts import Hit as Hit
    from langgraph_memory.facts import Hits as Hits
    from langgraph_memory.facts import Page as Page
    from langgraph_memory.facts import Review as Review
    from langgraph_memory.facts import Source as Source
    from langgraph_memory.graph.middleware import JournalMiddleware as JournalMiddleware
    from langgraph_memory.graph.nodes import MemoryNodes as MemoryNodes
    from langgraph_memory.graph.retriever import MemoryRetriever as MemoryRetriever
    from langgraph_memory.graph.state import MemoryState as MemoryState
    from langgraph_memory.graph.state import MemoryStateModel as MemoryStateModel
    from langgraph_memory.insight.explanation import Explanation as Explanation
    from langgraph_memory.memory import AgentMemory as AgentMemory
    from langgraph_memory.notes import Note as Note
    from langgraph_memory.store import JournalStore as JournalStore

_MODULES = {
    "budgets": "Budget Usage",
    "checkpoint": "JournalSaver",
    "context.history.reader": "History",
    "context.policy": "CompactionPolicy HandoffPolicy NotesPolicy RecallPolicy",
    "context.prompt.status": "Status",
    "erasure.report": "ErasureReport",
    "errors": "AgentMemoryError BudgetExceededError ConflictError InvalidInputError ProviderError StorageError",
    "events": "MemoryEvent",
    "facts": "ExtractionPolicy Fact Facts Hit Hits Page Review Source",
    "graph.middleware": "JournalMiddleware",
    "graph.nodes": "MemoryNodes",
    "graph.retriever": "MemoryRetriever",
    "graph.state": "MemoryState MemoryStateModel",
    "insight.explanation": "Explanation",
    "memory": "AgentMemory",
    "notes": "Note",
    "store": "JournalStore",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
