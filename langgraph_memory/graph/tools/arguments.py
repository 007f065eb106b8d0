"""The arguments of the agent's tools."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from langgraph_memory.context.history.reader import Scope
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.notes import NoteKind, NoteStatus


class _Args(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _NoteAdd(_Args):
    text: str
    pinned: bool | None = None
    key: str | None = None
    kind: NoteKind | None = None
    status: NoteStatus | None = None
    parent: int | None = None
    sources: list[str] | None = None


class _NoteDelete(_Args):
    number: int


class _NoteUpdate(_NoteDelete):
    text: str | None = None
    pinned: bool | None = None
    kind: NoteKind | None = None
    status: NoteStatus | None = None
    parent: int | None = None
    sources: list[str] | None = None


class _NoteList(_Args):
    after: int = 0


class _MemorySearch(_Args):
    query: str | None = None
    when: str | None = None
    offset: int = 0


class _MemorySave(_Args):
    text: str
    quote: str | None = None
    pinned: bool | None = None
    replaces: list[str] | None = None


class _MemoryForget(_Args):
    ids: list[str]
    words: str | None = None


class _HistorySearch(_Args):
    query: str = ""
    when: str | None = None
    literal: bool = False
    scope: Scope = "branch"
    cursor: str | None = None


class _HistoryRead(_Args):
    id: str
    offset: int = 0
    neighbours: int = 0


class _Compress(_Args):
    summary: str


_MODELS: dict[str, type[_Args]] = {
    "note_add": _NoteAdd,
    "note_update": _NoteUpdate,
    "note_delete": _NoteDelete,
    "note_list": _NoteList,
    "history_search": _HistorySearch,
    "history_read": _HistoryRead,
    "compress_context": _Compress,
    "context_status": _Args,
    "memory_search": _MemorySearch,
    "memory_save": _MemorySave,
    "memory_forget": _MemoryForget,
}


def schema(tool: str) -> dict[str, Any]:
    """The JSON schema without pydantic's titles, defaults and null branches, which would double its tokens."""
    full = _MODELS[tool].model_json_schema()
    properties = {
        name: {key: value for key, value in each.get("anyOf", [each])[0].items() if key in ("type", "enum", "items")}
        for name, each in full["properties"].items()
    }
    return {"type": "object", "properties": properties} | ({"required": full["required"]} if "required" in full else {})


def parse(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Checked arguments. Blanks count as left out, since strict schemas make a model fill in every field."""
    model = _MODELS[tool]
    required = {name for name, field in model.model_fields.items() if field.is_required()}
    given = {
        name: value
        for name, value in arguments.items()
        if name in required or not (value in (None, "", []) or (name, value) == ("parent", 0))
    }
    try:
        return model.model_validate(given).model_dump()
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInputError(
            "invalid_argument", f"{str(problem['loc'][:1])[2:-3][:40]}: {problem['msg']}."
        ) from None
