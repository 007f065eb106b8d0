"""Handoff: giving a new thread a branch as it stands, and the policy that says when to."""

import uuid
from typing import Any, cast

from sqlalchemy import or_, select

from langgraph_memory.context.history import positions
from langgraph_memory.context.history.positions import AgentPosition, PositionData
from langgraph_memory.context.policy import HandoffPolicy
from langgraph_memory.context.prompt import live, status
from langgraph_memory.context.prompt.layout import lay_out
from langgraph_memory.context.session import Session
from langgraph_memory.context.view import View
from langgraph_memory.db import Tx, threads
from langgraph_memory.db.schema import core, history
from langgraph_memory.errors import ConflictError
from langgraph_memory.ids import digest


def successor(session: Session) -> str:
    """The new thread's id, which the same branch and notes always give. A UUID, as Agent Server needs."""
    branch = session.branch
    return str(uuid.UUID(digest("handoff", branch.thread.name, branch.chain.plain(), session.notes.book.get("rev", 0))))


def bequeath(session: Session, name: str) -> View:
    """Copy the branch, all of which is summarised by now, to thread `name`. Its messages keep their origin."""
    branch, chain = session.branch, session.branch.chain
    depth = chain.depth
    old = session.view
    view = View(rev=1, key=old.key, head=chain.plain(), summaries=old.summaries, pins=old.pins, captured=old.captured)
    view.base = view.inherited = view.stubbed = view.hidden = depth
    view.added_tools = [*old.added_tools, *live.adding_tools(branch, depth)]
    carried = ("calibration", "frame", "lead", "lead_digests", "own_facts")
    data = cast(PositionData, {name: value for name, value in branch.position.data.items() if name in carried})
    data |= {"head": chain.plain(), "view": view.plain(), "status": status.figures(session, lay_out(session))}

    def work(tx: Tx) -> None:
        source, target = branch.thread, threads.acquire(tx, name)
        if positions.of_thread(tx, target.id):
            return
        entries, messages = history.entries.c, history.messages.c
        for run, start, stop in chain.spans(0, depth):
            within = (entries.branch == run, entries.depth >= start, entries.depth < stop)
            threads.copy_rows(tx, history.entries, source, target, *within)
        chained = select(entries.seq).where(entries.thread == target.id)
        wanted = or_(messages.seq.in_(chained), messages.role.in_(("note", "system")))
        threads.copy_rows(tx, history.messages, source, target, wanted)
        threads.copy_rows(tx, history.summaries, source, target, history.summaries.c.purpose != "notes")
        threads.copy_rows(tx, core.markers, source, target)
        threads.inherit(tx, source, target)
        position = AgentPosition(target.id, branch.position.agent, branch.position.path, data=data)
        position.save(tx)
        position.change(tx, handoff={**_policy_state(_stored(tx, branch.position)), "open": False})

    if not branch.write(work):
        raise ConflictError("erased_meanwhile", "Something was erased from the thread during the handoff. Try again.")
    return view


def _stored(tx: Tx, position: AgentPosition) -> AgentPosition | None:
    return positions.pick(positions.of_thread(tx, position.thread), position.agent, position.path)


def _policy_state(stored: AgentPosition | None) -> dict[str, Any]:
    return (stored.handoff if stored else None) or {}


def is_due(session: Session, policy: HandoffPolicy, *, attempt: bool = False) -> bool:
    """With `attempt`, a due handoff is recorded as begun. Until `set_policy` ends it, no other is due."""
    branch, layout, usable = session.branch, lay_out(session), session.limits.usable
    growth = sum(shown.tokens for shown in layout.live if shown.depth >= branch.turn_start)
    verdict = [False]

    def work(tx: Tx) -> None:
        state, now = _policy_state(_stored(tx, branch.position)), tx.now()
        attempts = [at for at in state.get("attempts", ()) if now - at < max(3600, policy.spacing)]
        is_on = state.get("enabled", True) and not state.get("open")
        verdict[0] = is_on and policy._due(layout.tokens / usable, growth / usable, [now - at for at in attempts])
        if verdict[0] and attempt:
            set_policy(session, attempts=[*attempts, now], open=True)

    branch.write(work)
    return verdict[0]


def set_policy(session: Session, **changes: Any) -> None:
    position = session.branch.position

    def work(tx: Tx) -> None:
        if (stored := _stored(tx, position)) is None:
            position.save(tx)
        position.change(tx, handoff=_policy_state(stored) | changes)

    session.branch.write(work)
