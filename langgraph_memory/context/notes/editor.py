"""The rules for adding, changing and showing notes. Pure: whatever is stored comes in as an argument."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, cast, get_args

from langgraph_memory.context.messages import Refs
from langgraph_memory.context.policy import NotesPolicy
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import digest
from langgraph_memory.masking import mask_own
from langgraph_memory.notes import NoteKind, NoteStatus


class Stored(TypedDict, total=False):
    """A note in graph state: the fields of `Note`, and our bookkeeping.

    Attributes:
        uid: Names this version of the note. History keeps a copy of the text under it.
        cites: What each of its `sources` was made from.
        facts: Receipts of the facts that were in view when it was written.
        turn: The id of the user's message in whose turn the agent wrote it.
        written: The id of the reply whose tool call wrote it.
        epoch: The view's epoch, if the agent wrote this version.
    """

    number: int
    text: str
    revision: int
    pinned: bool
    key: str | None
    kind: str
    status: str
    parent: int
    sources: list[str]
    inferred: bool
    flagged: bool
    uid: str
    cites: list[Refs]
    facts: list[dict[str, Any]]
    turn: str | None
    written: list[str]
    epoch: str | None


MAX_SOURCES = 8
_MOST_RETIRED = 200
_MOST_FACTS = 64
_MAX_KEY = 100
_LIKE_A_NOTE = re.compile(r"\n(?=#\d+ \([^\n]*\):)")  # such a line could pass for a constraint of its own
_FIXED_KINDS = ("constraint", "failed_attempt")


@dataclass(frozen=True, slots=True)
class Cited:
    """A source that exists on this branch. `role` is a message's role, or `summary`."""

    role: str
    refs: Refs


def is_kept(note: Stored) -> bool:
    """Whether a note is in every prompt."""
    return bool(note.get("pinned")) or (note.get("kind") == "constraint" and is_active(note))


def is_active(note: Stored) -> bool:
    return bool(note.get("status", "active") == "active")


def note_line(note: Stored) -> str:
    labels: list[Any] = [
        note.get("kind"),
        note.get("pinned") and "pinned",
        not is_active(note) and "resolved",
        note.get("key") and f"key={mask_own(note['key'])}",
        note.get("parent") and f"under #{note['parent']}",
        note.get("inferred") and "inferred",
        note.get("flagged") and "may rest on a withdrawn fact",
    ]
    shown = ", ".join(filter(None, labels))
    text = _LIKE_A_NOTE.sub("\n> ", mask_own(note["text"]))
    return f"#{note['number']}{f' ({shown})' if shown else ''}: {text}"


