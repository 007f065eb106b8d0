"""The checkpoints' part of erasure and export."""

from collections.abc import Callable, Mapping
from typing import Any

Change = Callable[[Any], Any]

_BOOKKEEPING = ("source", "step", "parents", "counters_since_delta_snapshot")


def redact_metadata(metadata: Mapping[str, Any], change: Change) -> Mapping[str, Any]:
    """Apply `change` to all but the entries that LangGraph needs to go on. The same object if nothing changes."""
    own = {key: value for key, value in metadata.items() if key not in _BOOKKEEPING}
    changed = change(own)
    return metadata if changed is own else changed | {key: metadata[key] for key in _BOOKKEEPING if key in metadata}
