"""Importing Mem0 without its side effects: a folder in the home directory, telemetry and changed warnings."""

import importlib
import importlib.util
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langgraph_memory.concurrency.forks import ForkSafeLock
from langgraph_memory.errors import StorageError

_SHOW_DEPRECATIONS = ("default", None, DeprecationWarning, None, 0)
_loading = ForkSafeLock()


def load_mem0() -> None:
    """Import Mem0, with telemetry off unless MEM0_TELEMETRY is set. If the user has imported it, change nothing."""
    with _loading:
        if "mem0" in sys.modules:
            return
        package = importlib.util.find_spec("mem0")
        if not package or not package.origin:
            raise StorageError("missing_dependency", "Facts need Mem0: pip install mem0ai.")
        # Its import also turns on every DeprecationWarning, and silences urllib3.
        urllib3, shown = logging.getLogger("urllib3"), _SHOW_DEPRECATIONS in warnings.filters
        level = urllib3.level
        with _variable("MEM0_TELEMETRY", os.environ.get("MEM0_TELEMETRY", "False")):
            _import_without_writing(Path(package.origin).parent)
        urllib3.setLevel(level)
        if not shown and _SHOW_DEPRECATIONS in warnings.filters:
            warnings.filters.remove(_SHOW_DEPRECATIONS)  # type: ignore[attr-defined]


def _import_without_writing(package: Path) -> None:
    """Mem0 makes ~/.mem0 as it is imported. Put that off until a client of the user's own needs the folder."""
    spec: Any = importlib.util.spec_from_file_location("mem0.memory.setup", package / "memory" / "setup.py")
    setup: Any = importlib.util.module_from_spec(spec)
    with _variable("MEM0_DIR", str(package)):  # a folder that exists
        spec.loader.exec_module(setup)
    setup.mem0_dir = os.environ.get("MEM0_DIR") or os.path.join(setup.home_dir, ".mem0")
    make_folder, setup.setup_config = setup.setup_config, lambda: None
    sys.modules[spec.name] = setup
    try:
        main: Any = importlib.import_module("mem0.memory.main")
    finally:
        setup.setup_config = make_folder
    sys.modules["mem0.memory"].__dict__["setup"] = setup
    history = main.SQLiteManager

    def open_history(db_path: str = ":memory:") -> Any:
        if main.MEM0_TELEMETRY or Path(db_path).is_relative_to(setup.mem0_dir):
            make_folder()
        return history(db_path)

    main.SQLiteManager = open_history


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
