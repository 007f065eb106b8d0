"""Plain-text wording that the notebook's tables and the command line share."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(usd: float) -> str:
    """Cents, and up to four more places for an amount under a dollar, since one call costs a fraction of a cent."""
    text = f"${usd:,.{2 if usd >= 1 else 6}f}"
    return text if usd >= 1 else text[:-4] + text[-4:].rstrip("0")


def measured(allowance: Mapping[str, Any], name: str) -> Any:
    """An amount of a budget's limit, which is a whole number unless it is money."""
    return dollars(allowance[name]) if allowance["measure"] == "usd" else allowance[name]


def why_unused(fact: Any) -> str | None:
    """Why a fact, or a version of one, is not recalled: the reason that it was disabled, or that it has expired."""
    expires = getattr(fact, "expires_at", None)
    return fact.reason or ("expired" if fact.state == "active" and expires and expires <= datetime.now(UTC) else None)


def whose(fact: Any) -> str | None:
    """The user, project and agent of a fact from `memory.pending()`. None for other facts, which do not name them."""
    if not hasattr(fact, "user"):
        return None
    project = fact.project != "default" and f"project {fact.project}"
    return ", ".join(filter(None, (fact.user, project, fact.agent and f"agent {fact.agent}")))
