"""Summaries made of excerpts, for when there is no model or it fails. Pure functions."""

from collections.abc import Callable, Sequence
from itertools import groupby

from langgraph_memory.context.exchanges import Exchange, exchanges
from langgraph_memory.context.messages import OUR_TOOLS, Item, dumps
from langgraph_memory.context.text import Counter, one_line
from langgraph_memory.providers import speech

_LEAST_LINE_TOKENS, _LEAST_PART_TOKENS = 20, 10
_GAP = "[some turns are left out here]"


def turn_lines(items: Sequence[Item]) -> list[str]:
    """A line for each turn: what the user said, the tools used, and the last thing that the assistant said."""
    lines = []
    for _, group in groupby(items, key=lambda item: item.turn):
        turn = list(group)
        asked = [f"{item.role.title()}: {_start(item, 200)}" for item in turn if item.role in ("user", "application")]
        replies = [f"Assistant: {text}" for item in turn if item.role == "assistant" and (text := _start(item, 200))]
        results = sum(item.role == "tool" for item in turn)
        lines.append(" | ".join([*asked, *replies[-1:], *([f"{results} tool results"] if results else [])]))
    return list(filter(None, lines))


def work_lines(items: Sequence[Item]) -> list[str]:
    """A line for each step of a turn's work."""
    lines = []
    for exchange in exchanges(items):
        outcomes = [
            f"{call['name']} -> {_start(result, 100) if result else 'no result'}"
            for call, result in zip(exchange.calls, exchange.results, strict=True)
            if call["name"] not in OUR_TOOLS
        ]
        lines.append(" | ".join(filter(None, [_start(exchange.item, 160), *outcomes])))
    return list(filter(None, lines))


def call_lines(exchange: Exchange) -> list[str]:
    """Tool, short argument, outcome, size and id of each call."""
    lines = []
    for call, result in zip(exchange.calls, exchange.results, strict=True):
        argument = "" if call["name"] in OUR_TOOLS else one_line(dumps(call["args"])[:60])
        if result is None:
            lines.append(f"{call['name']} {argument}: no result")
        else:
            outcome = "error" if getattr(result.message, "status", "") == "error" else "ok"
            lines.append(f"{call['name']} {argument}: {outcome}, {len(speech(result.message)):,} chars, id={result.id}")
    return lines


def _start(item: Item, chars: int) -> str:
    text = speech(item.message)
    return one_line(text[:chars]) + "…" * (len(text) > chars)


def pack(lines: Sequence[str], limit: int, counter: Counter) -> str:
    """As many lines as fit, each shortened alike. The first, which usually holds the task, and the newest go last."""
    room = max(limit // (_LEAST_LINE_TOKENS + 1), 1)
    if len(lines) > room:
        newest = [line for line in lines[len(lines) - max(room - 2, 0) :] if line != _GAP]
        lines = [lines[0], _GAP, *newest][:room]

    def shorten(line: str, tokens: int) -> str:
        """Shorten each speaker's part, so that a long request does not push out the reply."""
        if counter.text(line) <= tokens:
            return line
        parts = line.split(" | ")[: max(tokens // _LEAST_PART_TOKENS, 1)]
        return counter.shorten(" | ".join(_share_out(parts, tokens, counter, counter.shorten)), tokens)

    return "\n".join(_share_out(lines, limit, counter, shorten))


def _share_out(texts: Sequence[str], limit: int, counter: Counter, shorten: Callable[[str, int], str]) -> list[str]:
    """Give each text an equal share of `limit`. What a short one leaves goes to the others."""
    short: dict[int, str] = {}
    for done, at in enumerate(sorted(range(len(texts)), key=lambda at: len(texts[at]))):
        short[at] = shorten(texts[at], limit // (len(texts) - done) - 1)
        limit -= counter.text(short[at]) + 1
    return [short[at] for at in range(len(texts))]


def newest(lines: Sequence[str], limit: int, counter: Counter) -> list[str]:
    """The last lines that fit, whole, after a count of the others."""
    kept: list[str] = []
    limit -= counter.text(f"({len(lines)} earlier)")
    for line in reversed(lines):
        limit -= counter.text(line) + 1
        if limit < 0:
            return [f"({len(lines) - len(kept)} earlier)", *reversed(kept)]
        kept.append(line)
    return kept[::-1]
