"""Mem0's extraction: its prompt, for a model that the caller runs and meters.

`Memory.add` sends this same prompt, but takes a broken reply for "no facts" and cannot be told when things were said.
"""

import functools
import importlib.util
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from types import ModuleType

from langgraph_memory.errors import StorageError


@functools.cache
def _prompts() -> ModuleType:
    # Loaded by path, since importing the package takes two seconds, writes ~/.mem0 and starts its telemetry.
    package = importlib.util.find_spec("mem0")
    path = Path(package.origin).parent / "configs" / "prompts.py" if package and package.origin else None
    spec = importlib.util.spec_from_file_location("_mem0_prompts", path) if path else None
    if not spec or not spec.loader:
        raise StorageError("missing_dependency", "Extracting facts needs Mem0: pip install mem0ai.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def extraction_prompt(turns: Sequence[str], said_on: date, instructions: str | None = None) -> tuple[str, str]:
    """The system and user messages. No existing facts are shown: Mem0 would skip them, and lose the new source."""
    prompts = _prompts()
    request = prompts.generate_additive_extraction_prompt(
        existing_memories=[],
        new_messages="".join(f"user: {turn}\n" for turn in turns),
        last_k_messages=[],
        timestamp=said_on.isoformat(),
        custom_instructions=instructions,
    )
    return prompts.ADDITIVE_EXTRACTION_PROMPT, request
