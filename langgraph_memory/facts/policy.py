"""`ExtractionPolicy`: how facts are found in what a user says, and how they are reviewed."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import BaseModel, PydanticUserError

from langgraph_memory.errors import InvalidInputError

ExtractorFunction = Callable[[HumanMessage, list[BaseMessage]], Iterable[str | Mapping[str, Any]]]

_MAX_INSTRUCTIONS = 8_000
_MAX_NEIGHBOURS = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class ExtractionPolicy:
    """How facts are extracted from the user's messages, and reviewed against those already stored.

    Attributes:
        extractor: `"mem0"` is Mem0's prompt, of about 8,500 tokens. `"compact"` is a prompt of under 900 tokens, which
            also replaces Mem0's if the side model's window is known to be too small for that. A function is called
            with one user message and a list of the messages before it. It returns the facts, each as a text or as a
            dict with `text` and `lasting`, and needs no side model.
        instructions: Added to the extraction prompt, to say what is worth remembering or how to word it. With
            instructions or a function, only the extracted facts are kept, and not the user's own words beside them.
        schema: A pydantic model whose fields the extractor fills in, in the same call. `Facts.as_model` reads them.
        review_instructions: Added to the review prompt, to say what replaces or contradicts what.
        neighbours: How many of the nearest stored facts a new fact is compared with.
        timeout: The seconds that one extraction or review call may take.

    Example:
        `ExtractionPolicy(extractor="compact", instructions="Keep only what bears on travel.")`
    """

    extractor: Literal["mem0", "compact"] | ExtractorFunction = "mem0"
    instructions: str | None = None
    schema: type[BaseModel] | None = None
    review_instructions: str | None = None
    neighbours: int = 8
    timeout: float = 180.0

    def __post_init__(self) -> None:
        if not (callable(self.extractor) or self.extractor in ("mem0", "compact")):
            raise _invalid("extractor", '"mem0", "compact" or a function')
        if inspect.iscoroutinefunction(self.extractor):
            raise _invalid("extractor", "a plain def, not async, because it runs in a thread")
        if self.schema is not None:
            check_schema(self.schema)
            if callable(self.extractor):
                raise _invalid("schema", 'filled in by a side model, so its extractor must be "mem0" or "compact"')
        for name in ("instructions", "review_instructions"):
            text = getattr(self, name)
            if text is not None and not (isinstance(text, str) and len(text) <= _MAX_INSTRUCTIONS):
                raise _invalid(name, f"a string of at most {_MAX_INSTRUCTIONS:,} characters")
        if type(self.neighbours) is not int or not 1 <= self.neighbours <= _MAX_NEIGHBOURS:
            raise _invalid("neighbours", f"a whole number from 1 to {_MAX_NEIGHBOURS}")
        if type(self.timeout) not in (int, float) or not 0 < self.timeout < math.inf:
            raise _invalid("timeout", "a number of seconds above 0")


def check_schema(model: object) -> None:
    """Refuse anything but a pydantic model that can be described as JSON."""
    with suppress(PydanticUserError, KeyError):
        if isinstance(model, type) and issubclass(model, BaseModel) and model.model_json_schema()["properties"]:
            return
    raise InvalidInputError(
        "invalid_option", "A schema must be a pydantic model class, with fields that JSON can hold."
    )


def _invalid(name: str, expected: str) -> InvalidInputError:
    return InvalidInputError("invalid_option", f"ExtractionPolicy's {name} must be {expected}.")
