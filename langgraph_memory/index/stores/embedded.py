"""The index in the memory folder: held by one process at a time, and shared within it."""

import atexit
import os
import shutil
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from langgraph_memory.errors import StorageError
from langgraph_memory.index.stores.base import Match, Point, Store, Vector
from langgraph_memory.index.stores.qdrant import QdrantStore

_IDLE_SECONDS = 1.0


class _Held:
    """A folder that this process has locked.

    The file `in-use` is there from opening to a clean close. Finding it means that rows not yet flushed may be lost.
    """

    def __init__(self, folder: Path) -> None:
        import portalocker

        self.folder = folder
        self.users: weakref.WeakSet[EmbeddedStore] = weakref.WeakSet()
        self.lock = threading.RLock()
        self.store: Store | None = None
        self.shape = ""
        self.used = time.time()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.file: IO[bytes] = (folder / "lock").open("ab")
        try:
            portalocker.lock(self.file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.LockException:
            self.file.close()
            (folder / "lock").touch()  # This tells the holder that the index is wanted.
            raise StorageError(
                "index_busy", f"Another process holds the index in {folder}. It will index what is written here."
            ) from None

    def open(self, name: str, size: int) -> bool:
        shape = f"{name} {size}"
        if self.store and self.shape == shape:
            return False
        self.shut()
        data, label, in_use = (self.folder / part for part in ("data", "shape", "in-use"))
        lost = in_use.exists()
        in_use.touch()
        store = _store(data)
        wanted = f"{type(store).__name__} {shape}"
        try:
            if label.read_text() != wanted:
                raise ValueError("The index was made for other vectors.")
            lost |= store.open(name, size)
        except Exception:
            # The index is absent, damaged or made for other vectors. The journal can fill a new one.
            label.unlink(missing_ok=True)
            shutil.rmtree(data, ignore_errors=True)
            data.mkdir()
            store = _store(data)
            lost = store.open(name, size)
            label.write_text(wanted)
        self.store, self.shape = store, shape
        return lost

    def shut(self) -> None:
        store, self.store = self.store, None
        if store and self.folder.exists():
            store.close()
            (self.folder / "in-use").unlink(missing_ok=True)


def _store(folder: Path) -> Store:
    try:
        from langgraph_memory.index.stores.edge import EdgeStore
    except ImportError:
        return QdrantStore(folder)
    return EdgeStore(folder)


_held: dict[Path, _Held] = {}
_holding = threading.RLock()
_inherited: list[_Held] = []
_has_children = False


def _release_unused() -> None:
    with _holding:
        for held in list(_held.values()):
            if not list(held.users):
                _release(held)


def _release(held: _Held) -> None:
    with _holding, held.lock:
        if _held.get(held.folder) is held:
            del _held[held.folder]
        try:
            held.shut()
        finally:
            held.file.close()


@atexit.register
def _release_all() -> None:
    for held in list(_held.values()):
        _release(held)


def _before_fork() -> None:
    """Let go of the indexes. A server's master process idles after it has forked, and its workers need them."""
    global _has_children
    _has_children = True
    _release_all()


def _release_when_wanted(held: _Held) -> None:
    """Watch an index that was taken again after a fork, perhaps only by a last background job."""
    while _held.get(held.folder) is held:
        time.sleep(_IDLE_SECONDS / 4)
        with _holding:
            idle = _held.get(held.folder) is held and held.used < time.time() - _IDLE_SECONDS
            if idle and held.used < os.fstat(held.file.fileno()).st_mtime:
                _release(held)


def _after_fork() -> None:
    """Leave to the parent what it took during the fork. The child keeps its copy, since dropping one would flush it."""
    global _holding, _has_children
    _holding, _has_children = threading.RLock(), False
    for held in _held.values():
        held.file.close()
        _inherited.append(held)
    _held.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


class EmbeddedStore(Store):
    """One memory's handle on the folder's index. When the last handle closes, another process can open it."""

    kind = "embedded"
    exclusive = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def reach(self) -> None:
        self._hold()

    def open(self, name: str, size: int) -> bool:
        held = self._hold()
        with held.lock:
            return held.open(name, size)

    def put(self, points: Sequence[Point]) -> None:
        with self._using() as store:
            store.put(points)

    def drop(self, ids: Sequence[str]) -> None:
        with self._using() as store:
            store.drop(ids)

    def nearest(self, scope: str, vector: Vector, limit: int) -> list[Match]:
        with self._using() as store:
            return store.nearest(scope, vector, limit)

    def scan(self, scopes: Sequence[str]) -> Iterator[Match]:
        with self._using() as store:
            return iter(list(store.scan(scopes)))

    def purge(self) -> None:
        while True:
            with self._using() as store:
                if not store.purge_some():
                    return
            time.sleep(0.002)  # Let the searches and writes that are waiting take the lock.

    def close(self) -> None:
        with _holding:
            if held := _held.get(self._folder):
                held.users.discard(self)
            _release_unused()

    def _hold(self) -> _Held:
        with _holding:
            held = _held.get(self._folder)
            if held and self in held.users:
                held.used = time.time()
                return held
            if held and not os.fstat(held.file.fileno()).st_nlink:  # the folder was deleted under an earlier user
                held.store = None
                _release(held)
            _release_unused()
            if self._folder not in _held:
                _held[self._folder] = _Held(self._folder)
                if _has_children:
                    threading.Thread(target=_release_when_wanted, args=(_held[self._folder],), daemon=True).start()
            _held[self._folder].users.add(self)
            return _held[self._folder]

    @contextmanager
    def _using(self) -> Iterator[Store]:
        held = self._hold()
        with held.lock:
            if held.store is None:
                raise StorageError("index_unavailable", "The index was closed during the call. Try again.")
            yield held.store
