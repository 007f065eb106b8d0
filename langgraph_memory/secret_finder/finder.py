"""The secrets in a text, whether their form gives them away or the words around them do."""

import re
from collections.abc import Iterable

from langgraph_memory.memo import Memo
from langgraph_memory.secret_finder import formats, named

SECRET = "[secret]"
_SHORTEST_REPEAT = 4  # A shorter value, such as a card's security code, also occurs by chance.
_MOST_REPEATS = 200
_WIDE_DIGIT = re.compile("[０-９]")
_NARROW_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")
_found = Memo[list[tuple[int, int]]](20_000)  # Each prompt shows the same lines again.


def find_secrets(text: str, *, question: str = "", known: Iterable[str] = ()) -> list[tuple[int, int]]:
    """The start and stop of each secret, in order and without overlaps.

    Args:
        question: What the text answers. After "What is your PIN?", a bare number is a secret.
        known: Secrets from earlier messages, which the text may repeat.
    """
    if not text.isascii() and _WIDE_DIGIT.search(text):
        text = text.translate(_NARROW_DIGITS)
    if (spans := _found.get(key := hash(text))) is None:
        spans = _found.keep(key, [*formats.find(text), *named.find(text)])
    if question:
        spans = [*spans, *named.find_answer(text, question)]
    spans = [(start, stop) for start, stop in spans if SECRET not in text[max(start - 1, 0) : stop + 1]]
    own = list(dict.fromkeys(text[start:stop] for start, stop in spans))
    for value in {*known, *own[:_MOST_REPEATS]}:
        if len(value) >= _SHORTEST_REPEAT and value in text:
            repeats = re.finditer(rf"(?<![A-Za-z0-9\[]){re.escape(value)}(?![A-Za-z0-9])", text)
            spans += [repeat.span() for repeat in repeats]
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


def mask_secrets(text: str, *, question: str = "", known: Iterable[str] = ()) -> str:
    """`text` with `[secret]` in place of each secret. It takes the arguments of `find_secrets`."""
    parts = []
    end = 0
    for start, stop in find_secrets(text, question=question, known=known):
        parts += [text[end:start], SECRET]
        end = stop
    return "".join([*parts, text[end:]]) if parts else text
