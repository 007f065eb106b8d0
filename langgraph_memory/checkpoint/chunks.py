"""Content-defined chunking: an append, an edit or a removal in a sequence changes only the chunks near it."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

from langgraph_memory.checkpoint.codec import RUN

_SHORTEST_RUN, _LONGEST_RUN = 4, 48
_SHORTEST_CHUNK, LONGEST_CHUNK = 4096, 16384
_GOLDEN = 0x9E3779B97F4A7C15


def fold(nodes: list[Any], store: Callable[[tuple[Any, ...]], int]) -> list[Any]:
    """Shorten a long list of nodes by storing stretches of it as blobs, level by level, until only a few are left.

    `store` stores one stretch and returns its number. The unfinished stretch at the end of each level stays inline, so
    most appends store no new blob.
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
    """Split `data` into chunks. Each ends at the position where a hash of the next 8 bytes is lowest."""
    start = 0
    while len(data) - start > LONGEST_CHUNK:
        import numpy as np

        first = start + _SHORTEST_CHUNK
        windows = np.ndarray((LONGEST_CHUNK - _SHORTEST_CHUNK - 8,), "<u8", data, first, (1,))
        end = first + int(((windows + np.uint64(1)) * np.uint64(_GOLDEN)).argmin())
        yield data[start:end]
        start = end
    yield data[start:]
