"""Long-term facts: a SQL journal that is the truth, and an index that is checked against it.

The words that this package uses:

- A *scope* is the facts of one user, project and agent. Its *address* is a `ScopeKey`.
- A *wording* is one text of a fact, with its source. A correction adds a wording, and so does a second source that says
  the same thing. Wordings are numbered within their scope, and that number (`doc`) is their id in both indexes.
- An *edition* groups the wordings that say the same thing. A correction starts a new edition.
- A *receipt* names a fact and one of its wordings. A prompt keeps receipts, and asks whether they still hold.
- The *epoch* is a scope's count of changes. A review records it, to tell later which facts have become active since.
- A *capture* is the stored job that turns a user's messages (*turns*) into facts.
- A *lease* gives one worker the right to run a capture, or to write a scope's vectors, until a set time.
"""

from langgraph_memory.facts.api import Facts
from langgraph_memory.facts.journal import Journal
from langgraph_memory.facts.policy import ExtractionPolicy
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
    "ExtractionPolicy",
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
