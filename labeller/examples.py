"""Reading the model-labelled chats in `examples/` and `lives/`. README.md describes their format."""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from langgraph_memory.labelling import What, Whose

FOLDER = Path(__file__).parent
FOLDS = 3
_FLAGS = {"asks", "personal", "answers", "changes", "frame", "unframe", "private", "past", "reply", "general"}
_GAPS = {"/": "\n", "//": "\n\n"}
_OPEN_GAPS = (". ", ". ", ". ", "\n", "\n", ", ", " ")
_UNSPACED_GAPS = ("。", "。", "\n", "，", " ")
_SLOT = re.compile(r"\{\{(\w+)\}\}")
_FILLINGS = 6  # copies of a chat that has slots


@dataclass
class Example:
    """One sentence, and what is known of it.

    Attributes:
        whose: None if the source does not say.
        what: The labels that it may have. A public set often rules out only some.
        flags: None if the source does not say.
        gap: The white space before it.
        keep: Whether it is worth an extractor's call, if the source says so apart from `what`.
        is_borrowed: It was taken from another chat, so its words say nothing of whose it is here.
        has_all_subjects: Its labeller looked for every subject, so it has none but `subjects`.
        name: What `ends` and `needs` call it, within one life.
        ends: The earlier sentences that it makes out of date.
        needs: The sentences that an answer to it must know.
    """

    text: str
    whose: Whose | None
    what: frozenset[What]
    flags: set[str] | None = None
    gap: str = ""
    is_borrowed: bool = False
    keep: bool | None = None
    subjects: Sequence[str] = ()
    has_all_subjects: bool = False
    name: str | None = None
    ends: Sequence[str] = ()
    needs: Sequence[str] = ()


@dataclass
class Message:
    """A user's message. `reply` is what the assistant said before it, and `intent` what is known of it as a request."""

    sentences: list[Example]
    reply: str = ""
    intent: dict[str, bool] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(sentence.gap + sentence.text for sentence in self.sentences)

    def find_bounds(self) -> Iterator[tuple[int, int]]:
        stop = 0
        for sentence in self.sentences:
            start = stop + len(sentence.gap)
            stop = start + len(sentence.text)
            yield start, stop

    def find_sentences(self, start: int, stop: int) -> list[Example]:
        """Return the sentences that overlap these characters or, if those are only a gap, the first sentence."""
        bounds = zip(self.sentences, self.find_bounds(), strict=True)
        return [sentence for sentence, (first, last) in bounds if first < stop and start < last] or self.sentences[:1]


@dataclass
class Chat:
    """`family` is the same for chats that are variants of one another."""

    messages: list[Message]
    source: str
    weight: float = 1.0
    family: str = ""
    date: str = ""

    @property
    def fold(self) -> int:
        """Which part of the data it belongs to, when a model is to be tried on chats that it has not seen."""
        return zlib.crc32((self.family or self.messages[0].text).encode()) % FOLDS


@dataclass
class Life:
    """Months of one person's chats, and the questions that they ask afterwards, each as a chat."""

    chats: list[Chat] = field(default_factory=list)
    questions: list[Chat] = field(default_factory=list)

    @property
    def sentences(self) -> list[Example]:
        return [sentence for chat in self.chats for message in chat.messages for sentence in message.sentences]


def fill_slots(text: str, fillers: dict[str, list[str]], chance: random.Random) -> str:
    return _SLOT.sub(lambda slot: chance.choice(fillers[slot[1]]), text)


def read_lists(name: str) -> dict[str, list[str]]:
    """Read a file in which `[name]` starts a list, and commas and line ends separate its entries."""
    lists: dict[str, list[str]] = {}
    for line in (FOLDER / name).read_text().splitlines():
        if line.startswith("["):
            entries = lists.setdefault(line.strip("[]"), [])
        elif line and not line.startswith("#"):
            entries += [entry.strip() for entry in line.split(",") if entry.strip()]
    return lists


