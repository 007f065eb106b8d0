"""The errors that this package raises. Each has a stable `code` and a message that names the way out."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

_FACT_ID_CHARS = 32


class Outage:
    """One lasting failure, which many errors share. The log gets a warning for the first, and no more."""

    was_logged = False


class AgentMemoryError(Exception):
    """Base of every error of ours. Match on `code`; the message is for people and may change."""

    _outage: Outage | None = None

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process pools, and the default would call __init__ with the message alone.
        return _rebuild, (type(self), self.args), self.__dict__


def _rebuild(kind: type[AgentMemoryError], args: tuple[Any, ...]) -> AgentMemoryError:
    return kind.__new__(kind, *args)


class InvalidInputError(AgentMemoryError, ValueError):
    """An argument, option or file is wrong, or names something that is not there. Nothing was written."""


class ConflictError(AgentMemoryError):
    """The request clashes with what is stored: a stale version, a reused key, a revoked source, another's thread."""


class StorageError(AgentMemoryError):
    """The database or the index cannot be used."""


class ProviderError(AgentMemoryError):
    """A chat model or an embedder failed, or gave an unusable reply."""


class BudgetExceededError(AgentMemoryError):
    """A call was refused before it was sent, because it does not fit a budget."""

    def __init__(
        self, *, budget: str, measure: str, used: float, limit: float, needed: float, resets_at: datetime | None
    ) -> None:
        wait = f", or wait until {resets_at:%Y-%m-%d %H:%M} UTC" if resets_at else ""
        super().__init__(
            "budget_exceeded",
            f"Budget {budget!r} has used {_plain(used)} of {_plain(limit)} {measure}, "
            f"and this call needs {_plain(needed)}. "
            f"Raise the limit or grant more{wait}.",
        )
        self.budget = budget
        self.measure = measure
        self.used = used
        self.limit = limit
        self.needed = needed
        self.resets_at = resets_at


def _plain(amount: float) -> str:
    return f"{amount:,.9f}".rstrip("0").rstrip(".")


def in_outage(outage: Outage, error: AgentMemoryError) -> AgentMemoryError:
    error._outage = outage
    return error


def is_news(error: BaseException) -> bool:
    """Whether an error deserves a warning. Of the errors of one outage, only the first that is asked about does."""
    if not isinstance(error, AgentMemoryError) or error._outage is None:
        return True
    is_first = not error._outage.was_logged
    error._outage.was_logged = True
    return is_first


def describe(error: BaseException) -> str:
    """Name a failure without its message, which may quote users' text and must not be stored."""
    return error.code if isinstance(error, AgentMemoryError) else type(error).__name__


def not_set_up(what: str, name: str, error: Exception) -> ProviderError:
    # A validation error would quote the settings, and the key among them.
    cause = describe(error) if hasattr(error, "errors") else str(error).strip().partition("\n")[0]
    return ProviderError(
        "model_unavailable",
        f"Cannot set up the {what} {name!r}: {cause.rstrip('.')}. "
        "Give provider:name, with that provider's package installed and its key set.",
    )


@contextmanager
def requiring_extra(extra: str, packages: str) -> Iterator[None]:
    """Turn a failed import in this block into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise StorageError("missing_dependency", f'This needs the "{extra}" extra: pip install {packages}') from error


def no_such_fact(id_: str) -> InvalidInputError:
    message = "This scope has no such fact. Check the id, user and project."
    if len(id_) < _FACT_ID_CHARS:
        message += (
            " Python needs the full id, `fact.id`. The command line prints only its start, unless you add --json."
        )
    return InvalidInputError("not_found", message)
