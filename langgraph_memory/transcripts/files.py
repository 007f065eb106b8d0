"""Reading a file as JSON values, and finding the line of a value for an error message."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.transcripts import strangers

MAX_DEPTH = 64
# The keys and indexes that lead to a value, starting from the list of the file's top-level values.
Trail = tuple[str | int, ...]

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte-order marks
_GAP = re.compile(r"[\s\ufeff,:]*")
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them"


class UnknownFormatError(InvalidInputError):
    """A file is JSON, but of no kind that we read. In a folder it is passed over, which a damaged file is not."""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and (twice := [key for key, value in pairs if found[key] != value]):
        raise ValueError(f"the key {twice[0][:40]!r} has two values")
    return found


_decode = json.JSONDecoder(strict=False, object_pairs_hook=_unique).raw_decode


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


@dataclass(frozen=True, slots=True)
class JsonFile:
    """A JSON or JSON Lines file that is nested at most `MAX_DEPTH` deep."""

    path: str
    text: str

    @classmethod
    def decode(cls, name: str, raw: bytes) -> "JsonFile":
        if kind := strangers.of_bytes(raw):
            raise cls(name, "")._at(0, strangers.refusal(kind))
        try:
            return cls(name, re.sub(r"\r\n?", "\n", raw.decode(json.detect_encoding(raw))))
        except UnicodeDecodeError as error:
            before = cls(name, error.object[: error.start].decode(error.encoding, "replace"))
            before._check_start()
            raise before._at(len(before.text), "it is not UTF-8 or UTF-16 text. Save it as UTF-8") from None

    def _check_start(self) -> None:
        if kind := strangers.of_text(self.path, self.text):
            raise self._at(0, strangers.refusal(kind))

    def values(self) -> Iterator[Any]:
        self._check_start()
        at = 0
        while (start := _skip(_SPACE, self.text, at)) < len(self.text):
            try:
                value, at = _decode(self.text, start)
            except json.JSONDecodeError as error:
                # If a line of JSON Lines is truncated, the parser reports the error on a later line.
                began = self.text.count("\n", 0, start) + 1
                since = f", in the value that starts on line {began}" if began != error.lineno else ""
                raise self._at(error.pos, f"not valid JSON ({error.msg}{since}). Repair it") from None
            except RecursionError:
                raise self._at(start, _TOO_DEEP) from None
            except ValueError as error:
                raise self._at(start, f"{error}. Repair it") from None
            if too_deep(value):
                raise self._at(start, _TOO_DEEP)
            yield value

    def error(self, trail: Trail, cause: str, kind: type[InvalidInputError] = InvalidInputError) -> InvalidInputError:
        """An error at the line of the value that `trail` leads to, found by reading the file again."""
        text, at = self.text, -1
        for step in trail:
            at = _skip(_GAP, text, at + 1)
            if isinstance(step, int):
                for _ in range(step):
                    at = _skip(_GAP, text, _decode(text, at)[1])
                continue
            while True:
                key, at = _decode(text, at)
                at = _skip(_GAP, text, at)
                if key == step:
                    break
                at = _skip(_GAP, text, _decode(text, at)[1])
        return self._at(max(at, 0), cause, kind)

    def _at(self, offset: int, cause: str, kind: type[InvalidInputError] = InvalidInputError) -> InvalidInputError:
        line = self.text.count("\n", 0, offset) + 1
        return kind("invalid_file", f"{self.path}, line {line}: {cause}.")


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (nested := [item for item in level if isinstance(item, dict | list)]):
            return False
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    return True
