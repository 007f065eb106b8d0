"""Reasoning that a model writes into its text, as open models do between `<think>` and `</think>`."""

import json
import re

_NAME = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
# A tag that directly follows a quotation mark is being talked about.
_TAG = re.compile(
    rf"(?P<opening>(?<![`'\"])<{_NAME}>|\[THINK\]|◁think▷|<\|channel>thought|<\|channel\|>analysis)"
    rf"|</{_NAME}>(?!`)|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>"
)


def without_reasoning(text: str) -> str:
    """`text` without its inline reasoning. Text that has none is given back unchanged.

    A chat template may supply the opening tag itself, so everything before a lone closing tag is reasoning. So is
    everything after an opening tag that begins a line and is never closed.
    """
    if not _TAG.search(text) or _is_json(text):
        return text
    kept: list[str] = []
    start, opened = 0, None
    for tag in _TAG.finditer(text):
        if tag["opening"]:
            opened = tag.start() if opened is None else opened
            continue
        kept = [] if opened is None else [*kept, text[start:opened]]
        start, opened = tag.end(), None
        if _is_json(text[start:]):
            break
    if opened is not None and text[start:opened].rpartition("\n")[2].strip():
        opened = None
    answer = "".join([*kept, text[start:opened]])
    return text if answer == text else answer.strip()


def _is_json(text: str) -> bool:
    """A tag inside a JSON answer is part of a string, such as a fact about these tags."""
    body = text.strip().removeprefix("```json").strip("`\n ")
    if not (body.startswith(("{", "[")) and body.endswith(("}", "]"))):
        return False
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return False
    return True
