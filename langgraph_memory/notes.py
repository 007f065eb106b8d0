"""The note, as applications see it and as graph state holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from langgraph_memory import display

NOTES_KEY = "memory_notes"
DEFAULT_AGENT = "default"

NoteKind = Literal["goal", "constraint", "decision", "failed_attempt", "open_item", "reference"]
NoteStatus = Literal["active", "resolved"]


@dataclass(frozen=True, slots=True)
class Note:
    """Something that an agent keeps in view.

    Attributes:
        number: Short, and never reused on a branch.
        key: A stable name; adding under it again updates the note.
        parent: The number of the goal that this note belongs to.
        sources: Ids of the messages or summaries that it rests on.
        inferred: It cites nothing, or only summaries.
        flagged: It was written with a fact in view that has since been revoked or erased.
    """

    number: int
    text: str
    revision: int = 1
    pinned: bool = False
    key: str | None = None
    kind: NoteKind | None = None
    status: NoteStatus = "active"
    parent: int | None = None
    sources: tuple[str, ...] = ()
    inferred: bool = True
    flagged: bool = False
    _repr_html_ = display.html


def to_note(stored: Mapping[str, Any]) -> Note:
    """Read a note from its plain form in state, which also holds bookkeeping."""
    values = {field.name: stored[field.name] for field in fields(Note) if field.name in stored}
    return Note(**{**values, "sources": tuple(stored.get("sources", ()))})


def read_notes(values: Mapping[str, Any], agent: str | None = None) -> list[Note]:
    """One agent's notes in a state's `values`. A deleted or erased note has no text, and is left out."""
    notebook = (values.get(NOTES_KEY) or {}).get(agent or DEFAULT_AGENT) or {}
    return [to_note(stored) for stored in notebook.get("notes", ()) if stored["text"]]
