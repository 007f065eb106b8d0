"""What a message's layout says about whose words it contains: code, tags, quotation and mail headers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from langgraph_memory.labelling.splitting import split_sentences
from langgraph_memory.labelling.values import Whose

_MOST_PIECES = 256  # in one message. Beyond that, neighbouring sentences are labelled together.
_FENCE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]{1,40})(?: [^<>]{0,500})?>")
_USERS_TAG = re.compile(r"(?:(?:user|human)[_-]?)?(?:message|query|input|request|question|prompt)|user|human", re.I)
_EMPHASIS_TAG = re.compile(r"em|strong|span|mark|div", re.I)
_QUOTED_LINE = re.compile(r"^[ \t]*>[^\n]*", re.MULTILINE)
_MAIL_HEADERS = re.compile(
    r"(?:^(?:from|to|cc|sent|date|subject|von|an|betreff|gesendet|de|para|asunto|assunto|à|objet|发件人|收件人|主题"
    r"|差出人|宛先|件名) ?[:：][^\n]*\n){2,}|^-{2,} ?(?:forwarded|original) message[^\n]*\n|^On [^\n]{8,120} wrote:\n",
    re.IGNORECASE | re.MULTILINE,
)
_SALUTATION = re.compile(
    r"^(?:hi|hello|hey|dear|hallo|liebe[rs]?|sehr geehrter?|hola|estimad[oa]|bonjour|ch[eè]re?|olá|prezad[oa])"
    r" [^\n,]{1,30}[,!:]\n",
    re.IGNORECASE | re.MULTILINE,
)
_POSTSCRIPT = re.compile(r"\s*p\.? ?s\b", re.IGNORECASE)
_LONGEST_SIGNATURE = 4  # words
_QUOTATION = re.compile(r'["“«„「][^"“”«»「」]{8,400}["”“»」]')
_FIRST_PERSON = re.compile(
    r"\b(?:i|im|ive|me|my|mine|we|our|us|ich|mein\w*|mir|mich|wir|unser\w*|je|j|mon|ma|mes|moi|nous|yo|mis?|soy|tengo"
    r"|estoy|eu|meus?|minhas?|sou|tenho|estou)\b|[我私僕俺]",
    re.IGNORECASE,
)
_QUESTION_END = re.compile(r"[?？؟][\W_]*$|(?:[吗呢]|すか)[\W_]*$")


class Piece(NamedTuple):
    """Characters [start, stop) of a message. `whose` is None if the layout does not settle it."""

    start: int
    stop: int
    whose: Whose | None = None


def find_pieces(text: str) -> list[Piece]:
    """Divide a message into sentences, none of which crosses the edge of a block of code, a tag or a quotation."""
    pieces: list[Piece] = []
    position = 0
    for block in sorted([*_find_code(text), *_find_tagged(text), *_find_quoted(text), *_find_mail(text)]):
        if block.stop > position:
            start = max(block.start, position)
            pieces += _split_block(text, Piece(position, start))
            pieces += _split_block(text, block._replace(start=start))
            position = block.stop
    pieces += _split_block(text, Piece(position, len(text)))
    return _join_excess(pieces)


def has_first_person(sentence: str) -> bool:
    return bool(_FIRST_PERSON.search(sentence))


def ends_in_question(sentence: str) -> bool:
    return bool(_QUESTION_END.search(sentence))


def quotes_a_speaker(sentence: str) -> bool:
    """Say whether it has a quotation with an "I" of its own."""
    return any(has_first_person(quotation) for quotation in _QUOTATION.findall(sentence))


def _split_block(text: str, block: Piece) -> list[Piece]:
    bounds = split_sentences(text[block.start : block.stop])
    return [Piece(block.start + start, block.start + stop, block.whose) for start, stop in bounds]


def _join_excess(pieces: list[Piece]) -> list[Piece]:
    """Join neighbours, so that a message of any length has at most `_MOST_PIECES`."""
    size = -(-len(pieces) // _MOST_PIECES)
    if size <= 1:
        return pieces
    joined = []
    for first in range(0, len(pieces), size):
        group = pieces[first : first + size]
        whose = next((piece.whose for piece in group if piece.whose), None)
        joined.append(Piece(group[0].start, group[-1].stop, whose))
    return joined


def _find_code(text: str) -> Iterator[Piece]:
    for match in _FENCE.finditer(text):
        yield Piece(*match.span(), Whose.PROGRAM)


def _find_quoted(text: str) -> Iterator[Piece]:
    for match in _QUOTED_LINE.finditer(text):
        yield Piece(*match.span(), Whose.OTHER)


def _find_tagged(text: str) -> Iterator[Piece]:
    """Find elements such as `<context>…</context>`. Of one that wraps the user's own words, only the tags count."""
    opened: dict[str, re.Match[str]] = {}
    users_words: list[int] = []
    for tag in _TAG.finditer(text):
        is_closing, name = tag.groups()
        if _EMPHASIS_TAG.fullmatch(name):
            continue
        if not is_closing:
            opened.setdefault(name, tag)
        elif opening := opened.pop(name, None):
            if _USERS_TAG.fullmatch(name):
                users_words.append(opening.start())
            if users_words and users_words[-1] >= opening.start():
                yield Piece(*opening.span(), Whose.PROGRAM)
                yield Piece(*tag.span(), Whose.PROGRAM)
            else:
                yield Piece(opening.start(), tag.end(), Whose.PROGRAM)


def _find_mail(text: str) -> Iterator[Piece]:
    """Find a pasted mail. Its last paragraph is left to the model, because the user often adds a remark there."""
    if headers := _MAIL_HEADERS.search(text):
        body = len(text) - len(text[headers.end() :].lstrip())
        last_paragraph = text.rstrip().rfind("\n\n", body)
        yield Piece(headers.start(), last_paragraph if last_paragraph > 0 else len(text), Whose.OTHER)
    elif salutation := _SALUTATION.search(text):
        # A user may write to the assistant as in a letter. So this one must be signed, and then remarked on.
        last_paragraph = text.rstrip().rfind("\n\n", salutation.end())
        last_line = text[salutation.end() : max(last_paragraph, 0)].rpartition("\n")[2]
        if _is_signature(last_line) and not _POSTSCRIPT.match(text, last_paragraph):
            yield Piece(salutation.start(), last_paragraph, Whose.OTHER)


def _is_signature(line: str) -> bool:
    words = line.split()
    return 0 < len(words) <= _LONGEST_SIGNATURE and words[-1].istitle() and words[-1].isalpha()
