"""Why the agent said it: what memory supplied for one reply, rebuilt from ids."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from langgraph_memory import display
from langgraph_memory.context.history import positions, store, summaries, supplied
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import Item
from langgraph_memory.context.notes.editor import is_kept, note_line
from langgraph_memory.context.policy import CompactionPolicy, NotesPolicy, RecallPolicy
from langgraph_memory.context.prompt import lines, note_lines
from langgraph_memory.context.session import Frame, Session, Settings
from langgraph_memory.context.supply import ExcerptRef, FactRef, Supply
from langgraph_memory.context.view import View
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Journal
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.tokens import count_text

_LOOK_BACK = 200  # messages, among which the latest reply is sought


@dataclass(frozen=True, slots=True)
class Line:
    """One thing that memory supplied, or considered.

    Attributes:
        part: `summary`, `profile`, `note`, `fact` or `excerpt`.
        id: The id of the summary, fact or message, or the number of the note.
        text: The line as the prompt has it, before any `redact=`. None if it has since been revoked or erased.
        source: The thread or other source that it came from.
        at: When it was said or written.
        why: Why it was chosen, or left out.
        holds: Whether it could still be shown today.
    """

    part: str
    id: str
    text: str | None
    source: str | None
    at: datetime | None
    tokens: int
    why: str
    holds: bool


@dataclass(frozen=True, slots=True)
class Explanation:
    """What memory supplied for one reply.

    Attributes:
        lines: What the prompt held, in its order, with what earlier turns had added.
        left_out: The best candidates for this turn that were not shown.
        parts: The prompt's tokens, by part.
    """

    thread_id: str
    message_id: str
    agent: str
    reply: str
    lines: tuple[Line, ...]
    left_out: tuple[Line, ...]
    parts: dict[str, int] = field(hash=False)
    _repr_html_ = display.html

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""

        def plain(some: Sequence[Line]) -> list[dict[str, Any]]:
            return [asdict(line) | {"at": line.at and line.at.isoformat()} for line in some]

        return asdict(self) | {"lines": plain(self.lines), "left_out": plain(self.left_out)}


def explain(db: Database, journal: Journal, name: str, message_id: str | None, agent: str | None) -> Explanation:
    def work(tx: Tx) -> Explanation:
        thread = threads.find(tx, name)
        ran = positions.of_thread(tx, thread.id) if thread else []
        if thread is None or (position := positions.main(tx, thread.id, agent)) is None:
            raise InvalidInputError("unknown_thread", f"Memory has built no prompt in thread {name!r}. Check the id.")
        reply, record = _reply(tx, position, message_id, agent)
        position = next((each for each in ran if each.agent == record["agent"]), position)
        marked = threads.redaction(tx, thread)
        view = View(base=position.head.depth)
        branch = Branch(
            db, thread, position, view, position.head, erased=marked.ids if marked else frozenset(), is_heir=True
        )
        receipts = journal.receipts(thread.user_id or "", thread.project or "", position.facts_agent)
        settings = Settings(CompactionPolicy(), NotesPolicy(), RecallPolicy())
        rebuild = _Rebuilding(tx, Session(branch, settings, Frame(0), receipts, {}), receipts)
        supplies = supplied.load(tx, thread.id, record["supplies"])
        shown = [
            *map(rebuild.summary, record["summaries"]),
            *(line for id_ in record["supplies"] for line in rebuild.supply(supplies.get(id_, {}))),
        ]
        left_out = [rebuild.excerpt(ref) if "span" in ref else rebuild.fact("fact", ref) for ref in record["left_out"]]
        return Explanation(
            name, reply.id, record["agent"], str(reply.message.text), tuple(shown), tuple(left_out), record["parts"]
        )

    return db.read(work)


def _reply(
    tx: Tx, position: positions.AgentPosition, message_id: str | None, agent: str | None
) -> tuple[Item, supplied.PromptRecord]:
    """The reply with this id, on any branch, or else the latest on the current one; and the record of its prompt."""
    thread, head = position.thread, position.head
    if message_id is None:
        items = store.read(tx, thread, head, max(head.depth - _LOOK_BACK, 0), head.depth)
    else:
        items = store.load(tx, thread, dict.fromkeys(sorted(store.known(tx, thread, [message_id]).values()), -1))
    replies = [item for item in items if item.prefix is not None]
    records = supplied.load(tx, thread, [item.prefix for item in replies if item.prefix is not None])
    for item in reversed(replies):
        if item.prefix in records and agent in (None, records[item.prefix]["agent"]):
            return item, records[item.prefix]
    raise InvalidInputError(
        "unknown_id",
        "No reply of the model's with a recorded prompt was found. Give the id of an AI message of this thread. "
        "Replies that were imported, or stored in format 1, have no record.",
    )


@dataclass(frozen=True)
class _Rebuilding:
    """Turns the references of a recorded prompt into lines, checking each as a new prompt would."""

    tx: Tx
    session: Session
    receipts: Receipts

    def supply(self, supply: Supply) -> Iterator[Line]:
        yield from (self.fact("profile", ref) for ref in supply.get("profile", ()))
        yield from map(self.note, supply.get("notes", ()))
        for id_, chars in supply.get("quotes", ()):
            item = self.session.transcript.find([id_]).get(id_)
            yield self._of_message(
                id_, note_lines.quote(item, chars) if item else None, item, None, "cited by a goal, or pinned"
            )
        yield from (self.fact("fact", ref) for ref in supply.get("facts", ()))
        yield from map(self.excerpt, supply.get("excerpts", ()))

    def summary(self, id_: str) -> Line:
        thread = self.session.branch.thread
        found = summaries.by_id(self.tx, thread.id, [id_]).get(id_)
        if found is None or not self.session.validity.rests_on_what_stands(found):
            return _line("summary", id_, None, thread.name, None, "it stood for earlier messages")
        at, why = summaries.written_at(self.tx, thread.id, id_), f"it stands for {found.stop - found.start} messages"
        return _line("summary", id_, found.text, thread.name, at, why)

    def fact(self, part: str, ref: FactRef) -> Line:
        wording = self.receipts.wording(ref)
        text = lines.line(ref, wording.text, wording.speaker) if wording else None
        line = _line(
            part, ref["id"], text, wording.source if wording else None, ref.get("at"), ref.get("why", "matched")
        )
        return replace(line, holds=self.receipts.current([ref])[0] is not None)

    def note(self, version: Any) -> Line:
        thread, why = self.session.branch.thread, "pinned" if is_kept(version) else "an open note"
        note = self.session.notes.rebuilt([version])[0]
        copies = store.load(
            self.tx, thread.id, dict.fromkeys(store.known(self.tx, thread.id, [version["uid"]]).values(), -1)
        )
        line = _line(
            "note",
            str(version["number"]),
            note_line(note) if note else None,
            thread.name,
            copies[0].at if copies else None,
            why,
        )
        latest = self.session.branch.position.data.get("note_uids", ())
        return replace(line, holds=line.holds and version["uid"] in latest)

    def excerpt(self, ref: ExcerptRef) -> Line:
        (text,) = lines.excerpt_lines(self.session, [ref])
        elsewhere = threads.find(self.tx, ref["thread"]) if "thread" in ref else None
        holder = (elsewhere or self.session.branch.thread).id
        found = store.load(self.tx, holder, dict.fromkeys(store.known(self.tx, holder, [ref["id"]]).values(), -1))
        return self._of_message(ref["id"], text, next(iter(found), None), ref.get("thread"), ref.get("why", "matched"))

    def _of_message(self, id_: str, text: str | None, item: Item | None, thread: str | None, why: str) -> Line:
        source = (item.origin if item else None) or thread or self.session.branch.thread.name
        return _line("excerpt", id_, text, source, item.at if item else None, why)


def _line(part: str, id_: str, text: str | None, source: str | None, at: float | None, why: str) -> Line:
    when = None if at is None or text is None else datetime.fromtimestamp(at, UTC)
    return Line(
        part, id_, text, source if text is not None else None, when, count_text(text or ""), why, text is not None
    )
