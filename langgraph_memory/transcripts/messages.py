"""From one recorded message to LangChain messages. A ValueError says what is wrong with it.

This reads the common form, in which OpenAI, Anthropic and LangChain write messages. The readers in `formats` turn other
forms into it, and may add three fields. `continues` says that a reply is part of the one just before, if there is one.
`in_order` says that a result answers the oldest open call, and `answers_all` that it also answers the other open calls.
"""

import json
import re
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from langgraph_memory.transcripts.files import too_deep
from langgraph_memory.transcripts.machine_text import own_words
from langgraph_memory.transcripts.marks import clean_reply
from langgraph_memory.transcripts.nodes import first, is_set, lowered, plain, word

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "chatgpt", "bing", "bard", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call_output"), "tool"),
    "function_call": "call",
}
_CALLS = ("tool_use", "tool_call", "function_call")
_TEXTS = ("text", "input_text", "output_text")
_BODIES = ("content", "text", "value")
_OTHER_BODIES = ("parts", "message", "body", "msg", "utterance", "prompt", "query", "response", "answer", "contents")
_MARKS = {"lcsource": "lc_source", "hidefromui": "hide_from_ui"}
# Blocks that hold nothing which was said, by the words in their type.
_UNSPOKEN = re.compile("image|audio|video|file|document|media|tool|_call|result|reason|think|thought|cache|text-plain")
_ROLE_KEYS = ("role", "type", "from", "sender")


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
            record = fields.pop(wrapper)
            fields |= lowered(record)
    if any(plain(key) in _BODIES for key in record):
        fields.setdefault("content", "")  # a null says that there is no text, and a missing key does not
    extra = fields.get("additionalkwargs")
    return (
        lowered(extra) | {key: value for key, value in fields.items() if value != [] or key == "content"}
        if isinstance(extra, dict)
        else fields
    )


def is_pair(record: Any) -> bool:
    return isinstance(record, list) and len(record) == 2 and isinstance(record[0], str)


def has_role(record: Any) -> bool:
    """Whether a record is meant as a message. All kinds of JSON have a `type`, so that counts only if it is a role."""
    if not isinstance(record, dict):
        return is_pair(record)
    fields = fields_of(record)
    if fields.keys() & {"role", "from", "sender"}:
        return True
    return _find_role(fields.get("type")) is not None or word(fields.get("type")) == "message"


def _find_role(given: object) -> str | None:
    return _ROLES.get(word(given).removesuffix("chunk").removesuffix("message"))


class Reader:
    """Reads one conversation's messages in order, and pairs each tool result with the nearest open call.

    `is_for_ids` gives the fixed reading that `message_ids` needs. Any change to what is read must leave that as it is.
    """

    def __init__(self, *, is_for_ids: bool = False) -> None:
        self._is_for_ids = is_for_ids
        self._open: list[dict[str, Any]] = []
        self._calls = 0

    def read(self, fields: dict[str, Any]) -> list[BaseMessage]:
        roles = [fields[key] for key in _ROLE_KEYS if fields.get(key, "") != ""]
        given = next((each for each in roles if each != "message"), None)
        role = _find_role(given)
        if role is None:
            cause = "this message has no role" if given is None else f"the role {str(given)[:40]!r} is unknown"
            raise ValueError(f"{cause}. Use user, assistant, system or tool")
        name = first(fields, "name", "speaker")
        name = None if name is None else str(name).strip() or None
        if role == "call":
            return [self._reply([], [fields], None)]
        if role == "tool":
            return self._results(fields, name)
        audio = fields.get("audio")
        bodies = [*map(fields.get, _BODIES), audio.get("transcript") if isinstance(audio, dict) else None]
        blocks = next(filter(None, (_blocks(body, role) for body in bodies)), [])
        if not blocks:
            _check_empty(fields)
        if role == "assistant":
            listed = fields.get("toolcalls") or ([fields["functioncall"]] if fields.get("functioncall") else [])
            invalid = fields.get("invalidtoolcalls") or []
            if not isinstance(listed, list) or not isinstance(invalid, list):
                raise ValueError("tool_calls must be a list")
            calls = listed + invalid or [block for block in blocks if block["type"] in _CALLS]
            said = [block for block in blocks if block["type"] not in _CALLS] or _blocks(fields.get("refusal"), role)
            return [self._reply(said, calls, name)]
        results: list[BaseMessage] = [
            self._result(lowered(block), block.get("content"), None)
            for block in blocks
            if block["type"] == "tool_result"
        ]
        rest = [block for block in blocks if block["type"] != "tool_result"]
        if results and not rest:
            return results
        if role == "system":
            return [*results, SystemMessage(_content(rest), name=name)]
        return [*results, _said(rest, fields, name, keeps_arguments=not self._is_for_ids)]

    def _results(self, fields: dict[str, Any], name: str | None) -> list[BaseMessage]:
        if not fields.keys() & {*_BODIES, "output"}:
            raise ValueError('cannot find the text of this tool result. Put it under "content"')
        found: list[BaseMessage] = []
        if fields.get("inorder") and not any(name in (None, call["name"]) for call in self._open):
            found.append(self._reply([], [{"name": name or "unknown", "id": fields.get("toolcallid")}], None))
        found.append(self._result(fields, first(fields, "content", "output", "text", "value"), name))
        while fields.get("answersall") and self._open:
            found.append(self._result({"inorder": True}, "", None))
        return found

    def _reply(self, blocks: list[dict[str, Any]], records: list[Any], name: str | None) -> AIMessage:
        calls = [self._call(record) for record in records]
        self._open += calls
        for block in blocks:
            if block["type"] == "text" and not self._is_for_ids:
                block["text"] = clean_reply(block["text"])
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
            if len(fitting) != 1 and not fields.get("inorder"):
                raise ValueError("cannot tell which call this tool result answers. Give it a tool_call_id")
            id_ = fitting[0]["id"]
        at = next((at for at in reversed(range(len(self._open))) if self._open[at]["id"] == str(id_)), None)
        name = name if at is None else self._open.pop(at)["name"]
        if not isinstance(content, str | None) and not _are_blocks(content):
            content = json.dumps(content, ensure_ascii=False)
        failed = fields.get("iserror") is True or fields.get("status") == "error"
        return ToolMessage(
            _content(_blocks(content, "tool")),
            tool_call_id=str(id_),
            name=name,
            status="error" if failed else "success",
        )


