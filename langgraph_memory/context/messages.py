"""A message as history holds it: its digest, its text and its stored form."""

import base64
import dataclasses
import json
import re
import zlib
from collections.abc import Collection, Sequence
from typing import Any, TypedDict, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from langgraph_memory.erasure_filter import REFS_KEY, marks_of
from langgraph_memory.ids import digest64
from langgraph_memory.masking import knowing, mask_message, trace_secrets
from langgraph_memory.providers import speech

NOTE_TOOLS = ("note_add", "note_update", "note_delete")
READING_TOOLS = ("note_list", "history_search", "history_read", "memory_search")
SAVING_TOOLS = ("memory_save", "memory_forget")
OUR_TOOLS = (*NOTE_TOOLS, *READING_TOOLS, *SAVING_TOOLS, "compress_context", "context_status")
NOT_SENT = "[not sent to the model]"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Refs(TypedDict, total=False):
    """What a note, a reply or a result of our tools was made from. It is withdrawn if any of these is.

    Attributes:
        facts: Receipts of facts.
        ids: The [thread, id] of messages, notes and summaries, any of which may be erased.
        sources: The [thread, turn, id] of messages, whose thread or turn may be revoked.
        quotes: Like `sources`, but a revocation counts only outside the thread where the message was said.
        recalled: Like `sources`, for messages that were shown from another thread, and so may also become hidden.
        written: For a note, the id of the reply whose tool call wrote it.
        revises: For a note, the uid of the version whose words it carries on.
        within: For a sub-agent's request, the id of the user's message that its caller was answering.
        repeats: For a message that a client sent again, the id of its original.
    """

    facts: list[dict[str, Any]]
    ids: list[list[str]]
    sources: list[list[Any]]
    quotes: list[list[Any]]
    recalled: list[list[Any]]
    written: list[str]
    revises: list[str]
    within: list[str]
    repeats: list[str]


@dataclasses.dataclass(slots=True)  # never changed, but not frozen: that makes each of thousands slow to build
class Item:
    """A message at its place in a chain. `turn` is the id of the user's message that began its turn."""

    depth: int
    message: BaseMessage
    id: str
    digest: int
    role: str
    turn: str | None = None
    origin: str | None = None
    refs: Refs | None = None
    at: float | None = None
    prefix: int | None = None  # for a reply, a digest of the prompt that it answered


PLAIN_ROLES: dict[type, str] = {HumanMessage: "user", AIMessage: "assistant"}


def role_of(message: BaseMessage) -> str:
    """`user`, `assistant`, `system` or `tool`, with two more that set apart what neither the user nor a tool said.

    `memory` is a result of our own tools, and `application` a message that middleware wrote in the user's role.
    """
    role = _sent_role(message)
    return "application" if role == "user" and message.additional_kwargs and marks_of(message) else role


def last_request(messages: Sequence[BaseMessage]) -> int:
    """The index of the user's last message, or 0 if there is none."""
    return next((at for at in reversed(range(len(messages))) if role_of(messages[at]) == "user"), 0)


def _sent_role(message: BaseMessage) -> str:
    if role := PLAIN_ROLES.get(type(message)):  # isinstance is slow on pydantic's classes, and this is in every loop
        return role
    if isinstance(message, HumanMessage):
        return "user"
    if isinstance(message, AIMessage):
        return "assistant"
    if isinstance(message, ToolMessage):
        return "tool" if refs_of(message) is None else "memory"
    if isinstance(message, SystemMessage):
        return "system"
    role = str(getattr(message, "role", "tool")).lower()
    return {"user": "user", "human": "user", "system": "system", "developer": "system", "tool": "tool"}.get(
        role, "assistant"
    )


def masked(item: Item) -> Item:
    """`item` with the running agent's masks applied. Do this before cutting its text, or a cut may hide a match."""
    return (
        item if (message := mask_message(item.message)) is item.message else dataclasses.replace(item, message=message)
    )


