"""Dividing a text into spans, and telling what each does. Nothing here does I/O or needs a model."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from langgraph_memory.facts.sentences import cues
from langgraph_memory.memo import Memo
from langgraph_memory.search.keywords import STOP_WORDS

LASTING = 40  # the weight from which a statement counts as lasting
VITAL = 80  # the weight of standing instructions, and of statements on health and safety
LONGEST = 400  # characters in a span
_PASTED = 1_000  # in a turn longer than this, a sentence that is not about the user is taken for pasted material
_BREAK = re.compile(r"(?<=[.!?…؟।])[\"')”’]*\s+|(?<=[。！？])|(?<!\s)\s*\n\s*")
_UNFINISHED = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Nr|vs|approx|e\.g|i\.e|[A-Z])|^\W*\d+)\.$")
_FENCED = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_MACHINE_LINE = re.compile(  # of a log, a shell or a configuration file
    r"^(?![A-Z][a-z]+ [a-z][^\n:]*\.$)"  # a sentence
    r"(?:(?: {2,}|\t)(?![A-Z][a-z]+[ :])[A-Za-z_\"']|\$ |[a-z_]+:\n[ \t]+[a-z_]|https?://\S+$"
    r"|[^\n]*(?:\b(?:ERR|ERROR|WARN|WARNING|FAILED|FATAL|DEBUG)\b|\b\d+ (?:failed|passed)\b)"
    r"|[a-z][^\n.]* --[a-z]\S*(?: \S+)?$)[^\n]*",
    re.MULTILINE,
)
_LABEL = re.compile(r"\s*([^\W\d]+): +(?=\S)")
_NAME = re.compile(r"[a-z] (?!I\b|OK\b)[A-Z]")
_COMMA = re.compile(r"[,，、]\s*(?=[^,，、]*$)")
_CODE = re.compile(r"[{}]|[;(\[]$|==|=>|\w = |\w\(\w*\)|^(?:def|class|import|File|Traceback|\w+Error:|#|//|<)")


class Kind(IntEnum):
    """What a span does. The numbers are stored."""

    SMALL_TALK = 0
    ASKS = 1  # a bare question, a one-off command, or a remark on the conversation
    TELLS = 2  # worth finding, but no part of a profile: pasted material, or a request that gives something away
    STATES = 3


class Span(NamedTuple):
    """Characters [start, stop) of a text. `weight` says how lasting it is, from 0 to 100."""

    start: int
    stop: int
    kind: Kind
    weight: int = 0
    changes: bool = False  # it says that something is no longer as it was
    subjects: int = 0  # a bit for each of `cues.SUBJECTS` that it speaks of


_divided = Memo[tuple[Span, ...]](4_096)


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Give the bounds of each sentence or line. One that is too long for a span is cut between words."""
    start = 0
    for gap in [*_BREAK.finditer(text), None]:
        stop = gap.start() + len(gap[0].rstrip()) if gap else len(text.rstrip())
        if gap and "\n" not in gap[0] and _UNFINISHED.search(text[max(start, stop - 12) : stop]):
            continue
        while stop - start > LONGEST:
            space = text.rfind(" ", start + LONGEST // 2, start + LONGEST)
            yield start, (cut := space if space > 0 else start + LONGEST)
            start = cut + (space > 0)
        if text[start:stop].strip():
            yield start, stop
        start = gap.end() if gap else stop


def is_small_talk(text: str) -> bool:
    text = cues.GREETS_BY_NAME.sub("", text)
    said = cues.plain(text)
    found = [word for word in said.split() if word[0].isalnum() and word not in STOP_WORDS]
    if all(word in cues.PLEASANTRIES for word in found):
        # "Who am I?" and "And for her?" are real questions, though they have only common words.
        refers = cues.SELF.search(said) or (not found and (cues.LEANS_BACK.search(said) or cues.CONTINUES.match(said)))
        return not (refers and cues.QUESTION_MARK.search(text))
    thanks = cues.THANKS.match(said)
    return bool(thanks and len(found) < 6 and "," not in text and not cues.SELF.search(said, thanks.end()))


def divide(text: str) -> list[Span]:
    """Give at least one span. Each statement is its own, and other sentences of one kind are joined."""
    # This is slow, and a text is divided for its rows, for its vectors, and each time that recall might quote it.
    return list(_divided.get(key := hash(text)) or _divided.keep(key, tuple(_divide(text))))


def _divide(text: str) -> list[Span]:
    quoted = bytearray(len(text))  # 1 for each character that is not the user's own speech
    lines = (line.span() for line in _MACHINE_LINE.finditer(text) if not _is_own(line[0]))
    for start, stop in (*(match.span() for match in _FENCED.finditer(text)), *_material(text), *lines):
        quoted[start:stop] = b"\1" * (stop - start)
    spans: list[Span] = []
    for start, stop in _clauses(text):
        sentence = text[start:stop]
        if quoted[start] or _CODE.search(sentence):
            span = Span(start, stop, Kind.TELLS)
        else:
            span = Span(start, stop, *_judge(sentence, len(text) > _PASTED))
        if span.kind in (Kind.ASKS, Kind.TELLS) and (colon := _hands_over(sentence)):
            quoted[start + colon :] = b"\1" * (len(text) - start - colon)
        spans.append(span._replace(subjects=_subjects(cues.plain(sentence))) if span.kind == Kind.STATES else span)
    return _joined(spans) or [Span(0, len(text), Kind.SMALL_TALK)]


def divide_fact(text: str, *, inferred: bool) -> list[Span]:
    """Divide a fact that an application or an extractor wrote. It is a statement by nature, unless it is a document."""
    if len(text) > _PASTED:
        return _joined(Span(start, stop, Kind.TELLS) for start, stop in sentences(text)) or [Span(0, 0, Kind.TELLS)]
    said = cues.plain(text)
    weight = VITAL + 5 if cues.SAFETY.search(said) or cues.STANDING.search(said) else _weigh(said) + 20
    least = 0 if inferred and cues.PASSING.search(said) else LASTING + 5
    weight = min(max(weight, least), VITAL + 10)
    return [Span(0, len(text), Kind.STATES, weight, bool(cues.CHANGE.search(said)), _subjects(said))]


def _is_own(lines: str) -> bool:
    """Say whether what looks like a machine's output is about the user, or ends in an instruction."""
    said, last = cues.plain(lines), lines.rpartition("\n")[2]
    rule = cues.OPENER.sub("", cues.plain(last))
    orders = bool(cues.COMMAND.match(rule) or (cues.FORBIDS.match(rule) and cues.MANNER.search(rule)))
    is_rule = not set(last) & set(":=") and _instructs(rule, False, orders)
    return is_rule or bool(cues.SELF.search(said) or cues.SAFETY.search(said) or cues.STANDING.search(said))


def _unlabelled(sentence: str) -> str:
    """Drop a label such as "Correction:", which would read as a verb. A command such as "Translate:" stays."""
    if not (label := _LABEL.match(sentence)):
        return sentence
    said = cues.plain(label[1])
    is_verb = cues.COMMAND.match(said) or cues.SETS_A_RULE.match(f"{said} ") or cues.STANDING.match(said)
    return sentence if is_verb and said not in ("update", "edit") else sentence[label.end() :]


def _subjects(said: str) -> int:
    return sum(1 << bit for bit, cue in enumerate(cues.SUBJECTS) if cue.search(said))


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].kind == span.kind != Kind.STATES and span.stop - joined[-1].start <= LONGEST:
            joined[-1] = joined[-1]._replace(stop=span.stop)
        else:
            joined.append(span)
    return joined


