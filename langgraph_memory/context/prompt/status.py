"""What an agent's context holds, in numbers. No message text or tool arguments."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import select

from langgraph_memory import display
from langgraph_memory.budgets import Accounts, Payer
from langgraph_memory.context.history import positions, supplied
from langgraph_memory.context.messages import READING_TOOLS, calls_of, dumps
from langgraph_memory.context.notes import nested
from langgraph_memory.context.notes.editor import is_kept
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.prompt.layout import Layout, real_parts
from langgraph_memory.context.session import Session
from langgraph_memory.db import Database, Tx, threads, upsert
from langgraph_memory.db.schema.history import prompts
from langgraph_memory.errors import InvalidInputError

_RECORD = upsert(prompts, replace=["data"])
_MOST_CALLS = 1_000


@dataclass(frozen=True, slots=True)
class Status:
    """A thread as of its agent's latest prompt.

    Attributes:
        parts: Tokens of the system prompt, tools, summaries, profile, notes, recalled text, progress note and messages.
        trigger: The size at which the prompt is compacted.
        notes: How many there are (`count`), how many are always shown (`kept`), and the `limit`.
        summaries: The `id`, `level`, `writer` and number of `messages` of each one in the prompt.
        allowance: Tokens that reading tools may still add.
        repeated_calls: By tool, the most times that one and the same call was made in this turn, if over once.
        last_compaction: Its time (`at`), and the tokens `before` and `after`.
        last_failure: The last side job that took a fallback: `at`, `step` and `detail`.
        calls: For the latest model calls, oldest first: `parts`, `trigger`, and whether it was `compacted` first.
    """

    thread_id: str
    agent: str
    running: bool
    tokens: int
    parts: dict[str, int]
    window: int
    trigger: int
    notes: dict[str, int]
    summaries: list[dict[str, Any]]
    allowance: int
    repeated_calls: dict[str, int]
    compactions: int
    last_compaction: dict[str, Any] | None
    last_failure: dict[str, Any] | None
    budgets: list[dict[str, Any]]
    calls: list[dict[str, Any]] = field(repr=False)
    _repr_html_ = display.html

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return asdict(self)


def allowance(session: Session, layout: Layout) -> int:
    """The tokens that reading tools may still add.

    They get half the room, and again after each compaction. But the prompt must still fit once the finished turns
    have been summarised.
    """
    since = (shown for shown in layout.live if shown.depth >= session.view.fixed_at)
    spent = sum(shown.tokens for shown in since if shown.message.type == "tool" and shown.message.name in READING_TOOLS)
    start, limits = session.branch.turn_start, session.limits
    finished = sum(shown.tokens for shown in layout.live if shown.depth < start)
    return max(min(limits.room // 2 - spent, limits.usable - layout.tokens + finished // 2), 0)


def figures(session: Session, layout: Layout) -> dict[str, Any]:
    """The part of a status that only a running step knows."""
    branch, parts, notes = session.branch, real_parts(session, layout), session.notes.standing()
    turn = branch.items[branch.turn_start - session.view.base :]
    levels = {ref.id: ref.level for ref in session.view.summaries}
    made = Counter((call["name"], dumps(call["args"])) for item in turn for call in calls_of(item.message))
    return {
        "tokens": sum(parts.values()),
        "parts": parts,
        "window": session.frame.window,
        "trigger": branch.calibration.real(session.limits.trigger),
        "notes": {
            "count": len(notes),
            "kept": sum(map(is_kept, notes)),
            "limit": session.settings.notes.max_notes,
        },
        "summaries": [
            {"id": each.id, "level": levels.get(each.id, 0), "writer": each.writer, "messages": each.stop - each.start}
            for each in filter(None, [*session.summaries.shown(), session.summaries.progress()])
        ],
        "allowance": round(allowance(session, layout) * branch.calibration.scale),
        "repeated_calls": {name: times for (name, _), times in reversed(made.most_common()) if times > 1},
    }


def recorder(session: Session, layout: Layout, prefix: int) -> Callable[[Tx], None]:
    """The write that records this prompt as sent."""
    branch, status = session.branch, figures(session, layout)
    place = {"branch": branch.chain.branch, "depth": branch.chain.depth}
    supplies = {supplied.id_of(supply): supply for supply in session.view.supplies}
    stored = branch.position.data["sent"].get("supplies", []) if "sent" in branch.position.data else []
    record = supplied.PromptRecord(
        agent=branch.position.agent,
        supplies=list(supplies),
        summaries=[each["id"] for each in status["summaries"]],
        left_out=session.view.left_out,
        parts=status["parts"],
    )
    sent: positions.Sent = {
        "supplies": list(supplies),
        "branch": branch.chain.branch,
        "depth": branch.chain.depth,
        "tokens": layout.tokens,
        "prefix": prefix,
        "facts": session.transcript.in_view().get("facts", []),
    }
    if recalled := lines.refs_of_recalled(session):
        sent["recalled"] = recalled
    branch.position.data |= {"status": status, "sent": sent, "frame": asdict(session.frame)}
    old_notebook = nested.leave(branch, session.notes.book)
    compacted = bool(session.view.rounds) and session.view.fixed_at == branch.chain.depth
    call = {"parts": status["parts"], "trigger": status["trigger"], "compacted": compacted}

    known = branch.position.data.get("borrowed", [])
    if borrowed := sorted({each["scope"] for each in sent["facts"] if "scope" in each}.difference(known)):
        branch.position.data["borrowed"] = known + borrowed

    branch.keep_view()

    def work(tx: Tx) -> None:
        threads.borrow(tx, branch.thread, borrowed)
        new = {id_: supply for id_, supply in supplies.items() if id_ not in stored}
        supplied.keep(tx, branch.thread.id, {**new, **old_notebook, prefix: record})
        tx.run(_RECORD, {"thread": branch.thread.id, "agent": branch.position.agent, **place, "data": call})

    return work


def status_of(db: Database, ledger: Accounts, name: str, agent: str | None) -> Status:
    def load(tx: Tx) -> tuple[threads.Thread, positions.AgentPosition, list[dict[str, Any]]]:
        thread = threads.find(tx, name)
        position = positions.main(tx, thread.id, agent) if thread else None
        if thread is None or position is None or "status" not in position.data:
            raise InvalidInputError("unknown_thread", f"Memory has built no prompt in thread {name!r}. Check the id.")
        mine = select(prompts).where(prompts.c.thread == thread.id, prompts.c.agent == position.agent)
        rows = tx.execute(mine.order_by(prompts.c.depth.desc()).limit(_MOST_CALLS)).all()
        head = position.head
        return thread, position, [row.data for row in reversed(rows) if head.holds(row.branch, row.depth - 1)]

    thread, position, calls = db.read(load)
    compaction = dict(position.data.get("compaction", {}))
    return Status(
        name,
        position.agent,
        running=position.turn is not None,
        **position.data["status"],
        compactions=compaction.pop("count", 0),
        last_compaction=_dated(compaction),
        last_failure=_dated(position.failure),
        budgets=ledger.usage(Payer(thread.user_id, name)).to_dict()["budgets"],
        calls=calls,
    )


def _dated(entry: dict[str, Any] | None) -> dict[str, Any] | None:
    return {**entry, "at": datetime.fromtimestamp(entry["at"], UTC).isoformat()} if entry else None
