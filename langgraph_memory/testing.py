"""Stand-ins for testing an agent with no key: a scripted chat model and hash embeddings."""

import json
import math
import re
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCallChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, PrivateAttr

__all__ = ["HashEmbeddings", "ScriptedModel"]

Reply = str | AIMessage | BaseException


class ScriptedModel(BaseChatModel):
    """A chat model that gives prepared replies, and keeps the prompts that it was sent.

    Example:
        `ScriptedModel(["Hello", AIMessage("", tool_calls=[...]), TimeoutError()])` gives these in order, raising the
        exception, and then repeats the last. `ScriptedModel(lambda messages: messages[-1].text)` echoes.
    """

    script: Any
    prompts: list[list[BaseMessage]] = Field(default_factory=list, repr=False)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)
    _calls: int = 0

    def __init__(self, script: Sequence[Reply] | Callable[[list[BaseMessage]], Reply] = ("OK",), **kwargs: Any) -> None:
        super().__init__(**{"script": [script] if isinstance(script, str) else script, **kwargs})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        with self._lock:
            self.prompts.append(messages)
            turn, self._calls = self._calls, self._calls + 1
        reply: Reply = self.script(messages) if callable(self.script) else self.script[min(turn, len(self.script) - 1)]
        if isinstance(reply, BaseException):
            raise reply
        return AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        calls: list[ToolCallChunk] = [
            {"id": call["id"], "name": call["name"], "args": json.dumps(call["args"]), "index": index}
            for index, call in enumerate(reply.tool_calls)
        ]
        *words, last = re.split(r"(?<= )", reply.content) if isinstance(reply.content, str) else [reply.content]
        for word in words:
            yield ChatGenerationChunk(message=AIMessageChunk(content=word, id=reply.id))
        yield ChatGenerationChunk(
            message=AIMessageChunk(
                content=last, id=reply.id, tool_call_chunks=calls, usage_metadata=reply.usage_metadata
            )
        )


class HashEmbeddings(Embeddings):
    """Instant, repeatable embeddings: texts are close if they share words. They know nothing of meaning."""

    def __init__(self, size: int = 64) -> None:
        self.size = size

    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * self.size
        for word in re.findall(r"\w+", text.casefold()) or [""]:
            vector[zlib.crc32(word.encode(errors="replace")) % self.size] += 1
        norm = math.hypot(*vector)
        return [value / norm for value in vector]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]