def mask_conversation(items: Sequence[Item]) -> list[Item]:
    """`masked` for consecutive messages, which also catches a secret that answers a question or is repeated."""
    masked_items = []
    for item, known in zip(items, trace_secrets((item.role, text_of(item.message)) for item in items), strict=True):
        with knowing(known):
            masked_items.append(masked(item))
    return masked_items


def refs_of(message: BaseMessage) -> Refs | None:
    """What a result of our own tools rests on; None for any other message."""
    artifact = message.artifact if isinstance(message, ToolMessage) else None
    return artifact.get(REFS_KEY) if isinstance(artifact, dict) else None


def merge_refs(*all_refs: Refs | None) -> Refs:
    merged: dict[str, dict[str, Any]] = {}
    for refs in all_refs:
        for kind, values in cast(dict[str, list[Any]], refs or {}).items():
            merged.setdefault(kind, {}).update((repr(value), value) for value in values)
    return cast(Refs, {kind: list(values.values()) for kind, values in merged.items() if values})


def calls_of(message: BaseMessage) -> list[Any]:
    """Tool calls, with the malformed ones, which providers also want answered."""
    fields = message.__dict__
    has_any = (fields.get("tool_calls") or fields.get("invalid_tool_calls")) and isinstance(message, AIMessage)
    return [*fields["tool_calls"], *fields["invalid_tool_calls"]] if has_any else []


def dumps(value: object, *, compact: bool = False) -> str:
    separators = (",", ":") if compact else None
    return json.dumps(value, ensure_ascii=False, default=_plain, skipkeys=True, separators=separators)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def digest_of(message: BaseMessage) -> int:
    """Stands for all that a model would be sent of this message, and its id."""
    fields = message.__dict__  # this runs for every message at every step, and pydantic's attributes are slow
    role = _sent_role(message)
    content = fields["content"] if isinstance(fields["content"], str) else dumps(fields["content"])
    if role in ("tool", "memory") and isinstance(message, ToolMessage):
        more = message.tool_call_id
    elif (fields.get("tool_calls") or fields.get("invalid_tool_calls")) and (calls := calls_of(message)):
        more = dumps([(call["id"], call["name"], call["args"]) for call in calls])
    else:
        more = ""
    return digest64(f"{role}\0{fields['id']}\0{fields['name']}\0{more}\0{content}".encode(errors="surrogatepass"))


def lasting_digest(item: Item) -> int:
    """The message's digest once a checkpointer has stored it. LangGraph's serializer writes "?" for a surrogate."""
    content = _as_stored(item.message.content)
    is_same = content == item.message.content
    return item.digest if is_same else digest_of(item.message.model_copy(update={"content": content}))


def _as_stored(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_stored(part) for part in value]
    if isinstance(value, dict):
        return {name: _as_stored(part) for name, part in value.items()}
    return _SURROGATE.sub("?", value) if isinstance(value, str) and not value.isascii() else value


def identified(message: BaseMessage, depth: int) -> BaseMessage:
    """`message`, with an id derived from its place and content if it has none."""
    if message.id:
        return message
    return message.model_copy(update={"id": f"m{(digest_of(message) + depth) % 16**12:012x}"})


def text_of(message: BaseMessage, *, without: Collection[str] = ()) -> str:
    """Speech and tool calls, except calls to the tools in `without`. For a plain message, exactly its content."""
    calls = [f"{call['name']}({dumps(call['args'])})" for call in calls_of(message) if call["name"] not in without]
    return "\n".join(filter(None, (speech(message), *calls)))


def encode(message: BaseMessage) -> bytes:
    fields = {name: value for name, value in vars(message).items() if name == "content" or _is_set(value)}
    return zlib.compress(dumps(fields).encode(errors="surrogatepass"), 1)


def _is_set(value: object) -> bool:
    return value is not None and not (isinstance(value, dict | list) and not value)
