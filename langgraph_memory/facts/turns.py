"""Reading what the user said out of messages of any usual shape.

LangChain's `convert_to_messages` is too strict for imported chats. It refuses a role in capitals, Gemini's "model"
role, and a tool message without a call id, and its errors quote the message.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from langchain_core.messages import BaseMessage

from langgraph_memory.erasure_filter import MARKS
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts.checks import MAX_TEXT
from langgraph_memory.ids import MAX_ID_CHARS, check_id
from langgraph_memory.labelling import (
    Frame,
    divide_message,
    find_answer,
    find_next_frame,
    find_private,
    find_question,
    is_name,
)
from langgraph_memory.masking import trace_secrets
from langgraph_memory.providers import valid_unicode, without_reasoning
from langgraph_memory.secret_finder import mask_secrets

MAX_CAPTURE = 4_000_000
CONTEXT_MESSAGES = 4
_CONTEXT_CHARS = 1_200
_USER = ("user", "human", "humanmessagechunk")
_ASSISTANT = ("assistant", "ai", "aimessagechunk", "model")
_OTHERS = (*_ASSISTANT, "system", "developer", "tool", "function", "remove")
_TEXTS = ("text", "input_text", "output_text")
_PREFIX = re.compile(r"([^\W\d_][\w.'’-]{0,30}(?: [\w.'’-]{1,30}){0,2}): ")


class CapturedMessage(TypedDict):
    """A user's message, or one part of a long one, as an unfinished capture stores it.

    A turn with a `role` is *context*: an earlier message that makes the user's clear, and gives no facts itself.
    Context from a thread names that thread as its `source`, and the message that began its `turn`. Every value is a
    string or None, because an erasure looks through them all.

    `place_in_context` adds the question that a turn answers, and the name of the `Frame` in which it was said.
    `words` is the id of the row that keeps a turn's words until facts are drawn from them.
    """

    text: str
    name: str | None
    id: str | None
    role: NotRequired[str]
    source: NotRequired[str | None]
    turn: NotRequired[str | None]
    asked: NotRequired[str | None]
    frame: NotRequired[str]
    words: NotRequired[str | None]


def user_turns(messages: object) -> list[CapturedMessage]:
    """The user's turns that have text, split where they are too long for one fact."""
    return [turn for turn in conversation(messages) if "role" not in turn]


def conversation(messages: object) -> list[CapturedMessage]:
    """The user's turns, each after the assistant's last words before it, which are its context."""
    pair = isinstance(messages, tuple) and len(messages) == 2 and str(messages[0]).lower() in _USER + _OTHERS
    if isinstance(messages, str) and not messages.strip():
        raise InvalidInputError("empty_text", "The message is empty. Give some words.")
    several = isinstance(messages, Iterable) and not (pair or isinstance(messages, str | Mapping | BaseMessage))
    turns: list[CapturedMessage] = []
    size, reply = 0, ""
    given: Any = messages if several else [messages]
    for position, message in enumerate(given):
        role, content, name, id_ = _parts(message, position)
        if role in _ASSISTANT and isinstance(content, str | list):
            reply = without_reasoning(_text(content, position)).strip() or reply
        if role in _OTHERS:
            continue
        text = _text(content, position)
        if (size := size + len(text)) > MAX_CAPTURE:
            raise InvalidInputError("text_too_long", f"One call takes {MAX_CAPTURE:,} characters. Use several.")
        if reply and text.strip():
            turns.append(as_context(CapturedMessage(text=reply, name=None, id=None, role="assistant")))
            reply = ""
        name, id_ = _label(name), _label(id_)
        name = name and name[:MAX_ID_CHARS]
        turns += [CapturedMessage(text=part, name=name, id=id_) for part in split(text) if part.strip()]
    return turns


def without_secrets(turns: list[CapturedMessage]) -> list[CapturedMessage]:
    """The turns with their secrets masked, unless the agents on this memory keep them."""
    traced = trace_secrets((turn.get("role", "user"), turn["text"]) for turn in turns)
    return [
        {**turn, "text": mask_secrets(turn["text"], known=known)} if known else turn
        for turn, known in zip(turns, traced, strict=True)
    ]


def without_private(turns: Sequence[CapturedMessage]) -> list[CapturedMessage]:
    """Leave out the turns that the user keeps off the record, and the replies to them."""
    own = [index for index, turn in enumerate(turns) if "role" not in turn]
    private = {own[position] for position in find_private(turns[index]["text"] for index in own)}
    private |= {index + 1 for index in private} - set(own)
    return [turn for index, turn in enumerate(turns) if index not in private]


