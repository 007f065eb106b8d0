"""Saying what a file seems to be, when it is in none of the formats that we read."""

import re
from typing import Any

FORMATS = (
    "The formats that can be read are JSON or JSON Lines: OpenAI, Anthropic, Gemini or LangChain messages, OpenAI "
    "Responses, exports of ChatGPT or Claude, Claude Code logs, LangGraph states, ShareGPT, and Mem0's get_all"
)
_SIGNATURES = {
    b"%PDF": "a PDF",
    b"PAR1": "a Parquet file",
    b"SQLite format 3": "a SQLite database",
}
_TEXTS = {
    r"<": "HTML or XML",
    r"[\[(\s]*(\{\s*'|\w+\(\w+=|\(')": "Python's printed form of some data. Write it with json.dump",
    r"---\s*\n|(- )?\w+:\s*\n\s*(- | \w)|- \w+: ": "YAML",
    r"```": "Markdown with a block of code. Keep only the JSON inside it",
    r"//|/\*": "JSON with a comment. Remove the comment",
    r"#+ ": "Markdown",
}
_CODEX = ("session_meta", "response_item", "event_msg", "turn_context")
_KEYS = {
    "instruction": "an Alpaca data set",
    "completion": "pairs of a prompt and a completion",
    "cells": "a Jupyter notebook",
    "pagecontent": "LangChain documents, which facts.add_many takes",
}


def refusal(kind: str) -> str:
    return f"this seems to be {kind}. {FORMATS}"


def of_bytes(raw: bytes) -> str | None:
    return next((kind for signature, kind in _SIGNATURES.items() if raw.startswith(signature)), None)


def of_text(name: str, text: str) -> str | None:
    """What a text is, if it does not even begin as JSON objects or lists do."""
    start = text[:4_000].lstrip("\ufeff \t\n")
    if re.match(r'[\[\s]*(\{\s*(["}]|$)|\]|$)|\[[\[\s]*"', start):
        return None
    if kind := next((kind for pattern, kind in _TEXTS.items() if re.match(pattern, start)), None):
        return kind
    if start.startswith(("{", "[{")):
        return None  # broken JSON, of which the parser can say more
    is_table = name.lower().endswith((".csv", ".tsv")) or re.match(r'"?\w+"?([,;\t]"?\w[\w ]*"?)+\n', start)
    return "a CSV table" if is_table else "plain text"


def of_log(fields: dict[str, Any]) -> str | None:
    """What a record belongs to, if it has a type that would otherwise be taken for its role."""
    is_codex = "payload" in fields and fields.get("type") in _CODEX
    return "a Codex log" if is_codex else None


def of_value(value: Any, fields: dict[str, Any]) -> str:
    if not fields:
        return "JSON with no messages in it"
    if [] in (fields.get("results"), fields.get("memories")):
        return "a Mem0 dump with no memories in it. Check the user or the filters that get_all was given"
    keys = ", ".join(repr(key[:30]) for key in list(value)[:6])
    return next((kind for key, kind in _KEYS.items() if key in fields), f"JSON with no roles, and the keys {keys}")
