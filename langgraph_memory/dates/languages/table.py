"""The form of a language's table."""

from dataclasses import dataclass
from typing import Any

NO_WORD = "(?!)"


@dataclass(frozen=True, slots=True)
class Language:
    """Phrases are written in lower case and parted by commas. `letzte[|n|s]` stands for letzte, letzten and letztes.

    A space also matches a hyphen, and a word also matches without its accents.
    """

    rows: dict[str, str]
    """Classes whose values count up, parted by semicolons. Weekdays and numerals begin at 0, and the others at 1."""
    meanings: dict[str, dict[Any, str]]
    """Classes with a value for each group of phrases."""
    words: dict[str, str]
    """Classes with no value."""
    script: str = "latin"
    """Languages of one script compete for a sentence. Those of different scripts can share it."""
    is_day_first: bool = False
    """Whether 03/04/2026 is surely in April."""
    past_form: str = NO_WORD
    future_form: str = NO_WORD
    """Regular expressions for whole words whose form tells their tense."""
