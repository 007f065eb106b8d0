"""Long-term facts: a SQL journal that is the truth, and an index that is checked against it."""

from langgraph_memory.facts.api import Facts
from langgraph_memory.facts.journal import Journal
from langgraph_memory.facts.values import (
    Change,
    Fact,
    Hit,
    Hits,
    IndexReport,
    Link,
    Neighbour,
    Operation,
    Page,
    Review,
    Source,
)

__all__ = [
    "Change",
    "Fact",
    "Facts",
    "Hit",
    "Hits",
    "IndexReport",
    "Journal",
    "Link",
    "Neighbour",
    "Operation",
    "Page",
    "Review",
    "Source",
]
