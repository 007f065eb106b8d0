"""A state's messages in their place in history, and the one way for a step to write to its thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import positions, store
from langgraph_memory.context.history.additions import Additions
from langgraph_memory.context.history.positions import AgentPosition
from langgraph_memory.context.items import Items
from langgraph_memory.context.messages import Item
from langgraph_memory.context.policy import Calibration
from langgraph_memory.context.view import View
from langgraph_memory.db import Database, RequirementFailed, Tx
from langgraph_memory.db.threads import Thread
from langgraph_memory.fence import Clearance


@dataclass
class Branch:
    """A state's messages, placed in their chain, with erased ones already turned into markers. `opening.py` makes one.

    Attributes:
        additions: The messages that history lacks. The branch's first write stores them.
        previous_head: The chain that the agent was on before this step.
        state_head: The chain that the state's view was last on. None if the state has no view.
        lead: The system messages that open the state. They are in no chain, so editing one undoes no summary.
        items: The other messages in state, from `view.base` on.
        erased: Ids of this thread's erased messages and notes.
        arrived: Ids of the user's messages that history lacked before this step. `resent` are copies of older ones.
        is_closed: The thread was erased, or its user, and nothing of this step may be stored.
        is_heir: Some of its history was said in another thread.
        is_new_turn: No earlier step has worked on the current turn.
        is_position_unsaved: The next write is to store the position too.
    """

    db: Database
    thread: Thread
    clearance: Clearance
    position: AgentPosition
    view: View
    additions: Additions
    chain: Chain = field(default_factory=Chain)
    previous_head: Chain = field(default_factory=Chain)
    state_head: Chain | None = None
    lead: list[Item] = field(default_factory=list)
    items: Items = field(default_factory=Items)
    erased: frozenset[str] = frozenset()
    arrived: frozenset[str] = frozenset()
    resent: frozenset[str] = frozenset()
    stopped: bool = False
    is_closed: bool = False
    is_heir: bool = False
    is_new_turn: bool = False
    is_position_unsaved: bool = False

    @property
    def request(self) -> Item | None:
        """The user's message that began the current turn."""
        return self.items.request()

    @property
    def turn_start(self) -> int:
        return request.depth if (request := self.request) else max(self.view.base, self.view.cut)

    @property
    def calibration(self) -> Calibration:
        return Calibration(*self.position.data.get("calibration", ()))

    def span(self, start: int, stop: int) -> list[Item]:
        """The items in [start, stop), from state where it has them and from history where not."""
        base = self.view.base
        held = self.items[max(start - base, 0) : max(stop - base, 0)]
        if start >= base:
            return held
        return self.db.read(lambda tx: store.read(tx, self.thread.id, self.chain, start, min(stop, base))) + held

    def write(self, work: Callable[[Tx], object] | None = None) -> bool:
        """Run `work` behind the run's fence, and store whatever of the branch is unsaved.

        Returns False, and writes nothing, if the branch is closed or out of date. It is out of date after an erasure or
        the thread's deletion, and if another step added to the thread's history before this one could.
        """

        def fenced(tx: Tx) -> None:
            self.clearance.require(tx, self.thread, same_history=bool(self.additions))
            self.write_unsaved(tx)
            if work:
                work(tx)

        if self.is_closed:
            return False
        try:
            self.db.write(fenced)
        except RequirementFailed:
            return False
        return True

    def save(self) -> bool:
        """Store what is unsaved, so that history can be read for the latest messages. False as for `write`."""
        return self.write() if self.additions or self.is_position_unsaved else True

    def write_unsaved(self, tx: Tx) -> None:
        """The caller holds the thread, and has made sure that the branch is not out of date."""

        def mark_saved() -> None:
            self.additions.clear()
            self.is_position_unsaved = False

        self.additions.write(tx)
        if self.is_position_unsaved:
            self.position.save(tx)
        tx.after_commit.append(mark_saved)

    def asked_to_stop(self) -> bool:
        """Whether a stop has been requested by now."""
        others = self.db.read(lambda tx: positions.of_thread(tx, self.thread.id))
        return positions.is_stopped(others, self.position.path, self.view.turn)

    def keep_view(self) -> None:
        """Put a copy of the view in the position, for the next write to store."""
        self.position.data["view"] = self.view.plain()
        self.is_position_unsaved = True

    def keep_shown(self, shown: Sequence[Item]) -> None:
        """Record what the model gets in place of these messages. Capture, search and summaries then read that form."""
        if shown:
            self.position.data["reworded"] = True
            self.is_position_unsaved = True
            self.write(lambda tx: store.keep_shown(tx, self.thread.id, shown))
