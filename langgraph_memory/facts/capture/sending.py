"""Choosing the turns that are worth an extractor's call. Nothing here does I/O."""

from collections.abc import Callable, Sequence

from langgraph_memory.facts.capture.small_talk import is_small_talk
from langgraph_memory.facts.turns import CONTEXT_MESSAGES, CapturedMessage, as_context
from langgraph_memory.labelling import Flag, Sentence, is_readable

_MAY_KEEP = 0.02  # A call that finds nothing costs less than a change that is never reviewed.
_MAY_LAST = 0.3  # the probability that a sentence is the user's own and lasting
_FRAGMENT = 20  # characters. The labeller cannot tell a bare "warfarin" from chatter.


def may_hold_fact(text: str, sentences: Sequence[Sentence]) -> bool:
    """Say whether the user may tell or change something in a turn, in words of their own."""
    own = [sentence for sentence in sentences if sentence.may_be_own]
    if not is_readable(text) or (own and len(text.encode()) <= _FRAGMENT):
        return True
    return any(
        sentence.keeping > _MAY_KEEP or sentence.lasting > _MAY_LAST or Flag.CHANGES in sentence.flags
        for sentence in own
    )


def choose_turns(
    turns: Sequence[CapturedMessage], is_wanted: Callable[[CapturedMessage], bool]
) -> list[CapturedMessage]:
    """Return the user's turns that are wanted and are no small talk, each after the last few messages as context."""
    chosen: list[CapturedMessage] = []
    before: list[CapturedMessage] = []
    reply = ""
    for turn in turns:
        if "role" in turn:
            before.append(turn)
        elif not is_small_talk(turn["text"], reply):
            if is_wanted(turn):
                chosen += [*before[-CONTEXT_MESSAGES:], turn]
                before = []
            else:
                before.append(as_context(turn))
        reply = turn["text"] if turn.get("role") == "assistant" else ""
    return chosen