def place_in_context(turns: Sequence[CapturedMessage], frame: Frame) -> list[CapturedMessage]:
    """Give each of the user's own turns what labelling it needs of the ones before. `frame` is the first's."""
    placed: list[CapturedMessage] = []
    reply = ""
    previous = None
    for turn in turns:
        if "role" in turn:
            placed.append(turn)
        else:
            if previous is not None:
                frame = find_next_frame(previous, frame)
            placed.append({**turn, "asked": find_asked(turn["text"], reply), "frame": frame.name})
            previous = turn["text"]
        reply = turn["text"] if turn.get("role") == "assistant" else ""
    return placed


def find_asked(text: str, reply: str) -> str | None:
    """Return the question in the assistant's `reply`, if the user's next `text` cannot be understood without it."""
    question = find_question(reply)
    return question if question and find_answer(text, divide_message(text)) is not None else None


def as_context(turn: CapturedMessage) -> CapturedMessage:
    """A turn as context for a later one."""
    name = turn["name"] and turn["name"][:MAX_ID_CHARS]
    return {**turn, "role": turn.get("role", "user"), "name": name, "text": clipped(turn["text"], _CONTEXT_CHARS)}


def clipped(text: str, most: int) -> str:
    """At most `most` characters of `text`. More is kept of its end, where a reply asks its question."""
    head = most // 3
    return text if len(text) <= most else f"{text[:head]} … {text[len(text) - max(most - head - 3, 0) :]}"


def mended(turn: CapturedMessage) -> CapturedMessage:
    """A turn whose text and name are valid Unicode, so that they can be sent to any provider."""
    return {**turn, "text": valid_unicode(turn["text"]), "name": turn["name"] and valid_unicode(turn["name"])}


def _label(value: object) -> str | None:
    """A message's name or id. The application may not have chosen it, so no length is refused."""
    return None if not value else value if isinstance(value, str) else check_id(value, "message's name or id")


def _parts(message: object, position: int) -> tuple[str, Any, Any, Any]:
    role: Any = None
    content: Any = None
    name = id_ = None
    if isinstance(message, str):
        role, content = "user", message
    elif isinstance(message, BaseMessage):
        role, content, name, id_ = getattr(message, "role", message.type), message.content, message.name, message.id
    elif isinstance(message, Mapping):
        role = message.get("role") or message.get("type")
        content, name, id_ = message.get("content", 0), message.get("name"), message.get("id")
    elif isinstance(message, tuple | list) and len(message) == 2:
        role, content = message
    if isinstance(role, str) and role.lower() in _USER and _is_middlewares(message):
        role = "system"
    if not isinstance(role, str) or role.lower() not in _USER + _OTHERS:
        raise InvalidInputError(
            "invalid_message",
            f"Message {position} has no known role. Give a string, a LangChain message, a (role, content) pair or a "
            'dict, with the role user, assistant, system or tool. A speaker goes in "name".',
        )
    return role.lower(), content, name, id_


def _is_middlewares(message: object) -> bool:
    fields = vars(message) if isinstance(message, BaseMessage) else message if isinstance(message, Mapping) else {}
    extra = fields.get("additional_kwargs", fields)
    return isinstance(extra, Mapping) and any(map(extra.get, MARKS))


def _text(content: object, position: int) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise InvalidInputError("invalid_message", f"Message {position} needs content: a string or a list of blocks.")
    # Only text blocks are read, because in Anthropic's format a user's message also carries tool results.
    texts = [
        block.get("text") if isinstance(block, Mapping) and block.get("type") in _TEXTS else block for block in content
    ]
    return "\n".join(text for text in texts if isinstance(text, str))


def split(text: str, most: int = MAX_TEXT) -> Iterator[str]:
    """Pieces within the limit that join up to `text`, cut after a paragraph, a sentence or a word where one is near."""
    start = 0
    while len(text) - start > most:
        ends = (text.rfind(gap, start + most // 2, start + most) for gap in ("\n", ". ", "。", " "))
        stop = next((end + 1 for end in ends if end >= 0), start + most)
        yield text[start:stop]
        start = stop
    yield text[start:]


def speaker(turn: CapturedMessage) -> str | None:
    """The message's name, or the one that its text begins with, as in "Ana: Hello"."""
    match = _PREFIX.match(turn["text"])
    return turn["name"] or (match[1] if match and is_name(match[1]) else None)


def attributed(text: str, name: str | None) -> str:
    """`text` as a line of a transcript."""
    return text if not name or text.startswith(f"{name}:") else f"{name}: {text}"
