"""The notes of an agent that is a node of another graph, whose private state LangGraph drops after each turn.

Its position keeps the notebook without its text, which comes back from history, where erasure reaches it.
"""

from collections.abc import Mapping
from typing import Any

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import store
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.db import Tx

_LEFT_OUT = ("text", "key", "epoch", "before")


def leave(branch: Branch, book: Mapping[str, Any]) -> None:
    """Put the notebook in the position, for its next save."""
    if branch.position.path and book:
        notes = [
            {name: value for name, value in note.items() if name not in _LEFT_OUT}
            for note in book.get("notes", ())
            if note["text"]
        ]
        branch.position.data["notebook"] = {"head": branch.chain.plain(), "book": {**book, "notes": notes}}


def take_up(branch: Branch) -> dict[str, Any]:
    """The notebook that was left. On another branch, only those of its notes that were written on this one."""
    left = branch.position.data.get("notebook")
    if not left:
        return {}
    thread, chain, head = branch.thread.id, branch.chain, Chain.of(left["head"])

    def load(tx: Tx) -> list[dict[str, Any]]:
        notes = {note["uid"]: note for note in left["book"]["notes"] if note["uid"] not in branch.erased}
        if chain.common(head) < head.depth:
            here = store.by_id(tx, thread, chain, [id_ for note in notes.values() for id_ in note.get("written", ())])
            notes = {uid: note for uid, note in notes.items() if here.keys() & note.get("written", ())}
        texts = {uid: {"text": copy.content, "key": copy.name} for uid, copy in store.copies(tx, thread, notes).items()}
        return [note | texts[uid] for uid, note in notes.items() if uid in texts]

    notes = branch.db.read(load)
    return {**left["book"], "notes": notes} if notes or chain.common(head) == head.depth else {}
