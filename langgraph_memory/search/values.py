"""The values in a text: the words that give it away even alone, such as an amount, a name or a diagnosis."""

import re

from langgraph_memory.search import keywords

_THOUSANDS = re.compile(r"(?<=\d)[,.'’\s](?=\d{3}(?!\d))")
_NAME = re.compile(r"(?<=[\w,:] )[A-Z]\w+")  # a capital within a sentence
_WORD = re.compile(rf"(?:\w|{_THOUSANDS.pattern})+")
_SHORTEST_WORD = 5  # A shorter one is repeated by chance.


def find_values(text: str) -> set[int]:
    text = _THOUSANDS.sub("", text)
    names = keywords.words(" ".join(_NAME.findall(text)))
    others = [word for word in keywords.words(text) if len(word) >= (_SHORTEST_WORD if _is_spelled(word) else 2)]
    return set(map(keywords.term, [*names, *others])) & keywords.telling_terms(text)


def repeats_value(values: set[int], reply: str, request: str) -> bool:
    """Whether `reply` has one of the values. Those that the user has said again, in `request`, do not count."""
    return bool(values & _find_terms(reply) - _find_terms(request))


def cut_values(values: set[int], reply: str, request: str) -> str:
    """`reply` with an ellipsis for each word that `repeats_value` would find."""
    unsaid = values - _find_terms(request)
    return _WORD.sub(lambda word: "…" if unsaid & _find_terms(word[0]) else word[0], reply)


def _is_spelled(word: str) -> bool:
    """Whether this is a word of letters, as opposed to a number, a code, or two characters of Chinese or Japanese."""
    return word.isalpha() and word < "\u0e00"


def _find_terms(text: str) -> set[int]:
    return keywords.content_terms(_THOUSANDS.sub("", text))
