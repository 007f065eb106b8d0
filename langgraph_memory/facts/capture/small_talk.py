"""Telling the messages that no extractor could want, whatever an application asks it to look for.

So a message is small talk only if all of it is made of the set phrases
below, and it cannot be the answer to what the assistant last said.
"""

import re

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
