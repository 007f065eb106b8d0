"""`import` and `export`."""

import os
import shlex
import sys
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory import transcripts
from langgraph_memory.cli import imported_threads, terminal
from langgraph_memory.cli.imported_threads import Scope
from langgraph_memory.cli.opening import Target
from langgraph_memory.cli.terminal import say
from langgraph_memory.context.messages import role_of
from langgraph_memory.display.words import count
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.errors import ConflictError, InvalidInputError
from langgraph_memory.facts import Fact, Facts, Source, adding
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.facts.turns import split, user_turns
from langgraph_memory.ids import MAX_ID_CHARS, check_id, digest
from langgraph_memory.memory import AgentMemory, parts_of


@dataclass(frozen=True, slots=True)
class _Turn:
    message: BaseMessage
    said_at: datetime | None


@dataclass
class _Tally:
    """What became of each turn or memory, and the state of each fact that was stored."""

    outcomes: Counter[str] = field(default_factory=lambda: Counter(stored=0, already_imported=0, revoked=0))
    states: dict[str, str] = field(default_factory=dict)

    def once(self, facts: Facts, key: str, source: Source, write: Callable[..., list[Fact]]) -> list[Fact] | None:
        """Call `write` unless `key` was used before. Give its facts; None if any is withdrawn or has another source."""
        if (earlier := facts.operation(key)) and earlier.state in ("done", "discarded", "erased", "revoked"):
            self.outcomes["already_imported"] += 1
            kept = [fact for fact in map(facts.get, earlier.ids) if fact and fact.source == source]
            standing = [fact for fact in kept if fact.reason != "revoked"]
            return standing if earlier.state == "done" and len(standing) == len(earlier.ids) else None
        try:
            stored = write(key=key, source=source)
        except ConflictError as error:
            if error.code != "source_revoked":
                raise
            self.outcomes["revoked"] += 1
            return None
        self.outcomes["stored"] += 1
        self.states |= {fact.id: fact.state for fact in stored}
        return stored

    def show(self, source: str, read: dict[str, int], heading: str, unit: str, as_json: bool) -> None:
        outcomes, pending = self.outcomes, sum(state == "pending" for state in self.states.values())
        if outcomes["revoked"] == outcomes.total():
            raise ConflictError("source_revoked", f"The source {source!r} was revoked, for good. Nothing was stored.")
        if as_json:
            terminal.show_json({"source": source, **read, **outcomes, "facts": len(self.states), "pending": pending})
            return
        say(heading)
        say((f"Stored {count(outcomes['stored'], unit)}, as {count(len(self.states), 'fact')}.", "green"))
        for number, what in (
            (read.get("replies"), "Replies kept for recall"),
            (outcomes["already_imported"], "Left out, as they were imported before"),
            (outcomes["revoked"], "Left out, as their source was revoked"),
            (read.get("of_other_users"), "Left out, as they are other users'"),
            (pending, "Pending, for the review command"),
        ):
            if number:
                say(f"{what}: {number:,}.")
        if outcomes["stored"]:
            say((f"To withdraw them, revoke the source {shlex.quote(source)}.", "dim"))


def import_transcripts(target: Target, file: str, scope: Scope, source: str | None, as_json: bool) -> None:
    conversations, memories = transcripts.load(file)
    source = check_id(Path(file).name if source is None else source, "source")
    if memories:
        _import_memories(target, file, memories, scope, source, as_json)
        return
    turns = [list(_turns(f"{file}, conversation {number}", each)) for number, each in enumerate(conversations, 1)]
    if not (total := sum(map(len, turns))):
        raise InvalidInputError("invalid_file", f"{file} has no text from a user, and facts come only from that.")
    tally, replies = _Tally(), 0
    with target.open(create=True) as memory, terminal.progress("Importing", total) as advance:
        facts = memory.facts(*scope)
        for number, (conversation, its_turns) in enumerate(zip(conversations, turns, strict=True), 1):
            cited, before = _revision(source, conversation.id, number), tally.outcomes["stored"]
            standing: dict[str, list[Fact]] = {}
            for turn in its_turns:
                # The key omits the source, so that renaming a file neither imports it twice nor evades a revocation.
                key = "import:" + digest(turn.message.id)
                made = tally.once(facts, key, cited, partial(facts.remember, [turn.message], said_at=turn.said_at))
                standing |= {} if made is None else {str(turn.message.id): made}
                advance(tally.outcomes.total())
            is_new = tally.outcomes["stored"] > before
            replies += imported_threads.keep(parts_of(memory).db, scope, conversation, cited, standing, is_new)
    heading = f"Read {count(total, 'turn')} by the user, in {count(len(conversations), 'conversation')}."
    tally.show(source, {"conversations": len(turns), "turns": total, "replies": replies}, heading, "turn", as_json)


