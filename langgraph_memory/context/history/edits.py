"""Telling a message that the user edited, by its id or by a fork, from one that was only trimmed from the state."""

from dataclasses import dataclass

from langgraph_memory.context.history import store
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import Item, lasting_digest
from langgraph_memory.db import Tx
from langgraph_memory.providers import speech


@dataclass(frozen=True, slots=True)
class Edit:
    """A message of the user's that another now stands in place of.

    Attributes:
        keeps_id: The new version has the same id.
        replies: The ids of the replies to the old version that are still on the branch.
    """

    old: Item
    keeps_id: bool
    replies: tuple[str, ...] = ()


def find(tx: Tx, branch: Branch, *, may_be_fork: bool) -> list[Edit]:
    """Compare a branch with the one that its agent was on before.

    `may_be_fork` says that the state comes from before the point where the two part, and so removed nothing.
    """
    left = branch.previous_head
    depth = branch.chain.common(left)
    standing = {item.id: item for item in branch.items[max(depth - branch.view.base, 0) :]}
    if not standing:
        return []
    edits = []
    identities = store.identities(tx, branch.thread.id, left, depth, left.depth)
    for at, (id_, digest) in enumerate(identities, depth):
        new = standing.get(id_)
        if new and new.role == "user" and new.digest != digest and id_ not in branch.erased:
            (old,) = store.read(tx, branch.thread.id, left, at, at + 1, original=True)
            if speech(old.message) != speech(new.message) and lasting_digest(old) != lasting_digest(new):
                edits.append(Edit(old, keeps_id=True, replies=_list_replies(id_, identities, standing)))
    first = next(iter(standing.values()))
    if may_be_fork and identities and first.role == "user" and standing.keys().isdisjoint(dict(identities)):
        abandoned = store.read(tx, branch.thread.id, left, depth, left.depth, original=True)
        # A client that sends a sliding window gives new ids to messages that it sent before.
        has_slid = first.id in branch.resent or speech(first.message) in (
            speech(item.message) for item in abandoned[1:]
        )
        if abandoned[0].role == "user" and abandoned[0].id not in branch.erased and not has_slid:
            edits.append(Edit(abandoned[0], keeps_id=False))
    return edits


def _list_replies(turn: str, earlier: list[tuple[str, int]], standing: dict[str, Item]) -> tuple[str, ...]:
    return tuple(id_ for id_, _ in earlier if id_ != turn and id_ in standing and standing[id_].turn == turn)
