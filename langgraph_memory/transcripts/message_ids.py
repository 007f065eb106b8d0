"""The ids of a conversation's messages, which must never change.

An import knows by its id that a message was stored, revoked or erased before. So ids come from a reading of the file
that is fixed, as stored memories have it, while what is read of a message's words is free to improve.
"""

import json
import unicodedata
from collections import defaultdict, deque

from langchain_core.messages import BaseMessage

from langgraph_memory.ids import digest
from langgraph_memory.transcripts.files import Trail


class MessageIds:
    """Each id is a hash of the conversation up to its message. `add` the fixed reading first, then `take`."""

    def __init__(self, conversation_id: str | None) -> None:
        self._last_added = digest(conversation_id)
        self._last_taken = self._last_added
        self._by_place: dict[tuple[Trail, str], deque[str]] = defaultdict(deque)

    def add(self, trail: Trail, message: BaseMessage, said_at: str | None) -> None:
        self._last_added = _hash_message(self._last_added, message, said_at)
        self._by_place[trail, message.type].append(self._last_added)

    def take(self, trail: Trail, message: BaseMessage, said_at: str | None) -> str:
        if added := self._by_place[trail, message.type]:
            self._last_taken = added.popleft()
        else:  # The fixed reading is the same, or has no such message, as with ChatGPT's calls to its tools.
            self._last_taken = _hash_message(self._last_taken, message, said_at)
        return self._last_taken


def _hash_message(previous_id: str, message: BaseMessage, said_at: str | None) -> str:
    calls = [getattr(message, name, None) for name in ("tool_calls", "invalid_tool_calls", "tool_call_id")]
    body = json.dumps([message.name, message.content, calls], ensure_ascii=False, sort_keys=True)
    # The text is kept as written, but how its accents are encoded does not make it another message.
    return digest(previous_id, message.type, unicodedata.normalize("NFC", body), said_at)
