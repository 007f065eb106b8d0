"""`replay`: recorded conversations through the graph, with a line of figures for each."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory.cli import census, terminal, transcripts
from langgraph_memory.cli.opening import Target, bytes_on_disk
from langgraph_memory.cli.replay import Replay, joined, replay
from langgraph_memory.cli.terminal import Piece, count, say
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.memory import AgentMemory

Row = dict[str, Any]
_SUMMED = ("messages", "model_calls", "tokens_without_compaction", "tokens_with_compaction", "compactions", "facts")


def run(
    file: str,
    window: int,
    *,
    as_one: bool,
    location: str | None,
    user: str | None,
    embeddings: str | None,
    model: str | None,
    as_json: bool,
) -> int:
    found = transcripts.read(file)
    recordings = [(each.id or str(number), each.messages) for number, each in enumerate(found, 1)]
    if as_one:
        recordings = [("joined", joined(each.messages for each in found))]
    with ExitStack() as stack:
        place = location or stack.enter_context(tempfile.TemporaryDirectory(prefix="langgraph-memory-"))
        memory = stack.enter_context(Target(place, embeddings, model).open(create=True))
        rows = list(_measured(memory, recordings, window, user))
        total = _total(rows) | {"bytes_on_disk": bytes_on_disk(memory)}
    if as_json:
        terminal.show_json({"window": window, "conversations": rows, "total": total})
    else:
        _show(rows, total, window, kept=location is not None)
    return 0 if total["within_window"] and total["valid"] else 1


def _measured(
    memory: AgentMemory, recordings: Sequence[tuple[str, list[BaseMessage]]], window: int, user: str | None
) -> Iterator[Row]:
    taken = set(census.thread_names(memory))
    free = (name for number in itertools.count(1) if (name := f"replay-{number}") not in taken)
    done, before = 0, _settled_size(memory)
    with terminal.progress("Replaying", sum(len(messages) for _, messages in recordings)) as advance:

        def progress(played: int) -> None:
            advance(done + played)

        for (name, messages), thread in zip(recordings, free, strict=False):
            try:
                result = replay(
                    memory, messages, window=window, thread_id=thread, user=user or thread, progress=progress
                )
            except InvalidInputError as error:
                raise InvalidInputError(error.code, f"Conversation {name}: {error}") from None
            after = _settled_size(memory)
            # A folder can shrink, as when the index merges its files.
            grown = None if after is None or before is None else max(after - before, 0)
            place = {"conversation": name, "thread_id": thread, "user": user or thread, "messages": len(messages)}
            yield place | _figures(result, window) | {"bytes_on_disk": grown}
            done, before = done + len(messages), after


def _settled_size(memory: AgentMemory) -> int | None:
    memory.close()  # merges the write-ahead log, which would otherwise inflate the size on disk
    return bytes_on_disk(memory)


def _figures(result: Replay, window: int) -> Row:
    largest = max((call.tokens for call in result.calls), default=0)
    faults = [f"call {number}: {call.fault}" for number, call in enumerate(result.calls, 1) if call.fault]
    return {
        "model_calls": len(result.calls),
        "tokens_without_compaction": sum(call.uncompacted for call in result.calls),
        "tokens_with_compaction": sum(call.tokens for call in result.calls),
        "largest_prompt_without_compaction": max((call.uncompacted for call in result.calls), default=0),
        "largest_prompt": largest,
        "compactions": result.compactions,
        "facts": result.facts,
        "within_window": largest <= window,
        "valid": not faults,
        "faults": faults,
    }


def _total(rows: list[Row]) -> Row:
    return {
        **{name: sum(row[name] for row in rows) for name in _SUMMED},
        **{name: max(row[name] for row in rows) for name in ("largest_prompt_without_compaction", "largest_prompt")},
        **{name: all(row[name] for row in rows) for name in ("within_window", "valid")},
    }


def _show(rows: list[Row], total: Row, window: int, *, kept: bool) -> None:
    def cells(row: Row) -> list[Piece | int]:
        largest = f"{row['largest_prompt']:,}", "" if row["within_window"] else "bold red"
        tokens = row["tokens_without_compaction"], row["tokens_with_compaction"]
        disk = terminal.size(row["bytes_on_disk"])
        name = terminal.brief(row.get("conversation", "All"), 40)
        return [name, row["model_calls"], *tokens, largest, row["compactions"], row["facts"], disk]

    headers = ["", ">Model\ncalls", ">Tokens without\ncompaction", ">Tokens\nwith it", ">Largest\nprompt"]
    headers += [">Compac-\ntions", ">Facts", ">On disk"]
    terminal.table(headers, map(cells, rows), footer=cells(total) if rows[1:] else ())
    say()
    say(("Tokens are estimates, summed over the calls, with memory's tool schemas.", "dim"))
    if kept:
        say((f"Kept as threads {rows[0]['thread_id']} to {rows[-1]['thread_id']}.", "dim"))
    for row in rows:
        if not row["within_window"]:
            terminal.complain("Error", f"Conversation {row['conversation']}: a prompt is over the window.")
        if row["faults"]:
            terminal.complain("Error", f"Conversation {row['conversation']}, {row['faults'][0]}.")
    if total["within_window"] and total["valid"]:
        say(
            (f"{count(total['model_calls'], 'prompt')}, all valid and within the window of {window:,} tokens.", "green")
        )
        say(
            f"The largest has {total['largest_prompt']:,}; "
            f"without compaction, {total['largest_prompt_without_compaction']:,}."
        )
