"""A branch's summaries: those that still hold, and storing new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Unpack, cast

from langgraph_memory.context.history import summaries
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.summaries import Basis, Summary
from langgraph_memory.context.history.validity import Validity


@dataclass
class SummarySet:
    """It remembers what it has read, so it serves one step of a graph and no longer."""

    branch: Branch
    validity: Validity
    _summaries: dict[str, Summary | None] = field(default_factory=dict)

    def get(self, ids: Sequence[str]) -> list[Summary | None]:
        """Each summary, or None if it is gone or no longer holds."""
        if new := [id_ for id_ in ids if id_ not in self._summaries]:
            found = self.branch.db.read(lambda tx: summaries.ask_by_id(tx, self.branch.thread.id, new))()
            self._summaries |= dict.fromkeys(new) | {
                id_: each for id_, each in found.items() if self.validity.holds(each)
            }
        return [self._summaries[id_] for id_ in ids]

    def shown(self) -> list[Summary | None]:
        return self.get([ref.id for ref in self.branch.view.summaries])

    def progress(self) -> Summary | None:
        note = self.get([self.branch.view.progress])[0] if self.branch.view.progress else None
        return note if note and note.start >= self.branch.view.cut else None

    def stored(self, purpose: str, start: int, stop: int) -> list[Summary]:
        """What a model has already written inside a range, and still holds."""
        found = self.branch.db.read(lambda tx: summaries.within(tx, self.branch.thread.id, purpose, start, stop))
        return [summary for summary in found if summary.writer == "model" and self.validity.holds(summary)]

    def keep(
        self,
        purpose: str,
        writer: str,
        span: tuple[int, int],
        seen: tuple[int, int],
        text: str,
        level: int = 0,
        **basis: Unpack[Basis],
    ) -> Summary:
        """Store a summary of `span`, whose writer saw `seen`."""
        basis["masked"] = self.validity.masked_in(*seen)
        basis = cast(Basis, {name: value for name, value in basis.items() if value})
        summary = Summary(purpose, writer, level, *span, self.branch.chain.prefix(seen[1]).branch, *seen, text, basis)
        self.branch.write(lambda tx: summaries.save(tx, self.branch.thread.id, summary))
        self._summaries[summary.id] = summary
        return summary
