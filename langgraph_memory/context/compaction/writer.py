"""Getting the summary of a range: one that is stored, else the model's, else the extractive one."""

from collections.abc import Sequence
from dataclasses import dataclass

from langgraph_memory.context.compaction import extractive
from langgraph_memory.context.compaction.model import PROGRESS, ROLL_UP, TURNS, Summariser, Written, spoken, worked
from langgraph_memory.context.exchanges import exchanges
from langgraph_memory.context.history.summaries import Basis, Summary
from langgraph_memory.context.messages import merge_refs
from langgraph_memory.context.prompt import blocks
from langgraph_memory.context.session import Session
from langgraph_memory.errors import BudgetExceededError, ProviderError
from langgraph_memory.events import MemoryEvent, emit, emit_fallback
from langgraph_memory.masking import mask_value
from langgraph_memory.providers import speech

_WRAPPING = 55  # tokens of a block's heading and tags
_LONGEST_AIM = 1_500


def trip_breaker(session: Session, code: str, cause: str) -> None:
    if not session.view.broken:
        session.view.broken = True
        detail = f"{cause}: summaries are extractive for the rest of this turn"
        emit(MemoryEvent("breaker", "summarise", detail=detail, code=code))


@dataclass
class Writer:
    """Writes for one compaction. After a failure it leaves the model alone, so that one outage costs one wait."""

    session: Session
    model: Summariser | None
    failed: bool = False

    @property
    def has_model(self) -> bool:
        return self.model is not None and not self.failed and not self.session.view.broken

    @property
    def limit(self) -> int:
        """The most that one summary's text may take."""
        return max(self.session.limits.summaries - _WRAPPING, 10)

    def stored(self, start: int, stop: int) -> list[Summary]:
        """Summaries inside a range that can be used again, the widest first."""
        found = self.session.summaries.stored("turns", start, stop)
        usable = [summary for summary in found if self.session.counter.text(summary.text) <= self.limit]
        return sorted(usable, key=lambda summary: (summary.start, -summary.stop, summary.id))

    def turns(self, start: int, stop: int, *, with_context: bool = False) -> Summary:
        """A summary of whole turns, from their originals."""
        session, thinking = self.session, self.session.settings.compaction.thinking_tools
        items = session.quotable(start, stop)
        leaving, seen, context = spoken(items, thinking), (start, stop), {}
        if (progress := session.summaries.progress()) and start <= progress.start and progress.stop <= stop:
            leaving.append(f"[the assistant's progress note from these turns] {mask_value(progress.text)}")
        if with_context and (request := session.branch.request):
            staying = session.quotable(stop, request.depth + 1)
            recent = max((at for at, item in enumerate(staying[:-1]) if item.role == "user"), default=0)
            zones = {"middle": staying[:recent], "recent": staying[recent:]}
            context = {name: "\n".join(spoken(zone, thinking)) for name, zone in zones.items()}
        if written := self._ask(TURNS, leaving, context, self.limit, self.limit // 4):
            pins = [item.id for item in items if item.id in written.pins]
            seen = (start, session.branch.turn_start + 1) if context else seen
            return session.summaries.keep(
                "turns", "model", (start, stop), seen, written.text, pins=pins, notes=written.notes
            )
        # Beside a model's summaries, take only what is free: rolling those up without the model would gut them.
        others = [each for each in session.summaries.shown() if each and each.writer != "extractive"]
        free = self.limit - session.counter.text(blocks.summaries_block(others))
        text = extractive.pack(extractive.turn_lines(items), max(free, self.limit // 4), session.counter)
        return session.summaries.keep("turns", "extractive", (start, stop), seen, text, fallback=self.model is not None)

    def merged(self, parts: Sequence[Summary], level: int) -> Summary:
        """One summary in place of several that follow each other."""
        session = self.session
        span = (parts[0].start, parts[-1].stop)
        for summary in self.stored(*span):
            if (summary.start, summary.stop, summary.level) == (*span, level):
                return summary
        seen = (min(part.seen_start for part in parts), max(part.seen_stop for part in parts))
        refs = merge_refs(*(part.basis.get("refs") for part in parts))
        texts = [mask_value(part.text) for part in parts if part.text]
        lossy = any(part.basis.get("fallback") for part in parts)
        if written := self._ask(ROLL_UP, texts, {}, self.limit, self.limit // 3):
            return session.summaries.keep("turns", "model", span, seen, written.text, level, refs=refs, fallback=lossy)
        lines = [line for text in texts for line in text.splitlines() if line.strip()]
        text = extractive.pack(lines, self.limit * 3 // 4, session.counter)
        return session.summaries.keep(
            "turns", "extractive", span, seen, text, level, refs=refs, fallback=self.model is not None
        )

    def rebuilt(self, start: int, stop: int, level: int) -> Summary:
        """A summary of a range anew: from the model's summaries that still hold there, and originals between them."""
        parts: list[Summary] = []
        at = start
        for summary in self.stored(start, stop):
            if summary.start >= at and not summary.basis.get("fallback"):
                parts += [self.turns(at, summary.start)] if summary.start > at else []
                parts.append(summary)
                at = summary.stop
        parts += [self.turns(at, stop)] if at < stop else []
        return parts[0] if len(parts) == 1 else self.merged(parts, level + 1)

    def progress(self, stop: int) -> Summary:
        """A note on the current turn's work up to `stop`, which carries on from the earlier note."""
        session, start = self.session, self.session.branch.turn_start
        share = session.limits.message - _WRAPPING
        limit = max(share * 2 // 3, 10)
        for stored in session.summaries.stored("progress", start, stop):
            if (stored.start, stored.stop) == (start, stop) and session.counter.text(stored.text) <= limit:
                return stored
        earlier = session.summaries.progress()
        earlier = earlier if earlier and earlier.start == start else None  # not that of a finished turn
        turn = session.quotable(start, stop)
        work = [item for item in turn if item.role != "user"]
        new = [item for item in work if not earlier or item.depth >= earlier.stop]
        request = {"request": "\n".join(speech(item.message) for item in turn if item.role == "user")}
        so_far = mask_value(earlier.text) if earlier else ""
        calls = [line for exchange in exchanges(work) for line in extractive.call_lines(exchange)]
        basis: Basis = {"dropped": extractive.newest(calls, share - limit, session.counter)}
        leaving = list(worked(new)) or ["[memory tools were used]"]
        if written := self._ask(PROGRESS, leaving, request, limit, limit * 2 // 3, so_far):
            return session.summaries.keep("progress", "model", (start, stop), (start, stop), written.text, **basis)
        lines = [*filter(None, so_far.splitlines()), *extractive.work_lines(new)] or leaving
        text = extractive.pack(lines, limit, session.counter)
        return session.summaries.keep("progress", "extractive", (start, stop), (start, stop), text, **basis)

    def _ask(
        self, task: str, leaving: Sequence[str], context: dict[str, str], limit: int, aim: int, so_far: str = ""
    ) -> Written | None:
        if not (self.model and self.has_model):
            return None
        try:
            return self.model.write(task, leaving, context, aim=min(aim, _LONGEST_AIM), limit=limit, so_far=so_far)
        except (BudgetExceededError, ProviderError) as error:
            self.failed = True
            emit_fallback("summarise", error, "the summary is extractive")
            if isinstance(error, BudgetExceededError):
                trip_breaker(self.session, error.code, f"budget {error.budget!r} is used up")
            return None
