"""Taking erased messages, notes and literals out of any value."""

import copy
import dataclasses
import hashlib
import secrets
from collections.abc import Mapping
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

ERASED = "[erased]"


def marker(message: BaseMessage, text: str = ERASED) -> BaseMessage:
    """A stand-in that keeps only what a thread needs to load and to pair its tool calls."""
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
    return (SystemMessage if isinstance(message, SystemMessage) else HumanMessage)(text, id=message.id)


@dataclasses.dataclass(frozen=True, slots=True)
class Fingerprint:
    """Recognises a literal without holding it, so that an erasure can be journaled and finished later."""

    length: int
    salt: str
    probe: int  # a byte's worth of the sum of its characters, which rules out most windows cheaply
    hashed: str

    @classmethod
    def of(cls, literal: str) -> Self:
        salt = secrets.token_hex(16)
        return cls(len(literal), salt, sum(map(ord, literal)) % 256, _hash(salt, literal))

    def remove(self, text: str) -> str:
        """`text` with each occurrence replaced; the same object if there is none."""
        if len(text) < self.length:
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


@dataclasses.dataclass(frozen=True, slots=True)
class Redaction:
    """What must not be stored in one thread: messages and notes by id, and literals by fingerprint."""

    ids: frozenset[str] = frozenset()
    literals: tuple[Fingerprint, ...] = ()

    def apply(self, value: Any) -> Any:
        """A redacted copy of `value`, or the very same object if nothing in it is erased."""
        if isinstance(value, str):
            for literal in self.literals:
                value = literal.remove(value)
            return value
        if isinstance(value, BaseMessage):
            hit = value.id in self.ids or (self.literals and self._fields(value, vars(value)) is not value)
            return marker(value) if hit and value != marker(value) else value
        if isinstance(value, Mapping):
            if isinstance(uid := value.get("uid"), str) and uid in self.ids and value.get("text"):
                return {**value, "text": "", "key": None}
            pairs = [(self.apply(key), self.apply(item)) for key, item in value.items()]
            same = all(new[0] is key and new[1] is item for new, (key, item) in zip(pairs, value.items(), strict=True))
            return value if same else dict(pairs)
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.apply(item) for item in value]
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return getattr(type(value), "_make", type(value))(items)
        if isinstance(value, BaseModel):
            return self._fields(value, vars(value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._fields(value, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        return value

    def _fields(self, value: Any, fields: Mapping[str, Any]) -> Any:
        changed = {name: new for name, old in fields.items() if (new := self.apply(old)) is not old}
        if changed:
            value = copy.copy(value)
            for name, new in changed.items():
                object.__setattr__(value, name, new)
        return value
