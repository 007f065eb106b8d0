"""Lanes: what each agent last did in a thread, kept outside the checkpoints so that any process can see it."""

from dataclasses import dataclass, field, fields
from typing import Any

from sqlalchemy import bindparam, select, update

from langgraph_memory.context.chain import Chain
from langgraph_memory.db import Tx, threads, upsert
from langgraph_memory.db.schema.history import lanes

_SAVE = upsert(lanes, replace=["turn", "data"], omit=["stopped", "failure", "handoff"])


@dataclass
class AgentPosition:
    """A row of the lanes table. `data` holds the head, the latest view, the calibration and the last prompt's sizes."""

    thread: int
    agent: str
    path: str
    turn: str | None = None
    stopped: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    failure: dict[str, Any] | None = None
    handoff: dict[str, Any] | None = None

    @property
    def head(self) -> Chain:
        return Chain.of(self.data.get("head", ()))

    @property
    def request_depth(self) -> int | None:
        """Where the user's message that began the running turn stands."""
        depth = (self.turn or "").partition(".")[2]
        return int(depth) if depth else None

    def save(self, tx: Tx) -> None:
        tx.run(_SAVE, {name: getattr(self, name) for name in ("thread", "agent", "path", "turn", "data")})

    def change(self, tx: Tx, **values: Any) -> None:
        """Set columns that `save` leaves alone, because others write them while a turn runs."""
        key = (lanes.c.thread == self.thread, lanes.c.agent == self.agent, lanes.c.path == self.path)
        tx.execute(update(lanes).where(*key).values(**values))


_ALL = select(*(lanes.c[each.name] for each in fields(AgentPosition))).where(lanes.c.thread == bindparam("thread"))


def of_thread(tx: Tx, thread: int) -> list[AgentPosition]:
    return [AgentPosition(*row) for row in tx.rows(_ALL, {"thread": thread})]


def pick(found: list[AgentPosition], agent: str, path: str) -> AgentPosition | None:
    return next((position for position in found if (position.agent, position.path) == (agent, path)), None)


def main(tx: Tx, thread: int, agent: str | None = None) -> AgentPosition | None:
    """The position that stands for the thread: the least nested, and of those the furthest along."""
    found = [position for position in of_thread(tx, thread) if agent in (None, position.agent)]
    return min(found, key=lambda position: (position.path.count("|"), -position.head.depth), default=None)


def request_stop(tx: Tx, name: str) -> bool:
    """Flag each turn that is running on a thread, those of sub-agents too. False if there is none."""
    threads.lock(tx, name)
    thread = threads.find(tx, name)
    if thread is None:
        return False
    running = update(lanes).where(lanes.c.thread == thread.id, lanes.c.turn.is_not(None))
    return bool(tx.execute(running.values(stopped=lanes.c.turn).returning(lanes.c.agent)).all())


def is_stopped(others: list[AgentPosition], path: str, turn: str) -> bool:
    """Whether a turn was asked to stop, itself or as part of the turn of an agent that called it."""
    return any(
        position.stopped == turn
        or (position.turn and position.stopped == position.turn and path.startswith(position.path + "|"))
        for position in others
    )


def clear_stop(tx: Tx, thread: int, turn: str) -> None:
    tx.execute(update(lanes).where(lanes.c.thread == thread, lanes.c.stopped == turn).values(stopped=None))
