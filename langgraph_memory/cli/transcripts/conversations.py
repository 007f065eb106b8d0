"""Finding the conversations in a file."""

import json
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory.cli.transcripts.files import JsonFile, Trail
from langgraph_memory.cli.transcripts.messages import Reader, fields_of, first, is_pair, lowered, time_of
from langgraph_memory.ids import digest

EXPORT_FORMAT = 1
_LISTS = ("messages", "conversations", "conversation", "history", "chatmessages", "threads", "data", "items")
_IDS = ("conversationid", "threadid", "sessionid")
Placed = tuple[Trail, Any]


@dataclass(frozen=True, slots=True)
class Conversation:
    """A recorded conversation. `times` holds each message's own time, else the conversation's, else None.

    A message's id is a hash of the conversation up to it, so a file that has grown keeps its earlier ids.
    """

    id: str | None
    messages: list[BaseMessage]
    times: list[datetime | None]


def read(path: str | os.PathLike[str]) -> list[Conversation]:
    """Every conversation in a file, or an `InvalidInputError` that names the file, the line and the cause."""
    file = JsonFile.open(path)
    values = list(file.values())
    if values and _is_export(values[0]):
        raise file.error((0,), "this is an export of memory, not a transcript. Use the import command")
    found = [each for each in _find(file, values, (), {}) if each.messages]
    if not found:
        raise file.error((), "it holds no messages. Give a JSON or JSON Lines file of chat messages")
    return found


def read_export(path: str | os.PathLike[str]) -> list[dict[str, Any]] | None:
    """The records of one of our exports, header first; None if the file is something else."""
    file = JsonFile.open(path)
    values = file.values()
    if not _is_export(header := next(values, None)):
        return None
    records: list[Any] = [header, *values]
    if records[0].get("format") != EXPORT_FORMAT:
        raise file.error((0,), f"this version reads exports of format {EXPORT_FORMAT} only. Upgrade the package")
    for index, record in enumerate(records):
        if not isinstance(record, dict) or not isinstance(record.get("type"), str):
            raise file.error((index,), "a record must be an object with a type. Export again")
    return records


def _is_export(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "langgraph_memory_export"


def _list_key(value: Any) -> str | None:
    """The key under which a conversation keeps its messages, or a collection its conversations."""
    if not isinstance(value, dict) or "role" in lowered(value):
        return None
    keys = lowered({key: key for key, item in value.items() if isinstance(item, list)})
    return next((keys[name] for name in _LISTS if name in keys), None)


def _find(file: JsonFile, items: list[Any], trail: Trail, head: dict[str, Any]) -> Iterator[Conversation]:
    loose: dict[str | None, list[Placed]] = {}
    nested = False
    for index, item in enumerate(items):
        here = (*trail, index)
        if key := _list_key(item):
            nested = True
            yield from _find(file, item[key], (*here, key), lowered(item))
        elif isinstance(item, list) and not is_pair(item):
            nested = True
            yield from _find(file, item, here, {})
        else:
            id_ = first(lowered(item), *_IDS) if isinstance(item, dict) else None
            loose.setdefault(None if id_ is None else str(id_), []).append((here, item))
        if nested and loose:
            raise file.error(here, 'whole conversations are mixed with other values. Give each a "messages" list')
    if None in loose and len(loose) > 1:
        raise file.error(loose[None][0][0], "this message has no conversation id, though others do. Give it one")
    for id_, records in loose.items():
        yield _conversation(file, id_ or first(head, *_IDS, "id", "uuid"), head, trail, records)


def _conversation(file: JsonFile, id_: Any, head: dict[str, Any], trail: Trail, records: list[Placed]) -> Conversation:
    found = Conversation(None if id_ is None else str(id_), [], [])
    if isinstance(head.get("system"), str | list) and head["system"]:
        records = [(trail[:-1], {"role": "system", "content": head["system"]}), *records]
    reader, link, here = Reader(), digest(found.id), trail[:-1]
    try:
        began = time_of(head)
        for here, record in records:  # noqa: B007 (an error names the place that was reached)
            fields = fields_of(record)
            time = time_of(fields) or began
            for message in reader.read(fields):
                calls = [getattr(message, name, None) for name in ("tool_calls", "invalid_tool_calls", "tool_call_id")]
                said = time and time.isoformat()
                body = json.dumps([message.name, message.content, calls], ensure_ascii=False, sort_keys=True)
                # The text is kept as written, but how its accents are encoded does not make it another message.
                message.id = link = digest(link, message.type, unicodedata.normalize("NFC", body), said)
                found.messages.append(message)
                found.times.append(time)
    except ValueError as error:
        raise file.error(here, str(error).partition("\n")[0]) from None
    return found