def _check_empty(fields: dict[str, Any]) -> None:
    """Refuse a message in which no text was found, unless it plainly has none."""
    elsewhere = next((key for key in _OTHER_BODIES if fields.get(key)), None)
    if elsewhere or not fields.keys() & {"content", "toolcalls", "functioncall", "invalidtoolcalls", "refusal"}:
        raise ValueError('cannot find the text of this message. Put it under "content"')


def _said(
    blocks: list[dict[str, Any]], fields: dict[str, Any], name: str | None, *, keeps_arguments: bool
) -> HumanMessage:
    """A message in the user's role. If a program wrote all of it, it is marked as LangChain's middleware marks one."""
    marks = {mark: fields[key] for key, mark in _MARKS.items() if is_set(fields.get(key))}
    own = [
        {**block, "text": own_words(block["text"], keeps_arguments)} if block["type"] == "text" else block
        for block in blocks
    ]
    own = [block for block in own if block["type"] != "text" or block["text"]]
    if blocks and not own:
        return HumanMessage(_content(blocks), name=name, additional_kwargs={"lc_source": "transcript", **marks})
    return HumanMessage(_content(own), name=name, additional_kwargs=marks)


def _are_blocks(content: Any) -> bool:
    known = (*_TEXTS, "image", "image_url", "input_image", "document", "file", "search_result")
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(b, dict) and b.get("type") in known for b in content)
    )


def _blocks(content: Any, role: str) -> list[dict[str, Any]]:
    blocks = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            fields = lowered(block)
            kind = word(fields.get("type", "text" if "text" in fields else ""))
            if not kind:
                raise ValueError("a content block has no type")
            said = first(fields, "transcript", "refusal")
            if kind not in _TEXTS and said is None:
                if not _UNSPOKEN.search(kind) and (role == "user" or first(fields, *_BODIES)):
                    raise ValueError(f'cannot tell what a block of type {kind[:40]!r} says. Make its type "text"')
                blocks.append({**block, "type": kind})
                continue
            if said is None and "text" not in map(plain, block):
                raise ValueError('cannot find the text of a text block. Put it under "text"')
            block = said or fields.get("text")
            if isinstance(block, dict):  # the Assistants API's form
                block = block.get("value", block)
        if isinstance(block, dict | list):
            raise ValueError("content must be text, or a list of blocks")
        if block not in (None, ""):
            blocks.append({"type": "text", "text": block if isinstance(block, str) else json.dumps(block)})
    return blocks


def _content(blocks: list[dict[str, Any]]) -> str | list[str | dict[str, Any]]:
    return "\n".join(block["text"] for block in blocks) if all(b["type"] == "text" for b in blocks) else [*blocks]
