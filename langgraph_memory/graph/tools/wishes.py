"""The words by which the tools' guards tell that the user agreed, denied, or asked to keep or to forget something.

These are lists and not learned labels, because a guard must be predictable. Each is matched against `plain_words`.
"""

import re

from langgraph_memory.search.keywords import words

_WITHOUT_APOSTROPHE = re.compile(r"\b(don|can|won)(?=t\b)", re.IGNORECASE)


def plain_words(text: str) -> str:
    """Lower-case a text, and drop its accents and punctuation. "I don't, Zoë" becomes "i don t zoe"."""
    return " ".join(words(_WITHOUT_APOSTROPHE.sub(r"\1'", text)))


def _any(phrases: str, before: str = r"\b") -> re.Pattern[str]:
    """Match any of these patterns. Whitespace separates them, and an underscore stands for a space within one."""
    return re.compile(rf"{before}(?:{'|'.join(phrases.split()).replace('_', ' ')})\b")


DENIES = _any(
    r"no not never nor \w+n_t cannot without nunca sin ne pas jamais sans nicht kein\w* nie non nao не нет 不 没"
)
AGREES = _any("yes yeah yep yup sure correct right exactly ok okay si oui ja sim да 是 对 はい 네", "^")
KEEPS = _any(
    r"remember note_that in_mind recuerda\w* retiens souviens merk\w* ricorda\w* lembr\w* запомни\w* 记住 覚え"
)
FORGETS = _any(
    r"""forget delete remove erase wipe clear drop remember\w* memor\w* wrong no_longer any_?more not_true
    olvid\w* borr\w* elimin\w* oubli\w* supprim\w* effac\w* vergiss vergessen losch\w* dimentic\w* cancell\w*
    esquec\w* apag\w* забу\w* удал\w* 忘 删 消 削除 잊\w* 삭제\w*"""
)
