"""Writing the drafts of one extraction, in the transaction of a capture's job."""

import uuid
from collections.abc import Sequence
from copy import deepcopy

from langgraph_memory.facts.capture import verbatim
from langgraph_memory.facts.capture.drafting import Draft
from langgraph_memory.facts.storage import lifecycle
from langgraph_memory.facts.storage.operations import FactVersions
from langgraph_memory.facts.storage.records import UNCONFIRMED, FactRow
from langgraph_memory.facts.storage.transaction import ScopeTx


class DraftWriter:
    """Stores drafts as one batch of sibling facts. With `is_unreviewed`, they are active at once."""

    def __init__(self, scope: ScopeTx, drafts: Sequence[Draft], *, is_unreviewed: bool) -> None:
        self._scope = scope
        self._drafts = deepcopy(drafts)  # Storing changes the rows, and a transaction may be run again.
        self._is_unreviewed = is_unreviewed
        self._batch = uuid.uuid4().hex
        self._words = scope.get_many(draft.words.id for draft in drafts if draft.words)
        wordings = (wording for draft in drafts for wording in draft.wordings)
        digests = verbatim.digests_of(wordings if is_unreviewed else ())
        self._repeats = verbatim.ask_repeats(scope.tx, scope.address.key, digests)()

    @property
    def is_stale(self) -> bool:
        """Whether someone has changed the words of a message since its draft was made."""
        return any(draft.words and self._words.get(draft.words.id) != draft.words for draft in self._drafts)

    def write(self, capture: int) -> FactVersions:
        """Store the drafts of the capture with this index, and return its new facts."""
        stored = []
        for draft in (draft for draft in self._drafts if draft.capture == capture):
            for record in draft.facts:
                is_echo = record.id in draft.from_context
                if is_echo and lifecycle.identical(self._scope, record.wording, or_pending=True):
                    continue  # This turn did not say it, so it must not become one of that fact's sources.
                stored.append(self._write_fact(record))
            if draft.words and draft.pieces is not None:
                lifecycle.set_aside(self._scope, draft.words)
                for piece in draft.pieces:
                    lifecycle.create(self._scope, piece)
        return [(record.id, record.version) for record in stored]

    def _write_fact(self, record: FactRow) -> FactRow:
        record.batch = self._batch
        if self._is_unreviewed:
            return verbatim.keep(self._scope, record, self._repeats)
        # A field's topic says what it replaces, so it needs no review unless that is pinned.
        if record.topic and record.reason == UNCONFIRMED and not lifecycle.is_topic_pinned(self._scope, record):
            record.state = "active"
        return lifecycle.create(self._scope, record)
