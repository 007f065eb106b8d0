"""What the experiments give. Tokens are the library's estimates."""

from dataclasses import dataclass, field
from statistics import fmean

from langchain_core.messages import BaseMessage

from langgraph_memory.evaluation import views
from langgraph_memory.tokens import count_text


@dataclass(frozen=True, slots=True)
class Call:
    """One model call. Its sizes include the schemas of the tools.

    Attributes:
        prompt: The messages that were sent.
        tokens: The size of that prompt.
        cached: The tokens at its start with which an earlier prompt of the conversation also began.
        uncompacted: The size of a prompt that holds every message so far, and nothing from memory.
        compacted: Whether a compaction ran just before this call.
        fault: Why a provider would refuse the prompt, if one would.
    """

    prompt: list[BaseMessage] = field(repr=False)
    tokens: int
    cached: int
    uncompacted: int
    compacted: bool
    fault: str | None

    _repr_html_ = views.call


class _Totals:
    calls: list[Call]

    @property
    def tokens(self) -> int:
        """The tokens of all the prompts together."""
        return sum(call.tokens for call in self.calls)

    @property
    def largest_prompt(self) -> int:
        """The tokens of the largest prompt."""
        return max((call.tokens for call in self.calls), default=0)

    @property
    def cached_share(self) -> float:
        """The share of `tokens` that a provider could read from its prompt cache."""
        return sum(call.cached for call in self.calls) / (self.tokens or 1)


@dataclass(frozen=True)
class Conversation(_Totals):
    """One conversation, replayed. `facts` counts the facts that its turns added or supported."""

    name: str
    thread_id: str
    user: str
    calls: list[Call] = field(repr=False)
    compactions: int
    facts: int

    _repr_html_ = views.conversation


@dataclass(frozen=True)
class Replay(_Totals):
    """The result of `replay`. `calls`, `compactions` and `facts` are those of all its conversations."""

    name: str
    window: int
    conversations: list[Conversation] = field(repr=False)
    calls: list[Call] = field(repr=False)
    compactions: int
    facts: int

    _repr_html_ = views.replay


@dataclass(frozen=True, slots=True)
class Question:
    """One question, asked in a new thread.

    Attributes:
        supplied: The text that memory added to the question.
        tokens: The size of that text.
        found: The pieces of evidence that it holds.
        missing: The pieces that it does not hold.
    """

    text: str
    supplied: str = field(repr=False)
    tokens: int
    found: list[str]
    missing: list[str]

    _repr_html_ = views.question

    @property
    def evidence_share(self) -> float:
        """The share of this question's evidence that the model was shown."""
        return len(self.found) / (len(self.found) + len(self.missing))


@dataclass(frozen=True, slots=True)
class Recall:
    """The result of `recall`.

    Attributes:
        unrelated: For each thread of requests that need no memory, the text that memory added to each of its turns.
    """

    name: str
    questions: list[Question] = field(repr=False)
    unrelated: list[list[str]] = field(default_factory=list, repr=False)

    _repr_html_ = views.recall

    @property
    def evidence_share(self) -> float:
        """The share of a question's evidence that the model was shown, as a mean over the questions."""
        return fmean(question.evidence_share for question in self.questions)

    @property
    def mean_tokens(self) -> float:
        """The tokens that memory added to a question, as a mean over the questions."""
        return fmean(question.tokens for question in self.questions)

    @property
    def first_turn_noise(self) -> float:
        """The mean tokens that memory added to a thread's first request, if that needs none. The profile counts."""
        return fmean([count_text(thread[0]) for thread in self.unrelated] or [0])

    @property
    def later_turn_noise(self) -> float:
        """The mean tokens that memory added to each later request that needs none."""
        return fmean([count_text(added) for thread in self.unrelated for added in thread[1:]] or [0])

    @property
    def noisy_share(self) -> float:
        """The share of those later requests to which memory added anything."""
        return fmean([bool(added) for thread in self.unrelated for added in thread[1:]] or [0])
