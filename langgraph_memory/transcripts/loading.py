"""Reading all that the user gave, and telling conversations from Mem0's memories and from our own exports."""

import os
from dataclasses import dataclass, field
from typing import Any

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.transcripts import strangers
from langgraph_memory.transcripts.conversations import Conversation, find_conversations
from langgraph_memory.transcripts.files import JsonFile, UnknownFormatError
from langgraph_memory.transcripts.formats import mem0
from langgraph_memory.transcripts.nodes import Fault, Node
from langgraph_memory.transcripts.sources import FileFinder, FoundFile

_EXPORT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Document:
    """What one file holds: conversations, or Mem0's memories, or the records of one of our exports, header first.

    Attributes:
        name: The file's path, for messages.
        given: The path that the user gave: the file, or the folder or archive that has it.
    """

    name: str
    given: str
    conversations: list[Conversation] = field(default_factory=list)
    memories: list[mem0.Memory] = field(default_factory=list)
    export: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Loaded:
    """`left_out` names the JSON files of a folder or an archive that hold no chats, or are no export's chats."""

    documents: list[Document]
    left_out: list[str]

    def list_conversations(self) -> list[Conversation]:
        """Every conversation. A file of anything else is refused."""
        for document in self.documents:
            if not document.conversations:
                kind = "Mem0's memories" if document.memories else "an export of memory"
                raise InvalidInputError(
                    "invalid_file", f"{document.name} holds {kind}, and no conversation. Use the import command."
                )
        return [conversation for document in self.documents for conversation in document.conversations]


def load(*paths: str | os.PathLike[str]) -> Loaded:
    """Read files, folders and ZIP archives, or raise an `InvalidInputError` that names the file, line and cause."""
    loaded = Loaded([], [])
    for path in dict.fromkeys(os.fspath(given) for given in paths):
        finder = FileFinder(path)
        documents = []
        unknown: list[UnknownFormatError] = []
        for found in finder:
            try:
                documents.append(_read_document(found, path))
            except UnknownFormatError as error:
                if not found.is_member:
                    raise
                unknown.append(error)
                loaded.left_out.append(found.name)
        if not documents:
            cause = f"For example, {unknown[0]}" if unknown else f"It has no JSON file. {strangers.FORMATS}."
            raise InvalidInputError("invalid_file", f"{path} holds no conversations. {cause}")
        loaded.documents.extend(documents)
        loaded.left_out.extend(finder.left_out)
    return loaded


def read(*paths: str | os.PathLike[str]) -> list[Conversation]:
    """Every conversation in files, folders and ZIP archives."""
    return load(*paths).list_conversations()


def _read_document(found: FoundFile, given: str) -> Document:
    file = JsonFile.decode(found.name, found.content)
    values = list(file.values())
    if values and isinstance(values[0], list) and _starts_export(values[0]):
        raise file.error((0,), "this is an export of memory inside a list. Put each record on a line of its own")
    if _starts_export(values):
        _check_export(file, values)
        return Document(found.name, given, export=values)
    nodes = Node(values, ()).each()
    try:
        if memories := mem0.memories(nodes):
            return Document(found.name, given, memories=memories)
        conversations = find_conversations(nodes)
    except Fault as fault:
        raise file.error(fault.trail, str(fault), fault.error_class) from None
    if not conversations:
        raise file.error((), f"it holds no messages. {strangers.FORMATS}", UnknownFormatError)
    return Document(found.name, given, conversations=conversations)


def _starts_export(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], dict) and values[0].get("type") == "langgraph_memory_export"


def _check_export(file: JsonFile, records: list[Any]) -> None:
    if records[0].get("format") != _EXPORT_FORMAT:
        raise file.error((0,), f"this version reads exports of format {_EXPORT_FORMAT} only. Upgrade the package")
    for index, record in enumerate(records):
        if not isinstance(record, dict) or not isinstance(record.get("type"), str):
            raise file.error((index,), "a record must be an object with a type. Export again")
