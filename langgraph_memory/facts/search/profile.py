"""A scope's profile: the facts that are in view whatever is asked."""

from sqlalchemy import select

from langgraph_memory.db.schema.facts import facts
from langgraph_memory.db.schema.recall import spans
from langgraph_memory.facts.indexing.backfill import divide_some
from langgraph_memory.facts.sentences import LASTING
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact

_SEEMS_LASTING = facts.c.doc.in_(select(spans.c.doc).where(spans.c.scope == HERE, spans.c.weight >= LASTING))
_WANTED = facts.c.pinned | facts.c.lasting | (facts.c.lasting.is_(None) & _SEEMS_LASTING)


def profile(services: Services, address: ScopeKey) -> list[Fact]:
    """Give the usable pinned facts and then the lasting ones, each oldest first."""

    def read(scope: ScopeTx) -> list[FactRow] | None:
        return None if scope.undivided else [each for each in scope.where(_WANTED) if each.usable(scope.now)]

    while (found := services.read(address, read)) is None:
        divide_some(services.db, address)
    return [record.to_fact() for record in sorted(found, key=lambda record: not record.pinned)]
