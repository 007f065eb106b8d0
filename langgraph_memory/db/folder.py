"""A memory's folder, whose files are kept from other accounts and from Git."""

import stat
from contextlib import suppress
from pathlib import Path

from langgraph_memory.concurrency.forks import ForkSafeLock

# Closing a file drops all of this process's locks on it, so no thread may open a database while another creates it.
_creating = ForkSafeLock()


def create_private_database(path: Path) -> None:
    """Create the folder and an empty database file if need be. SQLite gives its other files the same permissions."""
    folder = path.parent
    with _creating:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists():
            for suffix in ("", "-wal", "-shm"):
                _make_private(path.with_name(path.name + suffix))
            return
        if not any(folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
        with suppress(FileExistsError):  # Another process was quicker.
            path.touch(mode=0o600, exist_ok=False)


def _make_private(path: Path) -> None:
    """Restrict a file that everyone can read. A group that may write it was given that right on purpose."""
    with suppress(OSError):  # It is missing, or is another account's.
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & stat.S_IROTH:
            path.chmod(mode & (0o770 if mode & stat.S_IWGRP else 0o700))
