"""What a request is looking for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from langgraph_memory.labelling import Intent, Subject, is_chatter
from langgraph_memory.labelling.languages import ENGLISH, guess_language
from langgraph_memory.providers import speech
from langgraph_memory.recall.values import Need
from langgraph_memory.search import keywords

_CHARS = 2_000
_CONTEXT_CHARS = 300
_MOST_TERMS = 32
_LIKELY = 0.3  # A request that is wrongly taken to need memory costs less than one that is wrongly taken not to.


@dataclass(frozen=True)
class RecallRequest:
    """A request, with the message before it if it leans on that.

    Attributes:
        text: What to search for. It is empty for small talk, which needs no memory.
        intent: What it wants of memory. `choosing` sets this once the text's vector is known.
    """

    text: str
    intent: Intent = Intent(0, 0, 0)  # noqa: RUF009 - a tuple

    @classmethod
    def of(cls, need: Need) -> Self:
        text = _keep_ends(need.request, _CHARS)
        if is_chatter(text):
            return cls("")
        if not keywords.telling_terms(text):  # as in "And for her?"
            text = "\n".join([*_find_context(need), text])
        return cls(text)

    def among(self, speakers: set[str]) -> Self:
        """Return the request as it is to be understood where these people have spoken. It may ask about one of them."""
        if any(set(keywords.words(speaker)) & set(keywords.words(self.text)) for speaker in speakers):
            return replace(self, intent=self.intent._replace(personal=1, past=1))
        return self

    @property
    def looks_back(self) -> bool:
        """It asks about the past, so an old question or command may be its answer."""
        return max(self.intent.past, self.intent.reply) > _LIKELY

    @property
    def asks_assistant(self) -> bool:
        return self.intent.reply > _LIKELY

    @property
    def is_personal(self) -> bool:
        return self.intent.personal > _LIKELY

    @property
    def subjects(self) -> Subject:
        """The parts of the user's life that bear on it."""
        return self.intent.subjects if self.is_personal else Subject.NONE

    @cached_property
    def is_english(self) -> bool:
        return guess_language(self.text) == ENGLISH

    @cached_property
    def telling(self) -> set[int]:
        """Those of its terms that are uncommon enough to make a text relevant."""
        return keywords.telling_terms(self.text)

    @cached_property
    def terms(self) -> list[int]:
        """Its keywords. Of a long request these are the longest words, since those tend to be the rarest."""
        return keywords.telling_terms_by_length(self.text)[:_MOST_TERMS]


def _find_context(need: Need) -> list[str]:
    """Return the user's last message that said something, or failing that the assistant's."""
    for role in ("user", "assistant"):
        for item in reversed(need.before):
            if item.role == role and not is_chatter(text := _keep_ends(speech(item.message), _CONTEXT_CHARS)):
                return [text]
    return []


def _keep_ends(text: str, chars: int) -> str:
    """Return both ends of a long text, because the question follows pasted material as often as it leads."""
    return text if len(text) <= chars else f"{text[: chars // 2]}\n{text[-chars // 2 :]}"
