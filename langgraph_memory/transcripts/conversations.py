"""Finding the conversations in a file."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.transcripts import formats, strangers
from langgraph_memory.transcripts.files import Trail, UnknownFormatError
from langgraph_memory.transcripts.formats import chatgpt, claude_code
from langgraph_memory.transcripts.message_ids import MessageIds
from langgraph_memory.transcripts.messages import Reader, fields_of, has_role, is_pair
from langgraph_memory.transcripts.nodes import Fault, Node, Recording, time_of

_LISTS = ("messages", "conversations", "conversation", "history", "threads", "data", "items")
_IDS = ("conversationid", "threadid", "sessionid")
_NOW_READ_BETTER = re.compile("[\ue200-\ue2ff†]|oaicite|<command-args")
_NO_HEAD = Node(None, ())


@dataclass(frozen=True, slots=True)
class Conversation:
    """A recorded conversation. `times` holds each message's own time, else the conversation's, else None.

    A message's id is a hash of the conversation up to it, so a file that has grown keeps its earlier ids.
    """

    id: str | None
    messages: list[BaseMessage]
    times: list[datetime | None]


@dataclass(frozen=True, slots=True)
class _ReadMessage:
    """`said_at` is the time that goes into the message's id."""

    message: BaseMessage
    trail: Trail
    time: datetime | None
    said_at: str | None
    continues: bool


def find_conversations(values: list[Node]) -> list[Conversation]:
    """The conversations among a file's values, less those that have no messages."""
    recordings = _latest(_find(Recording(_NO_HEAD, values)))
    return [conversation for conversation in map(_conversation, recordings) if conversation.messages]


def _recording(node: Node) -> Recording | None:
    """The conversation, or the collection of conversations, that a value holds. None if it may be a message."""
    if (found := _listed(node)) and (reply := _logged_reply(node)):
        return replace(found, records=[*found.records, reply])
    return found


def _logged_reply(node: Node) -> Node | None:
    """The reply that a log has beside its request. Of several choices, the first is taken."""
    for each in (node["response"]["body"], node["response"], node):
        for choice in (each["choices"].each() + each["candidates"].each())[:1]:
            if choice["message"].fields:
                return Node({"role": "assistant", **choice["message"].fields}, choice["message"].trail)
            if "parts" in choice["content"].fields:
                return Node({"role": "model", **choice["content"].fields}, choice["content"].trail)
            if choice.get("delta", "text"):
                raise choice.fault('this reply is a part of a stream, or bare text. Put it whole under "message"')
        if each is not node and "role" in each.fields:
            return each
    return None


def _listed(node: Node) -> Recording | None:
    if found := next(filter(None, (find(node) for find in formats.RECORDINGS)), None):
        return found
    if isinstance(node.value, list):
        return None if is_pair(node.value) else Recording(_NO_HEAD, node.each())
    if "role" in node.fields:
        return None
    lists = [name for name in _LISTS if isinstance(node.get(name), list)]
    if name := next(filter(node.get, lists), lists[0] if lists else None):
        return Recording(node, node[name].each())
    return next(filter(None, (_recording(node[name]) for name in ("body", "request") if node[name].fields)), None)


def _find(outer: Recording) -> Iterator[Recording]:
    """Each conversation in `outer`, whose records are either messages or further conversations."""
    records = list(claude_code.messages(outer.records)) if claude_code.is_log(outer.records) else outer.records
    loose: dict[str | None, list[Node]] = {}
    nested = False
    for record in records:
        if inner := _recording(record):
            nested = True
            yield from _find(inner)
        else:
            id_ = record.get(*_IDS)
            loose.setdefault(None if id_ is None else str(id_).strip(), []).append(record)
        if nested and loose:
            raise record.fault('whole conversations are mixed with other values. Give each a "messages" list')
    if None in loose and len(loose) > 1:
        raise loose[None][0].fault("this message has no conversation id, though others do. Give it one")
    own = outer.id or outer.head.get(*_IDS, *(() if outer.is_snapshot else ("id", "uuid")))
    for id_, said in loose.items():
        yield replace(outer, records=said, id=id_ or own)


