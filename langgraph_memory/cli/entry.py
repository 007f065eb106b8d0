"""Running a command: every failure and warning becomes one message, and an exit status."""

import io
import logging
import os
import sys
from collections.abc import Sequence

import typer

from langgraph_memory.cli.app import app
from langgraph_memory.errors import AgentMemoryError


class _Warnings(logging.Handler):
    """Shows each fallback once: a long import would repeat it for every message."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from langgraph_memory.cli import terminal

        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            terminal.complain("Warning", message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. Returns 0, 1 for a failure, 2 for wrong usage, or 130 if interrupted."""
    args = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, warnings = logging.getLogger("langgraph_memory"), _Warnings()
    logger.addHandler(warnings)
    try:
        return int(app(args or ["--help"], prog_name="langgraph-memory", standalone_mode=False) or 0)
    except AgentMemoryError as error:
        return _fail(args, error.code, str(error))
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except OSError as error:
        return _fail(args, "os_error", f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.")
    except Exception as error:
        # Typer's usage errors, whose class it does not export. It would print them itself, password and all.
        if not hasattr(error, "format_message"):
            raise
        command = getattr(getattr(error, "ctx", None), "command_path", "langgraph-memory")
        return _fail(args, "usage", f"{error.format_message().rstrip('.')}. See: {command} --help", status=2)
    finally:
        logger.removeHandler(warnings)
        _flush()


def _fail(args: list[str], code: str, message: str, status: int = 1) -> int:
    from langgraph_memory.cli import terminal  # here, since Rich would slow `--help`

    terminal.complain("Error", message)
    if "--json" in args:
        terminal.show_json({"error": {"code": code, "message": terminal.for_command_line(message)}})
    return status


def _flush() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has read enough, and Python would complain of it as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
