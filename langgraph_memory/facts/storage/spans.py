"""A wording's spans: its sentences, with what each does. They are stored and removed with its keywords."""

from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import bindparam, delete

from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.recall import progress, spans
from langgraph_memory.facts.sentences import LASTING, Kind, Span, divide, divide_fact
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.masking import mask

_DEEP = 400  # characters
_MARKED = LASTING + 25
_ADD = upsert(spans, omit=["vector"])
_ITS = delete(spans).where(spans.c.scope == bindparam("scope"))
_REMOVE = _ITS.where(spans.c.doc.in_(bindparam("docs", expanding=True)))
_DIVIDED = upsert(progress, replace=["undivided"], omit=["answered"])


def spans_of(wording: Wording) -> list[Span]:
    if not wording.spoken:
        return divide_fact(wording.text, inferred=wording.inferred)
    label = f"{wording.speaker}: "
    skip = len(label) if wording.speaker and wording.text.startswith(label) else 0
    return [span._replace(start=span.start + skip, stop=span.stop + skip) for span in divide(wording.text[skip:])]


def to_embed(wording: Wording) -> list[str]:
    """Give every text that indexing a wording needs a vector for, so that one call can embed them all."""
    found = spans_of(wording)
    parts = [wording.text[span.start : span.stop] for span in found if span.kind != Kind.SMALL_TALK]
    return [wording.embedded, *(parts if found[1:] and mask(wording.text) == wording.text else ())]


def marked(weight: int, lasting: bool | None) -> int:
    """Give a statement's weight, in the light of the extractor's mark on its fact."""
    return weight if lasting is None else max(weight, _MARKED) if lasting else 0


def add(tx: Tx, scope: int, wordings: Iterable[Wording], lasting: Mapping[int, bool | None]) -> None:
    rows = [
        {
            "scope": scope,
            "doc": wording.doc,
            "start": span.start,
            "stop": span.stop,
            "kind": int(span.kind),
            "form": (weight := marked(span.weight, lasting.get(wording.doc))),
            "weight": weight if span.kind == Kind.STATES else None,
            "changes": span.changes and span.kind == Kind.STATES,
            "subjects": span.subjects,
            "deep": span.start >= _DEEP and span.kind != Kind.SMALL_TALK,
        }
        for wording in wordings
        for span in spans_of(wording)
    ]
    tx.run(_ADD, *rows)


def remove(tx: Tx, scope: int, docs: Collection[int]) -> None:
    for batch in batches(docs):
        tx.execute(_REMOVE, {"scope": scope, "docs": batch})


def note_undivided(tx: Tx, scope: int, doc: int) -> None:
    """Record that only wordings up to `doc` may still lack spans."""
    tx.run(_DIVIDED, {"scope": scope, "undivided": doc})
