"""A scope's profile: the facts that are in view whatever is asked."""

from langgraph_memory.db.schema.facts import facts
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.facts.values import Fact


def profile(services: Services, address: ScopeKey) -> list[Fact]:
    """Give the usable pinned facts and then the lasting ones, each oldest first."""
    wanted = facts.c.pinned | facts.c.lasting
    found = services.read(address, lambda scope: [each for each in scope.where(wanted) if each.usable(scope.now)])
    return [record.to_fact() for record in sorted(found, key=lambda record: not record.pinned)]
