"""From the command's options to an open memory."""

import os
import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from langchain_core.embeddings import Embeddings

from langgraph_memory.cli import terminal
from langgraph_memory.errors import InvalidInputError, not_set_up
from langgraph_memory.facts import Facts
from langgraph_memory.index import minilm
from langgraph_memory.insight import directory
from langgraph_memory.memory import AgentMemory, parts_of
from langgraph_memory.testing import HashEmbeddings

_IN_FILE = re.compile(r"(.+\.py):(\w+)")
_loaded: dict[str, dict[str, object]] = {}  # A memory knows its agents' options only for as long as those agents exist.


@dataclass(frozen=True, slots=True)
class Target:
    """Which memory a command works on. `location` is a folder, a URL, or `file.py:name` of an `AgentMemory`."""

    location: str
    embeddings: str | None = None
    model: str | None = None

    @property
    def is_in_file(self) -> bool:
        """Whether it is the application's own `AgentMemory`, which brings its embedder and side model."""
        return bool(_IN_FILE.fullmatch(self.location))

    @contextmanager
    def open(self, *, create: bool = False, needs_embedder: bool = True) -> Iterator[AgentMemory]:
        """Open the memory. A command that stores text passes `create`, which first checks that the embedder works.

        Without `needs_embedder`, an embedder that cannot be loaded only makes searches go by keyword.
        """
        with self._build() as memory:
            if not create:
                _require_existing(memory)
            elif needs_embedder and not self.embeddings and not self.is_in_file:
                load_default_embedder()
            yield memory

    @contextmanager
    def open_for(self, user: str) -> Iterator[AgentMemory]:
        """Open the memory, and refuse a user that it has never seen, so that a misspelt id is noticed."""
        with self.open() as memory:
            if not directory.knows(parts_of(memory).db, user):
                raise InvalidInputError(
                    "unknown_user", f"{label_of(memory)} has no user {user!r}. The status command lists its users."
                )
            yield memory

    @contextmanager
    def facts(self, user: str, project: str, agent: str | None) -> Iterator[Facts]:
        with self.open_for(user) as memory:
            yield memory.facts(user, project, agent)

    def _build(self) -> AgentMemory:
        if not (named := _IN_FILE.fullmatch(self.location)):
            memory = AgentMemory(self.location, embeddings=embedder(self.embeddings), model=self.model)
            if side := parts_of(memory).model:
                side.resolved()  # a wrong name would otherwise show only as fallbacks
            return memory
        if self.embeddings or self.model:
            raise InvalidInputError(
                "invalid_option", f"{self.location} brings its own embedder and side model. Leave those options out."
            )
        return _from_file(*named.groups())


def load_default_embedder() -> None:
    with terminal.progress("Loading the embedding model (23 MB, downloaded once)"):
        minilm.SHARED.load()


def label_of(memory: AgentMemory) -> str:
    """The location, without its password."""
    return parts_of(memory).db.backend.label


def bytes_on_disk(memory: AgentMemory) -> int | None:
    """The disk space that a folder's files use, without the holes in sparse files. None for Postgres."""
    if (folder := parts_of(memory).db.backend.folder) is None:
        return None
    stats = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum(min(stat.st_size, getattr(stat, "st_blocks", stat.st_size) * 512) for stat in stats)


def embedder(name: str | None) -> Embeddings | None:
    if not name or name == "hash":
        return HashEmbeddings() if name else None
    from langchain.embeddings import init_embeddings

    try:
        return init_embeddings(name)
    except Exception as error:
        raise not_set_up("embedder", name, error) from None


def _from_file(path: str, name: str) -> AgentMemory:
    sys.path[:0] = [str(Path(path).absolute().parent), os.getcwd()]
    try:
        _loaded[path] = runpy.run_path(path)
    except Exception as error:
        raise InvalidInputError(
            "invalid_location", f"Cannot run {path}: {type(error).__name__}: {error}. Check the path and the file."
        ) from None
    if not isinstance(memory := _loaded[path].get(name), AgentMemory):
        raise InvalidInputError("invalid_location", f"{path} has no AgentMemory called {name}. Check the name.")
    return memory


def _require_existing(memory: AgentMemory) -> None:
    if not parts_of(memory).db.exists():
        raise InvalidInputError(
            "no_memory",
            f"There is no memory in {label_of(memory)}. Give its folder or URL with --memory, "
            "or make one with import or chat.",
        )
