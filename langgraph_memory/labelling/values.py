"""The labels. Their numbers are stored, so a change to them needs a new labeller version."""

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple


class Whose(IntEnum):
    """Whose words a sentence is."""

    OWN = 0
    OTHER = 1  # pasted, quoted, or a text to work on
    INVENTED = 2  # role-play, a story, a joke or a supposition
    PROGRAM = 3  # code, logs, and what software put round the message


class What(IntEnum):
    """What a sentence tells. Those up to `TASTE` are lasting, and are in the profile's order."""

    INSTRUCTION = 0  # for later conversations too
    HEALTH = 1
    IDENTITY = 2
    TASTE = 3
    EVENT = 4  # a plan, something that happened, or a detail worth finding later
    STATE = 5  # a passing state
    REQUEST = 6  # a question, a command, or a rule for one task
    CHATTER = 7


class Subject(IntFlag):
    """Parts of life whose change is often told in quite other words: "I work at Acme", and then "I was laid off"."""

    NONE = 0
    HOME = auto()
    WORK = auto()
    PARTNER = auto()
    DIET = auto()
    PET = auto()
    VEHICLE = auto()
    NAME = auto()
    STUDY = auto()
    MEDICINE = auto()
    PREGNANCY = auto()
    DEVICE = auto()
    LANGUAGE = auto()  # of the assistant's replies
    STYLE = auto()  # their length and form
    DRINK = auto()
    EXERCISE = auto()
    TRIP = auto()
    FAMILY = auto()
    CONDITION = auto()  # an illness, an injury or an allergy
    TOOLS = auto()  # software
    HOBBY = auto()
    MONEY = auto()


class Flag(IntFlag):
    NONE = 0
    ANSWERS = 1  # it cannot be understood without the assistant's question
    CHANGES = 2  # it ends or corrects something
    FRAME = 4  # it says that other sentences are material or invention
    PRIVATE = 8  # it asks not to be remembered
    LEANS = 16  # a statement with no "I", whose subject may be named only in the sentence before it
    NUMBER = 32  # it has a number, which a later sentence may correct
    DOUBTED = 64  # it is taken for the user's own, but may well be a joke or someone else's


class Frame(IntEnum):
    """What earlier messages suggest that the next one is: text to work on or invention, and how surely."""

    NONE = 0
    MATERIAL = 1
    INVENTION = 2
    LIKELY_INVENTION = 3
    LIKELY_MATERIAL = 4
    DOUBTFUL_INVENTION = 5
    DOUBTFUL_MATERIAL = 6


class Privacy(IntEnum):
    """Which messages the user has asked to keep off the record."""

    NONE = 0
    THIS = 1
    PREVIOUS_TOO = 2


class Sentence(NamedTuple):
    """Characters [start, stop) of a text, with their labels.

    Attributes:
        lasting: How sure it is, from 0 to 1, to be the user's own and lasting.
        telling: The probability that it tells something, and is neither a bare request nor chatter.
        changing: The probability that it ends or corrects something.
        keeping: The probability that an extractor would find something to keep in it.
        subject_chances: The probability of each `Subject`, in order.
    """

    start: int
    stop: int
    whose: Whose
    what: What
    flags: Flag = Flag.NONE
    subjects: Subject = Subject.NONE
    lasting: float = 0
    telling: float = 0
    changing: float = 0
    keeping: float = 0
    subject_chances: tuple[float, ...] = (0,) * len(Subject)

    @property
    def may_be_own(self) -> bool:
        """False only if it is unlikely to be a lasting statement of the user's, and is probably not theirs at all."""
        return self.whose == Whose.OWN or self.lasting > 0.2

    @property
    def may_tell(self) -> bool:
        """False only if it is very likely to be a bare request, or chatter, of the user's."""
        return self.whose != Whose.OWN or self.telling > 0.25


class Labelled(NamedTuple):
    """A message's sentences, and the frame that it leaves for the next message."""

    sentences: list[Sentence]
    frame: Frame