@dataclass
class Editor:
    """Edits a copy of one agent's notebook. Each edit is whole or refused.

    Attributes:
        gone: Uids of notes that were withdrawn. They count as deleted.
        cite: Looks up source ids on this branch.
        fits: Whether these notes can all be in every prompt.
        request: The id of the current user message.
        stamp: Bookkeeping for each version written.
    """

    book: Mapping[str, Any]
    policy: NotesPolicy
    gone: set[str]
    cite: Callable[[Sequence[str]], Mapping[str, Cited]]
    fits: Callable[[list[Stored]], bool]
    request: str | None
    stamp: dict[str, Any]
    evicted: list[int] = field(default_factory=list)

    @property
    def notes(self) -> dict[int, Stored]:
        return {
            note["number"]: note for note in self.book.get("notes", ()) if note["text"] and note["uid"] not in self.gone
        }

    def add(
        self,
        text: str,
        *,
        pinned: bool | None = None,
        key: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        parent: int | None = None,
        sources: Sequence[str] | None = None,
    ) -> Stored:
        changes = {"text": text, "pinned": pinned, "kind": kind, "status": status, "parent": parent, "sources": sources}
        if holder := next((note for note in self.notes.values() if key and note.get("key") == key), None):
            return self.update(holder["number"], **changes)
        note = self._changed({"number": self.book.get("next", 1), "revision": 0, "text": ""}, changes | {"key": key})
        dropped = self._make_room()
        self._write([note, *(old | {"text": ""} for old in dropped)])
        self.evicted = [old["number"] for old in dropped]
        return self.notes[note["number"]]

    def update(self, number: int, **changes: Any) -> Stored:
        old = self._get(number)
        if old.get("kind") in _FIXED_KINDS and changes.get("kind") not in (None, old["kind"]):
            raise InvalidInputError(
                "fixed_kind", f"Note #{number} is a {old['kind']}, and stays one. Resolve or delete it."
            )
        note = self._changed(old, changes)
        children = self._descendants(number) if not is_active(note) else []
        self._write([note, *(child | {"status": "resolved"} for child in children if is_active(child))])
        return self.notes[number]

    def delete(self, number: int) -> None:
        note = self._get(number)
        self._write([{**note, "text": ""}])

    def _get(self, number: int) -> Stored:
        if number not in self.notes:
            raise InvalidInputError("unknown_note", f"There is no note #{number}. List the notes to see their numbers.")
        return self.notes[number]

    def _descendants(self, number: int) -> list[Stored]:
        children = [note for note in self.notes.values() if note.get("parent") == number]
        return children + [below for child in children for below in self._descendants(child["number"])]

    def _changed(self, old: Stored, changes: dict[str, Any]) -> Stored:
        note = cast(Stored, {**old, **{name: value for name, value in changes.items() if value is not None}})
        self._check_fields(note)
        if changes.get("parent"):
            goal = self._get(note["parent"])
            if (
                goal.get("kind") != "goal"
                or goal["number"] == note["number"]
                or goal in self._descendants(note["number"])
            ):
                raise InvalidInputError("invalid_parent", f"#{goal['number']} must be a goal, and not under this note.")
        rewritten = note["text"] != old["text"]
        if (
            note.get("kind") == "constraint"
            and changes.get("sources") is None
            and (rewritten or not note.get("sources"))
        ):
            note["sources"] = [self.request] if self.request else []  # new wording needs the user's say again
        if not old["text"] or any(note.get(name) != old.get(name) for name in ("sources", "kind")):
            note |= self._sourced(note)
        if rewritten:
            facts = note.get("facts", [])
            note["facts"] = (facts + [new for new in self.stamp["facts"](note["text"]) if new not in facts])[
                -_MOST_FACTS:
            ]
            note["turn"], note["written"] = self.stamp.get("turn"), self.stamp.get("written", [])
        others = [other for other in self.notes.values() if other["number"] != note["number"]]
        if is_kept(note) and (rewritten or not is_kept(old)) and not self.fits([*filter(is_kept, others), note]):
            raise InvalidInputError(
                "pins_full", "Pinned notes and constraints would not fit every prompt. Shorten, unpin or resolve some."
            )
        return note

    def _check_fields(self, note: Stored) -> None:
        text, key = note["text"], note.get("key") or ""
        if not isinstance(text, str) or not text.strip():
            raise InvalidInputError("empty_text", "A note needs text.")
        if len(text) > self.policy.max_chars:
            raise InvalidInputError(
                "text_too_long",
                f"A note holds {self.policy.max_chars:,} characters, not {len(text):,}. Shorten or split it.",
            )
        if not isinstance(key, str) or len(key) > _MAX_KEY:
            raise InvalidInputError("invalid_argument", f"A key is text of at most {_MAX_KEY} characters.")
        for name, allowed in (("kind", get_args(NoteKind)), ("status", get_args(NoteStatus))):
            if note.get(name, allowed[0]) not in allowed:
                raise InvalidInputError("invalid_argument", f"A note's {name} is one of: {', '.join(allowed)}.")

    def _sourced(self, note: Stored) -> Stored:
        given = note.get("sources", [])
        ids = list(dict.fromkeys([given] if isinstance(given, str) else given))
        if len(ids) > MAX_SOURCES:
            raise InvalidInputError("too_many_sources", f"A note cites at most {MAX_SOURCES} sources.")
        found = self.cite(ids)
        if missing := [id_ for id_ in ids if id_ not in found]:
            raise InvalidInputError(
                "unknown_source",
                f"{str(missing[0])[:80]!r} is not in this conversation. Cite ids that history_search gives.",
            )
        roles = {found[id_].role for id_ in ids}
        if note.get("kind") == "constraint" and roles != {"user"}:
            raise InvalidInputError(
                "constraint_source", "A constraint must cite the user's own messages, and nothing else."
            )
        if self.policy.require_sources and not ids:
            raise InvalidInputError("source_required", "Notes must cite a message. Find its id with history_search.")
        return {"sources": ids, "cites": [found[id_].refs for id_ in ids], "inferred": roles <= {"summary"}}

    def _make_room(self) -> list[Stored]:
        excess = len(self.notes) + 1 - self.policy.max_notes
        spare = [note for note in self.notes.values() if not is_kept(note)] if self.policy.eviction == "fifo" else []
        if excess > len(spare):
            raise InvalidInputError(
                "notes_full", f"All {self.policy.max_notes} notes are in use. Merge or delete some."
            )
        return spare[: max(excess, 0)]

    def _write(self, changed: list[Stored]) -> None:
        """Notes that the agent deletes are listed as `retired`. It knows of that, so earlier turns still show them."""
        epoch, rev, notes = self.stamp.get("epoch"), self.book.get("rev", 0) + 1, self.notes
        for note in changed:
            uid = "n" + digest(self.stamp["seed"], rev, note["number"], note["text"])[:16]
            notes[note["number"]] = note | {"revision": note["revision"] + 1, "uid": uid, "epoch": epoch}
        self.book = {**self.book, "rev": rev, "next": max(self.book.get("next", 1), max(notes) + 1)}
        # Format 1 kept an earlier version of a note inside it, as `before`.
        kept = [{name: value for name, value in note.items() if name != "before"} for note in notes.values()]
        self.book["notes"] = [note for note in kept if note["text"]]
        if retired := [note["number"] for note in changed if epoch and not note["text"]]:
            self.book["retired"] = [*self.book.get("retired", ()), *retired][-_MOST_RETIRED:]
