"""Reading a message's content: what in it is speech, and what only its provider can read."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langgraph_memory.providers import anthropic, openai
from langgraph_memory.providers.inline import without_reasoning

_TEXTS = ("text", "input_text", "output_text", "text-plain", "guard_content")
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image"), "[image]"),
    **dict.fromkeys(("audio", "input_audio"), "[audio]"),
    **dict.fromkeys(("video", "video_url"), "[video]"),
    **dict.fromkeys(("file", "input_file", "document", "media", "text-plain"), "[file]"),
}


def valid_unicode(text: str) -> str:
    """`text` with each lone surrogate replaced by U+FFFD, since no provider's client can encode one."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def speech(message: BaseMessage) -> str:
    """What a message says: its text, with images and files named.

    Reasoning, signatures, encrypted results, tool calls and unknown blocks are left out.
    """
    if isinstance(message.content, str):
        text = message.content
    else:
        text = "\n".join(filter(None, map(_text_of, standard_blocks(message))))
    is_reply = message.type in ("ai", "AIMessageChunk") or (
        message.type == "chat" and getattr(message, "role", "") in ("assistant", "ai")
    )
    return valid_unicode(without_reasoning(text) if is_reply else text)


def standard_blocks(message: BaseMessage) -> list[Any]:
    """The message's content as LangChain's standard blocks, without what the message keeps outside its content."""
    blocks: list[Any] = []
    for block in [message.content] if isinstance(message.content, str) else message.content:
        if isinstance(block, str):
            blocks.append({"type": "text", "text": block})
        elif block.get("type") == "text" or isinstance(message, AIMessage):
            # Every provider's reply has the standard form for text, and its other blocks hold none to translate.
            blocks.append(block)
        else:
            translated = _translated(block)
            is_data = isinstance(message, ToolMessage) and "type" not in block and not any(map(_text_of, translated))
            blocks += [{"type": "json", "json": block}] if is_data and "cachePoint" not in block else translated
    return blocks


def _translated(block: Mapping[str, Any]) -> list[Any]:
    try:
        return HumanMessage([dict(block)]).content_blocks
    except (AttributeError, LookupError, TypeError, ValueError):  # the translators trust a block to be well formed
        return [block]


def _text_of(block: Any) -> str:
    """The text of a standard block, or of one of the few kinds of text that have no standard form."""
    if not isinstance(block, Mapping):
        return block if isinstance(block, str) else ""
    kind = str(block.get("type", "text"))
    if kind == "non_standard":
        return _text_of(block.get("value"))
    if kind in _TEXTS or kind in _MEDIA:
        source = block.get("source")
        if isinstance(source, Mapping) and source.get("type") in ("text", "content"):  # Anthropic's documents
            return _joined(source.get("data") or source.get("content"))
        text = block.get("text")
        return text if isinstance(text, str) and not block.get("thought") else _MEDIA.get(kind, "")
    if kind == "json":
        return json.dumps(block.get("json"), ensure_ascii=False, default=str, skipkeys=True)
    if kind == "search_result":
        return _joined([block.get("title"), block.get("source"), _joined(block.get("content"))])
    return _text_of(block.get("refusal")) if kind == "refusal" else ""


def _joined(parts: Any) -> str:
    return "\n".join(filter(None, map(_text_of, parts if isinstance(parts, list) else [parts])))


def is_opaque(block: Any) -> bool:
    """Whether a content block can only be sent whole or not at all, because it is neither text nor media.

    Thinking, tool calls, a server tool's calls and results, and unknown blocks are all opaque.
    """
    if not isinstance(block, Mapping) or "type" not in block:
        return anthropic.is_thinking(block)
    return block["type"] not in _TEXTS and not _text_of(block)


def stays_system(message: BaseMessage) -> bool:
    """Whether a system message changes the model's tools or settings, which it can do only in the system's role."""
    if isinstance(message.content, str):
        return False
    blocks = (block.get("value", block) for block in message.content if isinstance(block, dict))
    changes = anthropic.TOOL_CHANGES + openai.TOOL_CHANGES
    return any(isinstance(block, dict) and block.get("type") in changes for block in blocks)
