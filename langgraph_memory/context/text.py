"""Counting, shortening and delimiting text for prompts."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_memory.context.messages import digest_of
from langgraph_memory.memo import Memo
from langgraph_memory.tokens import count_message, count_text

_OUR_TAG = re.compile(r"<(?=[\s/]*memory)", re.IGNORECASE)
_CACHED = 100_000


class Counter:
    """Counts each version of a message once, with the built-in estimate or the user's function."""

    def __init__(self, custom: Callable[[list[BaseMessage]], int] | None = None) -> None:
        self._custom = custom
        self._counts = Memo[int](_CACHED)
        self._fingerprints = Memo[int](_CACHED)

    def message(self, message: BaseMessage, digest: int | None = None) -> int:
        if digest is None:  # made for this prompt, so its id may be new each time
            digest = digest_of(message.model_copy(update={"id": None}))
        count = self._counts.get(digest)
        if count is None:
            count = self._counts.keep(digest, self._custom([message]) if self._custom else count_message(message))
        return count

    def fingerprint(self, message: BaseMessage, digest: int | None = None) -> int:
        """Stands for what a provider is sent of a message. Its id and its cache marks make no difference."""
        if digest is None:
            digest = digest_of(message)
        if (known := self._fingerprints.get(digest)) is not None:
            return known
        given = [message.content] if isinstance(message.content, str) else message.content
        blocks = ({"type": "text", "text": each} if isinstance(each, str) else each for each in given)
        content = [without_cache_mark(block) for block in blocks if "cachePoint" not in block]
        found = digest_of(message.model_copy(update={"id": None, "content": content}))
        return self._fingerprints.keep(digest, found)

    def text(self, text: str) -> int:
        return self.message(HumanMessage(text, id=None)) if self._custom and text else count_text(text)

    def chars_within(self, text: str, tokens: int) -> int:
        """The length of a long beginning of `text` that fits `tokens`."""
        chars = min(len(text), max(tokens, 0) * 8)
        while chars and (count := self.text(text[:chars])) > tokens:
            chars = min(chars - 1, chars * tokens // count)
        return chars

    def shorten(self, text: str, tokens: int) -> str:
        """`text`, or as much of its beginning as fits, with an ellipsis."""
        return (
            text
            if self.chars_within(text, tokens) == len(text)
            else text[: self.chars_within(text, tokens - 2)].rstrip("…") + "…"
        )


def without_cache_mark(block: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in block.items() if name != "cache_control"}


def escape(text: str) -> str:
    """`text` as valid Unicode that cannot open or close one of our tags, all of which begin with `memory`."""
    return _OUR_TAG.sub("&lt;", text if text.isascii() else text.encode(errors="replace").decode())


def tagged(name: str, text: str, attributes: str = "") -> str:
    """`text` as delimited data."""
    return f"<memory_{name}{' ' if attributes else ''}{escape(attributes)}>\n{escape(text)}\n</memory_{name}>"


def one_line(text: str) -> str:
    return " ".join(text.split())


def excerpt(text: str, offset: int, chars: int) -> str:
    """About `chars` of `text` from a little before `offset`, on one line."""
    start = max(0, min(offset - chars // 4, len(text) - chars))
    return "…" * (start > 0) + one_line(text[start : start + chars]) + "…" * (start + chars < len(text))
