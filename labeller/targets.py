"""What each head should say of each text. A head that is missing from a row's targets is not fitted on that row."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from labeller.examples import Chat, Example, read_lists
from langgraph_memory.labelling import What, Whose, find_question
from langgraph_memory.labelling.model import FRAME_HEADS, SUBJECT_HEADS, WHAT_HEADS, WHOSE_HEADS

_SHORT = 100  # characters
_SUBJECT_WORDS = {
    f"about:{name}": re.compile("|".join(rf"\b{word}\b" if word[0] < "\u3000" else word for word in words), re.I)
    for name, words in read_lists("subjects.txt").items()
}


class Row(NamedTuple):
    text: str
    targets: dict[str, bool]
    weight: float
    fold: int


def find_rows(chats: list[Chat]) -> Iterator[Row]:
    for chat in chats:
        for place, message in enumerate(chat.messages):
            if message.intent:
                yield Row(message.text, message.intent, chat.weight, chat.fold)
            question = find_question(message.reply)
            for index, sentence in enumerate(message.sentences):
                if sentence.is_borrowed:
                    continue
                targets = _find_form_targets(sentence) | _find_frame_targets(chat, place, index)
                if question and "answers" in (sentence.flags or ()):
                    asked = f"{question} {sentence.text}"
                    yield Row(asked, _find_meaning_targets(sentence, asked), chat.weight, chat.fold)
                else:
                    targets |= _find_meaning_targets(sentence, sentence.text, message.intent.get("personal", False))
                if question and sentence.flags is None and index == 0 and len(sentence.text) < _SHORT:
                    # It may be taken for an answer, and must then get the same label.
                    asked = f"{question} {sentence.text}"
                    yield Row(asked, _find_meaning_targets(sentence, asked), chat.weight, chat.fold)
                if sentence.flags is not None and question and index < 2:
                    targets["answers"] = "answers" in sentence.flags
                elif sentence.what and sentence.what <= {What.REQUEST, What.CHATTER} and len(sentence.text) > 20:
                    targets["answers"] = False
                yield Row(sentence.text, targets, chat.weight, chat.fold)


def find_context_targets(chat: Chat, place: int, sentence: Example) -> dict[str, bool]:
    """Return what the second stage should say of a sentence of the chat's message at this place."""
    targets = _find_form_targets(sentence) | _find_meaning_targets(sentence, sentence.text)
    if not sentence.has_all_subjects:
        targets = {head: target for head, target in targets.items() if head not in SUBJECT_HEADS}
    following = [later for message in chat.messages[place + 1 :][:1] for later in message.sentences]
    # A message that ends a frame in so many words shows that the frame was still open, and needs no warning.
    if following and "unframe" not in (following[0].flags or ()):
        for head, whose in (("next_invention", Whose.INVENTED), ("next_material", Whose.OTHER)):
            leads_to_it = any(s.whose == whose or "frame" in (s.flags or ()) for s in chat.messages[place].sentences)
            targets[head] = leads_to_it and following[0].whose == whose and "frame" not in (following[0].flags or ())
    return targets


def find_name_rows(chats: list[Chat]) -> Iterator[Row]:
    """Names, against headings and against the words that the examples often have in lower case."""
    lists = read_lists("fillers.txt")
    names = {name.casefold() for name in lists["name"]}
    texts = (message.text for chat in chats for message in chat.messages)
    counts = Counter(word for text in texts for word in re.findall(r"\b[a-zà-ÿ]{2,}\b", text))
    common = {word for word, count in counts.items() if count >= 6} - names
    yield from (Row(name, {"name": True}, 10, 0) for name in sorted(names))
    yield from (Row(word, {"name": False}, 10, 0) for word in lists["heading"])
    yield from (Row(word, {"name": False}, 0.5, 0) for word in sorted(common))


def _find_form_targets(sentence: Example) -> dict[str, bool]:
    targets = {}
    if sentence.whose is not None:
        targets |= {head: whose == sentence.whose for whose, head in enumerate(WHOSE_HEADS)}
    if sentence.flags is not None:
        targets["changes"] = "changes" in sentence.flags
    targets["private"] = "private" in (sentence.flags or ())
    return targets


def _find_meaning_targets(sentence: Example, text: str, is_personal: bool = False) -> dict[str, bool]:
    if len(sentence.what) != 1:
        return {}
    targets = {head: what in sentence.what for what, head in enumerate(WHAT_HEADS)}
    if sentence.keep is not None:
        targets["keep"] = sentence.keep
    elif What.STATE not in sentence.what:
        targets["keep"] = max(sentence.what) < What.STATE or "changes" in (sentence.flags or ())
    named = {f"about:{subject}" for subject in sentence.subjects}
    if sentence.has_all_subjects:
        return targets | {head: head in named for head in SUBJECT_HEADS}
    hinted = {head for head, words in _SUBJECT_WORDS.items() if words.search(text)}
    if What.INSTRUCTION not in sentence.what:
        hinted -= {"about:language", "about:style"}
    is_idle = bool(sentence.what & {What.REQUEST, What.CHATTER})
    if not named and not is_idle:
        named = hinted
    # Nobody has looked for the subjects of these, so one that no word shows may still be there.
    is_unread = is_personal if is_idle else sentence.flags is None and max(sentence.what) <= What.TASTE
    absent = set() if is_unread and not named else _SUBJECT_WORDS.keys() - hinted
    return targets | dict.fromkeys(absent, False) | dict.fromkeys(named, True)


def _find_frame_targets(chat: Chat, place: int, index: int) -> dict[str, bool]:
    """The examples only mark a frame. What kind it is, and how far it reaches, follows from the labels after it."""
    sentences = chat.messages[place].sentences
    sentence = sentences[index]
    if sentence.whose is None:
        return {"next_material": False, "next_invention": False, "unframe": False}
    flags = sentence.flags or set()
    targets = dict.fromkeys(FRAME_HEADS, False) | {"unframe": "unframe" in flags}
    is_request = sentence.whose == Whose.OWN and sentence.what == {What.REQUEST}
    targets["above"] = is_request and place == 0 and sentences[0].whose == Whose.OTHER
    if "frame" not in flags:
        return targets
    following = [later.whose for later in sentences[index:] if later.whose]
    next_whose = [later.whose for message in chat.messages[place + 1 :][:1] for later in message.sentences]
    kinds = following or [whose for whose in next_whose if whose]
    if not kinds:
        return {"above": targets["above"], "unframe": False}
    kind = "invention" if kinds[0] == Whose.INVENTED else "material"
    targets[kind] = True
    if next_whose:
        targets[f"next_{kind}"] = kinds[0] in next_whose and "frame" not in (_flags_of_next(chat, place))
    elif kind == "invention":
        del targets["next_invention"]
    return targets


def _flags_of_next(chat: Chat, place: int) -> set[str]:
    return {flag for sentence in chat.messages[place + 1].sentences for flag in sentence.flags or ()}
