"""An agent's notes on one branch: which of them still hold, and editing them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ChatMessage

from langgraph_memory.context.history import additions, store
from langgraph_memory.context.history.summary_set import SummarySet
from langgraph_memory.context.history.transcript import Transcript
from langgraph_memory.context.messages import Item, Refs, digest_of, merge_refs
from langgraph_memory.context.notes.editor import Cited, Editor, Stored
from langgraph_memory.context.policy import NotesPolicy
from langgraph_memory.search import keywords


@dataclass
class NoteSet:
    """`book` is the agent's entry in the `memory_notes` state key. `keep` replaces it."""

    transcript: Transcript
    summaries: SummarySet
    book: Mapping[str, Any]
    _texts: dict[str, tuple[str, str | None] | None] = field(default_factory=dict)
    _verdicts: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.branch, self.validity = self.transcript.branch, self.transcript.validity

    def standing(self) -> list[Stored]:
        """The notes that were neither erased nor left without a source."""
        notes: list[Stored] = [note for note in self.book.get("notes", ()) if note["text"]]
        self._judge(notes)
        return [
            note | {"flagged": verdict == "flagged"}
            for note in notes
            if (verdict := self._verdicts[note["uid"]]) != "gone"
        ]

    def restored(self, versions: Sequence[Stored]) -> list[Stored | None]:
        """Versions that earlier turns showed, with their text and key. None for one that must leave the prompt."""
        now = self.standing()
        self._texts |= {note["uid"]: (note["text"], note.get("key")) for note in now}
        numbers = {*(note["number"] for note in now), *self.book.get("retired", ())}
        return [note if note and note["number"] in numbers else None for note in self.rebuilt(versions)]

    def rebuilt(self, versions: Sequence[Stored]) -> list[Stored | None]:
        """These versions with their text and key. None for one that was erased, or whose sources were all revoked."""
        if missing := {version["uid"] for version in versions} - self._texts.keys():
            found = self.branch.db.read(lambda tx: store.copies(tx, self.branch.thread.id, missing))
            self._texts |= dict.fromkeys(missing) | {uid: (copy.text, copy.name) for uid, copy in found.items()}
        self._judge(versions)
        return [
            version | {"text": held[0], "key": held[1]}
            if (held := self._texts[version["uid"]]) and self._verdicts[version["uid"]] != "gone"
            else None
            for version in versions
        ]

    def _judge(self, notes: Sequence[Stored]) -> None:
        notes = [note for note in notes if note["uid"] not in self._verdicts]
        asked = [refs for note in notes for refs in (Refs(facts=note.get("facts", [])), *note.get("cites", ()))]
        asked = [refs | {"ids": []} for refs in asked]  # an erasure marks the notes that it takes
        answers = iter(self.validity.withdrawn(asked))
        for note in notes:
            flagged, cites = next(answers), [next(answers) for _ in note.get("cites", ())]
            is_gone = note["uid"] in self.branch.erased or (cites and all(cites))
            self._verdicts[note["uid"]] = "gone" if is_gone else "flagged" if flagged or any(cites) else "stands"

    def editor(
        self, seed: object, policy: NotesPolicy, fits: Callable[[list[Stored]], bool], *, by_agent: bool
    ) -> Editor:
        """`seed` makes the new notes' uids: the same for a repeated step, and different on a fork."""
        standing = {note["uid"] for note in self.standing()}
        gone = {note["uid"] for note in self.book.get("notes", ()) if note["uid"] not in standing}
        request = item.id if (item := self.branch.request) else None
        stamp: dict[str, Any] = {
            "seed": [seed, self.branch.chain.branch, self.branch.chain.depth],
            "facts": lambda text: [],
        }
        if by_agent:
            stamp |= {
                "written": self.transcript.latest_reply,
                "epoch": self.branch.view.epoch,
                "turn": request,
                "facts": self._facts_in_view,
            }
        return Editor(self.book, policy, gone, self._cite, fits, request, stamp)

    def keep(self, editor: Editor) -> bool:
        """Take an editor's notebook. History gets a copy of each note, so that erasure finds it on any checkpointer.

        False if an erasure came first. The notes may then hold erased text, and are not taken.
        """
        old = {note["number"]: note for note in self.book.get("notes", ())}
        versions = ((note, old.get(number, {})) for number, note in editor.notes.items())
        items = [_note_item(note, before) for note, before in versions if note["uid"] != before.get("uid")]
        thread = self.branch.thread
        if (
            items
            and not self.branch.write(lambda tx: additions.keep(tx, thread.id, items))
            and not self.branch.is_closed
        ):
            return False
        self.book = editor.book
        return True

    def _facts_in_view(self, text: str) -> list[dict[str, Any]]:
        """The receipts in view. A note keeps only the last few dozen, so those that share its words come last."""
        receipts, terms = self.transcript.in_view().get("facts", []), set(keywords.query_terms(text))
        facts = self.validity.current(receipts)
        shared = [len(terms.intersection(keywords.query_terms(fact.text))) if fact else 0 for fact in facts]
        return [receipts[at] for at in sorted(range(len(receipts)), key=shared.__getitem__)]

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
            for id_, item in self.transcript.find(ids).items()
        }
        for summary in filter(None, self.summaries.get([id_ for id_ in ids if id_ not in cited])):
            origin = self.transcript.origin(summary.start)
            refs: Refs = {"ids": [[name, summary.id]], "sources": [[origin, None]]}
            cited[summary.id] = Cited("summary", merge_refs(refs, summary.basis.get("refs")))
        return cited


def _note_item(note: Stored, before: Stored) -> Item:
    message = ChatMessage(content=note["text"], role="note", id=note["uid"], name=note.get("key"))
    refs = merge_refs(*note.get("cites", ()), {"written": note.get("written", [])})
    if set(keywords.query_terms(before.get("text", ""))) & set(map(keywords.term, keywords.words(note["text"]))):
        refs["revises"] = [before["uid"]]  # it keeps some of those words, so it is erased with them
    return Item(-1, message, note["uid"], digest_of(message), "note", note.get("turn"), refs=refs)