def _latest(recordings: Iterable[Recording]) -> list[Recording]:
    """A thread's history has a snapshot for each step. Keep only the latest, which is the first if none is dated."""
    kept: dict[object, Recording] = {}
    for position, each in enumerate(recordings):
        key = str(each.id) if each.is_snapshot and each.id else position
        earlier, later = (_time(one.head) for one in (kept.setdefault(key, each), each))
        if earlier and later and later > earlier:
            kept[key] = each
    return list(kept.values())


def _time(node: Node) -> datetime | None:
    try:
        return time_of(node.fields)
    except ValueError as error:
        raise node.fault(str(error)) from None


def _oldest_first(records: list[Node]) -> list[Node]:
    """The records, turned round if they are OpenAI's items and their times run backwards, as its lists give them."""
    are_items = any(each.get("type") == "message" or each.get("object") == "thread.message" for each in records)
    times = [time for each in records if are_items and (time := _time(each))]
    return records[::-1] if times == sorted(times, reverse=True) and len(set(times)) > 1 else records


def _common_form(recording: Recording, converted: Iterable[Node]) -> list[Node]:
    records: list[Node] = []
    for record in converted:
        adapted = (adapt(record) for adapt in formats.MESSAGES)
        records += next((found for found in adapted if found is not None), [record])
    if kind := next(filter(None, (strangers.of_log(each.fields) for each in records)), None):
        raise records[0].fault(strangers.refusal(kind))
    if records and not any(has_role(record.value) for record in records):
        kind = strangers.of_value(records[0].value, records[0].fields)
        raise Fault(records[0].trail, strangers.refusal(kind), UnknownFormatError)
    system = recording.head.get("system")
    prompt = [Node({"role": "system", "content": system}, recording.head.trail)]
    return prompt + records if system and isinstance(system, str | list) else records


def _conversation(recording: Recording) -> Conversation:
    found = Conversation(None if recording.id is None else str(recording.id).strip(), [], [])
    records = _oldest_first(recording.records)
    ids = MessageIds(found.id)
    if any(map(_needs_fixed_reading, records)):
        for read in _read_messages(recording, chatgpt.convert_for_ids(records), Reader(is_for_ids=True)):
            ids.add(read.trail, read.message, read.said_at)
    kept = [record for record in records if not record.get(claude_code.ABANDONED)]
    for read in _read_messages(recording, chatgpt.convert_messages(kept), Reader()):
        message = read.message
        message.id = ids.take(read.trail, message, read.said_at)
        last = found.messages[-1] if found.messages else None
        if read.continues and isinstance(last, AIMessage) and isinstance(message, AIMessage):
            _extend(last, message)
        else:
            found.messages.append(message)
            found.times.append(read.time)
    return found


def _needs_fixed_reading(record: Node) -> bool:
    """Whether a record may be read otherwise than in the fixed reading, from which the ids come."""
    if record.get(claude_code.ABANDONED) or chatgpt.is_tool_use(record):
        return True
    return _NOW_READ_BETTER.search(json.dumps(record.value, ensure_ascii=False)) is not None


def _read_messages(recording: Recording, converted: Iterable[Node], reader: Reader) -> Iterator[_ReadMessage]:
    began = _time(recording.head)
    for record in _common_form(recording, converted):
        try:
            fields = fields_of(record.value)
            own_time = time_of(fields)
            messages = reader.read(fields)
        except ValueError as error:
            raise record.fault(str(error).partition("\n")[0]) from None
        time = own_time or began
        said_at = time.isoformat() if time and (own_time or not recording.is_snapshot) else None
        for message in messages:
            yield _ReadMessage(message, record.trail, time, said_at, bool(fields.get("continues")))


def _extend(reply: AIMessage, more: AIMessage) -> None:
    contents = [each.content for each in (reply, more) if each.content]
    if all(isinstance(each, str) for each in contents):
        reply.content = "\n\n".join(map(str, contents))
    else:
        lists = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in contents)
        reply.content = [block for blocks in lists for block in blocks]
    reply.tool_calls += more.tool_calls
    reply.invalid_tool_calls += more.invalid_tool_calls
