"""Bounded HTML tables, in which all text is escaped and all colours come from the page."""

import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

MOST_ROWS = 30
CELL_CHARS = 240
WHOLE_CHARS = 4_000

# Control characters, lone surrogates (which UTF-8 cannot encode), and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
# Not every front end honours MathJax's ignore classes, but none finds a formula that spans elements.
_TEX = re.compile(r"[$\\]")
_MOST_LINES = 6
_CELL = "padding:.3em .7em;vertical-align:top;border-bottom:1px solid #8884;text-align:"

Columns = Mapping[str, Callable[[Any], object]]


class Html(str):
    """Markup that this package built. Any other string is escaped as text."""

    __slots__ = ()


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def escape(text: str, limit: int = CELL_CHARS) -> Html:
    lines = _MOST_LINES * max(limit // CELL_CHARS, 1)
    shown = "\n".join(text[:limit].split("\n")[:lines])
    safe = _TEX.sub(r"<span>\g<0></span>", html.escape(printable(shown))).replace("\n", "<br>")
    return Html(safe if shown == text else f"{safe}… {faint(f'({len(text):,} characters)')}")


def show(value: object) -> Html:
    match value:
        case Html():
            return value
        case None:
            return Html()
        case bool():
            return Html("yes" if value else "no")
        case int():
            return Html(f"{value:,}")
        case float():
            return Html(f"{value:.3f}")
        case datetime():
            moment = value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "minutes")
            return _styled(moment.removesuffix(" 00:00"), "white-space:nowrap")
    return escape(str(value))


def join(*parts: object, by: str = " ") -> Html:
    return Html(by.join(filter(None, map(show, parts))))


def _styled(value: object, style: str) -> Html:
    return Html(f'<span style="{style}">{shown}</span>' if (shown := show(value)) else "")


def faint(value: object) -> Html:
    return _styled(value, "opacity:.7")


def strong(value: object) -> Html:
    return _styled(value, "font-weight:600")


def mono(value: object) -> Html:
    return _styled(value, "font-family:monospace")


def short_id(id_: str) -> Html:
    """Show the two ends of an id, since many ids start alike, and the whole id on hover."""
    whole = html.escape(printable(id_[:CELL_CHARS]))
    shown = escape(id_ if len(id_) <= 16 else f"{id_[:6]}…{id_[-4:]}")
    return Html(f'<span title="{whole}" style="font-family:monospace;white-space:nowrap">{shown}</span>')


def bar(part: float, whole: float) -> Html:
    share = min(part / whole, 1) if whole else 1
    return Html(
        '<div style="width:8em;margin-top:.45em;background:#8883">'
        f'<div style="width:{share:.0%};height:.6em;background:currentColor;opacity:.55"></div></div>'
    )


def _cell(value: object, *, right: bool = False, tag: str = "td") -> str:
    # Only prose may break inside a word, or it would squeeze the short columns to a letter each.
    wrap = ";overflow-wrap:anywhere;min-width:14em" if len(re.sub("<[^>]*>", "", shown := show(value))) > 30 else ""
    return f'<{tag} style="{_CELL}{"right" if right else "left"}{wrap}">{shown}</{tag}>'


def _table(head: str, rows: Iterable[str]) -> Html:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    style = "border-collapse:collapse;table-layout:auto;margin:.3em 0 .6em;color:inherit"
    return Html(f'<table style="{style}">{head}<tbody>{body}</tbody></table>')


def table(items: Sequence[Any], columns: Columns) -> Html:
    """A table with a row for each item. A long list shows only its two ends, and empty columns are left out."""
    if not items:
        return Html()
    hidden, half = len(items) - MOST_ROWS, MOST_ROWS // 2
    kept = [*items[:half], *items[-half:]] if hidden > 0 else items
    values = {name: [read(item) for item in kept] for name, read in columns.items()}
    values = {name: column for name, column in values.items() if any(map(show, column))}
    right = {name: any(type(value) in (int, float) for value in column) for name, column in values.items()}
    rows = ["".join(_cell(values[name][row], right=right[name]) for name in values) for row in range(len(kept))]
    if hidden > 0:
        rows.insert(half, f'<td colspan="{len(values)}" style="{_CELL}center">{faint(f"… {hidden:,} more …")}</td>')
    head = "".join(_cell(name, right=right[name], tag="th") for name in values)
    return _table(f"<thead><tr>{head}</tr></thead>", rows)


def token_bars(parts: Mapping[str, int], whole: int) -> Html:
    """A prompt's tokens by part, each with a bar for its share of `whole`."""
    columns: Columns = {"part": lambda row: row[0], "tokens": lambda row: row[1], "": lambda row: bar(row[1], whole)}
    return table([row for row in parts.items() if row[1]], columns)


def pairs(values: Mapping[str, object]) -> Html:
    """A row for each value that is set."""
    rows = [_cell(name, tag="th") + _cell(value) for name, value in values.items() if show(value)]
    return _table("", rows) if rows else Html()


def panel(title: object, *parts: object) -> Html:
    body = "".join(f"<div>{part}</div>" for part in map(show, (title, *parts)) if part)
    return Html(f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.45;overflow-x:auto">{body}</div>')
