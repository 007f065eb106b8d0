"""Removing erased messages, notes and literals from any value. A *literal* is the text given to `erase(text=...)`."""

import copy
import dataclasses
import hashlib
import json
import re
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from operator import is_
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypedDict

from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.types import Send
from pydantic import BaseModel

from langgraph_memory.ids import digest

MARKS = ("lc_source", "hide_from_ui")
ERASED = "[erased]"
REFS_KEY = "langgraph_memory"  # in the artifact of one of our tools' results, says what the result was made from
SCALARS = frozenset((str, int, float, bool, type(None)))  # most of any state; isinstance is slow on pydantic's classes
_ATOMS = (str, bytes, bytearray, int, float, Enum, type)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_BY_CHANCE = 8  # characters; a shorter literal, such as a PIN, is sooner or later found in random digits
_GENERATED_ID = re.compile(r"([a-z_]+[-:]+|[mns])?([0-9a-f]{8}(-?[0-9a-f]{4}){3}-?)?[0-9a-f]{12,16}([-.:]\d+)*")
_VERSIONED_ID = re.compile(r"(?s)(.+)~[0-9a-f]{4}")
_APPROVAL_REQUEST = {"name", "args", "description"}
_BOOKKEEPING = ("source", "step", "parents", "counters_since_delta_snapshot")


def spellings(text: str | None) -> tuple[str, ...]:
    """The literal and its escaped forms, as tool results often have it: in JSON, in nested JSON and in a `repr`."""
    if text is None:
        return ()
    forms = [text, repr(text)[1:-1], repr(f'"{text}')[2:-1]]
    for ascii_ in (False, True):
        once = json.dumps(text, ensure_ascii=ascii_)[1:-1]
        forms += [once, json.dumps(once, ensure_ascii=ascii_)[1:-1]]
    return tuple(dict.fromkeys(forms))


def may_hold(text: str, length: int) -> bool:
    """Whether to search `text` for a literal of this length. Generated ids are not searched for short literals."""
    return len(text) >= length and not (length < _BY_CHANCE and _GENERATED_ID.fullmatch(text))


def marks_of(message: BaseMessage) -> dict[str, Any]:
    """The entries of `additional_kwargs` by which middleware marks a message in the user's role as its own."""
    return {name: value for name in MARKS if (value := message.additional_kwargs.get(name))}


def citations(refs: Mapping[str, Any]) -> set[str]:
    """A short key for each fact, message, note and summary that `refs` names. See `Refs` in context/messages.py."""
    cited = [*((receipt["id"], receipt["version"]) for receipt in refs.get("facts", ())), *refs.get("ids", ())]
    return {digest(*pair)[:16] for pair in cited}


def marker(message: BaseMessage, text: str = ERASED) -> BaseMessage:
    """The placeholder for an erased message. It keeps the ids and tool names that pair tool calls with results."""
    if isinstance(message, AIMessage):
        calls: list[dict[str, Any]] = [
            {"id": call["id"], "name": call["name"] or "unknown", "args": {}, "type": "tool_call"}
            for call in (*message.tool_calls, *message.invalid_tool_calls)
        ]
        return AIMessage(text, id=message.id, tool_calls=calls)
    if isinstance(message, ToolMessage):
        return ToolMessage(text, id=message.id, tool_call_id=message.tool_call_id, name=message.name)
    if isinstance(message, ChatMessage):
        return ChatMessage(content=text, id=message.id, role=message.role)
    if isinstance(message, SystemMessage):
        return SystemMessage(text, id=message.id)
    return HumanMessage(text, id=message.id, additional_kwargs=dict.fromkeys(marks_of(message), True))


def versioned_id(id_: str, content: object) -> str:
    """An id for one text under a message's id. Its 16 bits tell texts apart, but are too few to confirm a guess."""
    blocks = content if isinstance(content, list) else [content]
    text = "".join(str(block.get("text", "") if isinstance(block, Mapping) else block) for block in blocks)
    return f"{id_}~{hashlib.blake2b(text.encode(errors='replace'), digest_size=2).hexdigest()}"


class StoredFingerprint(TypedDict):
    """A `Fingerprint` as JSON."""

    length: int
    salt: str
    probe: int
    hashed: str


