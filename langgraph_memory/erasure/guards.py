"""Working out what an erasure must keep out of the writes of runs that are under way. `fence.py` applies it."""

from collections.abc import Sequence

from langgraph_memory.context.history.positions import AgentPosition
from langgraph_memory.context.messages import OUR_TOOLS, calls_of
from langgraph_memory.db import Tx, erasures
from langgraph_memory.erasure.reach import Holding, Reach
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.erasure_filter import ErasureFilter, Fingerprint


def for_thread(
    holding: Holding, busy: Sequence[AgentPosition], reach: Reach, selector: Selector, literals: tuple[Fingerprint, ...]
) -> ErasureFilter:
    """The guard for a thread that stays. Its erased messages need none, since their ids are marked for good.

    `busy` are the positions of the agents that are in the middle of a turn.
    """
    # In another user's thread, what their assistant says stays.
    shown = set() if holding.only else {text for position in busy for text in reach.texts_in(position.shown)}
    turns = set() if selector.text is not None else _latest_turns(holding, busy) & holding.gone
    return ErasureFilter(
        literals=literals,
        turns=frozenset(turns),
        cited=frozenset(reach.citations if _calls_our_tools(holding, busy) else ()),
        echoes=tuple(map(Fingerprint.of, shown)),
    )


def guard_user(
    tx: Tx,
    user: str | None,
    selector: Selector,
    literals: tuple[Fingerprint, ...],
    opened: Sequence[Holding],
    fact_ids: frozenset[str],
) -> None:
    """Guard against the runs that have stored too little for the erasure to find them, or whose thread is deleted."""
    holdings = {holding.thread.name: holding for holding in opened}
    if selector.thread is not None and selector.thread not in holdings:
        erasures.add(tx, erasures.thread_subject(selector.thread), ErasureFilter(), closes=True)
    if user is None:
        return
    subject = erasures.user_subject(user)
    if fact_ids and not (selector.everything or selector.stale):
        erasures.add(tx, subject, ErasureFilter(ids=fact_ids))  # A run may have read them, in any thread.
    source = selector.source
    if source is None:
        erasures.add(tx, subject, ErasureFilter(literals=literals), closes=selector.everything)
    elif source.revision:
        turn = frozenset([source.revision])
        erasures.add(tx, subject, ErasureFilter(ids=turn, turns=turn), thread=source.id)
    else:  # If the source is a thread, that is all of its turns, also one that is not stored yet.
        erasures.add(tx, subject, ErasureFilter(), thread=source.id, closes=True)


def _latest_turns(holding: Holding, busy: Sequence[AgentPosition]) -> set[str]:
    """The turns that a run may still be writing. The checkpointer can lag behind history, or be ahead of it."""
    requests = [row for row in holding.rows if row.role == "user"]
    running = {position.request_depth for position in busy}
    turns = {row.id for row in requests if running.intersection(row.depths)}
    turns.update([row.id for row in requests if not row.refs.get("within")][-1:])
    turns.update([turn for turn in holding.unlisted.values() if turn][-1:])
    return turns


def _calls_our_tools(holding: Holding, busy: Sequence[AgentPosition]) -> bool:
    """Whether a reply in a running turn calls one of our tools, whose result may be on its way to being stored."""
    if not busy:
        return False
    start = min(position.request_depth or 0 for position in busy)
    replies = (row for row in holding.rows if row.role == "assistant" and max(row.depths, default=-1) >= start)
    return any(call["name"] in OUR_TOOLS for row in replies for call in calls_of(row.message))
