"""What memory added to a turn, as graph state holds it: references, from which each prompt rebuilds the same text."""

from typing import Any, NotRequired, TypedDict


class FactRef(TypedDict):
    """A fact's receipt, and which parts of its text are shown.

    Attributes:
        scope: The key of the shared scope that holds the fact; absent for the user's own.
        spans: The [start, stop] of each excerpt; absent if the text is shown whole.
        at: When this text was said or stored, in seconds since 1970.
        offset: The seconds by which the speaker's clock was then ahead of UTC.
        dates: For each time phrase: its start and stop, its first and last day, and whether it is rough and is over.
        heir: If the fact was replaced, the receipt of the one that stands in its place.
        by: Whose words they are: `user`, `noted` (an extractor's) or `saved`.
        why: A word for why it was chosen.
        labels: The labels of the sentences that are shown, with spaces between.
    """

    id: str
    version: int
    scope: NotRequired[str]
    spans: NotRequired[list[list[int]]]
    at: NotRequired[int]
    offset: NotRequired[int]
    dates: NotRequired[list[list[int]]]
    heir: NotRequired[dict[str, Any]]
    by: NotRequired[str]
    labels: NotRequired[str]
    why: NotRequired[str]


class ExcerptRef(TypedDict):
    """Part of an earlier message. `thread`, and `seq` in that thread, are absent if it is of this conversation."""

    id: str
    span: list[int]
    thread: NotRequired[str]
    seq: NotRequired[int]
    offset: NotRequired[int]
    why: NotRequired[str]


class Supply(TypedDict, total=False):
    """The blocks that stand at one place in the prompt.

    Attributes:
        at: The depth of the user's message that they are put in front of.
        after: They were added within a turn, and follow the message at that depth as a message of their own.
        today: The user's date when they were added, as an ordinal. It is shown where it differs from the one before.
        notes: Each note as it was then, without its text and key. History has those under its uid.
        deleted: The numbers of notes that are shown further up, and that the agent has deleted since.
        quotes: The id, and the characters shown, of each message that a goal cites or a summariser pinned.
        hidden: How many notes did not fit.
    """

    at: int
    after: bool
    today: int
    profile: list[FactRef]
    facts: list[FactRef]
    excerpts: list[ExcerptRef]
    notes: list[Any]
    deleted: list[int]
    quotes: list[list[Any]]
    hidden: int


def fact_refs(supplies: list[Supply]) -> list[FactRef]:
    """Every fact that these supplies show, in the prompt's order."""
    return [ref for supply in supplies for ref in (*supply.get("profile", ()), *supply.get("facts", ()))]


def receipt_of(ref: FactRef) -> dict[str, Any]:
    """The part of a reference that says which text of which fact it is."""
    return {"id": ref["id"], "version": ref["version"]} | ({"scope": ref["scope"]} if "scope" in ref else {})
