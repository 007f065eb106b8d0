"""One compaction: its steps, cheapest first, and the order between them. Steps change only the session's view."""

import time
from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby
from typing import Literal

from langgraph_memory.context.compaction.model import Summariser
from langgraph_memory.context.compaction.writer import Writer, trip_breaker
from langgraph_memory.context.history.summaries import Summary
from langgraph_memory.context.prompt import blocks, supplies
from langgraph_memory.context.prompt.layout import Layout, check_fits, lay_out
from langgraph_memory.context.session import Session
from langgraph_memory.context.view import SummaryRef
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.events import MemoryEvent, emit, emit_fallback

Stage = Literal["repair", "drop_recalled", "stub", "hide", "summarise", "roll_up", "progress", "commit"]
FOLLOWERS: dict[Stage, tuple[Stage, ...]] = {
    "repair": ("drop_recalled",),
    "drop_recalled": ("stub", "roll_up", "commit"),
    "stub": ("hide", "commit"),
    "hide": ("summarise", "commit"),
    "summarise": ("roll_up",),
    "roll_up": ("progress", "commit"),
    "progress": ("commit",),
}
_ROLL_UP_AT = 5
_MOST_PINS = 8
_LARGEST_UPGRADE = 2_000  # messages; reading more again would hold up a reply for minutes


def is_due(session: Session, layout: Layout) -> bool:
    is_full = layout.tokens > session.limits.trigger or supplies.over_share(session, layout)
    return is_full or needs_repair(session) or _crowded(session) is not None


def needs_repair(session: Session) -> bool:
    return None in session.summaries.shown()


def _crowded(session: Session) -> slice | None:
    """The summaries that should become one."""
    if session.counter.text(blocks.summaries_block(session.summaries.shown())) > session.limits.summaries:
        return slice(0, len(session.view.summaries))
    at = 0
    for _, group in groupby(session.view.summaries, key=lambda ref: ref.level):
        if (count := len(list(group))) >= _ROLL_UP_AT:
            return slice(at, at + count)
        at += count
    return None


