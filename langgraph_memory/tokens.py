"""Token estimates that need no tokenizer and err on the high side."""

import json
import math
import re
import string
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

MESSAGE_OVERHEAD = 5
IMAGE_TOKENS = 1_600  # what providers charge for an image scaled to their largest size
_FILE_BYTES_PER_TOKEN = 25  # a PDF page is some 50 KB, and costs some 2,000 tokens as text and picture
_PROSE = (string.ascii_lowercase + " ").encode()
_CAPITALS = string.ascii_uppercase.encode()
_DIGITS = string.digits.encode()
_ASCII = bytes(range(128))
_IMAGES = ("image", "image_url", "input_image")
_FILES = ("file", "input_file", "document", "audio", "input_audio", "video", "media")
# Signatures and ciphertext, whose length says little of their cost. Standard blocks keep them in `extras`.
_UNREAD = re.compile(r"extras|(thought_?)?signature|(encrypted|redacted)_?[a-z]+", re.IGNORECASE)
CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def count_text(text: str) -> int:
    """Estimate by class of character: prose packs four to a token, digits, symbols and other scripts far fewer."""
    raw = text.encode(errors="replace")
    rest = raw.translate(None, _PROSE)
    prose = len(raw) - len(rest)
    capitals = len(rest) - len(rest := rest.translate(None, _CAPITALS))
    digits = len(rest) - len(rest := rest.translate(None, _DIGITS))
    wide = len(rest.translate(None, _ASCII))
    return math.ceil(prose / 4 + capitals / 2 + digits * 0.7 + (len(rest) - wide) * 0.6 + wide * 0.45)


def is_media(block: object) -> bool:
    """Whether a content block is an image, a sound or a file."""
    return isinstance(block, Mapping) and block.get("type") in _IMAGES + _FILES


def count_json(value: object) -> int:
    """Estimate a value that is sent as JSON."""
    return count_text(json.dumps(value, ensure_ascii=False, default=str, skipkeys=True))


def count_block(block: str | Mapping[str, Any]) -> int:
    """Estimate one content block. Tool calls are counted from the message, not from their blocks."""
    if isinstance(block, str):
        return count_text(block)
    kind = block.get("type")
    if kind in CALL_BLOCKS:
        return 0
    if kind == "text":
        return count_text(str(block.get("text", "")))
    if kind == "non_standard" and isinstance(block.get("value"), Mapping):
        return count_block(block["value"])
    if kind in _IMAGES or kind == "image_generation_call":
        return IMAGE_TOKENS
    if _is_file(block):
        return max(IMAGE_TOKENS, len(str(block)) * 3 // 4 // _FILE_BYTES_PER_TOKEN)
    if kind == "json" or (kind is None and "reasoningContent" not in block):  # a tool's data, whatever its keys are
        return count_json(block)
    files: list[Mapping[str, Any]] = []
    return count_json(_readable(block, files)) + sum(map(count_block, files))


def _is_file(block: Mapping[str, Any]) -> bool:
    source = block.get("source")
    forms = (block.get("source_type"), isinstance(source, Mapping) and source.get("type"))
    return block.get("type") in _FILES and "text" not in forms and "content" not in forms


def _readable(value: Any, files: list[Mapping[str, Any]]) -> Any:
    """`value` without signatures and ciphertext, at any depth. Images and files in it are moved to `files`."""
    if isinstance(value, list):
        return [_readable(each, files) for each in value]
    if not isinstance(value, Mapping):
        return value
    if value.get("type") == "redacted_thinking":
        return None
    if value.get("type") in _IMAGES or _is_file(value):
        files.append(value)
        return None
    return {key: _readable(each, files) for key, each in value.items() if not _UNREAD.fullmatch(str(key))}


def count_message(message: BaseMessage) -> int:
    """Estimate one message, with its tool calls, images and files."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    total = MESSAGE_OVERHEAD + sum(map(count_block, blocks)) + count_text(message.name or "")
    if isinstance(message, AIMessage):
        for call in (*message.tool_calls, *message.invalid_tool_calls):
            total += MESSAGE_OVERHEAD + count_json([call["id"], call["name"], call["args"]])
    return total + count_text(getattr(message, "tool_call_id", ""))


def count_messages(messages: Iterable[BaseMessage]) -> int:
    """Estimate a prompt."""
    return sum(map(count_message, messages))
