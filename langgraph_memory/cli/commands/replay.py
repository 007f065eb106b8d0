"""`replay`: recorded conversations through the graph, with a line of figures for each."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import takewhile
from operator import eq
from typing import Any

from langchain_core.messages import convert_to_openai_messages

from langgraph_memory import transcripts
from langgraph_memory.cli import terminal
from langgraph_memory.cli.commands.transfer import show_files_left_out
from langgraph_memory.cli.opening import Target, bytes_on_disk
from langgraph_memory.cli.terminal import Piece, say
from langgraph_memory.context.messages import text_of
from langgraph_memory.context.policy import CompactionPolicy, RecallPolicy
from langgraph_memory.display.words import count
from langgraph_memory.evaluation.inputs import Recording, name_conversations
from langgraph_memory.evaluation.player import joined
from langgraph_memory.evaluation.replaying import gathered, play_each
from langgraph_memory.evaluation.results import Conversation, Replay
from langgraph_memory.memory import AgentMemory

ReportRow = dict[str, Any]


def run(
    files: Sequence[str],
    window: int,
    *,
    as_one: bool,
    location: str | None,
    user: str | None,
    embeddings: str | None,
    model: str | None,
    as_json: bool,
    prompts: bool,
    recall: Mapping[str, Any],
    compaction: Mapping[str, Any],
) -> int:
    """`recall` and `compaction` hold fields of those policies, with None for each that keeps its default."""
    policies = {"recall": RecallPolicy(**_given(recall)), "compaction": CompactionPolicy(**_given(compaction))}
    loaded = transcripts.load(*files)
    found = name_conversations(loaded.list_conversations())
    if as_one:
        found = [_join_recordings(found)]
    with ExitStack() as stack:
        place = location or stack.enter_context(tempfile.TemporaryDirectory(prefix="langgraph-memory-"))
        memory = stack.enter_context(Target(place, embeddings, model).open(create=True))
        measured = list(_measured(memory, found, window, user, policies))
        played, rows = [result for result, _ in measured], [row for _, row in measured]
        total = {"messages": sum(row["messages"] for row in rows), **_figures(gathered("All", window, played), window)}
        total["bytes_on_disk"] = bytes_on_disk(memory)
    for result, row in measured if prompts else ():
        if as_json:
            row["prompts"] = [convert_to_openai_messages(call.prompt) for call in result.calls]
        else:
            _show_prompts(result)
    if as_json:
        terminal.show_json({"window": window, "conversations": rows, "total": total, "files_left_out": loaded.left_out})
    else:
        _show(rows, total, window, kept=location is not None)
        show_files_left_out(loaded.left_out)
    return 0 if total["within_window"] and total["valid"] else 1


def _join_recordings(found: Sequence[Recording]) -> Recording:
    messages = joined(recording.messages for recording in found)
    # Joining leaves out only system prompts.
    pairs = (pair for recording in found for pair in zip(recording.messages, recording.times, strict=True))
    times = (time for message, time in pairs if message.type != "system")
    return Recording("joined", messages, [None if message.type == "system" else next(times) for message in messages])


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _measured(
    memory: AgentMemory, found: Sequence[Recording], window: int, user: str | None, policies: Mapping[str, Any]
) -> Iterator[tuple[Conversation, ReportRow]]:
    with terminal.progress("Replaying", sum(len(recording.messages) for recording in found)) as advance:
        played = play_each(memory, found, window=window, user=user, progress=advance, **policies)
        memory.users(limit=1)  # This makes the empty tables, which are no conversation's doing.
        before = _settled_size(memory)
        for result, (name, messages, _) in zip(played, found, strict=True):
            after = _settled_size(memory)
            # A folder can shrink, as when the index merges its files.
            grown = None if after is None or before is None else max(after - before, 0)
            place = {"conversation": name, "thread_id": result.thread_id, "user": result.user}
            faults = [f"call {number}: {call.fault}" for number, call in enumerate(result.calls, 1) if call.fault]
            figures = {"messages": len(messages), **_figures(result, window), "faults": faults, "bytes_on_disk": grown}
            yield result, place | figures
            before = after


def _settled_size(memory: AgentMemory) -> int | None:
    memory.close()  # merges the write-ahead log, which would otherwise inflate the size on disk
    return bytes_on_disk(memory)


def _figures(result: Conversation | Replay, window: int) -> ReportRow:
    return {
        "model_calls": len(result.calls),
        "tokens_without_compaction": sum(call.uncompacted for call in result.calls),
        "tokens_with_compaction": result.tokens,
        "largest_prompt_without_compaction": max((call.uncompacted for call in result.calls), default=0),
        "largest_prompt": result.largest_prompt,
        "cached_share": round(result.cached_share, 4),
        "compactions": result.compactions,
        "facts": result.facts,
        "within_window": result.largest_prompt <= window,
        "valid": not any(call.fault for call in result.calls),
    }


def _show_prompts(result: Conversation) -> None:
    """Print each prompt from where it departs from the one before."""
    before: list[tuple[str, str]] = []
    for number, call in enumerate(result.calls, 1):
        sizes = f" {call.tokens:,} tokens, {call.cached:,} cached{', after a compaction' * call.compacted}"
        say((f"Conversation {result.name}, call {number}:", "bold"), sizes)
        shown = [(message.type, text_of(message)) for message in call.prompt]
        same = sum(takewhile(bool, map(eq, before, shown)))
        if same:
            say((f"({count(same, 'message')} as in the call before)", "dim"))
        for role, text in shown[same:]:
            say((f"[{role}] ", "cyan"), text)
        say()
        before = shown


def _show(rows: list[ReportRow], total: ReportRow, window: int, *, kept: bool) -> None:
    def cells(row: ReportRow) -> list[Piece | int]:
        largest = f"{row['largest_prompt']:,}", "" if row["within_window"] else "bold red"
        tokens = row["tokens_without_compaction"], row["tokens_with_compaction"]
        disk = terminal.size(row["bytes_on_disk"])
        name = terminal.brief(row.get("conversation", "All"), 40)
        cached = f"{row['cached_share']:.0%}"
        return [name, row["model_calls"], *tokens, largest, cached, row["compactions"], row["facts"], disk]

    headers = ["", ">Model\ncalls", ">Tokens\nwithout\ncompaction", ">Tokens\nwith it", ">Largest\nprompt"]
    headers += [">Cached", ">Compac-\ntions", ">Facts", ">On disk"]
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
