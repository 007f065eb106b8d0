"""A branch's messages as a model may see them, with whatever was revoked replaced by a marker."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from langgraph_memory.context.history import store
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.validity import Validity
from langgraph_memory.context.messages import Item, Refs, digest_of, masked, merge_refs
from langgraph_memory.context.supply import fact_refs, receipt_of
from langgraph_memory.erasure_filter import marker
from langgraph_memory.masking import keeping_secrets

WITHDRAWN = "[withdrawn]"
_OUTDATED = "[Part of this result was withdrawn or replaced. Call the tool again if you need it.]"


@dataclass
class Transcript:
    """It remembers what it has read, so it serves one step of a graph and no longer."""

    branch: Branch
    validity: Validity
    _found: dict[str, Item | None] = field(default_factory=dict)
    _live: tuple[tuple[int, int], list[Item]] | None = None

    def span(self, start: int, stop: int) -> list[Item]:
        """The items in [start, stop), with what was revoked masked."""
        return self._masked(self.branch.span(start, stop))

    def as_sent(self, start: int, stop: int) -> list[Item]:
        """Like `span`, but a message that outer middleware changed has the form in which the model first got it."""
        branch = self.branch
        if not branch.position.data.get("reworded") or branch.is_closed:
            return self.span(start, stop)
        branch.save()
        return self._masked(branch.db.read(lambda tx: store.read(tx, branch.thread.id, branch.chain, start, stop)))

    def live(self) -> list[Item]:
        """The items that no summary stands for."""
        bounds = (self.branch.view.cut, self.branch.chain.depth)
        if self._live is None or self._live[0] != bounds:
            self._live = (bounds, self.span(*bounds))
        return self._live[1]

    def _masked(self, items: list[Item]) -> list[Item]:
        ours = [item for item in items if item.role == "memory" and item.refs]
        verdicts = self.validity.withdrawn([item.refs or {} for item in ours], or_outdated=True)
        texts = {item.depth: _OUTDATED for item, is_gone in zip(ours, verdicts, strict=True) if is_gone}
        texts |= dict.fromkeys(self.validity.masked, WITHDRAWN)
        return (
            [_as_marker(item, texts[item.depth]) if item.depth in texts else item for item in items] if texts else items
        )

    def find(self, ids: Collection[str]) -> dict[str, Item]:
        """Messages of this branch by id, redacted for quoting, without those that were withdrawn."""
        branch = self.branch
        if new := [id_ for id_ in ids if id_ not in self._found]:
            if branch.additions.has_any(new):
                branch.save()
            found = branch.db.read(lambda tx: store.ask_by_id(tx, branch.thread.id, branch.chain, new))()
            with keeping_secrets():
                self._found |= dict.fromkeys(new) | {id_: masked(item) for id_, item in found.items()}
        items = (self._found[id_] for id_ in ids if id_ not in branch.erased)
        return {item.id: item for item in items if item and item.depth not in self.validity.masked}

    @property
    def latest_reply(self) -> list[str]:
        """The id of the reply whose tool calls are running. It holds, as arguments, what they write."""
        return next(([item.id] for item in reversed(self.branch.items) if item.role == "assistant"), [])

    def in_view(self) -> Refs:
        """What the agent has been supplied with: recalled facts, and the results of our tools."""
        results = (item.refs for item in self.live() if item.role == "memory" and item.depth >= self.branch.view.hidden)
        return merge_refs({"facts": [*map(receipt_of, fact_refs(self.branch.view.supplies))]}, *results)

    def origin(self, depth: int) -> str:
        """The thread in which the message at `depth` was first said."""
        branch = self.branch
        found = branch.db.read(lambda tx: store.read(tx, branch.thread.id, branch.chain, depth, depth + 1))
        return next((item.origin for item in found if item.origin), branch.thread.name)


def _as_marker(item: Item, text: str) -> Item:
    message = marker(item.message, text)
    return replace(item, message=message, digest=digest_of(message), refs=None)
