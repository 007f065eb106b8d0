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
from langgraph_memory.facts.api import remember_turn
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.facts.turns import split, user_turns
from langgraph_memory.ids import MAX_ID_CHARS, check_id, digest
from langgraph_memory.labelling import Frame, find_next_frame, find_private
from langgraph_memory.memory import AgentMemory, parts_of

_MOST_NAMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class _Turn:
    """A message of the user's. `before` has the assistant's message just before it, if there is one."""

    message: BaseMessage
    said_at: datetime | None
    before: list[BaseMessage]


@dataclass(frozen=True, slots=True)
class _Chat:
    conversation: transcripts.Conversation
    source: Source
    turns: list[_Turn]


@dataclass(frozen=True, slots=True)
class _MemoryPart:
    """One of Mem0's memories, or a part of a long one, as `add_many` takes it."""

    key: str
    source: Source
    fields: dict[str, Any]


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

    def show(self, sources: list[str], read: Counter[str], files_left_out: list[str], as_json: bool) -> None:
        outcomes = self.outcomes
        pending = sum(state == "pending" for state in self.states.values())
        if outcomes["revoked"] and outcomes["revoked"] == outcomes.total():
            names = ", ".join(map(repr, sources))
            raise ConflictError("source_revoked", f"The source {names} was revoked, for good. Nothing was stored.")
        if as_json:
            origin = {"source": sources[0], "sources": sources, "files_left_out": files_left_out}
            terminal.show_json({**origin, **read, **outcomes, "facts": len(self.states), "pending": pending})
            return
        if "turns" in read:
            say(f"Read {count(read['turns'], 'turn')} by the user, in {count(read['conversations'], 'conversation')}.")
        if "memories" in read:
            records = read["memories"] + read["of_other_users"] + read["of_the_assistant"]
            say(f"Read {count(records, 'record')} of Mem0's.")
        unit = "record" if "memories" in read else "turn"
        say((f"Stored {count(outcomes['stored'], unit)}, as {count(len(self.states), 'fact')}.", "green"))
        for number, what in (
            (read["replies"], "Replies kept for recall"),
            (outcomes["already_imported"], "Left out, as they were imported before"),
            (outcomes["revoked"], "Left out, as their source was revoked"),
            (outcomes["off_the_record"], "Left out, as the user asked not to have them remembered"),
            (read["of_other_users"], "Left out, as they are other users'"),
            (read["of_the_assistant"], "Left out, as they are the assistant's"),
            (pending, "Pending, for the review command"),
        ):
            if number:
                say(f"{what}: {number:,}.")
        show_files_left_out(files_left_out)
        if outcomes["stored"]:
            say((f"To withdraw them, revoke the source {', '.join(map(shlex.quote, sources))}.", "dim"))


class _Sources:
    """Names the source of each conversation or memory, which is one revision of that source."""

    def __init__(self, chosen: str | None) -> None:
        self._chosen = chosen
        self.counts: Counter[str] = Counter()

    def cite_next(self, document: transcripts.Document, id_: str | None) -> Source:
        name = self._chosen
        if name is None:
            name = os.path.basename(os.path.abspath(document.given))
        source = check_id(name, "source")
        self.counts[source] += 1
        return Source(source, id_ if id_ and len(id_) <= MAX_ID_CHARS else str(self.counts[source]))


def import_transcripts(
    target: Target, loaded: transcripts.Loaded, scope: Scope, source: str | None, as_json: bool
) -> None:
    sources = _Sources(source)
    read: Counter[str] = Counter()
    chats = list(_check_chats(loaded.documents, sources, read))
    memories = list(_check_memories(loaded.documents, scope, sources, read))
    if not read["turns"] and "memories" not in read:
        given = ", ".join(dict.fromkeys(document.given for document in loaded.documents))
        raise InvalidInputError("invalid_file", f"{given} has no text from a user, and facts come only from that.")
    tally = _Tally()
    with target.open(create=True) as memory, terminal.progress("Importing", read["turns"] + len(memories)) as advance:
        for chat in chats:
            read["replies"] += _store_chat(memory, scope, chat, tally, advance)
        facts = memory.facts(*scope)
        for part in memories:
            tally.once(facts, part.key, part.source, partial(_add_memory, facts, part.fields))
            advance(tally.outcomes.total())
    tally.show(list(sources.counts), read, loaded.left_out, as_json)


def show_files_left_out(names: list[str]) -> None:
    if names:
        shown = ", ".join(os.path.basename(name) for name in names[:_MOST_NAMES_SHOWN])
        more = f" and {len(names) - _MOST_NAMES_SHOWN:,} more" if names[_MOST_NAMES_SHOWN:] else ""
        say((f"Other files, which were not read as chats: {shown}{more}.", "dim"))


