"""Chats that are composed of a frame from `frames.txt` and statements from the examples.

The same statement thus occurs as the user's own and as someone else's, so only the frame can tell them apart.
"""

import random
from collections import defaultdict
from dataclasses import replace

from labeller.examples import FOLDER, Chat, Example, Message, fill_slots, read_lists
from langgraph_memory.labelling import What, Whose

_COPIES = 4
_THINNED = 6
_LONG, _LONGEST = 0.1, 16  # the share of texts that may be long, and their sentences
_AND = {"en": (" and ", ", and ", ", so ", ", "), "es": (" y ", ", "), "de": (" und ", ", "), "fr": (" et ", ", ")}
_AND |= {"pt": (" e ", ", "), "zh": ("，", "，而且"), "ja": ("、",)}
_REQUEST = frozenset([What.REQUEST])
_ANY: frozenset[What] = frozenset()


def compose_chats(examples: list[Chat]) -> list[Chat]:
    statements = defaultdict(list)
    requests = defaultdict(list)
    for chat in examples:
        for message in chat.messages:
            for sentence in message.sentences:
                if sentence.whose == Whose.OWN and max(sentence.what) < What.REQUEST and not sentence.flags:
                    statements[chat.source[:2]].append(sentence.text)
                elif sentence.whose == Whose.OWN and sentence.what == _REQUEST and not sentence.flags:
                    requests[chat.source[:2]].append(sentence.text)
    requests = {language: texts for language, texts in requests.items() if language in _AND}
    frames = defaultdict(list)
    for line in (FOLDER / "frames.txt").read_text().splitlines():
        if not line.startswith("#"):
            head, _, text = line.partition("| ")
            frames[head[:2], head[3:]].append(text)
    chats = []
    fillers = read_lists("fillers.txt")
    for (language, kind), texts in frames.items():
        for text in texts:
            composer = _Composer(random.Random(text), statements[language], frames[language, "unframe"])
            for _ in range(_COPIES):
                messages = composer.compose(kind, fill_slots(text, fillers, composer.chance))
                chats.append(Chat(messages, "composed", 2 / _COPIES, family=text))
    for language, texts in requests.items():  # Most statements that follow a request are the user's own.
        for text in texts:
            composer = _Composer(random.Random(text), statements[language], [])
            messages = composer.compose("plain", text)
            messages[0].sentences[0].is_borrowed = True
            chats.append(Chat(messages, "composed", 0.7, family=text))
    for language in requests:  # Statements in a row, with no request, are the user's own too.
        for text in statements[language][::_THINNED]:
            messages = _Composer(random.Random(text), statements[language], []).compose("telling", text)
            chats.append(Chat(messages, "composed", 0.7, family=text))
    return chats + _join_statements(examples)


def _join_statements(examples: list[Chat]) -> list[Chat]:
    """Join sentences of one kind in pairs. Most examples are short, and length must not decide a label."""
    alike = defaultdict(list)
    for chat in examples:
        for sentence in chat.messages[0].sentences[:1]:
            if sentence.whose == Whose.OWN and not sentence.flags and chat.source[:2] in _AND and chat.weight == 1:
                alike[chat.source[:2], sentence.what, chat.fold].append((sentence.text, chat.family))
    chats = []
    for (language, what, _), texts in alike.items():
        chance = random.Random(texts[0][0])
        for (first, family), (second, _) in zip(texts[::2], chance.sample(texts, len(texts)), strict=False):
            joined = Example(first.rstrip(".。?？!") + chance.choice(_AND[language]) + second, Whose.OWN, what, set())
            chats.append(Chat([Message([joined])], "joined", 0.4, family))
    return chats


class _Composer:
    def __init__(self, chance: random.Random, statements: list[str], endings: list[str]) -> None:
        self.chance = chance
        self._statements = statements
        self._endings = endings

    def compose(self, kind: str, text: str) -> list[Message]:
        frame = Example(text, Whose.OWN, _REQUEST, {"frame"})
        match kind:
            case "role-play":
                opening = self._join([frame, *self._borrow(Whose.INVENTED, 0)])
                played = [self._say(Whose.INVENTED) for _ in range(self.chance.randint(1, 3))]
                return [opening, *played, self._end(self.chance.choice(self._endings)), self._say(Whose.OWN)]
            case "story":
                return [self._join([frame, *self._borrow(Whose.INVENTED)]), self._say(Whose.OWN)]
            case "supposition":
                supposed = Example(text, Whose.INVENTED, _ANY, {"frame"})
                return [self._join([supposed, *self._borrow(Whose.INVENTED, 0)], " "), self._say(Whose.OWN)]
            case "material":
                return [self._join([frame, *self._borrow(Whose.OTHER)]), self._say(Whose.OWN)]
            case "next material":
                return [Message([frame]), self._say(Whose.OTHER)]
            case "above":
                return [self._join([*self._borrow(Whose.OTHER), replace(frame, flags=set())], "\n\n")]
            case "telling":
                return [self._say(Whose.OWN) for _ in range(self.chance.randint(2, 4))]
            case "taking back":
                taken_back = Example(text, Whose.OWN, frozenset([What.CHATTER]), {"changes"}, " ")
                return [self._join([self._borrow(Whose.INVENTED)[0], taken_back], " ")]
            case "unframe":
                return [self._end(text)]
            case "private":
                return [self._keep_private(text), self._join_clauses(self.chance.choice(self._statements), set())]
        plain = Example(text, Whose.OWN, _ANY, set())
        return [self._join([plain, *self._borrow(Whose.OWN)]), self._say(Whose.OWN)]

    def _borrow(self, whose: Whose, least: int = 1) -> list[Example]:
        most = _LONGEST if self.chance.random() < _LONG else 3
        texts = self.chance.sample(self._statements, self.chance.randint(least, most))
        return [Example(text, whose, _ANY, gap=" ", is_borrowed=True) for text in texts]

    def _say(self, whose: Whose) -> Message:
        return self._join(self._borrow(whose)[: self.chance.randint(1, 2)], " ")

    def _end(self, text: str) -> Message:
        ending = Example(text, Whose.OWN, frozenset([What.CHATTER]), {"unframe"})
        return self._join([ending, *self._borrow(Whose.OWN, 0)], " ")

    def _keep_private(self, text: str) -> Message:
        """Return the wish alone, or in one sentence with what it is about."""
        if self.chance.random() < 0.5:
            return Message([Example(text, Whose.OWN, _REQUEST, {"private"})])
        return self._join_clauses(text, {"private"})

    def _join_clauses(self, text: str, flags: set[str]) -> Message:
        clauses = [text.rstrip(".。"), self.chance.choice(self._statements).rstrip(".。")]
        self.chance.shuffle(clauses)
        return Message([Example(self.chance.choice([", ", ": ", " - "]).join(clauses), Whose.OWN, _ANY, flags)])

    def _join(self, sentences: list[Example], gap: str | None = None) -> Message:
        """Make a message, with `gap` or any white space where its speaker changes."""
        gap = gap or self.chance.choice([" ", " ", "\n", "\n\n"])
        sentences[0].gap = ""
        for index in range(1, len(sentences)):
            if not (sentences[index - 1].is_borrowed and sentences[index].is_borrowed):
                sentences[index].gap = gap
        first = sentences[0]
        if sentences[1:] and not first.is_borrowed and first.text[-1].isalnum():
            first.text += self.chance.choice(":.")
        return Message(sentences)
