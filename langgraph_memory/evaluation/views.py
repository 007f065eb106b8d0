"""The tables that results display as in a notebook."""

from collections.abc import Sequence
from typing import Any

from langgraph_memory.context.messages import text_of
from langgraph_memory.display.markup import WHOLE_CHARS, Columns, bar, escape, faint, join, pairs, panel, strong, table


def _faults(played: Any) -> int | None:
    return sum(each.fault is not None for each in played.calls) or None


_PLAYED: Columns = {
    "model calls": lambda played: len(played.calls),
    "tokens": lambda played: played.tokens,
    "largest prompt": lambda played: played.largest_prompt,
    "% cached": lambda played: round(100 * played.cached_share),
    "compactions": lambda played: played.compactions,
    "facts": lambda played: played.facts,
    "invalid prompts": _faults,
}
_RECALLED: Columns = {
    "evidence in the prompt": lambda result: f"{result.evidence_share:.0%}",
    "": lambda result: bar(result.evidence_share, 1),
    "mean tokens added": lambda result: round(result.mean_tokens),
    "noise in a first turn": lambda result: round(result.first_turn_noise),
    "noise in a later turn": lambda result: round(result.later_turn_noise),
    "questions": lambda result: len(result.questions),
}


def _lines(texts: Sequence[str]) -> str:
    return join(*texts, by="<br>")


def call(value: Any) -> str:
    title = join(strong(f"A prompt of {value.tokens:,} tokens"), faint(f"· {value.cached:,} cached"))
    columns: Columns = {"role": lambda each: each.type, "text": lambda each: escape(text_of(each), WHOLE_CHARS)}
    return panel(title, strong(value.fault), table(value.prompt, columns))


def conversation(value: Any) -> str:
    columns: Columns = {
        "call": lambda row: row[0],
        "tokens": lambda row: row[1].tokens,
        "": lambda row: bar(row[1].tokens, value.largest_prompt),
        "cached": lambda row: row[1].cached,
        "without memory": lambda row: row[1].uncompacted,
        "compaction": lambda row: row[1].compacted or None,
        "fault": lambda row: row[1].fault,
    }
    title = join(strong(f"Conversation {value.name}"), faint(f"· thread {value.thread_id}"))
    return panel(title, table([value], _PLAYED), table(list(enumerate(value.calls, 1)), columns))


def replay(value: Any) -> str:
    rows = [*value.conversations, value] if value.conversations[1:] else value.conversations
    name: Columns = {"conversation": lambda row: strong("all") if row is value else row.name}
    return panel(join(strong("Replay"), faint(f"· {value.name}")), table(rows, {**name, **_PLAYED}))


def question(value: Any) -> str:
    details = {"found": _lines(value.found), "missing": _lines(value.missing), "tokens added": value.tokens}
    return panel(strong(value.text), pairs({**details, "supplied": escape(value.supplied, 4 * WHOLE_CHARS)}))


def recall(value: Any) -> str:
    columns: Columns = {
        "question": lambda each: each.text,
        "evidence": lambda each: f"{len(each.found)} of {len(each.found) + len(each.missing)}",
        "tokens added": lambda each: each.tokens,
        "missing": lambda each: _lines(each.missing),
    }
    title = join(strong(f"{value.evidence_share:.0%} of the evidence is in the prompt"), faint(f"· {value.name}"))
    noise = {
        "tokens added to an unrelated first turn": round(value.first_turn_noise),
        "tokens added to an unrelated later turn": round(value.later_turn_noise),
        "unrelated later turns that got any": f"{value.noisy_share:.0%}",
    }
    return panel(title, pairs(noise) if value.unrelated else None, table(value.questions, columns))


def comparison(value: Any) -> str:
    columns = _RECALLED if hasattr(value.results[0], "questions") else _PLAYED
    return panel(strong("Comparison"), table(value.results, {"run": lambda result: result.name, **columns}))