def _weigh(said: str) -> int:
    """Say how lasting a statement is, by its form alone."""
    own, passing = bool(cues.SELF.search(said)), bool(cues.PASSING.search(said))
    if cues.SAFETY.search(said):
        return 55 if passing or (cues.ENGLISH.search(said) and not own) else 90
    if not cues.ENGLISH.search(said):  # without its grammar, a statement gets the benefit of the doubt
        return VITAL if cues.STANDING.search(said) else 70 if cues.IDENTITY.search(said) else 45 - 20 * passing
    weight = 15 + 10 * own + 15 * bool(cues.STATE.search(said)) - 20 * passing
    signs = (cues.IDENTITY, 35), (cues.ATTITUDE, 20 if own else 10), (cues.HABIT, 15), (cues.MANNER, 5)
    return max(0, min(weight + sum(points for cue, points in signs if cue.search(said)), VITAL - 5))


def _clauses(text: str) -> Iterator[tuple[int, int]]:
    """Give the sentences, but part a statement from a request beside it: "I'm vegan, is that a problem?"."""
    for start, stop in sentences(text):
        asks = text[stop - 1] in "?？"
        if asks and (comma := _COMMA.search(text, start, stop)) and _is_vital(text[start : comma.start()]):
            yield start, comma.start()
            start = comma.end()
        joint = (cues.TRAILING_QUESTION if asks else cues.TRAILING_REASON).search(text, start, stop)
        joint = None if joint and ":" in text[start : joint.start()] else joint
        head = cues.OPENER.sub("", cues.plain(text[start : joint.start()])) if joint else ""
        if joint and head.count(" ") and (cues.SELF.match(head) if asks else _is_one_off(head)):
            yield start, joint.start()
            start = joint.end()
        yield start, stop


