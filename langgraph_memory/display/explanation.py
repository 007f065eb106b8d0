"""An explanation, shown as the prompt by part. The command line shares its sections and their wording."""

from collections.abc import Sequence
from typing import Any

from langgraph_memory.display.markup import (
    MOST_ROWS,
    WHOLE_CHARS,
    Columns,
    Html,
    escape,
    faint,
    join,
    pairs,
    panel,
    short_id,
    strong,
    table,
    token_bars,
)

GONE = "Its text has since been revoked or erased."
LEFT_OUT = "Left out"
NOTHING = "Memory supplied nothing for this reply."
_TITLES = {"summary": "Summaries", "profile": "Profile", "note": "Notes", "fact": "Facts", "excerpt": "Excerpts"}


def sections(lines: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    """The title and the lines of each part that has any."""
    by_part = ((title, [line for line in lines if line.part == part]) for part, title in _TITLES.items())
    return [(title, some) for title, some in by_part if some]


def standing(line: Any) -> str | None:
    return None if line.holds else "no longer holds"


_LINE: Columns = {
    "text": lambda line: faint(GONE) if line.text is None else escape(line.text, WHOLE_CHARS),
    "today": lambda line: strong(standing(line)),
    "by": lambda line: line.by,
    "why": lambda line: line.why,
    "labels": lambda line: " ".join(line.labels) or None,
    "source": lambda line: line.source,
    "date": lambda line: line.at,
    "tokens": lambda line: line.tokens or None,
    "id": lambda line: short_id(line.id),
}


def _section(title: str, lines: Sequence[Any]) -> Html:
    """Every line is shown, in as many tables as that takes, since the one that is sought may be any of them."""
    tables = (table(lines[at : at + MOST_ROWS], _LINE) for at in range(0, len(lines), MOST_ROWS))
    return join(strong(title), *tables) if lines else Html()


def view(found: Any) -> Html:
    total, stale = sum(found.parts.values()), sum(not line.holds for line in found.lines)
    details = {
        "reply": found.reply,
        "id": short_id(found.message_id),
        "prompt": f"{total:,} tokens",
        "recall": found.recall,
        "lines that no longer hold": stale or None,
    }
    return panel(
        join(strong(f"Why this reply, in thread {found.thread_id}"), faint(f"· agent {found.agent}")),
        pairs(details),
        token_bars(found.parts, total),
        None if found.lines else faint(NOTHING),
        *(_section(title, lines) for title, lines in sections(found.lines)),
        _section(LEFT_OUT, found.left_out),
    )
