"""NumPy, imported on first use. It is slow to import, and a checkpointer alone never needs it."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Array", "np"]


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module("numpy"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _Deferred()

Array: TypeAlias = "np.ndarray[Any, Any]"