def read_examples(*, held_out: bool = False) -> list[Chat]:
    fillers = read_lists("fillers.txt")
    chats = []
    for path in sorted((FOLDER / "examples").glob("*.txt")):
        if path.stem.endswith("-heldout") != held_out:
            continue
        for lines in _split_chats(path):
            text = "\n".join(lines)
            chance = random.Random(text)
            copies = _FILLINGS if _SLOT.search(text) else 1
            for _ in range(copies):
                filled = fill_slots(text, fillers, chance)
                chats.append(Chat(_parse_messages(filled.split("\n"), path), path.stem, copies**-0.5, text))
    return chats


def read_lives(*, held_out: bool = False) -> list[Life]:
    paths = [path for path in sorted((FOLDER / "lives").glob("*.txt")) if path.stem.endswith("-heldout") == held_out]
    return [life for path in paths for life in read_life_file(path)]


def read_life_file(path: Path) -> Iterator[Life]:
    for text in re.split(r"(?m)^L *$", path.read_text())[1:]:
        life = Life()
        for chat in re.split(r"(?m)^D ", text)[1:]:
            date, *lines = [line for line in chat.splitlines() if line.strip() and not line.startswith("#")]
            told = [line for line in lines if not line.startswith("Q")]
            asked = [f"U own request {line[1:]}" for line in lines if line.startswith("Q")]
            if told:
                life.chats.append(Chat(_parse_messages(told, path), path.stem, family=text, date=date.strip()))
            life.questions += [Chat(_parse_messages([line], path), path.stem, family=text) for line in asked]
        for chat in life.questions:
            (question,) = chat.messages[0].sentences
            is_personal = "general" not in question.flags
            chat.messages[0].intent = {"personal": is_personal, "past": "past" in question.flags, "reply": False}
        yield life


def _split_chats(path: Path) -> Iterator[list[str]]:
    lines: list[str] = []
    for line in [*path.read_text().splitlines(), ""]:
        if lines and (not line.strip() or line.startswith("S ")):
            yield lines
            lines = []
        if line.startswith("S "):
            yield [line]
        elif line.strip() and not line.startswith("#"):
            lines.append(line)


def _parse_messages(lines: list[str], path: Path) -> list[Message]:
    messages: list[Message] = []
    reply = ""
    for line in lines:
        if line.startswith("A "):
            reply = line[2:]
            continue
        head, _, text = line.partition("|")
        mark, *labels = head.split()
        if mark in "US":
            messages.append(Message([], reply))
            reply = ""
        gap = _choose_gap(messages[-1].sentences[-1].text) if mark == "+" else _GAPS.get(mark, "")
        messages[-1].sentences.append(_parse_sentence(labels, text.strip(), gap, path))
    for message in messages:
        message.intent = _find_intent(message, marks_past=path.stem.endswith("looking-back"))
    return messages


def _choose_gap(before: str) -> str:
    """After a sentence that was written with no full stop, go on in one of the ways that people do."""
    if not before[-1].isalnum():
        return " "
    gaps = _UNSPACED_GAPS if before[-1] >= "\u3000" else _OPEN_GAPS
    return gaps[zlib.crc32(before.encode()) % len(gaps)]


def _parse_sentence(labels: list[str], text: str, gap: str, path: Path) -> Example:
    whose, what, *others = labels
    flags = {label for label in others if ":" not in label}
    if flags - _FLAGS:
        raise ValueError(f"{path.name} has the unknown flags {flags - _FLAGS} before: {text}")
    values = defaultdict(list)
    for label in others:
        key, _, listed = label.partition(":")
        values[key] += listed.split(",")
    sentence = Example(text, Whose[whose.upper()], frozenset([What[what.upper()]]), flags, gap)
    sentence.subjects = values["about"]
    sentence.has_all_subjects = path.parent.name != "examples"
    sentence.name = next(iter(values["id"]), None)
    sentence.ends = values["ends"]
    sentence.needs = values["needs"]
    return sentence


def _find_intent(message: Message, marks_past: bool) -> dict[str, bool]:
    own = [sentence for sentence in message.sentences if sentence.whose == Whose.OWN]
    flags = {flag for sentence in own for flag in sentence.flags or ()}
    if flags & {"past", "reply"}:
        return {"personal": True, "past": "past" in flags, "reply": "reply" in flags}
    if "personal" in flags:
        # Only some files say which personal requests look back.
        return {"personal": True, "past": False, "reply": False} if marks_past else {"personal": True}
    return {"personal": False, "past": False, "reply": False}