def _check_chats(documents: list[transcripts.Document], sources: _Sources, read: Counter[str]) -> Iterator[_Chat]:
    for document in documents:
        for number, conversation in enumerate(document.conversations, 1):
            turns = list(_check_turns(f"{document.name}, conversation {number}", conversation))
            read.update(conversations=1, turns=len(turns))
            yield _Chat(conversation, sources.cite_next(document, conversation.id), turns)


def _check_turns(where: str, conversation: transcripts.Conversation) -> Iterator[_Turn]:
    """The user's turns, each checked as `remember` would."""
    for position, (message, time) in enumerate(zip(conversation.messages, conversation.times, strict=True), 1):
        try:
            if role_of(message) == "user" and user_turns([message]):
                previous = conversation.messages[max(position - 2, 0) : position - 1]
                yield _Turn(message, time, [reply for reply in previous if role_of(reply) == "assistant"])
        except InvalidInputError as error:
            raise InvalidInputError("invalid_file", f"{where}, message {position}: {error}") from None


def _store_chat(memory: AgentMemory, scope: Scope, chat: _Chat, tally: _Tally, advance: Callable[[int], object]) -> int:
    """Remember the user's turns, and keep the conversation as a thread. Return the number of replies kept."""
    facts = memory.facts(*scope)
    stored_before = tally.outcomes["stored"]
    standing: dict[str, list[Fact]] = {}
    frame = Frame.NONE
    private = _list_private(chat.turns)
    for turn in chat.turns:
        if turn.message.id in private:
            tally.outcomes["off_the_record"] += 1
            continue
        # The key omits the source, so that renaming a file neither imports it twice nor evades a revocation.
        key = "import:" + digest(turn.message.id)
        remember = partial(remember_turn, facts, [*turn.before, turn.message], frame, said_at=turn.said_at)
        made = tally.once(facts, key, chat.source, remember)
        frame = find_next_frame(turn.message.text, frame)
        if made is not None:
            standing[str(turn.message.id)] = made
        advance(tally.outcomes.total())
    is_new = tally.outcomes["stored"] > stored_before
    parts = parts_of(memory)
    with parts.journal.embedder.redactors.applying():
        return imported_threads.keep(parts.db, scope, chat.conversation, chat.source, standing, private, is_new)


def _list_private(turns: list[_Turn]) -> set[str | None]:
    """The ids of the messages that the user asked not to have remembered."""
    return {turns[position].message.id for position in find_private(turn.message.text for turn in turns)}


def _check_memories(
    documents: list[transcripts.Document], scope: Scope, sources: _Sources, read: Counter[str]
) -> Iterator[_MemoryPart]:
    dumps = [document for document in documents if document.memories]
    users = {memory.user for dump in dumps for memory in dump.memories}
    if len(users) > 1 and scope[0] not in users:
        some = ", ".join(repr(user[:40]) for user in sorted(filter(None, users))[:3])
        given = ", ".join(dict.fromkeys(dump.given for dump in dumps))
        raise InvalidInputError(
            "invalid_file",
            f"{given} holds Mem0's memories of several users, such as {some}. Give one of them as --user.",
        )
    for dump in dumps:
        read.update(memories=0, of_other_users=0, of_the_assistant=0)
        for number, memory in enumerate(dump.memories, 1):
            source = sources.cite_next(dump, memory.id)
            if len(users) > 1 and memory.user != scope[0]:
                read["of_other_users"] += 1
            elif memory.is_assistants:
                read["of_the_assistant"] += 1
            else:
                read["memories"] += 1
                yield from _split_memory(f"{dump.name}, memory {number}", memory, scope, source)


def _split_memory(where: str, memory: transcripts.Memory, scope: Scope, source: Source) -> Iterator[_MemoryPart]:
    shared = {"metadata": memory.metadata, "valid_from": memory.created_at, "expires_at": memory.expires_at}
    for text in filter(str.strip, split(memory.text)):
        fields = {"text": text, **shared}
        try:
            adding.draft(ScopeKey(*scope), fields)
        except InvalidInputError as error:
            raise InvalidInputError("invalid_file", f"{where}: {error}") from None
        yield _MemoryPart("import:" + digest("mem0", memory.id, unicodedata.normalize("NFC", text)), source, fields)


def _add_memory(facts: Facts, fields: dict[str, Any], **key_and_source: Any) -> list[Fact]:
    return facts.add_many([fields | key_and_source])


def restore(target: Target, loaded: transcripts.Loaded, user: str | None, as_json: bool) -> None:
    export = next(document for document in loaded.documents if document.export)
    if len(loaded.documents) > 1:
        raise InvalidInputError("invalid_file", f"{export.name} is an export of memory. Import it by itself.")
    with target.open(create=True) as memory, terminal.progress("Restoring"):
        counts = restore_user(parts_of(memory).db, export.export, user=user)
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
