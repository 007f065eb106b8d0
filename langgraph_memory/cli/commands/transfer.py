"""`import` and `export`."""

import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory.cli import terminal, transcripts
from langgraph_memory.cli.opening import Target
from langgraph_memory.cli.terminal import count, say
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.errors import ConflictError, InvalidInputError
from langgraph_memory.facts import Facts, Source
from langgraph_memory.facts.turns import user_turns
from langgraph_memory.ids import MAX_ID_CHARS, check_id, digest
from langgraph_memory.memory import AgentMemory, parts_of


@dataclass(frozen=True, slots=True)
class _Turn:
    message: BaseMessage
    said_at: datetime | None
    source: Source


def import_transcripts(
    target: Target, file: str, scope: tuple[str, str, str | None], source: str | None, as_json: bool
) -> None:
    conversations = transcripts.read(file)
    source = check_id(Path(file).name if source is None else source, "source")
    turns = list(_turns(file, conversations, source))
    outcomes = Counter(stored=0, already_imported=0, revoked=0)
    states: dict[str, str] = {}
    with target.open(create=True) as memory, terminal.progress("Importing", len(turns)) as advance:
        facts = memory.facts(*scope)
        for done, turn in enumerate(turns, 1):
            outcomes[_remember(facts, turn, states)] += 1
            advance(done)
    if outcomes["revoked"] == len(turns):
        raise ConflictError("source_revoked", f"The source {source!r} was revoked, for good. Nothing was stored.")
    pending = sum(state == "pending" for state in states.values())
    if as_json:
        read = {"source": source, "conversations": len(conversations), "turns": len(turns)}
        terminal.show_json({**read, **outcomes, "facts": len(states), "pending": pending})
        return
    say(f"Read {count(len(turns), 'turn')} by the user, in {count(len(conversations), 'conversation')}.")
    say((f"Stored {count(outcomes['stored'], 'turn')}, as {count(len(states), 'fact')}.", "green"))
    for number, what in (
        (outcomes["already_imported"], "Already stored"),
        (outcomes["revoked"], "Left out, as their source was revoked"),
        (pending, "Pending, for the review command"),
    ):
        if number:
            say(f"{what}: {number:,}.")
    if outcomes["stored"]:
        say((f"To withdraw them, revoke the source {shlex.quote(source)}.", "dim"))


def _turns(file: str, conversations: list[transcripts.Conversation], source: str) -> Iterator[_Turn]:
    """The user's turns, each checked as `remember` would. A conversation is one revision of the source."""
    found = False
    for number, conversation in enumerate(conversations, 1):
        revision = conversation.id if conversation.id and len(conversation.id) <= MAX_ID_CHARS else str(number)
        for position, (message, time) in enumerate(zip(conversation.messages, conversation.times, strict=True), 1):
            try:
                has_text = bool(user_turns([message]))
            except InvalidInputError as error:
                where = f"{file}, conversation {number}, message {position}"
                raise InvalidInputError("invalid_file", f"{where}: {error}") from None
            if has_text:
                found = True
                yield _Turn(message, time, Source(source, revision))
    if not found:
        raise InvalidInputError("invalid_file", f"{file} has no text from a user, and facts come only from that.")


def _remember(facts: Facts, turn: _Turn, states: dict[str, str]) -> str:
    # The key omits the source, so that renaming a file neither imports it twice nor evades a revocation.
    key = "import:" + digest(turn.message.id)
    if (earlier := facts.operation(key)) and earlier.state in ("done", "discarded", "erased", "revoked"):
        return "already_imported"
    try:
        stored = facts.remember([turn.message], key=key, source=turn.source, said_at=turn.said_at)
    except ConflictError as error:
        if error.code != "source_revoked":
            raise
        return "revoked"
    states |= {fact.id: fact.state for fact in stored}
    return "stored"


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