def _is_vital(clause: str) -> bool:
    """Say whether the clause before a question tells of health, in whatever language."""
    said = cues.plain(clause)
    is_english = cues.ENGLISH.search(said) and cues.SELF.search(said)  # those are parted by their grammar
    return bool(cues.SAFETY.search(said) and not (is_english or cues.QUESTION.match(said) or ":" in clause))


def _material(text: str) -> Iterator[tuple[int, int]]:
    """Find the text that a request such as "Proofread this email" or "Sum up the above" works on."""
    bounds = list(sentences(text))
    for at, (start, stop) in enumerate(bounds if bounds[1:] else ()):
        if 3 <= at < len(bounds) - 2:  # a request stands at the start or the end
            continue
        said = cues.OPENER.sub("", cues.plain(text[start:stop]))
        if not cues.WORKS_ON_TEXT.match(said) or cues.STANDING.search(said):
            continue
        if at + 1 < len(bounds) and ("\n" in text[stop : bounds[at + 1][0]] or len(text) > _PASTED):
            yield stop, len(text)
        elif at and "\n" in text[bounds[at - 1][1] : start] and cues.POINTS.search(said):
            yield 0, start


def _is_one_off(said: str) -> bool:
    return bool(cues.COMMAND.match(said) or _is_imperative(said)) and not _instructs(said, False, True)


def _hands_over(sentence: str) -> int:
    """Find the colon after which a command's material begins, as in "Translate this: I am a doctor". 0 if none."""
    rest = _unlabelled(sentence)
    head, colon, _ = rest.partition(":")
    said, place = cues.OPENER.sub("", cues.plain(head)), len(sentence) - len(rest) + len(head)
    is_request = cues.COMMAND.match(said) or cues.QUESTION.match(said)
    return place if colon and is_request and not head[-1:].isdigit() and not cues.KEEPS.search(said) else 0


