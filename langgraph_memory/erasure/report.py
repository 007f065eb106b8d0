"""What an erasure did, or would do."""

from collections import Counter
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from langgraph_memory import display
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.facts.erase import WordingKey


@dataclass(frozen=True, slots=True)
class ErasureReport:
    """What an erasure removed, and what it could not. The report holds no erased text.

    Attributes:
        counts: How many items were removed, by kind, such as "messages" or "checkpoints".
        later_replies: (thread id, message id) of replies that stay, and repeat an erased turn or saw an erased fact.
        out_of_reach: Where copies may remain that no erasure of ours can touch.
        pending: What could not be done yet. It is tried again by `reconcile`, `close` and the next opening.
    """

    dry_run: bool
    counts: dict[str, int]
    later_replies: tuple[tuple[str, str], ...]
    out_of_reach: tuple[str, ...]
    pending: tuple[str, ...]
    _leftovers: tuple[str, ...] = field(default=(), repr=False)  # those of `out_of_reach` that are known to exist
    _doubtful_items: int = field(default=0, repr=False)
    _repr_html_ = display.html

    @property
    def complete(self) -> bool:
        """Whether the erasure has finished everywhere that this package can reach.

        It has not while work is `pending`, or while it leaves store items that may be the user's.
        """
        return not (self.pending or self._doubtful_items)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        public = {name: value for name, value in asdict(self).items() if not name.startswith("_")}
        return public | {"complete": self.complete}


@dataclass
class Outcome:
    """What an erasure's transaction did and found, from which its report is made.

    Attributes:
        said: The wordings that were chosen as an imported or a deleted thread's.
        cleared: The threads that were erased whole.
        undecodable: The threads with checkpoints that are still to be redacted.
        holding_text: The kinds of place where the literal stays.
        elsewhere: Counts the threads whose checkpoints are not in this database.
        foreign_stores: Counts the threads that ran with a LangGraph store which is not ours.
        items_kept: Counts the store items that an erased thread wrote, and that stay because others wrote them too.
        doubtful_items: Counts the store items that have the user's id as a label, but may be another user's.
        other_case: Counts the texts that stay because they have the literal only in another letter case.
        unopened: Above 0 if some threads were not read, as no table connects them with what was erased.
        being_written: Counts the unfinished turns that were shown an erased fact.
        undated: Counts the threads that a purge kept because it could not read their checkpoints' times.
        unsure: Counts the sources that a purge kept because it could not tell whether they are deleted threads.
    """

    counts: Counter[str] = field(default_factory=Counter)
    fact_ids: list[str] = field(default_factory=list)
    said: list[WordingKey] = field(default_factory=list)
    later_replies: list[tuple[str, str]] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    undecodable: list[str] = field(default_factory=list)
    holding_text: list[str] = field(default_factory=list)
    elsewhere: int = 0
    foreign_stores: int = 0
    items_kept: int = 0
    doubtful_items: int = 0
    other_case: int = 0
    unopened: int = 0
    adopted: int = 0
    being_written: int = 0
    undated: int = 0
    unsure: int = 0

    def add(self, other: "Outcome") -> None:
        for name in (each.name for each in fields(self)):
            total = getattr(self, name)
            total += getattr(other, name)
            setattr(self, name, total)

    @property
    def leftovers(self) -> tuple[str, ...]:
        """What the erasure found in this database, and left for the caller to decide on."""
        counted = (
            (self.other_case, "text(s) that have the literal in another letter case: erase each spelling with text="),
            (self.items_kept, "store item(s) that other threads wrote too: erase those with text="),
            (
                self.doubtful_items,
                "store item(s) that have this user's id as a label, but may be another user's",
            ),
            (self.unsure, "source(s) that may be deleted threads, with their facts: erase those with thread="),
        )
        names = [f"{kind} that hold the text, which stay as they are" for kind in dict.fromkeys(self.holding_text)]
        return (*names, *(f"{number} {what}" for number, what in counted if number))

    def out_of_reach(self, selector: Selector, *, on_server: bool) -> tuple[str, ...]:
        by_turn = (self.counts["checkpoints"] or self.counts["messages"]) and (selector.fact or selector.source)
        places = (
            (self.elsewhere, f"the checkpoints of {self.elsewhere} thread(s), if another checkpointer has them"),
            (by_turn, "what else those turns put in other state channels or in the store: erase that with text="),
            (
                self.being_written,
                f"how {self.being_written} unfinished turn(s) may yet paraphrase an erased fact that was in view",
            ),
            (self.unopened, "copies that your own code put in the state of unrelated threads, which were not opened"),
            (
                self.foreign_stores,
                f"the LangGraph store that {self.foreign_stores} thread(s) ran with, which is not ours",
            ),
            (self.adopted, "the originals of adopted memories, in your own Mem0"),
            (selector.text, "other users' data, and threads and store items that have no user"),
            (on_server, "the database server's dead rows and write-ahead log, until it recycles them"),
            (True, "backups, traces, other LangGraph stores, and a server's own logs and copies of threads"),
            (True, "what was sent to the model and embedding providers"),
        )
        return (*self.leftovers, *(place for applies, place in places if applies))
