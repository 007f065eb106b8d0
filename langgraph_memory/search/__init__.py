"""One search, by keyword and by meaning, over facts, replies, history and the store's items.

Its rows are in the journal, and are written and deleted in the transaction that writes or deletes their text. They
hold hashes and vectors, and no text. The words that this package uses:

- A *document* (`doc`) is one text, named by a number: a wording of a fact, a message, or an item of the store.
- A *corpus* is the documents that are searched together, such as one scope's facts.
- A *term* is the hash of a word's stem, and a *posting* says that a document has a term.
- A *part* is one of a document's vectors. Part 0 is the first, and for a fact it stands for the whole text.
"""

from langgraph_memory.search.corpora import (
    Corpus,
    Filter,
    facts_of,
    histories_of,
    history_of,
    items_between,
    replies_of,
)
from langgraph_memory.search.matches import Matches, ask
from langgraph_memory.search.scanner import QueryVector, Scanner
from langgraph_memory.search.vectors import ask_vectors

__all__ = [
    "Corpus",
    "Filter",
    "Matches",
    "QueryVector",
    "Scanner",
    "ask",
    "ask_vectors",
    "facts_of",
    "histories_of",
    "history_of",
    "items_between",
    "replies_of",
]