@dataclasses.dataclass(frozen=True, slots=True)
class Fingerprint:
    """A salted hash that recognises a literal, so that an unfinished erasure can be stored without its text."""

    length: int
    salt: str
    probe: int  # the sum of the code points modulo 256, which rules out most substrings without hashing them
    hashed: str

    @classmethod
    def of(cls, literal: str) -> Self:
        salt = secrets.token_hex(16)
        return cls(len(literal), salt, sum(map(ord, literal)) % 256, _hash(salt, literal))

    def stored(self) -> StoredFingerprint:
        return {"length": self.length, "salt": self.salt, "probe": self.probe, "hashed": self.hashed}

    def remove(self, text: str) -> str:
        """Replace each occurrence of the literal in `text`. Return the same object if there is none."""
        if not may_hold(text, self.length):
            return text
        import numpy as np

        codes = np.frombuffer(("\0" + text).encode("utf-32-le", "surrogatepass"), "<u4")
        sums = codes.cumsum(dtype=np.int64)
        for start in np.flatnonzero((sums[self.length :] - sums[: -self.length]) % 256 == self.probe):
            if _hash(self.salt, window := text[start : start + self.length]) == self.hashed:
                return text.replace(window, ERASED)
        return text


def _hash(salt: str, text: str) -> str:
    return hashlib.sha256((salt + text).encode(errors="surrogatepass")).hexdigest()


class StoredFilter(TypedDict):
    """A `ErasureFilter` as JSON."""

    ids: list[str]
    literals: list[StoredFingerprint]
    turns: list[str]
    cited: list[str]
    echoes: list[StoredFingerprint]


