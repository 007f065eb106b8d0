"""Reading the model-labelled chats in `examples/`. README.md describes their format."""

import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from langgraph_memory.labelling import What, Whose

FOLDER = Path(__file__).parent
FOLDS = 3
_FLAGS = {"asks", "personal", "answers", "changes", "frame", "unframe", "private", "past", "reply"}
_GAPS = {"+": " ", "/": "\n", "//": "\n\n"}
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
    """

    text: str
    whose: Whose | None
    what: frozenset[What]
    flags: set[str] | None = None
    gap: str = ""
    is_borrowed: bool = False
    keep: bool | None = None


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


@dataclass
class Chat:
    """`family` is the same for chats that are variants of one another."""

    messages: list[Message]
    source: str
    weight: float = 1.0
    family: str = ""

    @property
    def fold(self) -> int:
        """Which part of the data it belongs to, when a model is to be tried on chats that it has not seen."""
        return zlib.crc32((self.family or self.messages[0].text).encode()) % FOLDS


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
        mark, whose, what, *flags = head.split()
        if unknown := [flag for flag in flags if flag not in _FLAGS and not flag.startswith("about:")]:
            raise ValueError(f"{path.name} has the unknown flags {unknown} in: {line}")
        if mark in "US":
            messages.append(Message([], reply))
            reply = ""
        labels = Whose[whose.upper()], frozenset([What[what.upper()]]), set(flags)
        messages[-1].sentences.append(Example(text.strip(), *labels, _GAPS.get(mark, "")))
    for message in messages:
        message.intent = _find_intent(message, marks_past=path.stem.endswith("looking-back"))
    return messages


def _find_intent(message: Message, marks_past: bool) -> dict[str, bool]:
    own = [sentence for sentence in message.sentences if sentence.whose == Whose.OWN]
    flags = {flag for sentence in own for flag in sentence.flags or ()}
    if flags & {"past", "reply"}:
        return {"personal": True, "past": "past" in flags, "reply": "reply" in flags}
    if "personal" in flags:
        # Only some files say which personal requests look back.
        return {"personal": True, "past": False, "reply": False} if marks_past else {"personal": True}
    return {"personal": False, "past": False, "reply": False}
