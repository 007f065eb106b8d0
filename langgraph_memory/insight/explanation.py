"""Why the agent said it: what memory supplied for one reply, rebuilt from ids."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from sqlalchemy import and_, select

from langgraph_memory import display
from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import positions, store, summaries, supplied
from langgraph_memory.context.history.additions import Additions
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import Item
from langgraph_memory.context.notes.editor import is_kept, note_line
from langgraph_memory.context.policy import CompactionPolicy, NotesPolicy, RecallPolicy
from langgraph_memory.context.prompt import lines, note_lines
from langgraph_memory.context.session import Frame, Session, Settings
from langgraph_memory.context.supply import ExcerptRef, FactRef, Supply
from langgraph_memory.context.view import View
from langgraph_memory.dates.clock import to_local
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.db.schema.history import entries, messages, prompts
from langgraph_memory.display.words import count
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Journal
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.fence import Fence
from langgraph_memory.masking import Masks, masking
from langgraph_memory.tokens import count_text

_LOOK_BACK = 200  # messages, among which the latest reply is sought
_WHY_LEFT_OUT = {
    "in view": "was already in the prompt",
    "no room": "did not fit in the tokens that recall may use",
    "over the limit": "was over the limit on the number of facts",
}


@dataclass(frozen=True, slots=True)
class Line:
    """One thing that memory supplied, or considered.

    Attributes:
        part: `summary`, `profile`, `note`, `fact` or `excerpt`.
        id: The id of the summary, fact or message, or the number of the note.
        text: The words that the prompt had, before any `redact=`. None if they have since been revoked or erased.
        by: Whose words they are: `user`, `assistant`, `tool` or a speaker's name; or `noted` for a fact that a model
            extracted, `saved` for one that was added directly, and `shared`. None for a summary or a note.
        source: The thread or other source that it came from.
        at: When it was said or written.
        tokens: Its size in the prompt, where a date and a label stand before the text.
        why: Why it was chosen, or left out.
        holds: Whether it could still be shown today.
        labels: For a fact, what the labeller took it for, such as `("own", "health")`.
    """

    part: str
    id: str
    why: str
    text: str | None = None
    by: str | None = None
    source: str | None = None
    at: datetime | None = None
    tokens: int = 0
    holds: bool = False
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Explanation:
    """What memory supplied for one reply.

    Attributes:
        lines: What the prompt held, in its order, with what earlier turns had added.
        left_out: The best candidates for this turn that were not shown.
        parts: The prompt's tokens, by part.
        recall: A sentence that says what recall added for this turn besides the profile, or why it added nothing.
    """

    thread_id: str
    message_id: str
    agent: str
    reply: str
    lines: tuple[Line, ...]
    left_out: tuple[Line, ...]
    parts: dict[str, int] = field(hash=False)
    recall: str = ""
    _repr_html_ = display.html

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""

        def plain(some: Sequence[Line]) -> list[dict[str, Any]]:
            return [asdict(line) | {"at": line.at and line.at.isoformat(), "labels": [*line.labels]} for line in some]

        return asdict(self) | {"lines": plain(self.lines), "left_out": plain(self.left_out)}


def explain(db: Database, journal: Journal, name: str, message_id: str | None, agent: str | None) -> Explanation:
    if not isinstance(message_id, str | None):
        raise InvalidInputError("invalid_id", f"Pass the reply's id, as a string; got {type(message_id).__name__}.")

    def work(tx: Tx) -> Explanation:
        thread = threads.find(tx, name)
        ran = positions.of_thread(tx, thread.id) if thread else []
        if thread is None or (position := positions.main(tx, thread.id, agent)) is None:
            raise _unknown_thread(name, agent, sorted({each.agent for each in ran}))
        reply, record = _reply(tx, name, position, message_id, agent)
        position = next((each for each in ran if each.agent == record["agent"]), position)
        chain = _chain_before(tx, thread.id, reply)
        clearance = Fence().ask(tx, thread.user_id, thread.name)()
        branch = Branch(db, thread, clearance, position, View(base=chain.depth), Additions(thread.id, 0), chain)
        branch.erased = threads.erased_ids(tx, thread)
        branch.is_heir = True
        receipts = journal.receipts(thread.user_id or "", thread.project or "", position.facts_agent)
        settings = Settings(CompactionPolicy(), NotesPolicy(), RecallPolicy())
        rebuild = Rebuilding(tx, Session(branch, settings, Frame(0), receipts, {}), receipts)
        supplies = supplied.load(tx, thread.id, record["supplies"])
        shown = [
            *map(rebuild.summary, record["summaries"]),
            *(line for id_ in record["supplies"] for line in rebuild.supply(supplies.get(id_, {}))),
        ]
        left_out = rebuild.left_out(record["left_out"])
        recall = _describe_recall(tx, thread.id, chain, list(supplies.values()), left_out)
        text = str(reply.message.text)
        return Explanation(
            name, reply.id, record["agent"], text, tuple(shown), tuple(left_out), record["parts"], recall
        )

    return db.read(work)


def _unknown_thread(name: str, agent: str | None, agents: list[str]) -> InvalidInputError:
    if agents:
        message = f"Memory has built no prompt in thread {name!r} for agent {agent!r}. Its agents are {agents}."
    else:
        message = (
            f"Memory has no record of a prompt in thread {name!r}. The thread may have been erased. "
            "Check the id: `memory.threads(user)` lists a user's threads, and so does `langgraph-memory status --user`."
        )
    return InvalidInputError("unknown_thread", message)


def _describe_recall(tx: Tx, thread: int, chain: Chain, supplies: list[Supply], left_out: list[Line]) -> str:
    before = store.read(tx, thread, chain, max(chain.depth - _LOOK_BACK, 0), chain.depth)
    start = next((item.depth for item in reversed(before) if item.role == "user"), 0)
    of_turn = [supply for supply in supplies if supply["at"] >= start]
    if added := sum(len(supply.get("facts", ())) + len(supply.get("excerpts", ())) for supply in of_turn):
        return f"Recall added {count(added, 'line')} for this message."
    if left_out:
        why = left_out[0].why  # The other reasons begin with "weak".
        reason = _WHY_LEFT_OUT.get(why, f"was {why}")
        return f"Recall chose to add nothing for this message. The best match {reason}."
    return "Recall chose to add nothing for this message. Nothing matched it, or it was not searched for."


def _reply(
    tx: Tx, name: str, position: positions.AgentPosition, message_id: str | None, agent: str | None
) -> tuple[Item, supplied.PromptRecord]:
    """The reply with this id, on any branch, or else the latest on the current one; and the record of its prompt."""
    thread, head = position.thread, position.head
    if message_id is None:
        items = store.read(tx, thread, head, max(head.depth - _LOOK_BACK, 0), head.depth)
    else:
        items = _versions(tx, thread, message_id)
    replies = [item for item in items if item.prefix is not None]
    records = supplied.load(tx, thread, [item.prefix for item in replies if item.prefix is not None])
    for item in reversed(replies):
        if item.prefix in records and agent in (None, records[item.prefix]["agent"]):
            return item, records[item.prefix]
    if not records and any(item.role == "assistant" for item in items):
        raise InvalidInputError(
            "unknown_id",
            f"Thread {name!r} has no record of that reply's prompt. "
            "Replies that were imported, or stored by an early release (database format 1), have none.",
        )
    by_agent = f" by agent {agent!r}" if agent else ""
    if message_id is None:
        raise InvalidInputError("unknown_id", f"Thread {name!r} has no reply{by_agent} yet.")
    raise InvalidInputError(
        "unknown_id", f"Thread {name!r} has no reply {message_id!r}{by_agent}. Leave the id out for the latest."
    )


def _versions(tx: Tx, thread: int, id_: str) -> list[Item]:
    """Each stored version of a message, on any branch, oldest first."""
    return store.load(tx, thread, dict.fromkeys(sorted(store.known(tx, thread, [id_]).values()), -1))


def _chain_before(tx: Tx, thread: int, reply: Item) -> Chain:
    """The history that a reply answered, which the thread may since have left by a fork or an edit."""
    e, m, p = entries.c, messages.c, prompts.c
    places = (
        select(e.parent, e.depth)
        .join_from(entries, messages, and_(m.thread == e.thread, m.seq == e.seq))
        .outerjoin(prompts, and_(p.thread == e.thread, p.branch == e.parent, p.depth == e.depth))
        .where(m.thread == thread, m.id == reply.id)
        .order_by(p.depth.is_(None))  # An edit copies the reply to a new branch. Prefer the one that had a prompt.
    )
    runs: list[tuple[int, int]] = []
    place = tx.execute(places.limit(1)).first()
    while place and place.depth:
        runs.insert(0, (place.parent, place.depth))
        its_entries = select(e.parent, e.depth).where(e.thread == thread, e.branch == place.parent)
        place = tx.execute(its_entries.order_by(e.depth).limit(1)).first()
    return Chain.of(runs)


@dataclass(frozen=True)
class Rebuilding:
    """Turns the references of a recorded prompt into lines, checking each as a new prompt would."""

    tx: Tx
    session: Session
    receipts: Receipts

    def supply(self, supply: Supply) -> Iterator[Line]:
        yield from (self.fact("profile", ref) for ref in supply.get("profile", ()))
        yield from map(self.note, supply.get("notes", ()))
        yield from (self.quote(id_, chars) for id_, chars in supply.get("quotes", ()))
        yield from (self.fact("fact", ref) for ref in supply.get("facts", ()))
        yield from map(self.excerpt, supply.get("excerpts", ()))

    def left_out(self, refs: Sequence[Any]) -> list[Line]:
        return [self.excerpt(ref) if "span" in ref else self.fact("fact", ref) for ref in refs]

    def summary(self, id_: str) -> Line:
        thread = self.session.branch.thread
        found = summaries.ask_by_id(self.tx, thread.id, [id_])().get(id_)
        if found is None or not self.session.validity.rests_on_what_stands(found):
            return Line("summary", id_, "it stood for earlier messages")
        line = Line("summary", id_, f"it stands for {found.stop - found.start} messages", found.text)
        return _standing(line, found.text, thread.name, summaries.written_at(self.tx, thread.id, id_))

    def fact(self, part: str, ref: FactRef) -> Line:
        line = Line(part, ref["id"], ref.get("why", "matched"), labels=tuple(ref.get("labels", "").split()))
        if (wording := self.receipts.wording(ref)) is None:
            return line
        with masking(Masks(secrets=False)):
            shown = lines.line(ref, wording) or ""
            label = lines.label(ref, wording)
        by = "shared" if "scope" in ref else wording.speaker or ref.get("by", "saved")
        line = _standing(
            replace(line, text=shown.removeprefix(label), by=by),
            shown,
            wording.source,
            ref.get("at"),
            ref.get("offset"),
        )
        return replace(line, holds=self.receipts.current([ref])[0] is not None)

    def note(self, version: Any) -> Line:
        branch = self.session.branch
        line = Line("note", str(version["number"]), "pinned" if is_kept(version) else "an open note")
        if not (note := self.session.notes.rebuilt([version])[0]):
            return line
        at = next((copy.at for copy in _versions(self.tx, branch.thread.id, version["uid"])), None)
        line = _standing(replace(line, text=note["text"]), note_line(note), branch.thread.name, at)
        return replace(line, holds=version["uid"] in branch.position.data.get("note_uids", ()))

    def quote(self, id_: str, chars: int) -> Line:
        line, item = Line("excerpt", id_, "cited by a goal, or pinned"), self.session.transcript.find([id_]).get(id_)
        return self._of_message(line, note_lines.quote(item, chars), item) if item else line

    def excerpt(self, ref: ExcerptRef) -> Line:
        line, (shown,) = Line("excerpt", ref["id"], ref.get("why", "matched")), lines.excerpt_lines(self.session, [ref])
        if shown is None:
            return line
        if "thread" in ref and (other := threads.find(self.tx, ref["thread"])):
            return self._of_message(line, shown, _versions(self.tx, other.id, line.id)[0], other.name)
        return self._of_message(line, shown, self.session.transcript.find([line.id])[line.id])

    def _of_message(self, line: Line, shown: str, item: Item, other_thread: str | None = None) -> Line:
        text = shown.partition(": " if other_thread else f"{item.id}: ")[2]  # what follows the label
        source = item.origin or other_thread or self.session.branch.thread.name
        return _standing(replace(line, text=text, by=item.role), shown, source, item.at)


def _standing(line: Line, shown: str, source: str | None, at: float | None, offset: int | None = None) -> Line:
    """Complete a line whose text is still there. `shown` is the whole of it as the prompt had it."""
    when = None if at is None else to_local(at, offset)
    return replace(line, source=source, at=when, tokens=count_text(shown), holds=True)