@dataclasses.dataclass(frozen=True, slots=True)
class ErasureFilter:
    """What must not be stored in one thread. The last three fields are for a run that an erasure has overtaken.

    Attributes:
        ids: The ids of erased messages and notes. If a `versioned_id` is among them, other texts may use that id again.
        literals: Erased text, which is removed wherever it stands.
        turns: The ids of the user's messages whose turns were erased. All that the run adds to those is erased too.
        cited: The `citations` of erased things that our tools may have just read.
        echoes: The texts of erased facts that the run's model was shown. A new reply that repeats one is erased.
    """

    ids: frozenset[str] = frozenset()
    literals: tuple[Fingerprint, ...] = ()
    turns: frozenset[str] = frozenset()
    cited: frozenset[str] = frozenset()
    echoes: tuple[Fingerprint, ...] = ()
    versioned: frozenset[str] = dataclasses.field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        matches = (_VERSIONED_ID.fullmatch(id_) for id_ in self.ids if "~" in id_)
        object.__setattr__(self, "versioned", frozenset(match[1] for match in matches if match))

    def _is_erased(self, id_: str | None, content: object) -> bool:
        if id_ is not None and id_ in self.versioned and content != ERASED:
            return versioned_id(id_, content) in self.ids
        return id_ in self.ids

    def choose_id(self, message: BaseMessage) -> str:
        """The id under which history knows a message whose own id was erased. An erased text keeps that id."""
        id_ = str(message.id)
        return id_ if self._is_erased(id_, message.content) and id_ in self.ids else versioned_id(id_, message.content)

    @classmethod
    def from_stored(cls, stored: StoredFilter) -> Self:
        return cls(
            ids=frozenset(stored["ids"]),
            literals=tuple(Fingerprint(**literal) for literal in stored["literals"]),
            turns=frozenset(stored["turns"]),
            cited=frozenset(stored["cited"]),
            echoes=tuple(Fingerprint(**echo) for echo in stored["echoes"]),
        )

    def stored(self) -> StoredFilter:
        return StoredFilter(
            ids=sorted(self.ids),
            literals=[literal.stored() for literal in self.literals],
            turns=sorted(self.turns),
            cited=sorted(self.cited),
            echoes=[echo.stored() for echo in self.echoes],
        )

    def __or__(self, other: "ErasureFilter | None") -> "ErasureFilter":
        if other is None:
            return self
        return ErasureFilter(
            ids=self.ids | other.ids,
            literals=tuple(dict.fromkeys(self.literals + other.literals)),
            turns=self.turns | other.turns,
            cited=self.cited | other.cited,
            echoes=tuple(dict.fromkeys(self.echoes + other.echoes)),
        )

    def allows(self, value: Any) -> bool:
        """Whether a run may store `value` outside its thread: its turn stands, and `value` has no erased text."""
        return not self.turns and ErasureFilter(literals=self.literals + self.echoes).apply(value) is value

    def on_write(self, value: Any) -> Any:
        """Like `apply`, for a value that a run is writing. What `turns`, `cited` and `echoes` keep out goes too."""
        if self.cited:
            value = _without_results(value, self.cited)
        if self.turns or self.echoes:
            value = self._filter_new_work(value)
        return self.apply(value)

    def _filter_new_work(self, value: Any) -> Any:
        """Erase the replies, tool calls and results of the running turn, if they are to be kept out."""
        if isinstance(value, AIMessage | ToolMessage):
            if self.allows(_said(value)) or value == marker(value):
                return value
            return marker(value)
        if isinstance(value, list) and any(map(_is_users, value)):
            return self._filter_conversation(value)
        if isinstance(value, dict) and (value.get("type") == "tool_call" or value.keys() == _APPROVAL_REQUEST):
            return value if self.allows(value.get("args")) else call_marker(value)
        return descend(value, self._filter_new_work)

    def _filter_conversation(self, messages: list[Any]) -> list[Any]:
        """A whole conversation shows which turn each message is in. Only the last turn can have a new echo."""
        if self.turns and self.turns.isdisjoint(message.id for message in messages if _is_users(message)):
            # This is a sub-agent's conversation, begun within the erased turn.
            return [marker(message) if _is_users(message) else self._filter_new_work(message) for message in messages]
        last_request = max(at for at, message in enumerate(messages) if _is_users(message))
        in_turn = ErasureFilter()
        filtered = []
        for at, message in enumerate(messages):
            if _is_users(message):
                echoes = self.echoes if at == last_request else ()
                in_turn = ErasureFilter(turns=self.turns & {message.id}, echoes=echoes)
            filtered.append(in_turn.on_write(message))
        return filtered

    def apply(self, value: Any) -> Any:
        """A redacted copy of `value`, or the very same object if nothing in it is erased."""
        if isinstance(value, str):
            for literal in self.literals:
                value = literal.remove(value)
            return value
        if type(value) in SCALARS:
            return value
        if isinstance(value, bytes | bytearray):
            text = value.decode(errors="surrogateescape") if self.literals else ""
            return value if (clean := self.apply(text)) is text else type(value)(clean.encode(errors="surrogateescape"))
        if isinstance(value, BaseMessage):
            hit = self._is_erased(value.id, value.content) or (
                self.literals and self.apply(held := _said(value)) is not held
            )
            if not hit or isinstance(value, RemoveMessage):
                return value
            # The literal may also occur in what a marker keeps, such as a tool's name.
            stand_in = self._names(marker(value))
            return value if value == stand_in else stand_in
        if isinstance(value, Mapping):
            if isinstance(uid := value.get("uid"), str) and uid in self.ids and value.get("text"):
                value = {**value, "text": "", "key": None}
            elif (
                is_message_dict(value)
                and isinstance(value.get("id"), str)
                and self._is_erased(value["id"], value["content"])
            ):
                value = dict_marker(value)
            elif isinstance(id_ := value.get("id"), str) and id_ in self.ids and value.get("text", ERASED) != ERASED:
                return {"id": id_, "text": ERASED}  # a fact, in a review that was put to a person
        elif isinstance(value, Document) and value.id in self.ids and value.page_content != ERASED:
            return Document(ERASED, id=value.id)  # a fact, from the retriever
        return descend(value, self.apply)

    def _names(self, stand_in: BaseMessage) -> BaseMessage:
        def clean(name: Any) -> Any:
            return name if self.apply(name) is name else "erased"  # providers refuse brackets in a name

        for call in getattr(stand_in, "tool_calls", ()):
            call["name"] = clean(call["name"])
        stand_in.name = clean(stand_in.name)
        return stand_in


def _without_results(value: Any, cited: frozenset[str]) -> Any:
    """Replace each result of our tools that has one of these `citations` by its marker."""
    if not isinstance(value, BaseMessage):
        return descend(value, lambda each: _without_results(each, cited))
    artifact = getattr(value, "artifact", None)
    refs = artifact.get(REFS_KEY) if isinstance(artifact, dict) else None
    return marker(value) if refs and cited & citations(refs) else value


def request_in(value: Any) -> str | None:
    """The id of the user's last message in a state's list of messages. None for any other value."""
    if type(value) is not list or not value or not isinstance(value[-1], BaseMessage):
        return None
    return next((message.id for message in reversed(value) if _is_users(message)), None)


def _is_users(value: Any) -> bool:
    in_role = isinstance(value, HumanMessage) or (isinstance(value, ChatMessage) and value.role in ("user", "human"))
    return in_role and not marks_of(value)


def _said(message: BaseMessage) -> list[Any]:
    """A message's fields without its ids, whose random digits could match a short literal by chance."""
    calls = (*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ()))
    apart = ("id", "type", "tool_call_id", "tool_calls", "invalid_tool_calls")
    fields = [value for name, value in _attributes(message).items() if name not in apart]
    return [*fields, *(value for call in calls for name, value in call.items() if name not in apart)]