class Compaction:
    """`upto` forces everything before that depth into summaries. `recall` renews the recalled text at the end."""

    def __init__(
        self,
        session: Session,
        model: Summariser | None,
        *,
        upto: int | None = None,
        recall: Callable[[], object] | None = None,
    ) -> None:
        self.session, self.view = session, session.view
        self.writer = Writer(session, model)
        self.upto, self.recall = upto, recall
        self.layout = lay_out(session)
        self.before = self.layout.tokens
        limits = session.limits
        upkeep = self.before <= limits.trigger and is_due(session, self.layout)
        self.target = limits.trigger if upkeep else limits.target
        self.adopted: list[Summary] = []
        self._stages: dict[Stage, Callable[[], bool]] = {
            "repair": self._repair,
            "drop_recalled": self._drop_recalled,
            "stub": self._stub,
            "hide": self._hide,
            "summarise": self._summarise,
            "roll_up": self._roll_up,
            "progress": self._progress,
            "commit": self._commit,
        }

    def run(self) -> None:
        step: Stage | None = "repair"
        while step:
            self.take(step)
            step = self.after(step)

    def take(self, step: Stage) -> None:
        real = self.session.branch.calibration.real
        before = self.layout.tokens
        if step == "repair":
            emit(MemoryEvent("started", "compact", real(before)))
        began = time.perf_counter()
        changed = self._stages[step]()
        if changed:
            self.layout = lay_out(self.session)
        if step == "commit":
            check_fits(self.session, self.layout)
            self._record()
            emit(MemoryEvent("committed", "compact", real(self.before), real(self.layout.tokens)))
        elif changed:
            emit(
                MemoryEvent("step", step, real(before), real(self.layout.tokens), duration=time.perf_counter() - began)
            )

    def after(self, step: Stage) -> Stage | None:
        if step == "commit":
            return None
        forced = self.upto is not None and self.view.cut < self.upto
        followers = FOLLOWERS[step]
        if forced or self.layout.tokens > self.target:
            return followers[0]
        return "roll_up" if "roll_up" in followers and _crowded(self.session) else followers[-1]

    def _repair(self) -> bool:
        """Rebuild summaries that were erased, or whose writer saw something that no longer stands."""
        clips, self.view.clips = self.view.clips, [[0, self.session.limits.message]]  # this is a rewrite anyway
        self.layout = self.layout if clips == self.view.clips else lay_out(self.session)
        missing = [at for at, summary in enumerate(self.session.summaries.shown()) if summary is None]
        for at in missing:
            self.view.summaries[at] = self._rebuilt(self.view.summaries[at])
        return bool(missing)

    def _rebuilt(self, ref: SummaryRef) -> SummaryRef:
        """The new summary takes the old one's level, so that it is still rolled up with its neighbours."""
        return ref._replace(id=self.writer.rebuilt(ref.start, ref.stop, ref.level).id)

    def _drop_recalled(self) -> bool:
        return supplies.drop_earlier(self.session)

    def _stub(self) -> bool:
        return self._advance("stubbed")

    def _hide(self) -> bool:
        return self._advance("hidden")

    def _advance(self, mark: str) -> bool:
        """Move a mark over the fewest finished turns that reach the target."""
        ends = [end for end in self._turn_ends() if end > getattr(self.view, mark)]

        def is_enough(end: int) -> bool:
            setattr(self.view, mark, end)
            return lay_out(self.session).tokens <= self.target

        if ends:
            enough = self.upto is None and is_enough(ends[-1])
            setattr(self.view, mark, ends[bisect_left(ends, True, hi=len(ends) - 1, key=is_enough) if enough else -1])
        return bool(ends)

    def _turn_ends(self) -> list[int]:
        return [
            item.depth for item in self.session.transcript.live() if item.role == "user" and item.depth > self.view.cut
        ]

    def _summarise(self) -> bool:
        limits, last = self.session.limits, self.session.branch.turn_start if self.upto is None else self.upto
        cut, goal = self.view.cut, self.target
        while self.view.cut < last:
            excess = self.layout.tokens - max(self.layout.parts["summaries"] - limits.summaries, 0) - goal
            if excess <= 0 and self.upto is None:
                break
            start = self.view.cut
            ready = next((each for each in self.writer.stored(start, last) if each.start == start), None)
            summary = ready or self.writer.turns(
                start, self._stop(last), with_context=last < self.session.branch.chain.depth
            )
            self.view.summaries.append(summary.ref)
            self.adopted.append(summary)
            self.layout = lay_out(self.session)
            goal = (self.target + limits.trigger) // 2  # a near miss is not worth another call
        return self.view.cut > cut

    def _stop(self, last: int) -> int:
        """The end of the fewest turns whose summary would reach the target."""
        if self.upto is not None:
            return last
        free = self.session.limits.summaries - self.layout.parts["summaries"]
        growth = min(free, self.session.limits.summaries // 3) if self.writer.has_model else free
        excess = self.layout.tokens + growth - self.target
        ends = set(self._turn_ends())
        for shown in self.layout.live:
            if excess <= 0 and shown.depth in ends:
                return shown.depth
            excess -= shown.tokens
        return last

    def _roll_up(self) -> bool:
        before = list(self.view.summaries)
        for at, summary in enumerate(self.session.summaries.shown()):
            worth_redoing = (
                summary and summary.basis.get("fallback") and summary.stop - summary.start <= _LARGEST_UPGRADE
            )
            if worth_redoing and self.writer.has_model:
                better = self._rebuilt(before[at])
                self.view.summaries[at] = better if self.writer.has_model else before[at]
        while crowd := _crowded(self.session):
            parts = list(filter(None, self.session.summaries.shown()[crowd]))
            level = max(ref.level for ref in self.view.summaries[crowd]) + 1
            self.view.summaries[crowd] = [self.writer.merged(parts, level).ref]
            if len(self.view.summaries) == 1:
                break
        return self.view.summaries != before

    def _progress(self) -> bool:
        """Drop all the turn's work but its newest exchange: stopping at the target would bring the next round soon."""
        branch, limits = self.session.branch, self.session.limits
        work = [shown for shown in self.layout.live if shown.depth >= branch.turn_start + bool(branch.request)]
        if not work:
            return False
        newest = work[-1].depth
        older = sum(shown.tokens for shown in work if shown.depth < newest)
        over = self.layout.tokens > limits.trigger
        if over or older > limits.message:
            if older:
                self._fold(newest)
            if self.layout.tokens > limits.trigger:
                self._fold(branch.chain.depth)
            return True
        return False

    def _fold(self, stop: int) -> None:
        self.view.progress = self.writer.progress(stop).id
        self.layout = lay_out(self.session)

    def _commit(self) -> bool:
        session, view = self.session, self.view
        view.rounds += 1
        view.fixed_at = session.branch.chain.depth
        view.progress = view.progress if session.summaries.progress() else ""
        view.pins = list(
            dict.fromkeys(view.pins + [pin for each in self.adopted for pin in each.basis.get("pins", ())])
        )
        del view.pins[:-_MOST_PINS]
        self._save_notes()
        was_over = self.before > session.limits.trigger
        view.weak_rounds += was_over and self.before - self.layout.tokens < session.frame.window // 20
        if self.writer.model and view.weak_rounds >= 2:
            trip_breaker(session, "no_progress", "two rounds freed under 5% of the window")
        if self.writer.model and view.rounds >= session.settings.compaction.max_rounds:
            trip_breaker(session, "max_rounds", f"{view.rounds} rounds in one turn")
        supplies.renew_notes(session)
        if self.recall and view.recalled:
            self.recall()
        return True

    def _save_notes(self) -> None:
        for summary in self.adopted:
            if texts := summary.basis.get("notes"):
                editor = self.session.editor(summary.id)
                try:
                    for text in texts:
                        if all(note["text"] != text for note in editor.notes.values()):
                            editor.add(text, sources=[summary.id])
                except InvalidInputError as error:
                    emit_fallback("notes", error, "a summariser's note was not saved")
                self.session.notes.keep(editor)

    def _record(self) -> None:
        branch = self.session.branch
        sizes = {"before": branch.calibration.real(self.before), "after": branch.calibration.real(self.layout.tokens)}
        count = branch.position.data.get("compaction", {}).get("count", 0) + 1
        branch.position.data["compaction"] = {**sizes, "at": time.time(), "count": count}
        branch.keep_view()
        branch.write()


def summarise_ahead(session: Session, model: Summariser) -> None:
    """Write and store the summary that the next compaction will want, changing nothing else."""
    ahead = Compaction(session, model)
    ahead.target -= max(session.limits.trigger - ahead.before, 0)
    for step in (ahead._drop_recalled, ahead._stub, ahead._hide):
        step()
        ahead.layout = lay_out(session)
    if ahead.layout.tokens > ahead.target and not ahead.writer.stored(session.view.cut, session.branch.turn_start):
        ahead._summarise()
