"""`recall`: how much of what answers a question is in the prompt when the question is asked, and how much else."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_memory.dates.clock import at_recorded_time
from langgraph_memory.db import batches
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.evaluation.inputs import WINDOW, Recording, described, is_list, opened, recordings, refusal
from langgraph_memory.evaluation.player import play
from langgraph_memory.evaluation.replaying import play_each
from langgraph_memory.evaluation.results import Question, Recall
from langgraph_memory.memory import AgentMemory
from langgraph_memory.tokens import count_text

# Thai, Japanese and Chinese put no spaces between words, so each of their letters counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\w")
_RUN, _ENOUGH = 5, 30
_ADDED = re.compile(r".*</memory_\w+>\s*", re.DOTALL)  # Memory's blocks stand before the request.
_TURNS_IN_THREAD = 8
_UNRELATED = (
    "Explain how a hash table handles collisions.",
    "What is the boiling point of ethanol?",
    "Write a SQL query that finds duplicate rows.",
    "Who painted The Night Watch?",
    "Convert 98 degrees Fahrenheit to Celsius.",
    "Why do leaves change colour in autumn?",
    "Prove that the square root of 2 is irrational.",
    "Write a limerick about a lighthouse.",
)
_Asked = tuple[str, list[str]]


def recall(
    histories: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    *,
    window: int = WINDOW,
    name: str | None = None,
    memory: AgentMemory | None = None,
    embeddings: Embeddings | None = None,
    **options: Any,
) -> Recall:
    """Replay a user's conversations, ask each question in a new thread, and look for its evidence in the prompt.

    The arguments after the first are those of `replay`. No model answers the questions.

    Args:
        histories: A dict for each user, or one dict. Its `conversations` are given as for `replay`, oldest first. Its
            `questions` map each question to its evidence: the words of those conversations that answer it, as a text
            or a list of texts. A list of such pairs also works. Its optional `unrelated` is a list of requests that
            need no memory. They are sent eight to a thread, to measure noise. By default, eight built-in ones are.

    Example:
        `recall({"conversations": "ana.jsonl", "questions": {"Dinner ideas?": "allergic to peanuts"}}).evidence_share`
    """
    label = described(window, options)
    if not (given := list(histories) if is_list(histories) else [histories]):
        raise refusal("There are no histories. Give at least one.")
    checked = []
    for number, history in enumerate(given, 1):
        try:
            checked.append(_checked(history, has_other_sources=bool(options.get("shared"))))
        except InvalidInputError as error:
            raise InvalidInputError(error.code, f"History {number}: {error}") from None
    with opened(memory, embeddings) as place:
        result = Recall(str(name or label), [])
        for found, asked, unrelated in checked:
            _measure(place, found, asked, unrelated, {"window": window, **options}, result)
    return result


def judged(question: str, evidence: Sequence[str], supplied: str) -> Question:
    """Sort a question's evidence into what the supplied text holds and what it lacks."""
    found = [each for each in evidence if holds(supplied, each)]
    return Question(question, supplied, count_text(supplied), found, [each for each in evidence if each not in found])


def holds(text: str, evidence: str) -> bool:
    """Say whether the text has 30 words of the evidence in runs of five, or four fifths of shorter evidence."""
    shown, own = " ".join(["", *_WORD.findall(text.casefold()), ""]), _WORD.findall(evidence.casefold())
    starts = (at for at in range(max(len(own) - _RUN + 1, 1)) if f" {' '.join(own[at : at + _RUN])} " in shown)
    return len({at + step for at in starts for step in range(_RUN)}) >= min(_ENOUGH, 0.8 * len(own))


def _measure(
    memory: AgentMemory,
    found: list[Recording],
    asked: list[_Asked],
    unrelated: list[str],
    options: dict[str, Any],
    result: Recall,
) -> None:
    user = f"recall-{uuid.uuid4().hex[:12]}"  # A new user each time, so that no run recalls an earlier one.
    for _ in play_each(memory, found, user=user, **options):
        pass
    asking: dict[str, Any] = options | {"capture": False}  # A question must not be recalled for the next one.
    latest = max((time for recording in found for time in recording.times if time), default=None)
    with at_recorded_time(latest):
        for number, (question, evidence) in enumerate(asked, 1):
            (supplied,) = find_added(memory, [question], f"{user}-question-{number}", user, asking)
            result.questions.append(judged(question, evidence, supplied))
        for number, requests in enumerate(batches(unrelated, _TURNS_IN_THREAD), 1):
            result.unrelated.append(find_added(memory, requests, f"{user}-unrelated-{number}", user, asking))


def find_added(memory: AgentMemory, requests: list[str], thread: str, user: str, options: dict[str, Any]) -> list[str]:
    """Send requests as the turns of a new thread, and return the text that memory added to each."""
    turns = [message for request in requests for message in (HumanMessage(request), AIMessage("OK"))]
    calls = play(memory, turns, thread_id=thread, user=user, **options).calls
    return [match[0] if (match := _ADDED.match(call.prompt[-1].text)) else "" for call in calls]


def _checked(history: object, *, has_other_sources: bool) -> tuple[list[Recording], list[_Asked], list[str]]:
    if not (isinstance(history, Mapping) and {"conversations", "questions"} <= history.keys()):
        raise refusal('It must be a dict with the keys "conversations" and "questions".')
    found, questions = recordings(history["conversations"]), history["questions"]
    pairs = questions.items() if isinstance(questions, Mapping) else questions
    if not (asked := [_question(each) for each in pairs] if is_list(pairs) else []):
        raise refusal("Its questions must be a dict from each question to its evidence, with at least one entry.")
    texts = dict.fromkeys(message.text for recording in found for message in recording.messages)
    said = "\n".join(texts)
    for question, evidence in [] if has_other_sources else asked:
        for piece in evidence:
            if piece not in texts and not holds(said, piece):
                raise refusal(f"The evidence {piece[:80]!r} for {question[:80]!r} is in none of the conversations.")
    unrelated = history.get("unrelated", _UNRELATED)
    requests: list[Any] = list(unrelated) if is_list(unrelated) else [None]
    if not all(isinstance(request, str) and request.strip() for request in requests):
        raise refusal("Its unrelated requests must be a list of texts.")
    return found, asked, requests


def _question(pair: object) -> _Asked:
    if not (isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) and pair[0].strip()):
        raise refusal(f"Each question must be a text, paired with its evidence; got {pair!r:.80}.")
    evidence = list(pair[1]) if is_list(pair[1]) else [pair[1]]
    if not (evidence and all(isinstance(each, str) and _WORD.search(each) for each in evidence)):
        raise refusal(f"The evidence for {pair[0][:80]!r} must be some words, or a list of such texts.")
    return pair[0], evidence
