"""A typed profile: the fields of a pydantic model, kept as facts.

A field's fact reads `city: Porto`, and has the topic `field:city`, so a new value replaces the old. Each item of a list
is a fact with a topic of its own, and so has its own source. Losing the item is a later fact on that topic.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from langgraph_memory.db.schema.facts import facts
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.events import emit_fallback
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import CURRENT, ScopeTx
from langgraph_memory.ids import digest

Model = TypeVar("Model", bound=BaseModel)

_PREFIX = "field:"
_LOST = " (no longer)"
_MOST_ITEMS = 100
_WITH_TOPIC = CURRENT.where(facts.c.state == "active", facts.c.topic.is_not(None)).order_by(facts.c.seq)


class FieldChange(NamedTuple):
    """A fact that gives a field a value, or that adds an item to a list or takes one from it.

    `is_choice` says that the value is one of a fixed set, and replaces nothing. It need not be among the user's words.
    """

    name: str
    value: Any
    topic: str
    is_choice: bool
    is_loss: bool = False

    @property
    def text(self) -> str:
        return f"{_label(self.name)}{_LOST if self.is_loss else ''}: {_write(self.value)}"


def load(scope: ScopeTx) -> list[FactRow]:
    """Read the usable facts that are fields, oldest first."""
    found = scope.records(_WITH_TOPIC)
    return [record for record in found if record.usable(scope.now) and str(record.topic).startswith(_PREFIX)]


class Schema:
    """A pydantic model, as an extractor is told of it and as its values are checked."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        self._schema = model.model_json_schema(by_alias=False)

    def describe(self) -> str:
        return json.dumps(_without_titles(self._schema), ensure_ascii=False, separators=(",", ":"))

    def read_values(self, records: Iterable[FactRow]) -> dict[str, Any]:
        """Return the fields' values as JSON data. A fact that a person has edited into an invalid value is left out."""
        values: dict[str, Any] = {}
        for record in records:
            name, _, item = str(record.topic).removeprefix(_PREFIX).partition(":")
            text = record.wording.text
            if name not in self._model.model_fields or text.startswith(_label(name) + _LOST):
                continue
            if record.wording.inferred and not text.startswith(f"{_label(name)}: "):
                continue  # A review has replaced the field with a plain fact, which took over its topic.
            readings = _read(text.removeprefix(f"{_label(name)}: "))
            if item:
                valid = [value for value in readings if not self._find_errors(name, [value], items_only=True)]
                values[name] = [*values.get(name, ()), *valid[:1]]
            elif valid := [value for value in readings if not self._find_errors(name, value)]:
                values[name] = valid[0]
        return values

    def find_changes(self, current: Mapping[str, Any], given: Mapping[str, Any]) -> Iterator[FieldChange]:
        """Compare a reply's fields with the current values. A null says nothing, and an invalid value is an event."""
        for name, value in given.items():
            if value is None or value == "" or value == current.get(name):
                continue
            if name not in self._model.model_fields:
                emit_fallback("capture", "invalid_field", "A field that the schema lacks is left out.")
            elif self._has_type(name, "array"):
                yield from self._change_list(name, current.get(name, []), value if isinstance(value, list) else [value])
            elif self._is_valid(name, value):
                is_first = name not in current and value != self._schema["properties"][name].get("default")
                yield FieldChange(name, value, _PREFIX + name, is_first and self.is_choice(name))

    def _change_list(self, name: str, old: Sequence[Any], new: Sequence[Any]) -> Iterator[FieldChange]:
        known = {_item_topic(name, item): item for item in old}
        valid = [item for item in new[:_MOST_ITEMS] if self._is_valid(name, [item], items_only=True)]
        wanted = {_item_topic(name, item): item for item in valid}
        if not self._is_valid(name, list(wanted.values())):
            return
        for topic, item in wanted.items():
            if topic not in known:
                yield FieldChange(name, item, topic, self.is_choice(name))
        for topic, item in known.items():
            if topic not in wanted and len(valid) == len(new):
                yield FieldChange(name, item, topic, is_choice=False, is_loss=True)

    def _is_valid(self, name: str, value: Any, *, items_only: bool = False) -> bool:
        if errors := self._find_errors(name, value, items_only=items_only):
            emit_fallback("capture", "invalid_field", f"A value for {name} is left out ({errors[0]}).")
        return not errors

    def _find_errors(self, name: str, value: Any, *, items_only: bool = False) -> list[str]:
        """Return the types of a value's errors. Those of the other fields, which are missing here, do not count."""
        try:
            _validate(self._model, {name: value})
        except ValidationError as error:
            its = [found for found in error.errors() if found["loc"][:1] == (name,) and found["type"] != "missing"]
            nested = [found for found in error.errors() if len(found["loc"]) > 1 and found["loc"][0] == name]
            return [found["type"] for found in (nested if items_only else its or nested)]
        return []

    def _has_type(self, name: str, kind: str) -> bool:
        return any(option.get("type") == kind for option in self._list_options(self._schema["properties"][name]))

    def is_choice(self, name: str) -> bool:
        options = list(self._list_options(self._schema["properties"][name]))
        options += [item for option in options for item in self._list_options(option.get("items") or {})]
        return any("enum" in option or option.get("type") == "boolean" for option in options)

    def _list_options(self, schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        for option in schema.get("anyOf", [schema]):
            yield self._schema["$defs"][option["$ref"].rpartition("/")[2]] if "$ref" in option else option


def to_model(model: type[Model], records: Iterable[FactRow]) -> Model:
    try:
        return _validate(model, Schema(model).read_values(records))
    except ValidationError as error:
        names = sorted({str(found["loc"][0]) if found["loc"] else model.__name__ for found in error.errors()})
        raise InvalidInputError(
            "invalid_profile",
            f"What is known does not yet make a valid {model.__name__}: see {', '.join(names)}. "
            "Give each field a default, since the user may never mention it.",
        ) from None


def _validate(model: type[Model], values: Mapping[str, Any]) -> Model:
    return model.model_validate_json(json.dumps(values), by_alias=False, by_name=True)


def _label(name: str) -> str:
    return name.replace("_", " ")


def _write(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _read(text: str) -> list[Any]:
    """The values that `_write` would have written like this. "42" may be a number or a string."""
    try:
        return [json.loads(text), text]
    except (ValueError, RecursionError):
        return [text]


def _item_topic(name: str, item: Any) -> str:
    return f"{_PREFIX}{name}:{digest(_write(item).casefold())[:12]}"


def _without_titles(schema: Any) -> Any:
    """Titles only repeat the names. A field that is itself named "title" has a dict, and stays."""
    if isinstance(schema, list):
        return [_without_titles(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: _without_titles(part) for key, part in schema.items() if key != "title" or isinstance(part, dict)}
