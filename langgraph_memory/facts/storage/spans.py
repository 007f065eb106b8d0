"""A wording's spans: its sentences, with what each does. They are stored and removed with its keywords."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import bindparam, delete

from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.recall import progress, spans
from langgraph_memory.facts.sentences import LASTING, Kind, Span, divide, divide_fact
from langgraph_memory.facts.storage.records import Wording

_DEEP = 400  # characters
_MARKED = LASTING + 25
_ADD = upsert(spans)
_ITS = delete(spans).where(spans.c.scope == bindparam("scope"))
_REMOVE = _ITS.where(spans.c.doc.in_(bindparam("docs", expanding=True)))
_DIVIDED = upsert(progress, replace=["undivided"], omit=["answered"])
_ANSWERED = upsert(progress, replace=["answered"], omit=["undivided"])


def spans_of(wording: Wording) -> list[Span]:
    if not wording.spoken:
        return divide_fact(wording.text, inferred=wording.inferred)
    label = f"{wording.speaker}: "
    skip = len(label) if wording.speaker and wording.text.startswith(label) else 0
    return [span._replace(start=span.start + skip, stop=span.stop + skip) for span in divide(wording.text[skip:])]


def marked(weight: int, lasting: bool | None) -> int:
    """Give a statement's weight, in the light of the extractor's mark on its fact."""
    return weight if lasting is None else max(weight, _MARKED) if lasting else 0


def row_of(scope: int, doc: int, span: Span, lasting: bool | None, points: int) -> dict[str, Any]:
    form = marked(span.weight, lasting)
    return {
        "scope": scope,
        "doc": doc,
        "start": span.start,
        "stop": span.stop,
        "kind": int(span.kind),
        "form": form,
        "weight": form + points if span.kind == Kind.STATES else None,
        "changes": span.changes and span.kind == Kind.STATES,
        "subjects": span.subjects,
        "deep": span.start >= _DEEP and span.kind != Kind.SMALL_TALK,
    }


def add(tx: Tx, rows: Sequence[dict[str, Any]]) -> None:
    tx.run(_ADD, *rows)


def remove(tx: Tx, scope: int, docs: Collection[int]) -> None:
    for batch in batches(docs):
        tx.execute(_REMOVE, {"scope": scope, "docs": batch})


def note_undivided(tx: Tx, scope: int, doc: int) -> None:
    """Record that only wordings up to `doc` may still lack spans or keywords."""
    tx.run(_DIVIDED, {"scope": scope, "undivided": doc})


def note_answered(tx: Tx, scope: int, doc: int) -> None:
    """Record that the replies to the turns of wordings up to `doc` are indexed."""
    tx.run(_ANSWERED, {"scope": scope, "answered": doc})
