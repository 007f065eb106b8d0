"""Finding the messages of a state that an erasure would have taken, had history held them at the time."""

from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_memory import fence
from langgraph_memory.context.history import store
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import last_request, role_of
from langgraph_memory.db import Tx, erasures
from langgraph_memory.erasure_filter import ErasureFilter


class LateMessages(NamedTuple):
    """`reopens_thread` says that the thread was erased whole, and the state brings a new message from the user."""

    ids: frozenset[str] = frozenset()
    reopens_thread: bool = False


def find(tx: Tx, branch: Branch, messages: Sequence[BaseMessage], *, is_state_filtered: bool) -> LateMessages:
    """The late messages of this run and, unless our checkpointer has filtered the state, those of earlier runs.

    Another checkpointer, or a client that sends its transcript again, hands back whatever an overtaken run wrote.
    """
    clearance = branch.clearance
    since_latest_step = None if is_state_filtered else _erased_since_latest_step(branch)
    if not (clearance.is_closed or clearance.erasure_filter or since_latest_step or branch.thread.closed):
        return LateMessages()
    if clearance.is_closed:
        return LateMessages(_ids_of(messages) - branch.erased)

    start = last_request(messages)
    unseen = _unseen(tx, branch, _ids_of(messages) - branch.erased)
    is_new_turn = bool(messages) and messages[start].id in unseen
    earlier = messages[:start] if is_new_turn else messages
    late = _changed_by(clearance.erasure_filter, messages)
    if branch.thread.closed:
        late |= _ids_of(earlier)
    else:
        late |= _changed_by(since_latest_step, earlier)
    return LateMessages(late & unseen, reopens_thread=branch.thread.closed and is_new_turn)


def _erased_since_latest_step(branch: Branch) -> ErasureFilter | None:
    data = branch.position.data
    if "head" not in data:
        return None
    totals = {subject: data.get("erasures", {}).get(subject, 0) for subject in branch.clearance.began}
    thread = erasures.thread_subject(branch.thread.name)
    return fence.filter_of(fence.guards_since(totals, branch.clearance.records, thread))


def _ids_of(messages: Sequence[BaseMessage]) -> frozenset[str]:
    """A system prompt is the application's, and is never erased with a turn."""
    return frozenset(str(message.id) for message in messages if role_of(message) != "system")


def _unseen(tx: Tx, branch: Branch, ids: frozenset[str]) -> frozenset[str]:
    return ids.difference(store.latest_seqs(tx, branch.thread.id, ids))


def _changed_by(erasure_filter: ErasureFilter | None, messages: Sequence[BaseMessage]) -> frozenset[str]:
    if erasure_filter is None:
        return frozenset()
    pairs = zip(messages, erasure_filter.on_write(list(messages)), strict=True)
    return frozenset(str(message.id) for message, clean in pairs if clean is not message)
