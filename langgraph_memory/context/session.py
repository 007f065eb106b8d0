"""One step of one agent: its branch, and what memory may supply to it now."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage, ChatMessage

from langgraph_memory.context.history import store, summaries
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.summaries import Summary
from langgraph_memory.context.history.validity import Receipts, Standing
from langgraph_memory.context.messages import Item, Refs, digest_of, merge_refs
from langgraph_memory.context.notes import editor as notebook
from langgraph_memory.context.notes.editor import Cited, Editor, Stored
from langgraph_memory.context.policy import CompactionPolicy, Limits, NotesPolicy, RecallPolicy
from langgraph_memory.context.text import Counter, tagged
from langgraph_memory.context.view import View
from langgraph_memory.db import keywords
from langgraph_memory.redaction import marker

WITHDRAWN = "[withdrawn]"
_OUTDATED = "[Part of this result was withdrawn or replaced. Call the tool again if you need it.]"


@dataclass(frozen=True)
class Settings:
    compaction: CompactionPolicy
    notes: NotesPolicy
    recall: RecallPolicy

    @cached_property
    def counter(self) -> Counter:
        return Counter(self.compaction.token_counter)


@dataclass(frozen=True, slots=True)
class Frame:
    """What surrounds the conversation in a model call: the window, and the tokens of the system prompt and tools."""

    window: int
    system: int = 0
    tools: int = 0


@dataclass
class Session:
    """Everything that prompts, tools and compaction work on. Its view and notebook change in place.

    Attributes:
        overlay: What outer middleware put in place of the message at a depth, for this call alone.
    """

    branch: Branch
    settings: Settings
    frame: Frame
    facts: Receipts | None
    book: Mapping[str, Any]
    overlay: dict[int, list[BaseMessage]] = field(default_factory=dict)
    _summaries: dict[str, Summary | None] = field(default_factory=dict)
    _found: dict[str, Item | None] = field(default_factory=dict)
    _verdicts: dict[str, str] = field(default_factory=dict)
    _live: tuple[tuple[int, int], list[Item]] | None = None

    @property
    def view(self) -> View:
        return self.branch.view

    @property
    def counter(self) -> Counter:
        return self.settings.counter

    @cached_property
    def standing(self) -> Standing:
        return Standing(self.branch.db, self.branch.thread, self.branch.chain, self.facts, self.branch.is_heir)

    @property
    def system_tokens(self) -> int:
        return self.frame.system + sum(self.counter.message(item.message, item.digest) for item in self.branch.lead)

    @property
    def fixed_tokens(self) -> int:
        return self.system_tokens + self.frame.tools

    @property
    def limits(self) -> Limits:
        policy, calibration = self.settings.compaction, self.branch.calibration
        return Limits.of(self.frame.window, self.fixed_tokens, policy, calibration, self.view.cap)

    def fork(self) -> "Session":
        """A copy to try things on."""
        branch = replace(self.branch, view=View.of(self.view.plain()))
        return Session(branch, self.settings, self.frame, self.facts, self.book, self.overlay)

    def span(self, start: int, stop: int) -> list[Item]:
        """The items in [start, stop), with what was revoked masked."""
        return self._masked(self.branch.span(start, stop))

    def live(self) -> list[Item]:
        """The items that no summary stands for."""
        bounds = (self.view.cut, self.branch.chain.depth)
        if self._live is None or self._live[0] != bounds:
            self._live = (bounds, self.span(*bounds))
        return self._live[1]

    def _masked(self, items: list[Item]) -> list[Item]:
        ours = [item for item in items if item.role == "memory" and item.refs]
        verdicts = self.standing.withdrawn([item.refs or {} for item in ours], or_outdated=True)
        texts = {item.depth: _OUTDATED for item, is_gone in zip(ours, verdicts, strict=True) if is_gone}
        texts |= dict.fromkeys(self.standing.masked, WITHDRAWN)
        return [_as_marker(item, texts[item.depth]) if item.depth in texts else item for item in items]

    def find(self, ids: Collection[str]) -> dict[str, Item]:
        """Messages of this branch by id, without those that were withdrawn."""
        branch = self.branch
        if new := [id_ for id_ in ids if id_ not in self._found]:
            found = branch.db.read(lambda tx: store.by_id(tx, branch.thread.id, branch.chain, new))
            self._found |= {id_: found.get(id_) for id_ in new}
        items = (self._found[id_] for id_ in ids if id_ not in branch.erased)
        return {item.id: item for item in items if item and item.depth not in self.standing.masked}

    def summaries(self, ids: Sequence[str]) -> list[Summary | None]:
        """Each summary, or None if it is gone or no longer holds."""
        if new := [id_ for id_ in ids if id_ not in self._summaries]:
            found = self.branch.db.read(lambda tx: summaries.by_id(tx, self.branch.thread.id, new))
            self._summaries |= dict.fromkeys(new) | {
                id_: each for id_, each in found.items() if self.standing.holds(each)
            }
        return [self._summaries[id_] for id_ in ids]

    def shown_summaries(self) -> list[Summary | None]:
        return self.summaries([ref[0] for ref in self.view.summaries])

    def progress(self) -> Summary | None:
        note = self.summaries([self.view.progress])[0] if self.view.progress else None
        return note if note and note.start >= self.view.cut else None

    def stored_summaries(self, purpose: str, start: int, stop: int) -> list[Summary]:
        """What a model has already written inside a range, and still holds."""
        found = self.branch.db.read(lambda tx: summaries.within(tx, self.branch.thread.id, purpose, start, stop))
        return [summary for summary in found if summary.writer == "model" and self.standing.holds(summary)]

    def keep_summary(
        self,
        purpose: str,
        writer: str,
        span: tuple[int, int],
        seen: tuple[int, int],
        text: str,
        level: int = 0,
        **basis: Any,
    ) -> Summary:
        """Store a summary of `span`, whose writer saw `seen`."""
        basis = {name: value for name, value in (basis | {"masked": self.standing.masked_in(*seen)}).items() if value}
        summary = Summary(purpose, writer, level, *span, self.branch.chain.prefix(seen[1]).branch, *seen, text, basis)
        self.branch.write(lambda tx: summaries.save(tx, self.branch.thread.id, summary))
        self._summaries[summary.id] = summary
        return summary

    @property
    def latest_reply(self) -> list[str]:
        """The id of the reply whose tool calls are running. It holds, as arguments, what they write."""
        return next(([item.id] for item in reversed(self.branch.items) if item.role == "assistant"), [])

    def in_view(self) -> Refs:
        """What the agent has been supplied with: recalled facts, and the results of our tools."""
        results = (item.refs for item in self.live() if item.role == "memory" and item.depth >= self.view.hidden)
        return merge_refs({"facts": self.view.receipts}, *results)

    def notes(self, *, fixed: bool = False) -> list[Stored]:
        """The notes that stand; with `fixed`, as prompts show them for this stretch of the turn."""
        notes = self.book.get("notes", ())
        self._judge(
            [version for note in notes for version in (note, note.get("before")) if version and version["text"]]
        )
        standing = [note for note in notes if self._verdicts.get(note["uid"]) != "gone"]
        versions = (
            notebook.as_fixed(standing, self.view.epoch) if fixed else (note for note in standing if note["text"])
        )
        return [
            {**note, "flagged": verdict == "flagged"}
            for note in versions
            if (verdict := self._verdicts[note["uid"]]) != "gone"
        ]

    def _judge(self, notes: list[Stored]) -> None:
        notes = [note for note in notes if note["uid"] not in self._verdicts]
        asked = [refs for note in notes for refs in ({"facts": note.get("facts", [])}, *note.get("cites", ()))]
        asked = [{**refs, "ids": []} for refs in asked]  # an erasure marks the notes that it takes
        answers = iter(self.standing.withdrawn(asked))
        for note in notes:
            flagged, cites = next(answers), [next(answers) for _ in note.get("cites", ())]
            is_gone = note["uid"] in self.branch.erased or (cites and all(cites))
            self._verdicts[note["uid"]] = "gone" if is_gone else "flagged" if flagged or any(cites) else "stands"

    def editor(self, seed: object, *, by_agent: bool = False) -> Editor:
        """`seed` makes the new notes' uids: the same for a repeated step, and different on a fork."""
        standing = {note["uid"] for note in self.notes()}
        gone = {note["uid"] for note in self.book.get("notes", ()) if note["uid"] not in standing}
        request = item.id if (item := self.branch.request) else None
        stamp: dict[str, Any] = {"seed": [seed, self.branch.chain.branch, self.branch.chain.depth]}
        if by_agent:
            stamp |= {
                "written": self.latest_reply,
                "epoch": self.view.epoch,
                "turn": request,
                "facts": self.in_view().get("facts", []),
            }
        return Editor(self.book, self.settings.notes, gone, self._cite, self._fits, request, stamp)

    def keep_notes(self, editor: Editor) -> bool:
        """Take an editor's notebook. History gets a copy of each note, so that erasure finds it on any checkpointer.

        False if an erasure came first. The notes may then hold erased text, and are not taken.
        """
        old = {note["number"]: note for note in self.book.get("notes", ())}
        versions = ((note, old.get(number, {})) for number, note in editor.notes.items())
        items = [_note_item(note, before) for note, before in versions if note["uid"] != before.get("uid")]
        thread = self.branch.thread
        if items and not self.branch.write(lambda tx: store.keep(tx, thread.id, items)) and not thread.closed:
            return False
        self.book = editor.book
        return True

    def _fits(self, notes: list[Stored]) -> bool:
        block = tagged("notes", "\n".join(map(notebook.line, notes)))
        chars = sum(len(note["text"]) for note in notes)
        return chars <= self.settings.notes.shown_chars and self.counter.text(block) <= self.limits.notes

    def _cite(self, ids: Sequence[str]) -> dict[str, Cited]:
        name = self.branch.thread.name
        ids = [id_ for id_ in ids if isinstance(id_, str)]
        cited = {
            id_: Cited(
                "summary" if item.role == "memory" else item.role,
                merge_refs(
                    {"ids": [[name, id_]], "sources": [[item.origin or name, item.turn, id_]]},
                    item.refs if item.role == "memory" else None,
                ),
            )
            for id_, item in self.find(ids).items()
        }
        for summary in filter(None, self.summaries([id_ for id_ in ids if id_ not in cited])):
            origin = self.origin(summary.start)
            refs: Refs = {"ids": [[name, summary.id]], "sources": [[origin, None]]}
            cited[summary.id] = Cited("summary", merge_refs(refs, summary.basis.get("refs")))
        return cited

    def origin(self, depth: int) -> str:
        """The thread in which the message at `depth` was first said."""
        branch = self.branch
        found = branch.db.read(lambda tx: store.read(tx, branch.thread.id, branch.chain, depth, depth + 1))
        return next((item.origin for item in found if item.origin), branch.thread.name)


def _as_marker(item: Item, text: str) -> Item:
    message = marker(item.message, text)
    return replace(item, message=message, digest=digest_of(message), refs=None)


def _note_item(note: Stored, before: Stored) -> Item:
    message = ChatMessage(content=note["text"], role="note", id=note["uid"], name=note.get("key"))
    refs = merge_refs(*note.get("cites", ()), {"written": note.get("written", [])})
    if set(keywords.query_terms(before.get("text", ""))) & set(map(keywords.term, keywords.words(note["text"]))):
        refs["revises"] = [before["uid"]]  # it keeps some of those words, so it is erased with them
    return Item(-1, message, note["uid"], digest_of(message), "note", note.get("turn"), refs=refs)
