"""The notes of an agent that is a node of another graph, whose private state LangGraph drops after each turn.

Its position keeps the notebook without its text, which comes back from history, where erasure reaches it. Each
version names the one before it, which is stored with the records of prompts, so that a fork finds its own.
"""

from collections.abc import Mapping
from typing import Any

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import store, supplied
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.db import Tx
from langgraph_memory.ids import digest64

_LEFT_OUT = ("text", "key", "epoch", "before")


def leave(branch: Branch, book: Mapping[str, Any]) -> dict[int, Any]:
    """Put the notebook in the position, for its next save. Returns the version that it replaces, for `supplied`."""
    if not (branch.position.path and book and branch.items):
        return {}
    notes = [
        {name: value for name, value in note.items() if name not in _LEFT_OUT}
        for note in book.get("notes", ())
        if note["text"]
    ]
    left = branch.position.data.get("notebook", {})
    last_id = branch.items[-1].id
    # `seen` has the first and the latest message at which this version was in use.
    version: dict[str, Any] = {
        "head": branch.chain.plain(),
        "book": {**book, "notes": notes},
        "seen": [last_id, last_id],
    }
    replaced = {}
    if left.get("book") == version["book"] and "seen" in left and _goes_on_from(branch, left):
        version = left | version | {"seen": [left["seen"][0], last_id]}
    elif left:
        before = digest64(repr(left).encode(errors="surrogatepass"))
        version["before"] = before
        replaced[before] = left
    branch.position.data["notebook"] = version
    return replaced


def take_up(branch: Branch) -> dict[str, Any]:
    """The notebook as it was last left on this branch."""
    if "notebook" not in branch.position.data:
        return {}
    thread = branch.thread.id

    def load(tx: Tx) -> dict[str, Any]:
        left: dict[str, Any] | None = branch.position.data["notebook"]
        while left and not (_goes_on_from(branch, left) or store.by_id(tx, thread, branch.chain, _list_seen(left))):
            left = supplied.load(tx, thread, [left["before"]]).get(left["before"]) if "before" in left else None
        if not left:
            return {}
        notes = {note["uid"]: note for note in left["book"]["notes"] if note["uid"] not in branch.erased}
        texts = {uid: {"text": copy.content, "key": copy.name} for uid, copy in store.copies(tx, thread, notes).items()}
        return {**left["book"], "notes": [note | texts[uid] for uid, note in notes.items() if uid in texts]}

    return branch.db.read(load)


def _goes_on_from(branch: Branch, version: Mapping[str, Any]) -> bool:
    head = Chain.of(version["head"])
    return branch.chain.common(head) == head.depth


def _list_seen(version: Mapping[str, Any]) -> list[str]:
    """The ids of messages that show a version to be a branch's own. An older release recorded only notes' writers."""
    return version.get("seen") or [id_ for note in version["book"]["notes"] for id_ in note.get("written", ())]
