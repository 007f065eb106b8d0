"""The widget that works through pending facts."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from langgraph_memory.display import views
from langgraph_memory.display.markup import CELL_CHARS, Html, escape, faint, join, panel, strong, table
from langgraph_memory.display.words import whose
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts import Fact, Facts, Review
from langgraph_memory.insight.paging import review_queue
from langgraph_memory.memory import AgentMemory
from langgraph_memory.notebook.support import load, require

_MEANINGS = {
    "activate": "Keep the new fact beside the others",
    "duplicate": "Keep the ticked fact, with the new one as support",
    "supersede": "Keep the new fact, and disable the ticked ones",
    "conflict": "Disable the new fact and the ticked ones",
    "reject": "Disable the new fact",
}
_TARGETED = ("duplicate", "supersede", "conflict")


def review_widget(facts: Facts | AgentMemory) -> Any:
    """An ipywidgets box that shows each pending fact beside its neighbours, oldest first, and stores each decision.

    Pass one scope's facts, or the memory itself to go through those of every user, one user after another.
    A fact that has no standing review is reviewed when it is shown, which may call the side model.

    Example:
        `review_widget(memory.facts("u1"))`, as a cell's last line.
    """
    if not isinstance(facts, AgentMemory):
        require(facts, Facts, "memory.facts(user)")
    return _Desk(facts).box


class _Desk:
    """The widget's state. Each fact gets new buttons, so that a double click cannot also decide the next fact."""

    def __init__(self, source: Facts | AgentMemory) -> None:
        self._source, self._ui = source, load("ipywidgets")
        self._controls: list[Any] = []
        self._notice = self._ui.HTML()
        self.box = self._ui.VBox()
        self._start()

    @property
    def _facts(self) -> Facts:
        """The scope of the fact that is next in the queue."""
        return self._queue[0][0]

    def _start(self) -> None:
        self._queue = deque(review_queue(self._source))
        self._total, self._decided, self._skipped = len(self._queue), 0, 0
        self._show()

    def _show(self) -> None:
        while self._queue:
            if (fact := self._facts.get(self._queue[0][1].id)) and fact.state == "pending":
                return self._show_fact(fact)
            self._queue.popleft()  # decided elsewhere
        done = f"{self._decided:,} decided, {self._skipped:,} skipped" if self._total else "No facts are pending"
        return self._replace(panel(strong(done)), [], [self._button("Look again", self._start)])

    def _show_fact(self, fact: Fact) -> None:
        place, owner = self._total - len(self._queue) + 1, whose(self._queue[0][1])
        title = join(strong(f"Pending fact {place:,} of {self._total:,}"), owner and f"· user {owner}")
        skip = self._button("Skip", self._skip, "Leave it pending")
        try:
            review = self._facts.review(fact.id)
        except AgentMemoryError as error:
            self._say(error)
            reject = self._button("Reject", partial(self._decide, fact.id, "reject", {}), _MEANINGS["reject"])
            self._replace(panel(title, views.pending(fact)), [], [self._button("Try again", self._show), reject, skip])
            return
        numbers = {each.fact.id: number for number, each in enumerate(review.neighbours, 1)}
        ticks = {
            each.fact.id: self._ui.Checkbox(
                each.label in _TARGETED or len(numbers) == 1,
                description=str(numbers[each.fact.id]),
                indent=False,
                layout={"width": "3.5em"},
            )
            for each in review.neighbours
        }
        buttons = [
            self._button(decision.capitalize(), partial(self._decide, review, decision, ticks), meaning)
            for decision, meaning in _MEANINGS.items()
            if ticks or decision not in _TARGETED
        ]
        if review.proposal:
            accept = partial(self._decide, review, None, {})
            buttons.insert(0, self._button("Accept proposal", accept, button_style="primary"))
        neighbours = table(review.neighbours, {"neighbour": lambda each: numbers[each.fact.id], **views.NEIGHBOUR})
        self._replace(
            panel(title, views.pending(review.fact, proposal=views.proposal(review)), neighbours),
            [self._ui.Label("Duplicate, supersede and conflict apply to:"), *ticks.values()] if ticks else [],
            [*buttons, skip],
        )

    def _decide(self, review: Review | str, decision: str | None, ticks: dict[str, Any]) -> None:
        targets = [id_ for id_, tick in ticks.items() if tick.value] if decision in _TARGETED else None
        if targets == [] or (targets and decision == "duplicate" and len(targets) > 1):
            wanted = "the one neighbour that it repeats" if decision == "duplicate" else "at least one neighbour"
            self._notice.value = panel(strong(f"Tick {wanted}."))
            return
        try:
            fact = self._facts.resolve(review, decision, targets=targets)
        except AgentMemoryError as error:
            self._say(error)
        else:
            self._queue.popleft()
            self._decided += 1
            self._notice.value = panel(faint(join(f"Now {fact.reason or fact.state}:", fact.text)))
        self._show()

    def _skip(self) -> None:
        self._queue.popleft()
        self._skipped += 1
        self._show()

    def _say(self, error: AgentMemoryError) -> None:
        is_stale = error.code == "stale_review"
        cause = "The facts changed meanwhile. This is the new review." if is_stale else str(error)
        self._notice.value = panel(join(strong("Nothing was decided."), escape(cause, 4 * CELL_CHARS)))

    def _button(self, label: str, action: Callable[[], None], tooltip: str = "", **style: str) -> Any:
        def clicked(button: Any) -> None:
            if button in self._controls:
                self._notice.value = ""
                try:
                    action()
                except AgentMemoryError as error:  # show it in the widget, or it would reach only the kernel's log
                    self._say(error)

        button = self._ui.Button(description=label, tooltip=tooltip, layout={"width": "auto"}, **style)
        button.on_click(clicked)
        return button

    def _replace(self, body: Html, ticks: list[Any], buttons: list[Any]) -> None:
        rows = [self._ui.HBox(row, layout={"flex_flow": "row wrap"}) for row in (ticks, buttons) if row]
        page = self._ui.HTML(body)
        self.box.children = [page, *rows, self._notice]
        for old in self._controls:  # the kernel holds a widget until it is closed
            for part in filter(None, (old.layout, getattr(old, "style", None), old)):
                part.close()
        self._controls = [page, *rows, *ticks, *buttons]
