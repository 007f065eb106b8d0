"""What an agent's input costs under Anthropic's rule for prompt caching, with memory and without.

The requests go through `ChatAnthropic` to the tests' strict mock. An entry is written only at a breakpoint, and a read
looks back 20 blocks for one. A write costs 1.25 and a read 0.1. Entries never expire, and a token is four characters.
The long history is LongMemEval's (Wu et al., 2024), pooled.
"""

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle
from pathlib import Path

from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

from benchmarks.fact_setup import scratch
from benchmarks.recall import Cached
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.evaluation import replay
from langgraph_memory.evaluation.cache import PromptCache
from tests.providers.mocks.base import Reply, fingerprint, tokens
from tests.providers.mocks.claude import Anthropic

_WRITE, _READ = 1.25, 0.1
_FACTS = {
    "What should I cook tonight?": "I cook vegetarian food, and I am allergic to peanuts",
    "Plan a weekend trip for me": "I live in Lisbon and like weekend trips by train",
    "How can I run faster?": "I run 5 km three times a week, and my left knee is weak",
    "Suggest a present for my sister": "My sister Inês turns 30 in May and loves pottery",
    "Which book should I read next?": "The last book that I enjoyed was a history of the Silk Road",
    "How do I ask for a raise?": "I have worked as a nurse for six years without a raise",
    "Why is my dog barking at night?": "My dog Biscuit is a two-year-old beagle",
    "Help me to save more money": "I am saving money for a flat, about 400 euros a month",
    "What should I plant on my balcony?": "My balcony faces north and gets little sun",
    "How do I get better at the guitar?": "I began to learn the guitar last winter",
}


class Caching(Anthropic):
    """Records, for each request, the tokens that were read from the cache, written to it, and sent in all."""

    def reset(self) -> None:
        super().reset()
        self.cache = PromptCache()
        self.bills: list[tuple[int, int, int]] = []

    def read(self, path: str, body: dict) -> list:
        context = super().read(path, body)
        blocks = [*body.get("tools", ())]
        for content in (body.get("system", []), *(message["content"] for message in body["messages"])):
            blocks += [{"type": "text", "text": content}] if isinstance(content, str) else content
        marks = [at for at, block in enumerate(blocks) if block.get("cache_control")]
        marks += [len(blocks) - 1] * ("cache_control" in body)
        plain = [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]
        sizes = list(map(tokens, plain))
        self.bills.append((*self.cache.send(list(map(fingerprint, plain)), sizes, marks), sum(sizes)))
        return context


def converse(mock: Caching, memory: AgentMemory, turns: list, thread: str, **options) -> tuple[float, float]:
    """The cost of these turns' input, and the share of it that was read from the cache. No options, no memory."""
    mock.reset()
    middleware = [AnthropicPromptCachingMiddleware(), *([JournalMiddleware(memory, **options)] if options else [])]
    agent = create_agent(
        mock.model(), system_prompt="Be kind.", middleware=middleware, checkpointer=memory.checkpointer
    )
    for request, mock.script in turns:
        agent.invoke({"messages": [("user", request)]}, {"configurable": {"thread_id": thread, "user_id": "u"}})
    if mock.refusals or (options and "<memory_" not in json.dumps(mock.contexts[-1])):
        raise RuntimeError(f"A request was refused, or memory added nothing to the prompt: {mock.refusals}")
    read, written, sent = map(sum, zip(*mock.bills, strict=True))
    return read * _READ + written * _WRITE + (sent - read - written), read / sent


def facts_and_notes(mock: Caching) -> None:
    """Ten facts are there to recall, and in every fifth turn the agent spends an extra call on a note."""

    def turns(chars: int, notes: bool) -> list:
        answer = Reply(("Here is some more advice. " * 200)[:chars])
        made = []
        for at, request in zip(range(25), cycle(_FACTS)):
            note = Reply(calls=[("note_add", {"text": f"Turn {at}: gave advice on this request. {request}"})])
            made.append((request, [note, answer] if notes and at % 5 == 1 else [answer]))
        return made

    print("| 25 turns, with answers of | Cost with no memory | With facts and notes | Ratio |\n|---|---|---|---|")
    with scratch() as location, AgentMemory(location) as memory:
        memory.facts("u").add_many(_FACTS.values())
        for chars in (2_700, 1_200, 400):
            plain, _ = converse(mock, memory, turns(chars, False), f"plain-{chars}")
            ours, _ = converse(mock, memory, turns(chars, True), f"ours-{chars}", capture=False)
            print(f"| {chars // 4} tokens | {plain:,.0f} | {ours:,.0f} | {ours / plain:.2f} |", flush=True)


def exchanges(turns: list[dict]) -> Iterator[tuple[str, str]]:
    """Each of the user's turns, followed by its reply."""
    for turn, following in zip(turns, [*turns[1:], {}], strict=True):
        if turn["role"] == "user":
            yield "user", turn["text"]
            yield "assistant", following["text"] if following.get("role") == "assistant" else "OK"


def long_history(mock: Caching, data: dict) -> None:
    """The user's sessions are replayed, and then one new thread asks 40 of the questions about them."""
    history = data["histories"][0]
    sessions = sorted(data["filler"] + history["sessions"], key=lambda session: session["date"])
    answers = [turn["text"] for session in sessions for turn in session["turns"] if turn["role"] == "assistant"]
    print("\n| 40 turns after a long history | Read from the cache | Cost |\n|---|---|---|")
    with scratch() as location, AgentMemory(location, embeddings=Cached()) as memory:
        chats = [list(exchanges(session["turns"])) for session in sessions]
        replay(filter(None, chats), memory=memory, user="u", window=200_000)
        for window in (200_000, 128_000, 32_000):
            asked = zip(history["questions"][:40], cycle(answers))
            turns = [(question["text"], [Reply(answer)]) for question, answer in asked]
            cost, share = converse(mock, memory, turns, f"asking-{window}", window=window, capture=False)
            memory.checkpointer.delete_thread(f"asking-{window}")  # so that the next run cannot recall it
            print(f"| A window of {window:,} | {share:.1%} | {cost:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, help="a file of histories, in place of the one under BENCH_DATA")
    file = parser.parse_args().file or Path(os.environ["BENCH_DATA"], "recall/longmemeval.json")
    with closing(Caching()) as mock:
        facts_and_notes(mock)
        long_history(mock, json.loads(file.read_text()))


if __name__ == "__main__":
    main()
