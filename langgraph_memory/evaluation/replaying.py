"""`replay`: recorded conversations under given options, with each prompt measured."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from langchain_core.embeddings import Embeddings
from sqlalchemy import select

from langgraph_memory.db.schema.core import threads
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.evaluation.inputs import WINDOW, Conversations, Recording, described, opened, recordings
from langgraph_memory.evaluation.player import play
from langgraph_memory.evaluation.results import Conversation, Replay
from langgraph_memory.ids import check_id
from langgraph_memory.memory import AgentMemory, parts_of


def replay(
    conversations: Conversations,
    *,
    window: int = WINDOW,
    user: str | None = None,
    name: str | None = None,
    memory: AgentMemory | None = None,
    embeddings: Embeddings | None = None,
    **options: Any,
) -> Replay:
    """Send recorded conversations through the real graph, each in a new thread, and measure every prompt.

    The recorded replies and tool results stand in for the model and the tools.

    Args:
        conversations: A file, folder or ZIP of transcripts, a list of lists of messages, or a dict of lists by name.
        window: The model's context window, in tokens.
        user: One user for all the conversations, so that later ones recall earlier ones. By default each has its own.
        name: The result's name in tables and plots. By default it lists the options.
        memory: A memory that keeps the threads, and brings its side model. By default a scratch folder is used.
        embeddings: The scratch folder's embedder, in place of the local model.
        options: The options of `JournalMiddleware`, such as `recall=` and `compaction=`.

    Example:
        `replay("chats.jsonl", window=8_000, compaction=CompactionPolicy(target=0.4)).cached_share`
    """
    label, found = described(window, options), recordings(conversations)
    user = None if user is None else check_id(user, "user id")
    with opened(memory, embeddings) as place:
        played = list(play_each(place, found, window=window, user=user, **options))
    return gathered(str(name or label), window, played)


def play_each(
    memory: AgentMemory,
    found: Iterable[Recording],
    *,
    user: str | None,
    progress: Callable[[int], object] = int,
    **options: Any,
) -> Iterator[Conversation]:
    """Play each recording into an unused thread. `progress` gets the number of messages played so far."""
    done = 0

    def advance(played: int) -> None:
        progress(done + played)

    for (name, messages, times), thread in zip(found, _unused_threads(memory), strict=False):
        try:
            result = play(
                memory, messages, times=times, thread_id=thread, user=user or thread, progress=advance, **options
            )
        except InvalidInputError as error:
            raise InvalidInputError(error.code, f"Conversation {name}: {error}") from None
        memory.drain()
        done += len(messages)
        yield replace(result, name=name)


def gathered(name: str, window: int, played: list[Conversation]) -> Replay:
    calls = [call for each in played for call in each.calls]
    compactions, facts = sum(each.compactions for each in played), sum(each.facts for each in played)
    return Replay(name, window, played, calls, compactions, facts)


def _unused_threads(memory: AgentMemory) -> Iterator[str]:
    query = select(threads.c.name).where(threads.c.name.startswith("replay-"))
    taken = parts_of(memory).db.read(lambda tx: set(tx.execute(query).scalars()))
    return (name for number in count(1) if (name := f"replay-{number}") not in taken)
