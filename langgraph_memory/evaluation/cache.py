"""A model of a provider's prompt cache."""

from collections.abc import Sequence
from itertools import accumulate

from langgraph_memory.ids import digest

_LOOK_BACK = 20


class PromptCache:
    """Follows Anthropic's rule: an entry is written at each breakpoint, and a read looks back 20 blocks for one.

    With a breakpoint on every block, this is the automatic caching of other providers. Entries never expire.
    """

    def __init__(self) -> None:
        self._entries: set[str] = set()

    def send(self, blocks: Sequence[str], tokens: Sequence[int], breakpoints: Sequence[int]) -> tuple[int, int]:
        """Give the tokens of a prompt that are read from the cache, and those that are written to it."""
        keys = list(accumulate(blocks, digest, initial=""))[1:]
        sizes = list(accumulate(tokens))
        reach = {at for mark in breakpoints for at in range(mark, max(mark - _LOOK_BACK, -1), -1)}
        read = max((sizes[at] for at in reach if keys[at] in self._entries), default=0)
        self._entries.update(keys[mark] for mark in breakpoints)
        return read, sizes[max(breakpoints)] - read if breakpoints else 0
