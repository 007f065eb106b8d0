"""The vectors of spans, which the journal stores as one signed byte for each dimension."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from langgraph_memory.index import Vector

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"


def pack(vector: Vector) -> bytes:
    import numpy as np

    array = np.asarray(vector)
    return bytes((array * (127 / (np.abs(array).max() or 1))).round().astype(np.int8).tobytes())


def unpack(packed: Sequence[bytes | None], size: int) -> Array:
    """Give a row of length 1 for each. It is all zeros if there is no vector, or only one from an earlier embedder."""
    import numpy as np

    missing = bytes(size)
    joined = b"".join([each if each and len(each) == size else missing for each in packed])
    return unit(np.frombuffer(joined, np.int8).reshape(len(packed), size))


def cosines(rows: Array, vector: "Vector | Array") -> list[float]:
    """Compare rows of length 1 with a vector. `@` would start BLAS's threads, whose spinning costs far more."""
    import numpy as np

    return list(np.einsum("ij,j->i", rows, unit(np.asarray([vector]))[0]).tolist())


def unit(vectors: "Sequence[Vector] | Array") -> Array:
    import numpy as np

    array = np.asarray(vectors, dtype=np.float32)
    scaled: Array = array / np.maximum(np.sqrt(np.vecdot(array, array)), 1e-20)[:, None]
    return scaled
