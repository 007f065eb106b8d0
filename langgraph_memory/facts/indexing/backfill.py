"""Labelling wordings that an older release, or an older labeller, stored. Any that lack keywords get those too."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import bindparam, exists, select, update

from langgraph_memory import search
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.core import FACTS, postings, threads
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.schema.recall import labels as table
from langgraph_memory.db.schema.recall import progress
from langgraph_memory.db.threads import owner_of
from langgraph_memory.facts import turns
from langgraph_memory.facts.indexing.indexer import Indexer
from langgraph_memory.facts.storage import labels
from langgraph_memory.facts.storage.analysis import add_to_index
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.transaction import HERE, INDEXED, ScopeKey, ScopeTx, split_indexed, within_limit
from langgraph_memory.labelling import Frame, find_next_frame, labeller_version
from langgraph_memory.masking import mask
from langgraph_memory.providers import speech

_BATCH = 300
_W, _M = wordings.c, messages.c
_ITS_LABELS = exists().where(table.c.scope == _W.scope, table.c.doc == _W.doc)
_LACKS_KEYWORDS = ~exists().where(postings.c.kind == FACTS, postings.c.corpus == _W.scope, postings.c.doc == _W.doc)
_HAD_ITS_TURN = exists().where(
    progress.c.scope == _W.scope, progress.c.labeller.is_not(None), progress.c.undivided < _W.doc
)
IS_INCOMPLETE = (~_ITS_LABELS & _HAD_ITS_TURN) | _LACKS_KEYWORDS
"""Some of its rows were lost. A wording that is only waiting for its labels is not damaged."""
_IS_OUTDATED = ~_ITS_LABELS.where(table.c.version == bindparam("labeller")) | (_W.spoken & _W.frame.is_(None))
_NEXT = INDEXED.where(_W.doc <= bindparam("last"), _IS_OUTDATED | _LACKS_KEYWORDS).order_by(_W.doc.desc()).limit(_BATCH)
_STILL_INDEXED = INDEXED.where(_W.doc.in_(bindparam("docs", expanding=True)))
_PLACE = update(wordings).where(_W.scope == HERE, _W.doc == bindparam("number"))
_ASKING = messages.alias("asking").c
_REPLY_BEFORE = select(_ASKING.shown, _ASKING.body).where(
    threads.c.name == bindparam("source"),
    threads.c.owner == bindparam("owner"),
    _M.thread == threads.c.id,
    _M.id == bindparam("message"),
    _ASKING.thread == _M.thread,
    _ASKING.seq == _M.seq - 1,
    _ASKING.role == "assistant",
)


def label_some(indexer: Indexer, address: ScopeKey) -> bool:
    """Complete the newest of a scope's wordings that need it. True if more may be left."""

    def read(tx: Tx) -> tuple[ScopeTx, list[Wording]]:
        scope = ScopeTx.find(tx, address)
        rows = scope.run(_NEXT, last=scope.undivided, labeller=labeller_version()) if scope.undivided else []
        return scope, split_indexed(rows)[0]

    looked, found = indexer.db.read(read)
    if not looked.undivided:
        return False
    taken = found[: within_limit([len(wording.text) for wording in found])]
    left = taken[-1].doc - 1 if len(taken) < len(found) or len(found) == _BATCH else 0
    docs = [wording.doc for wording in taken]
    replies = indexer.db.read(lambda tx: _read_replies(tx, address, taken))
    with indexer.redacting():
        placed = _place_in_context(taken, replies)
    stored = {}
    if spec := looked.spec:
        stored = indexer.db.read(lambda tx: search.ask_vectors(tx, search.facts_of(address.key), docs, spec.model)())
    prepared = indexer.analyse_again(list(placed.values()), spec, stored)

    def write(tx: Tx) -> None:
        scope = ScopeTx.lock(tx, address)
        still, lasting = split_indexed(scope.run(_STILL_INDEXED, docs=docs))
        standing = _read_replies(tx, address, [wording for wording in still if placed[wording.doc].asked])
        for wording in still:
            if wording.spoken and wording.frame is None:
                wording.frame = placed[wording.doc].frame
                if standing.get(wording.doc) == replies.get(wording.doc):  # An erasure may have come between.
                    wording.asked = placed[wording.doc].asked
                tx.execute(
                    _PLACE, {"here": scope.id, "number": wording.doc, "frame": wording.frame, "asked": wording.asked}
                )
        add_to_index(tx, scope.id, address.key, None, still, lasting, prepared, replace=True)
        if scope.undivided == looked.undivided:  # Otherwise another worker has moved on, or `reconcile` began again.
            labels.note_undivided(tx, scope.id, left)

    indexer.db.write(write)
    return left > 0


def _read_replies(tx: Tx, address: ScopeKey, found: Sequence[Wording]) -> dict[int, str]:
    """Return what the assistant said just before each turn that was stored without its context."""
    owner = owner_of(address.user)
    asked = {
        wording.doc: tx.ask(_REPLY_BEFORE, {"source": wording.source, "owner": owner, "message": wording.revision})
        for wording in found
        if wording.spoken and wording.frame is None and wording.source and wording.revision
    }
    return {doc: speech(decode(shown or body)) for doc, reply in asked.items() for shown, body in reply.rows[:1]}


def _place_in_context(found: Sequence[Wording], replies: dict[int, str]) -> dict[int, Wording]:
    """Work out the frame and the question of each such turn, from the turns of its source among these."""
    placed = {}
    frames: dict[str | None, Frame] = {}
    for wording in sorted(found, key=lambda wording: wording.doc):
        if wording.spoken and wording.frame is None:
            frame = frames.get(wording.source, Frame.NONE)
            asked = turns.find_asked(wording.text, mask(replies.get(wording.doc, "")))
            frames[wording.source] = find_next_frame(wording.text, frame)
            wording = replace(wording, frame=int(frame), asked=asked)
        placed[wording.doc] = wording
    return placed
