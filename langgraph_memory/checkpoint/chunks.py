"""Cutting sequences where their content says, so that an append, an edit or a removal changes only nearby chunks."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

from langgraph_memory.checkpoint.codec import RUN

_SHORTEST_RUN, _LONGEST_RUN = 4, 48
_SHORTEST_CHUNK, LONGEST_CHUNK = 4096, 16384
_GOLDEN = 0x9E3779B97F4A7C15


def fold(nodes: list[Any], store: Callable[[tuple[Any, ...]], int]) -> list[Any]:
    """Replace runs of `nodes` by what `store` gives for them, level by level, until only a few are left.

    The unfinished end of each level stays as it is, so most appends store nothing.
    """
    tail: list[Any] = []
    while len(nodes) > _SHORTEST_RUN * 2:
        runs, start = [], 0
        for end, node in enumerate(nodes, 1):
            if end - start < _SHORTEST_RUN:
                continue
            mark = node * 40503 >> 4 if type(node) is int else zlib.crc32(node) if type(node) is bytes else 1
            if mark % 11 == 0 or end - start == _LONGEST_RUN:
                runs.append(store((RUN, *nodes[start:end])))
                start = end
        nodes, tail = runs, nodes[start:] + tail
    return nodes + tail


def cut(data: bytes) -> Iterator[bytes]:
    """Chunks of `data`, each ending where a hash of the next 8 bytes is least."""
    start = 0
    while len(data) - start > LONGEST_CHUNK:
        import numpy as np

        first = start + _SHORTEST_CHUNK
        windows = np.ndarray((LONGEST_CHUNK - _SHORTEST_CHUNK - 8,), "<u8", data, first, (1,))
        end = first + int(((windows + np.uint64(1)) * np.uint64(_GOLDEN)).argmin())
        yield data[start:end]
        start = end
    yield data[start:]