def is_message_dict(value: Any) -> bool:
    """Whether this is a message in one of the dict forms that `add_messages` accepts."""
    return isinstance(value, Mapping) and "content" in value and ("role" in value or "type" in value)


def dict_marker(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """`marker` for a message in dict form; the same object if it is one already."""
    kept = {key: message[key] for key in ("role", "type", "id", "tool_call_id") if key in message}
    kept["content"] = ERASED
    if calls := [call for call in message.get("tool_calls") or () if isinstance(call, Mapping)]:
        kept["tool_calls"] = [
            {"id": call.get("id"), "name": call.get("function", call).get("name"), "args": {}, "type": "tool_call"}
            for call in calls
        ]
    return message if kept == message else kept


def call_marker(call: dict[str, Any]) -> dict[str, Any]:
    """A tool call without its arguments. An approval request also loses its description, which repeats them."""
    return call | {"args": {}} | ({"description": ERASED} if "description" in call else {})


def descend(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of `value` with `change` applied to each thing that it holds; the same object if none changes."""
    if value is None or isinstance(value, _ATOMS):
        return value
    if isinstance(value, Mapping):
        keys = list(map(change, value))
        items = list(map(change, value.values()))
        same = all(map(is_, keys, value)) and all(map(is_, items, value.values()))
        return value if same else dict(zip(keys, items, strict=True))
    if isinstance(value, _COLLECTIONS):
        items = list(map(change, value))
        if all(map(is_, items, value)):
            return value
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, Send):
        return value if (arg := change(value.arg)) is value.arg else Send(value.node, arg, timeout=value.timeout)
    if isinstance(value, BaseException | Path | re.Pattern) or hasattr(value, "get_secret_value"):
        return _as_text(value, change)
    if getattr(getattr(value, "dtype", None), "kind", None) in ("S", "U") and value.size:  # a NumPy array of strings
        import numpy as np

        texts = value.tolist()
        return value if (clean := change(texts)) is texts else np.array(clean)
    if getattr(getattr(value, "dtype", None), "kind", None) == "V" and value.nbytes:
        return _without_records(value, change)
    changed = {name: new for name, old in _attributes(value).items() if (new := change(old)) is not old}
    if changed:
        value = copy.copy(value)
        for name, new in changed.items():
            object.__setattr__(value, name, new)
    return value


def _without_records(array: Any, change: Callable[[Any], Any]) -> Any:
    """Zero each record of a NumPy record array that `change` would alter. LangGraph stores no names of fields."""
    import numpy as np

    def kept(record: bytes) -> bytes:
        forms = (record, record.replace(b"\0", b""))  # NumPy pads each character of a `str` to four bytes
        return record if all(change(form) is form for form in forms) else bytes(len(record))

    old, size = array.tobytes(), array.itemsize
    new = b"".join(kept(old[at : at + size]) for at in range(0, len(old), size))
    return array if new == old else np.frombuffer(new, array.dtype).reshape(array.shape)


def _as_text(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply a change to an object that LangGraph serializes as a single string."""
    make: Callable[[Any], Any] = type(value)
    if isinstance(value, BaseException):
        # Its repr is what is stored, and that escapes some characters, so look at the arguments too.
        args = change(value.args)
        if args is not value.args:
            return change(f"{type(value).__name__}({', '.join(map(repr, args))})")
        text, make = repr(value), str
    elif isinstance(value, re.Pattern):
        text, make = value.pattern, lambda _: re.compile(re.escape(ERASED))
    else:
        text = str(value) if isinstance(value, Path) else value.get_secret_value()
    return value if (clean := change(text)) is text else make(clean)


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return {**vars(value), "__pydantic_extra__": value.__pydantic_extra__}
    if callable(value) or isinstance(value, ModuleType):
        return {}
    slots = [getattr(cls, "__slots__", ()) for cls in type(value).__mro__]
    names = [name for names in slots for name in ([names] if isinstance(names, str) else names)]
    held = {name: getattr(value, name, None) for name in names if not name.startswith("__")}
    return held | dict(getattr(value, "__dict__", {}))


def apply_to_metadata(metadata: Mapping[str, Any], change: Callable[[Any], Any]) -> Mapping[str, Any]:
    """Apply `change` to a checkpoint's metadata, except what LangGraph needs to go on."""
    kept = {key: metadata[key] for key in _BOOKKEEPING if key in metadata}
    own = {key: value for key, value in metadata.items() if key not in kept}
    return metadata if (changed := change(own)) is own else changed | kept
