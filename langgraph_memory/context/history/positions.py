"""What each agent last did in a thread. It is kept outside the checkpoints, so that any process can see it."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NotRequired, TypedDict

from sqlalchemy import ColumnElement, bindparam, select, update

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.messages import Refs
from langgraph_memory.db import Tx, threads, upsert
from langgraph_memory.db.schema.history import lanes

_SAVE = upsert(lanes, replace=["turn", "data"], omit=["stopped", "failure", "handoff"])


class Sent(TypedDict):
    """The latest prompt: where its reply will stand, our count of its tokens, its digest, and the facts in it."""

    branch: int
    depth: int
    tokens: int
    prefix: NotRequired[int]
    supplies: NotRequired[list[int]]
    facts: list[dict[str, Any]]
    recalled: NotRequired[Refs]  # what its excerpts of other threads rest on


class PositionData(TypedDict, total=False):
    """The JSON of a position. It holds no message text.

    Attributes:
        head: The branch that the agent is on, as `Chain.plain`.
        trimmed: The chains of messages that a client has since trimmed from the front of its transcript.
        checksum: A hash of the state's messages on that branch.
        view: A copy of its view, for a graph whose state does not keep that.
        own_facts: The agent has facts of its own, apart from the project's.
        captures: What was said in the thread may be recalled in the user's other threads.
        foreign_store: A run had a LangGraph store that is not ours, which erasure cannot reach.
        calibration: How the provider's token counts relate to ours.
        frame: The window, and the tokens of the system prompt and tools, at the latest prompt.
        status: The figures that `AgentMemory.status` reports.
        compaction: The time and sizes of the latest compaction, and how many there have been.
        lead: Where history keeps the system messages that open the state; `lead_digests` are their digests.
        unnamed: The state has held messages without ids.
        note_uids: The versions of the agent's notes, as of its latest step.
        reworded: History holds the `shown` form of some message.
        added_at: The depths after which outer middleware added messages to the latest prompt.
        secrets_at: The depth of the first message with each of the thread's secrets.
        borrowed: The keys of the shared scopes whose facts a prompt has shown.
        notebook: A nested agent's notes, without their text.
        asked: For each review question put to a person, the id of the review that it showed for each fact.
        erasures: How many erasures the user and the thread had had when the latest run began, by subject.
    """

    head: list[list[int]]
    trimmed: list[list[list[int]]]
    checksum: int
    view: dict[str, Any]
    own_facts: bool
    captures: bool
    foreign_store: bool
    calibration: list[Any]
    frame: dict[str, int]
    sent: Sent
    status: dict[str, Any]
    compaction: dict[str, Any]
    lead: list[int]
    lead_digests: list[int]
    unnamed: bool
    note_uids: list[str]
    reworded: bool
    added_at: list[int]
    secrets_at: list[int]
    borrowed: list[str]
    notebook: dict[str, Any]
    asked: list[dict[str, str]]
    erasures: dict[str, int]


@dataclass
class AgentPosition:
    """One agent's row for one thread.

    Attributes:
        path: The nodes of outer graphs that the agent is nested in.
        turn: The turn that it is running, if any.
        stopped: The turn that was asked to stop.
    """

    thread: int
    agent: str
    path: str
    turn: str | None = None
    stopped: str | None = None
    data: PositionData = field(default_factory=PositionData)
    failure: dict[str, Any] | None = None
    handoff: dict[str, Any] | None = None

    @property
    def head(self) -> Chain:
        return Chain.of(self.data.get("head", ()))

    @property
    def trimmed(self) -> list[Chain]:
        """Their messages were not taken back, so other threads may still be shown them."""
        return list(map(Chain.of, self.data.get("trimmed", ())))

    @property
    def shown(self) -> Refs:
        """The facts that the latest prompt showed."""
        return Refs(facts=self.data["sent"]["facts"]) if "sent" in self.data else Refs()

    @property
    def facts_agent(self) -> str | None:
        """The agent's name if it has facts of its own, and None if it uses the project's."""
        return self.agent if self.data.get("own_facts") else None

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


_ROWS = select(*(lanes.c[each.name] for each in fields(AgentPosition)))
_ALL, _BY_NAME = _ROWS.where(lanes.c.thread == bindparam("thread")), _ROWS.where(lanes.c.thread == threads.NAMED)


def of_thread(tx: Tx, thread: int) -> list[AgentPosition]:
    return [AgentPosition(*row) for row in tx.rows(_ALL, {"thread": thread})]


def ask(tx: Tx, name: str) -> Callable[[], list[AgentPosition]]:
    """Ask for the positions of the thread with this name. The answer comes with the next one that is read."""
    reply = tx.ask(_BY_NAME, {"name": name})
    return lambda: [AgentPosition(*row) for row in reply.rows]


def pick(found: list[AgentPosition], agent: str, path: str) -> AgentPosition | None:
    return next((position for position in found if (position.agent, position.path) == (agent, path)), None)


def main(tx: Tx, thread: int, agent: str | None = None) -> AgentPosition | None:
    """The position that stands for the thread: the least nested, and of those the furthest along."""
    found = [position for position in of_thread(tx, thread) if agent in (None, position.agent)]
    return min(found, key=_rank, default=None)


def mains(tx: Tx, where: ColumnElement[bool]) -> dict[int, AgentPosition]:
    """`main` for each of many threads, by its id, in one query."""
    found: dict[int, AgentPosition] = {}
    for position in sorted((AgentPosition(*row) for row in tx.execute(_ROWS.where(where)).all()), key=_rank):
        found.setdefault(position.thread, position)
    return found


def _rank(position: AgentPosition) -> tuple[int, int]:
    return position.path.count("|"), -position.head.depth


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
