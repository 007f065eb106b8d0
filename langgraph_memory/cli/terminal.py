"""All terminal output and prompts. Markup and control characters in stored text are shown, never interpreted."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from langgraph_memory.errors import InvalidInputError

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

Piece = str | tuple[str, str]  # text, or text and its style

# Control characters except tab and newline, line separators, bidirectional marks, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S+(?=@)|(password=)[^\s&]+")
_OPTIONS = {"embeddings=": "--embeddings", "window=": "--window", "call reindex()": "run doctor --reindex"}


def safe(text: str) -> str:
    """`text` with its control characters spelled out as JSON escapes, so that a line of JSON keeps its value."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _styled(*pieces: Piece) -> Text:
    return Text.assemble(*(safe(each) if isinstance(each, str) else (safe(each[0]), each[1]) for each in pieces))


def brief(text: str, most: int = 300) -> str:
    """The start of `text`, on one line."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def size(number: int | None) -> str:
    if number is None:
        return "-"
    return f"{number / 1e6:,.1f} MB" if abs(number) >= 1e6 else f"{number / 1e3:,.0f} kB"


def say(*pieces: Piece, indent: int = 0, to: Console = out) -> None:
    """Print a paragraph. In a pipe or a log, one that is not indented stays on one line."""
    text = _styled(*pieces)
    for line in text.wrap(to, to.width - indent) if to.is_terminal or indent else [text]:
        line.rstrip()
        to.print(" " * indent, line, sep="", soft_wrap=True)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Piece | int]],
    *,
    footer: Sequence[Piece | int] = (),
    indent: int = 0,
    to: Console = out,
) -> None:
    """Print a table. A header that starts with `>` aligns its column right; one with `=` keeps it from wrapping."""

    def cell(value: Piece | int) -> Text:
        return _styled(f"{value:,}" if isinstance(value, int) else value)

    grid = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, collapse_padding=True, show_footer=bool(footer))
    for at, header in enumerate(headers):
        grid.add_column(
            header.lstrip(">="),
            cell(footer[at]) if footer else "",
            justify="right" if header.startswith(">") else "left",
            no_wrap=header.startswith((">", "=")),
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*map(cell, row))
    to.print(Padding(grid, (0, 0, 0, indent), expand=False))


def token_table(title: str, parts: Mapping[str, int]) -> None:
    """Print a prompt's tokens by part, and their sum."""
    table([title, ">Tokens"], [row for row in parts.items() if row[1]], footer=("all", sum(parts.values())))


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))  # ASCII: right in any encoding, and with every control character escaped


def for_command_line(message: str) -> str:
    """Adapt an error message: hide passwords, and name command-line options instead of Python arguments."""
    for argument, option in _OPTIONS.items():
        message = message.replace(argument, option)
    return _PASSWORD.sub(r"\1\2***", message)


def complain(label: str, message: str) -> None:
    say((f"{label}: ", "bold red" if label == "Error" else "yellow"), for_command_line(message), to=err)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar on standard error, if that is a terminal. It yields a function of the amount done, total and label."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    shown = columns if total is not None else columns[:2]
    with Progress(*shown, console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done, total=None, label=None: bar.update(task, completed=done, total=total, description=label)


def ask(question: str, way_out: str) -> str:
    """A line from standard input. The question goes to standard error, which leaves standard output to `--json`."""
    err.print(_styled((question, "bold"), " "), end="", soft_wrap=True)
    line = sys.stdin.readline()
    if not (line and sys.stdin.isatty()):
        err.print()
    if not line:
        raise InvalidInputError("no_answer", f"The input ended before an answer came. {way_out}")
    return line.strip()
