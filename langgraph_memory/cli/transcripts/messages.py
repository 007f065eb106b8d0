"""From one recorded message, in any format, to LangChain messages. A ValueError says what is wrong with it."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from langgraph_memory.cli.transcripts.files import too_deep
from langgraph_memory.cli.transcripts.times import moment

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call_output"), "tool"),
    "function_call": "call",
}
_CALLS = ("tool_use", "tool_call", "function_call")
_TEXTS = ("text", "input_text", "output_text")


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a record without its nulls, whose keys ignore case and separators."""
    return {_plain(key): value for key, value in record.items() if value is not None}


def _plain(key: str) -> str:
    return key.strip().lower().replace("_", "").replace("-", "")


def first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key, "") != ""), None)


def time_of(fields: Mapping[str, Any]) -> datetime | None:
    found = first(fields, "timestamp", "createdat", "createtime", "created", "datetime", "time", "date", "ts")
    return None if found is None else moment(found)


def fields_of(record: Any) -> dict[str, Any]:
    """A message's fields, out of the wrappers that LangChain and loggers put round it."""
    if is_pair(record):
        return {"role": record[0], "content": record[1]}
    if not isinstance(record, dict):
        raise ValueError("a message must be an object with a role and content")
    fields = lowered(record)
    if "lc" in fields and isinstance(path := fields.pop("id", None), list) and path:
        fields["type"] = path[-1]
    for wrapper in ("kwargs", "data", "message"):
        if isinstance(fields.get(wrapper), dict) and "content" not in fields:
            fields |= lowered(fields.pop(wrapper))
    extra = fields.get("additionalkwargs")
    return (
        lowered(extra) | {key: value for key, value in fields.items() if value != []}
        if isinstance(extra, dict)
        else fields
    )


def is_pair(record: Any) -> bool:
    return isinstance(record, list) and len(record) == 2 and isinstance(record[0], str)


class Reader:
    """Reads one conversation's messages in order, and pairs each tool result with the nearest open call."""

    def __init__(self) -> None:
        self._open: list[dict[str, Any]] = []
        self._calls = 0

    def read(self, fields: dict[str, Any]) -> list[BaseMessage]:
        given = first(fields, "role", "type", "from", "sender")
        if given == "reasoning":  # opaque data that only the original run could use
            return []
        role = _ROLES.get(str(given).strip().lower().removesuffix("chunk").removesuffix("message"))
        if role is None:
            cause = "this message has no role" if given is None else f"the role {str(given)[:40]!r} is unknown"
            raise ValueError(f"{cause}. Use user, assistant, system or tool")
        name = first(fields, "name", "speaker")
        name = None if name is None else str(name).strip() or None
        if role == "call":
            return [self._reply([], [fields], None)]
        if role == "tool":
            return [self._result(fields, first(fields, "content", "output"), name)]
        blocks = _blocks(first(fields, "content", "text", "value"))
        if not blocks and fields.keys() & {"parts", "message", "body"}:
            raise ValueError('this message has no content. Put its text under "content"')
        if role == "assistant":
            listed = fields.get("toolcalls") or ([fields["functioncall"]] if fields.get("functioncall") else [])
            invalid = fields.get("invalidtoolcalls") or []
            if not isinstance(listed, list) or not isinstance(invalid, list):
                raise ValueError("tool_calls must be a list")
            calls = listed + invalid or [block for block in blocks if block["type"] in _CALLS]
            said = [block for block in blocks if block["type"] not in _CALLS] or _blocks(fields.get("refusal"))
            return [self._reply(said, calls, name)]
        results: list[BaseMessage] = [
            self._result(lowered(block), block.get("content"), None)
            for block in blocks
            if block["type"] == "tool_result"
        ]
        rest = [block for block in blocks if block["type"] != "tool_result"]
        kind = SystemMessage if role == "system" else HumanMessage
        return results if results and not rest else [*results, kind(_content(rest), name=name)]

    def _reply(self, blocks: list[dict[str, Any]], records: list[Any], name: str | None) -> AIMessage:
        calls = [self._call(record) for record in records]
        self._open += calls
        return AIMessage(
            _content(blocks),
            name=name,
            tool_calls=[call for call in calls if isinstance(call["args"], dict)],
            invalid_tool_calls=[{**call, "error": None} for call in calls if isinstance(call["args"], str)],
        )

    def _call(self, record: Any) -> dict[str, Any]:
        fields = lowered(record) if isinstance(record, dict) else {}
        if isinstance(fields.get("function"), dict):
            fields |= lowered(fields["function"])
        if not isinstance(fields.get("name"), str):
            raise ValueError("a tool call has no name")
        args = first(fields, "arguments", "args", "input") or {}
        if isinstance(args, str):
            try:
                parsed = json.loads(args)
            except (ValueError, RecursionError):
                parsed = None  # models do write broken arguments; they are kept as an invalid call
            args = parsed if isinstance(parsed, dict) and not too_deep(parsed) else args
        self._calls += 1
        id_ = str(first(fields, "callid", "id") or f"call_{self._calls}")
        return {"id": id_, "name": fields["name"], "args": args if isinstance(args, dict | str) else json.dumps(args)}

    def _result(self, fields: dict[str, Any], content: Any, name: str | None) -> ToolMessage:
        id_ = first(fields, "toolcallid", "tooluseid", "callid", "toolcallids")
        if isinstance(id_, list):
            if len(id_) > 1:
                raise ValueError("this tool result answers several calls. Give each its own message")
            id_ = id_[0] if id_ else None
        if id_ is None:
            fitting = [call for call in self._open if name in (None, call["name"])]
            if len(fitting) != 1:
                raise ValueError("cannot tell which call this tool result answers. Give it a tool_call_id")
            id_ = fitting[0]["id"]
        at = next((at for at in reversed(range(len(self._open))) if self._open[at]["id"] == str(id_)), None)
        name = name if at is None else self._open.pop(at)["name"]
        if not isinstance(content, str | None) and not _are_blocks(content):
            content = json.dumps(content, ensure_ascii=False)
        failed = fields.get("iserror") is True or fields.get("status") == "error"
        return ToolMessage(
            _content(_blocks(content)), tool_call_id=str(id_), name=name, status="error" if failed else "success"
        )


def _are_blocks(content: Any) -> bool:
    known = (*_TEXTS, "image", "image_url", "input_image", "document", "file", "search_result")
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(b, dict) and b.get("type") in known for b in content)
    )


def _blocks(content: Any) -> list[dict[str, Any]]:
    blocks = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            fields = lowered(block)
            kind = str(fields.get("type", "text" if "text" in fields else "")).strip().lower()
            if not kind:
                raise ValueError("a content block has no type")
            if kind not in _TEXTS:
                blocks.append({**block, "type": kind})
                continue
            block = fields.get("text")
        if isinstance(block, dict | list):
            raise ValueError("content must be text, or a list of blocks")
        if block not in (None, ""):
            blocks.append({"type": "text", "text": block if isinstance(block, str) else json.dumps(block)})
    return blocks


def _content(blocks: list[dict[str, Any]]) -> str | list[str | dict[str, Any]]:
    return "\n".join(block["text"] for block in blocks) if all(b["type"] == "text" for b in blocks) else [*blocks]
