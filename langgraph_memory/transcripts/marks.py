"""The marks that OpenAI's models put in a reply, for the app to show as citations, links and cards.

A mark is U+E200, its kind, arguments that each follow U+E202, and U+E201. Some marks stand for words of the sentence,
such as a restaurant's name. Those words are kept, and the rest is removed.
"""

import json
import re
from typing import Any

_SEPARATOR = "\ue202"
# A reply that was stopped may end inside a mark.
_MARK = re.compile("( ?)\ue200([^\ue200\ue201]*(?=\ue201)|[^\ue200\ue201\n]*)\ue201?")
_PRIVATE_USE = re.compile("[\ue200-\ue2ff]")  # such as the pair round a span that has a citation
_CITATION = re.compile(
    r"( ?)(?:【[^【】†\n]{0,40}†[^【】\n]{0,300}】|【oaicite:\d+】|:contentReference\[oaicite:\d+\]\{index=\d+\})"
)
_REFERENCE = re.compile(r"turn\d+[a-z_]+\d+")
_WIDGETS = ("cite", "navlist", "image_group")  # the ends of the kinds whose arguments are no part of the sentence
_NAME_KEYS = ("name", "product_name", "title")


def resolve_marks(text: str) -> str:
    """`text` with each mark replaced by the words that it stands for, if any."""
    return _PRIVATE_USE.sub("", _MARK.sub(_replace_mark, text))


def clean_reply(text: str) -> str:
    """Like `resolve_marks`, and also without the citations that are written in visible characters."""
    return _CITATION.sub(_close_gap, resolve_marks(text))


def _replace_mark(mark: re.Match[str]) -> str:
    if words := _read_words(*mark[2].split(_SEPARATOR)):
        return mark[1] + words
    return _close_gap(mark)


def _close_gap(removed: re.Match[str]) -> str:
    """The space before something that is removed stays only if a word follows at once."""
    following = removed.string[removed.end() : removed.end() + 1]
    return removed[1] if following.isalnum() else ""


def _read_words(kind: str, *arguments: str) -> str:
    if not arguments or kind.endswith(_WIDGETS) or _REFERENCE.fullmatch(arguments[0]):
        return ""
    label = arguments[0].strip()
    if label.startswith(("[", "{")):
        try:
            return _find_name(json.loads(label))
        except (ValueError, RecursionError):
            return _find_name(re.findall(r'"([^"]*)"', label)[:2]) if label.startswith("[") else ""
    address = arguments[-1]
    if address != label and address.startswith(("http://", "https://")):
        return f"{label} ({address})"
    return label


def _find_name(value: Any) -> str:
    """The name in an entity, which is `[type or reference, name, ...]`, in a list of products, or a formula."""
    if isinstance(value, list):
        name = value[1] if len(value) > 1 else None
        return name if isinstance(name, str) else ""
    if not isinstance(value, dict):
        return ""
    for key, inner in value.items():
        if key in _NAME_KEYS and isinstance(inner, str):
            return inner
        if key == "selections" and isinstance(inner, list):
            return ", ".join(filter(None, map(_find_name, inner)))
        if key.startswith("math") and isinstance(inner, dict):
            return str(inner.get("content") or "")
    return ""
