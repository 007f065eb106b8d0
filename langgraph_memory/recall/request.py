"""What a request is looking for."""

from dataclasses import dataclass
from functools import cached_property

from langgraph_memory.facts.search.ranking import telling_terms
from langgraph_memory.facts.sentences import cues, is_small_talk
from langgraph_memory.providers import speech
from langgraph_memory.recall.values import Need
from langgraph_memory.search import keywords

_CHARS = 2_000
_CONTEXT_CHARS = 300
_MOST_TERMS = 32
_SHORT = 3  # telling words


@dataclass(frozen=True)
class Request:
    """A request, with its context if it leans on that.

    Attributes:
        text: What to search for. It is empty for small talk, which needs no memory.
        looks_back: It asks about the past, so an old question or command may be its answer.
        asks_assistant: It asks about something that the assistant said.
        is_personal: It asks about the user's own life or past.
        is_general: It asks for general knowledge, which memory seldom helps with.
    """

    text: str
    looks_back: bool = False
    asks_assistant: bool = False
    is_personal: bool = False
    is_general: bool = False

    @classmethod
    def of(cls, need: Need) -> "Request":
        text = _ends(need.request, _CHARS)
        if is_small_talk(text):
            return cls("")
        said = cues.plain(text)
        telling = len(telling_terms(text))
        leans = cues.CONTINUES.match(said) or cues.LEANS_BACK.search(said)
        looks_back = bool(cues.LOOKS_BACK.search(said))
        # In "How did we fix that connection error?", the words point to the past, and not to the last message.
        if not telling or (leans and telling <= (1 if looks_back else _SHORT)):
            text = "\n".join([*_context(need), text])
        asks_assistant = bool(cues.ASKS_ASSISTANT.search(said))
        is_personal = not asks_assistant and (looks_back or bool(cues.ASKS_OF_SELF.search(said)))
        is_general = bool(cues.ASKS_OF_THE_WORLD.match(said)) and not (looks_back or cues.SELF.search(said))
        return cls(text, looks_back, asks_assistant, is_personal, is_general)

    @cached_property
    def telling(self) -> set[int]:
        """Those of its terms that are uncommon enough to make a text relevant."""
        return telling_terms(self.text)

    @cached_property
    def terms(self) -> list[int]:
        """Its keywords. Of a long request these are the longest words, since those tend to be the rarest."""
        found = sorted(dict.fromkeys(keywords.words(self.text)), key=len, reverse=True)
        return keywords.query_terms(" ".join(word for word in found if word not in keywords.STOP_WORDS))[:_MOST_TERMS]


def _context(need: Need) -> list[str]:
    """Give the user's last message that said something, or failing that the assistant's."""
    for role in ("user", "assistant"):
        for item in reversed(need.before):
            if item.role == role and not is_small_talk(text := _ends(speech(item.message), _CONTEXT_CHARS)):
                return [text]
    return []


def _ends(text: str, chars: int) -> str:
    """Give both ends of a long text, because the question follows pasted material as often as it leads."""
    return text if len(text) <= chars else f"{text[: chars // 2]}\n{text[-chars // 2 :]}"
