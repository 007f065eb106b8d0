"""Smaller stand-ins for a message: clipped to its head and tail, or stubbed. The original is never changed.

`pointer` is the words that tell the model how to read the original, or empty if it cannot.
"""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.context.messages import calls_of, dumps
from langgraph_memory.context.text import Counter
from langgraph_memory.providers import is_opaque, speech, with_calls
from langgraph_memory.tokens import CALL_BLOCKS, count_block, is_media

_LONG = 200  # characters; a shorter result or argument is no larger than its stub


def _cut_arguments(
    message: AIMessage, chars: int, cut: Callable[[str], str], spare: Callable[[Any], bool]
) -> AIMessage:
    def shorter(value: Any) -> Any:
        text = value if isinstance(value, str) else dumps(value)
        return cut(text) if len(text) > chars else value

    def arguments(args: Any) -> Any:
        if not isinstance(args, dict):
            return shorter(args)
        if len(args) > 20 and len(dumps(args)) > chars:
            return {"arguments": shorter(args)}
        return {name: shorter(value) for name, value in args.items()}

    old = calls_of(message)
    new = [call if spare(call) else {**call, "args": arguments(call["args"])} for call in old]
    return message if new == old else with_calls(message, new)


def stub_result(message: BaseMessage, pointer: str, tokens: int) -> BaseMessage:
    if isinstance(message.content, str) and len(message.content) <= _LONG:
        return message
    return message.model_copy(update={"content": f"[Result of {tokens:,} tokens stored{pointer}]"})


def stub_arguments(message: AIMessage, pointer: str, spare: Callable[[Any], bool]) -> AIMessage:
    return _cut_arguments(message, _LONG, lambda text: f"{text[:40]}… [stored{pointer}]", spare)


def clip(message: BaseMessage, pointer: str, limit: int, counter: Counter) -> BaseMessage:
    """`message` within `limit` tokens, as far as it can be cut.

    Thinking is signed, so it stays whole. An image or a file is of no use in part: those that fit twice the limit stay.
    """
    blocks: list[Any] = [] if isinstance(message.content, str) else message.content
    whole: list[Any] = []
    cuttable: list[Any] = []
    left = 2 * limit
    for block in blocks:
        if is_opaque(block) or (isinstance(block, dict) and block.get("type") in CALL_BLOCKS):
            whole.append(block)
        elif _is_binary(block) and count_block(block) <= left:
            left -= count_block(block)
            whole.append(block)
        else:
            cuttable.append(f"[{block['type']} too large to show]" if _is_binary(block) else block)
    text = speech(message.model_copy(update={"content": cuttable})) if blocks else speech(message)
    limit += sum(map(count_block, whole))
    chars = limit * 4
    while True:
        clipped = _clipped(message, pointer, text, whole, chars)
        count = counter.message(clipped)
        if count <= limit or chars <= 24:
            return clipped
        chars = max(24, min(chars * limit // count, chars * 19 // 20))


def _is_binary(block: Any) -> bool:
    return is_media(block) and "text" not in block


def _clipped(message: BaseMessage, pointer: str, text: str, whole: list[Any], chars: int) -> BaseMessage:
    def cut(long: str, where: str = "") -> str:
        head, tail = chars * 2 // 3, chars // 3
        gap = f"[{len(long) - head - tail:,} characters left out{pointer}{where if pointer else ''}]"
        return min(long, f"{long[:head]}\n{gap}\n{long[-tail:]}", key=len)

    shown = cut(text, f" offset={chars * 2 // 3}") if len(text) > chars else text
    content: Any = shown
    if whole:
        # Thinking must come first, and calls last.
        at = next((at for at, block in enumerate(whole) if block.get("type") in CALL_BLOCKS), len(whole))
        # OpenAI refuses a reasoning item without the item that followed it, which it knows by id.
        texts = (block for block in message.content if isinstance(block, dict) and block.get("type") == "text")
        named = next(({"id": block["id"]} for block in texts if "id" in block), {})
        content = [*whole[:at], *([{"type": "text", "text": shown, **named}] if shown else []), *whole[at:]]
    clipped = message.model_copy(update={"content": content})
    return _cut_arguments(clipped, chars, cut, lambda call: False) if isinstance(clipped, AIMessage) else clipped
