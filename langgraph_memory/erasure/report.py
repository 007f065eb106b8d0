"""What an erasure did, or would do."""

from dataclasses import asdict, dataclass
from typing import Any

from langgraph_memory import display


@dataclass(frozen=True, slots=True)
class ErasureReport:
    """What an erasure removed, and what it could not. The report holds no erased text.

    Attributes:
        counts: How many items were removed, by kind, such as "messages" or "checkpoints".
        later_replies: (thread id, message id) of replies that stay, and were written with an erased fact in view.
        out_of_reach: Where copies may remain that no erasure of ours can touch.
        pending: What could not be done yet. It is tried again by `reconcile`, `close` and the next opening.
    """

    dry_run: bool
    counts: dict[str, int]
    later_replies: tuple[tuple[str, str], ...]
    out_of_reach: tuple[str, ...]
    pending: tuple[str, ...]
    _repr_html_ = display.html

    @property
    def complete(self) -> bool:
        """Whether the erasure has finished everywhere that this package can reach."""
        return not self.pending

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return asdict(self) | {"complete": self.complete}
