"""Telling the messages that cannot hold a fact, and so are not worth a model call.

A missed fact costs more than a wasted call. So a message is small talk only if all of it is made of the set phrases
below, and it cannot be the answer to what the assistant last said.
"""

import re
from collections.abc import Sequence

from langgraph_memory.facts.turns import CapturedMessage

_LONGEST = 80
_COURTESIES = """hi, hello, hey, hi there, hello there, hey there, good morning, good afternoon, good evening,
    good night, how are you, bye, goodbye, see you, see you later, take care, thanks, thank you, thx, ty, cheers,
    many thanks, thanks a lot, thanks again, thanks so much, thank you so much, thank you very much, lol, haha,
    hola, buenos días, gracias, muchas gracias, adiós, bonjour, salut, merci, merci beaucoup, au revoir, hallo,
    guten morgen, danke, danke schön, vielen dank, tschüss, ciao, grazie, grazie mille, olá, obrigado, obrigada, tchau,
    привет, спасибо, пока, مرحبا, شكرا, नमस्ते, धन्यवाद, 你好, 谢谢, 再见, こんにちは, ありがとう, ありがとうございます,
    안녕하세요, 감사합니다, 👋, 🙏, 🙂, 😊"""
_ACKNOWLEDGEMENTS = """ok, okay, k, alright, all right, got it, i see, understood, great, cool, nice, perfect, awesome,
    sounds good, makes sense, that helps, oh, ah, wow, hmm, vale, perfecto, d'accord, parfait, alles klar, ок, хорошо,
    понятно, 好的, わかりました, 👍, 👌"""
_PAUSES = re.compile(r"[\s.,!?;:…¡¿。，、！？~()\ufe0f-]+")
_QUESTION = re.compile(r"[?？؟]|\b(?:confirm|let me know|tell me)\b|[吗呢か까][。.\s]*$", re.IGNORECASE)


def _made_of(phrases: str) -> re.Pattern[str]:
    # The longest phrase is tried first and never given back, so matching takes one pass.
    each = sorted((phrase.strip() for phrase in phrases.split(",")), key=len, reverse=True)
    return re.compile(f"(?:(?:{'|'.join(map(re.escape, each))}) )*+")


_COURTEOUS, _IDLE = _made_of(_COURTESIES), _made_of(f"{_COURTESIES},{_ACKNOWLEDGEMENTS}")


def is_small_talk(text: str, before: str = "") -> bool:
    """Say whether `text` only greets, thanks or acknowledges. `before` is what the assistant said just before it."""
    if len(text) > _LONGEST:
        return False
    plain = "".join(f"{word} " for word in _PAUSES.split(text.casefold().replace("’", "'")) if word)
    return bool((_COURTEOUS if _QUESTION.search(before) else _IDLE).fullmatch(plain))


def without_small_talk(turns: Sequence[CapturedMessage]) -> list[CapturedMessage]:
    """Leave out the user's small talk, and the context that no turn follows."""
    kept: list[CapturedMessage] = []
    before = ""
    for turn in turns:
        if "role" in turn or not is_small_talk(turn["text"], before):
            kept.append(turn)
        before = turn["text"] if turn.get("role") == "assistant" else ""
    while kept and "role" in kept[-1]:
        kept.pop()
    return kept
