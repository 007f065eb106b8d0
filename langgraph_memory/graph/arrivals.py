"""What is decided when a user's message first arrives: whether it stays in its thread, and what it replaces."""

from collections.abc import Callable, Iterator

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from langgraph_memory import compat
from langgraph_memory.context.history import edits, store
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.opening import StepContext
from langgraph_memory.context.messages import Item, lasting_digest
from langgraph_memory.context.session import Session
from langgraph_memory.db import Tx
from langgraph_memory.db.revocations import Mark
from langgraph_memory.facts import Journal, Source
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.ids import digest
from langgraph_memory.labelling import Privacy, judge_privacy
from langgraph_memory.providers import speech

_LOOK_BACK = 200  # messages, among which the turn before is sought
_IsTask = Callable[[Item], bool]
_Captures = Callable[[BaseMessage], bool]


def capture_key(origin: str, item: Item) -> str:
    """The key under which one version of a message is captured."""
    return "capture:" + digest(origin, item.id, lasting_digest(item))


def mark_new_turns(
    session: Session, journal: Journal, address: ScopeKey, *, is_task: _IsTask, captures: _Captures
) -> bool:
    """Mark the new turns that other threads must not see. This precedes their storing, and seldom has to write.

    Returns True if facts were withdrawn: those of a turn that another agent captured, or that the user takes back.
    """
    branch = session.branch
    start = max(branch.chain.common(branch.previous_head), branch.view.base)
    moved = _find_moved(branch, start)
    marks = [(Mark.SECRET, item) for item in session.note_secrets(start)]
    if any(item.role == "user" for item in branch.items[start - branch.view.base :]):
        marks += _choose_marks(session, start, moved, is_task, captures)

    def write(tx: Tx) -> None:
        for mark, turn in marks:
            address.revocations.add_mark(tx, mark, branch.thread.name, turn.id)

    if marks:
        branch.db.write(write)
    private = [turn for mark, turn in marks if mark == Mark.PRIVATE]
    earlier = [turn for turn in private if turn.id not in branch.arrived and not session.validity.is_incognito]
    for turn in earlier:
        source = Source(branch.thread.name, turn.id)
        journal.withdraw_version(address, source, key=capture_key(source.id, turn), keeps_id=False)
    return bool(earlier)


def _find_moved(branch: Branch, start: int) -> set[int]:
    """The digests of the messages that stood from `start` on before. A trim moves them, but they are not new."""
    left = branch.previous_head
    if start >= left.depth:
        return set()
    return set(branch.db.read(lambda tx: store.digests(tx, branch.thread.id, left, start, left.depth)))


def _choose_marks(
    session: Session, start: int, moved: set[int], is_task: _IsTask, captures: _Captures
) -> Iterator[tuple[Mark, Item]]:
    branch = session.branch
    first = max(start - 1, branch.view.base)
    for item, quotable in zip(branch.span(first, branch.chain.depth), session.quotable_from_state(first), strict=True):
        if item.role == "user" and item.depth >= start and item.digest not in moved:
            is_new_to_all = item.id in branch.arrived  # An agent that joins a thread also sees its older turns.
            if session.validity.is_incognito:
                if is_new_to_all or item.depth == branch.turn_start:
                    yield Mark.PRIVATE, item
            elif (judged := judge_privacy(speech(item.message))) != Privacy.NONE:
                yield Mark.PRIVATE, item
                if judged == Privacy.PREVIOUS_TOO:
                    before = branch.span(max(item.depth - _LOOK_BACK, branch.view.inherited), item.depth)
                    yield from [(Mark.PRIVATE, earlier) for earlier in before if earlier.role == "user"][-1:]
            elif is_task(quotable):
                if is_new_to_all:
                    yield Mark.TASK, item
            elif not captures(quotable.message):
                yield Mark.PRIVATE, item


def withdraw_edited(
    session: Session, journal: Journal, address: ScopeKey, step: StepContext, config: RunnableConfig
) -> bool:
    """Withdraw what came from the messages that this state has other versions of. Returns True if there were any."""
    branch = session.branch
    depth = branch.chain.common(branch.previous_head)
    if depth == branch.previous_head.depth:
        return False
    may_be_fork = _may_be_fork(session, depth, step, config)
    found = branch.db.read(lambda tx: edits.find(tx, branch, may_be_fork=may_be_fork))
    found = [edit for edit in found if edit.old.origin is None]  # In the thread where it was said, it still stands.
    name = branch.thread.name
    for edit in found:
        key = capture_key(name, edit.old)
        journal.withdraw_version(address, Source(name, edit.old.id), key=key, keeps_id=edit.keeps_id)
        branch.view.captured = min(branch.view.captured, depth)  # A version that returns is captured again.

    def hide_replies(tx: Tx) -> None:
        for reply in replies:
            address.revocations.add_mark(tx, Mark.HIDDEN, name, reply)

    if replies := [reply for edit in found for reply in edit.replies]:
        branch.db.write(hide_replies)
    return bool(found)


def _may_be_fork(session: Session, depth: int, step: StepContext, config: RunnableConfig) -> bool:
    """Whether the state goes back to before `depth`, as opposed to having had the messages from there removed."""
    branch = session.branch
    if branch.state_head is not None:
        return branch.state_head.common(branch.previous_head) <= depth
    if not step.stateless:  # The state is empty or has lost our keys, which a pruned thread's has too.
        return compat.starts_from_named_checkpoint(config)
    # A client that sends only its latest message shares no turn with its last run. With no thread id, two
    # conversations may share their first.
    shared_turns = sum(item.role == "user" for item in branch.items[: max(depth - branch.view.base, 0)])
    return shared_turns >= (1 if step.scope.thread else 2)
