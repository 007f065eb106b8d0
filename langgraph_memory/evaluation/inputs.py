"""Checking what an experiment is given: its conversations, its options and the memory that it runs in."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any, NamedTuple

from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.utils import convert_to_messages

from langgraph_memory import transcripts
from langgraph_memory.context.policy import require
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.graph.options import Options
from langgraph_memory.memory import AgentMemory
from langgraph_memory.transcripts.times import moment

WINDOW = 128_000
Conversations = str | os.PathLike[str] | Iterable[Any]


class Recording(NamedTuple):
    """A conversation. `times` has the recorded time of each message, or None where there is none."""

    name: str
    messages: list[BaseMessage]
    times: list[datetime | None]


def refusal(message: str) -> InvalidInputError:
    return InvalidInputError("invalid_argument", message)


def is_list(value: object) -> bool:
    """Whether a value holds several things, as a list or a generator does and a text or a message does not."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | BaseMessage)


def recordings(given: Conversations) -> list[Recording]:
    """The conversations in a file, folder or ZIP archive, in a list, or in a dict by name. One may also stand alone."""
    if isinstance(given, str | os.PathLike):
        return name_conversations(transcripts.read(given))
    named: list[tuple[object, Any]]
    if isinstance(given, Mapping):
        named = [(1, given)] if "messages" in given else list(given.items())
    elif is_list(given):
        items = list(given)
        named = [(1, items)] if items and _is_message(items[0]) else list(enumerate(items, 1))
    else:
        raise refusal(f"Give the conversations as a file's path or as lists of messages; got {type(given).__name__}.")
    if not named:
        raise refusal("There are no conversations. Give at least one list of messages.")
    return [_read_recording(str(name), conversation) for name, conversation in named]


def name_conversations(conversations: Iterable[transcripts.Conversation]) -> list[Recording]:
    return [
        Recording(found.id or str(number), found.messages, found.times) for number, found in enumerate(conversations, 1)
    ]


def _is_message(value: object) -> bool:
    if isinstance(value, Mapping):
        return "messages" not in value
    return isinstance(value, BaseMessage) or (
        isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str)
    )


def _read_recording(name: str, conversation: Any) -> Recording:
    given: Any = conversation.get("messages") if isinstance(conversation, Mapping) else conversation
    if not is_list(given):
        raise refusal(f"Conversation {name} must be a list of messages; got {type(conversation).__name__}.")
    messages: list[BaseMessage] = []
    times: list[datetime | None] = []
    for number, each in enumerate(given, 1):
        try:
            (message,) = convert_to_messages([each])
            times.append(_read_time(each) or _read_time(conversation))
        except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0][:300]
            raise refusal(f"Conversation {name}, message {number}: {cause}") from None
        if not isinstance(message, HumanMessage | AIMessage | SystemMessage | ToolMessage):
            raise refusal(f"Conversation {name}, message {number}: a {type(message).__name__} cannot be replayed.")
        messages.append(message)
    if not messages:
        raise refusal(f"Conversation {name} has no messages.")
    return Recording(name, messages, times)


def _read_time(record: object) -> datetime | None:
    given = record.get("timestamp") if isinstance(record, Mapping) else None
    return None if given is None else moment(given)


def described(window: int, options: Mapping[str, Any]) -> str:
    """Check the options, and name those that are not at their defaults, such as `recall.tokens=500`."""
    for name in options:
        known = name in Options.__dataclass_fields__ and name not in ("user", "messages_key")
        require(known, f"{name} is not an option here. Pass options of the middleware, such as recall=RecallPolicy()")
    require(window is not None, "window is a number of tokens; got None")
    chosen = Options(window=window, **options)
    require("ask" not in (chosen.review, chosen.on_budget), 'Nobody answers during a replay, so no option can be "ask"')
    return ", ".join(_changes(chosen, Options(window=WINDOW))) or "defaults"


def _changes(chosen: Any, default: Any, prefix: str = "") -> Iterator[str]:
    for name in (each.name for each in fields(chosen)):
        value, usual = getattr(chosen, name), getattr(default, name)
        if is_dataclass(usual):
            yield from _changes(value, usual, f"{name}.")
        elif value != usual:
            is_plain = isinstance(value, int | float | str | tuple | list) and len(repr(value)) <= 40
            yield f"{prefix}{name}={repr(value) if is_plain else '…'}"


@contextmanager
def opened(memory: AgentMemory | None, embeddings: Embeddings | None) -> Iterator[AgentMemory]:
    """The caller's memory, or else one in a scratch folder that is removed afterwards."""
    if memory is not None:
        require(isinstance(memory, AgentMemory), f"memory must be an AgentMemory; got {type(memory).__name__}")
        require(embeddings is None, "A memory brings its own embedder, so leave embeddings out")
        yield memory
        return
    with (
        tempfile.TemporaryDirectory(prefix="langgraph-memory-") as folder,
        AgentMemory(folder, embeddings=embeddings) as scratch,
    ):
        yield scratch
