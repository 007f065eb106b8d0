"""Finding the files to read in what the user gave: files, folders and ZIP archives. Nothing is unpacked to disk."""

import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from langgraph_memory.errors import InvalidInputError

MAX_BYTES = 256 * 2**20
"""The most that one file may hold, once it is unpacked."""
MAX_UNPACKED_BYTES = 2**30
"""The most that is unpacked for one path. Files that are not read, such as pictures, do not count."""

_MAX_NESTED_ARCHIVES = 2  # some exports are an archive of archives
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP_SIGNATURE = b"\x1f\x8b"
_READABLE = re.compile(r".*\.((json|jsonl|ndjson)(\.gz)?|zip)", re.IGNORECASE | re.DOTALL)
_EXPORTED_CHATS = re.compile(r"conversations(-\d+)?\.(json|zip)", re.IGNORECASE)
_TOOL_OUTPUT = "tool-results"  # the folder in which Claude Code keeps long results, whatever they hold
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown compression.
_UNPACKING_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True, slots=True)
class FoundFile:
    """A file's bytes. One that `is_member` of a folder or an archive was not named by the user."""

    name: str
    content: bytes
    is_member: bool


class FileFinder:
    """Yields the files under one path. `left_out` gathers the JSON files that an export has beside its chats."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._unpacked = 0
        self.left_out: list[str] = []

    def __iter__(self) -> Iterator[FoundFile]:
        if not os.path.isdir(self._path):
            yield from self._read_file(self._path, _opener_of(self._path), 0)
            return
        with _explaining_errors(self._path):
            members = dict(_list_folder(Path(self._path)))
        yield from self._read_members(self._path, members, 0)

    def _read_members(self, container: str, members: dict[str, Opener], depth: int) -> Iterator[FoundFile]:
        paths = {name: PurePosixPath(name.replace("\\", "/")) for name in members}
        readable = [name for name, path in paths.items() if _READABLE.fullmatch(path.name) and not _is_hidden(path)]
        chats = {name for name in readable if _EXPORTED_CHATS.fullmatch(paths[name].name)}
        exports = {paths[name].parent for name in chats}
        for name in sorted(readable, key=_in_natural_order):
            shown = os.path.join(container, name)
            # An export also has the account's settings, and files that the user uploaded, which may look like chats.
            is_beside_export = name not in chats and not exports.isdisjoint(paths[name].parents)
            if not is_beside_export and paths[name].parent.name != _TOOL_OUTPUT:
                yield from self._read_file(shown, members[name], depth)
            else:
                self.left_out.append(shown)

    def _read_file(self, name: str, opener: Opener, depth: int) -> Iterator[FoundFile]:
        """`depth` counts the archives that the file is inside."""
        with _explaining_errors(name), opener() as opened:
            file = opened if opened.seekable() else io.BytesIO(_read_within_limit(name, opened))
            signature = file.read(4)
            file.seek(0)
            if signature in _ZIP_SIGNATURES:
                yield from self._read_archive(name, file, depth + 1)
                return
            if signature.startswith(_GZIP_SIGNATURE):
                content = _read_within_limit(name, gzip.GzipFile(fileobj=file))
                self._count_unpacked(len(content))
            else:
                content = _read_within_limit(name, file)
        yield FoundFile(name, content, is_member=name != self._path)

    def _read_archive(self, name: str, file: IO[bytes], depth: int) -> Iterator[FoundFile]:
        if depth > _MAX_NESTED_ARCHIVES:
            raise InvalidInputError("invalid_file", f"{name} is inside too many other archives. Unpack it first.")
        with zipfile.ZipFile(file) as archive:
            members: dict[str, Opener] = {
                info.filename: partial(self._open_member, name, archive, info)
                for info in archive.infolist()
                if not info.is_dir()
            }
            yield from self._read_members(name, members, depth)

    def _open_member(self, name: str, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
        if info.flag_bits & 1:
            raise InvalidInputError("invalid_file", f"{name} has a password. Unpack it, and give the folder.")
        self._count_unpacked(info.file_size)  # zipfile returns no more than the size that is declared
        return archive.open(info)

    def _count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise InvalidInputError(
                "file_too_large",
                f"{self._path} unpacks to over {MAX_UNPACKED_BYTES // 2**20:,} MB. "
                "Unpack it, and give a few of its files at a time.",
            )


def _read_within_limit(name: str, file: IO[bytes] | gzip.GzipFile) -> bytes:
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InvalidInputError("file_too_large", f"{name} is over {MAX_BYTES // 2**20} MB. Split it.")
    return content


def _opener_of(path: str | Path) -> Opener:
    return lambda: open(path, "rb")


def _list_folder(folder: Path) -> Iterator[tuple[str, Opener]]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if (path := Path(parent, name)).is_file():
                yield path.relative_to(folder).as_posix(), _opener_of(path)


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in path.parts)


def _in_natural_order(name: str) -> list[Any]:
    """A key that sorts `chat-2` before `chat-10`."""
    pieces = re.split(r"([0-9]{1,18})", name)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _UNPACKING_ERRORS as error:
        raise InvalidInputError(
            "invalid_file", f"Cannot unpack {name}: {error}. Download it again, or unpack it and give the folder."
        ) from None
    except OSError as error:
        raise InvalidInputError(
            "unreadable_file", f"Cannot read {error.filename or name}: {error.strerror or error}. Check the path."
        ) from None