def _revision(source: str, id_: str | None, number: int) -> Source:
    """A conversation or a memory is one revision of the source."""
    return Source(source, id_ if id_ and len(id_) <= MAX_ID_CHARS else str(number))


def _turns(where: str, conversation: transcripts.Conversation) -> Iterator[_Turn]:
    """The user's turns, each checked as `remember` would."""
    for position, (message, time) in enumerate(zip(conversation.messages, conversation.times, strict=True), 1):
        try:
            if role_of(message) == "user" and user_turns([message]):
                yield _Turn(message, time)
        except InvalidInputError as error:
            raise InvalidInputError("invalid_file", f"{where}, message {position}: {error}") from None


def _import_memories(
    target: Target, file: str, memories: list[transcripts.Memory], scope: Scope, source: str, as_json: bool
) -> None:
    users = {each.user for each in memories}
    if len(users) > 1 and scope[0] not in users:
        some = ", ".join(repr(user[:40]) for user in sorted(filter(None, users))[:3])
        raise InvalidInputError(
            "invalid_file",
            f"{file} holds Mem0's memories of several users, such as {some}. Give one of them as --user.",
        )
    own = [(number, each) for number, each in enumerate(memories, 1) if len(users) == 1 or each.user == scope[0]]
    parts = []
    for number, each in own:
        for text in filter(str.strip, split(each.text)):
            given = {
                "text": text,
                "metadata": each.metadata,
                "valid_from": each.created_at,
                "expires_at": each.expires_at,
            }
            try:
                adding.draft(ScopeKey(*scope), given)
            except InvalidInputError as error:
                raise InvalidInputError("invalid_file", f"{file}, memory {number}: {error}") from None
            key = "import:" + digest("mem0", each.id, unicodedata.normalize("NFC", text))
            parts.append((key, _revision(source, each.id, number), given))
    tally = _Tally()
    with target.open(create=True) as memory, terminal.progress("Importing", len(parts)) as advance:
        facts = memory.facts(*scope)
        for key, cited, given in parts:
            tally.once(facts, key, cited, lambda given=given, **named: facts.add_many([given | named]))
            advance(tally.outcomes.total())
    read = {"memories": len(own), "of_other_users": len(memories) - len(own)}
    tally.show(source, read, f"Read {count(len(memories), 'record')} of Mem0's.", "record", as_json)


def restore(target: Target, records: list[dict[str, Any]], user: str | None, as_json: bool) -> None:
    with target.open(create=True) as memory, terminal.progress("Restoring"):
        counts = restore_user(parts_of(memory).db, records, user=user)
        memory.drain()
    if as_json:
        terminal.show_json({"restored": counts})
    elif rows := [(kind, number) for kind, number in counts.items() if number]:
        terminal.table(["Restored", ">Count"], rows)
    else:
        say("Everything in the export is already there.")


def export(memory: AgentMemory, user: str, output: str | None, as_json: bool) -> None:
    lines = (terminal.safe(line).encode() for line in memory.export(user))
    if output in (None, "-"):
        sys.stdout.buffer.writelines(lines)
        return
    assert output is not None
    with terminal.progress("Exporting"):
        records = _write(Path(output), lines) - 1  # less the header
    if as_json:
        terminal.show_json({"file": output, "records": records})
    else:
        say(f"Wrote {count(records, 'record')} to {output}.")


def _write(path: Path, lines: Iterable[bytes]) -> int:
    """Write a file atomically, readable only by its owner. Return the number of lines."""
    try:
        if path.exists() and not path.is_file():
            raise InvalidInputError(
                "invalid_option", f"{path} is not a file. Give a file's name, or leave --output out."
            )
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                written = sum(bool(file.write(line)) for line in lines)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise InvalidInputError("unwritable_file", f"Cannot write {path}: {error.strerror}. Check the path.") from None
    return written