def _judge(sentence: str, in_long_turn: bool) -> tuple[Kind, int, bool]:
    if is_small_talk(sentence):
        return Kind.SMALL_TALK, 0, False
    sentence = cues.GREETS_BY_NAME.sub("", sentence)
    whole = cues.plain(sentence)
    said, changes = cues.OPENER.sub("", cues.plain(_unlabelled(sentence))), bool(cues.CHANGE.search(whole))
    is_of_the_chat = cues.OF_THE_CHAT.issuperset(set(whole.split()) - STOP_WORDS)
    if is_of_the_chat and not (changes or _NAME.search(sentence) or cues.BRIEF_RULE.match(said)):
        return Kind.ASKS, 0, False
    english = bool(cues.ENGLISH.search(whole)) or said.count(" ") < 3
    asks = bool(cues.QUESTION_MARK.search(sentence) or (english and cues.QUESTION.match(said) and sentence[-1] != "."))
    orders = bool(cues.COMMAND.match(said) or (english and _is_imperative(said)))
    # "Don't use tabs, we have a linter" is a rule by its first clause.
    rule = cues.OPENER.sub("", cues.plain(sentence.partition(", ")[0])) if cues.BANS.match(said) else ""
    if (_instructs(said, asks, orders) or (rule and _instructs(rule, asks, orders))) and not _hands_over(sentence):
        is_particular = cues.FORBIDS_ONE.match(said) and not (cues.STANDING.search(said) or cues.MANNER.search(said))
        return Kind.STATES, LASTING - 5 if is_particular else VITAL + 5, changes
    if cues.ASKS_FOR_CHANGE.match(said) and _subjects(said):
        return Kind.STATES, VITAL - 5, True
    if cues.DECIDES.match(said) and not asks:
        return Kind.STATES, LASTING + 10, changes
    if cues.SUPPOSES.match(said) and (asks or orders or not cues.SAFETY.search(said)):
        return Kind.TELLS, 0, False
    weight, discloses = _weigh(whole), bool(cues.DISCLOSES.search(said))
    wish = cues.WISH.search(said)
    # In "I have five children, so I need a van", the wish only follows from a statement.
    wishes = wish and not (wish.start() > 20 and cues.STATE.match(said) and weight >= LASTING)
    if asks or orders or wishes:
        if (
            discloses
            and weight >= (70 if asks or orders or cues.PASSING.search(said) else 55)
            and not _hands_over(sentence)
        ):
            return Kind.STATES, weight, changes
        has_figure = wishes and not asks and any(map(str.isdigit, said))  # as in "I'd like boots in size 42"
        is_detailed = has_figure or said.count(" ") >= (10 if cues.SELF.search(said) else 20)
        return (Kind.TELLS if is_detailed or (discloses and (asks or orders)) else Kind.ASKS), 0, changes
    is_fragment = said.count(" ") < 3 and weight <= 45 and sentence[-1].isalnum() and cues.FILLER.search(said)
    is_aside = in_long_turn or is_fragment or cues.POINTS_BACK.match(said) or cues.YOU.search(said)
    if is_aside and not (cues.SELF.search(said) or changes or cues.STANDING.search(said) or "remember" in whole):
        return Kind.TELLS, 0, changes
    return Kind.STATES, max(weight, 70 if "remember" in whole.removesuffix(said) else 0), changes


def _is_imperative(said: str) -> bool:
    first = said.partition(" ")[0]
    return first not in STOP_WORDS and bool(cues.VERB_AND_OBJECT.match(said)) and not cues.STATE.search(said)


def _instructs(said: str, asks: bool, orders: bool) -> bool:
    """Say whether a sentence tells the assistant how to behave from now on."""
    standing, manner = cues.STANDING.search(said), cues.MANNER.search(said)
    to_you = said.startswith(("can you", "could you", "would you", "you ")) or " you to " in said
    if asks:
        is_always = standing and not standing[0].startswith(("when ", "if "))
        return bool(to_you and (is_always or (cues.ALL_ANSWERS.search(said) and not cues.POINTS.search(said))))
    if standing and (orders or to_you or standing.start() == 0):
        is_story = standing[0] in ("when i", "when we", "whenever", "every time") and said.count(" i ") > 1
        return not is_story and (standing[0] not in ("when i", "when we") or bool(cues.ADDRESSES.search(said)))
    forbids = bool(cues.FORBIDS.match(said)) and said.count(" ") > 1
    is_general = not cues.POINTS.search(said) and not cues.ONE_OFF.search(said) and said.count(" ") < 16
    return is_general and bool(
        ((orders or to_you or forbids) and manner) or (forbids and orders) or cues.SETS_A_RULE.match(said)
    )
