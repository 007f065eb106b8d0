"""History: whether everything that left the prompt is found and read back, and how search time grows."""

import itertools
import json
import logging
import os
import statistics
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory, MemoryNodes, transcripts
from langgraph_memory.evaluation.player import joined, play

DATA = Path(os.environ["BENCH_DATA"])


def found_again(memory):
    messages = joined(each.messages for each in transcripts.read(DATA / "tau-bench/airline.jsonl"))
    last = []
    play(
        memory,
        messages,
        window=6_000,
        thread_id="t",
        user="u",
        on_prompt=lambda prompt: last.__setitem__(slice(None), prompt),
        facts=False,
    )
    shown = {each.id: each.content for each in last}
    left = [each for each in messages if each.type == "tool" and shown.get(each.id) != each.content]
    history, cache = memory.history("t"), {}

    def ids_holding(query):
        if query not in cache:
            cache[query] = {hit.id for hit in history.search(query, literal=True, limit=len(messages))}
        return cache[query]

    with_text = [each for each in left if each.text.strip()]
    found = sum(each.id in ids_holding(each.text[len(each.text) // 2 :][:60]) for each in with_text)
    exact = sum(history.read(each.id).text == each.content for each in left)
    print(
        "| Tool results that left the prompt | Read back exactly | With any text | Found by a literal from their middle |\n|---|---|---|---|"
    )
    print(f"| {len(left)} | {exact} | {len(with_text)} | {found} |\n")


def search_time(memory):
    dialogues = json.loads((DATA / "locomo/first-five.json").read_text())
    said = [
        turn["text"]
        for each in dialogues
        for turns in each["conversation"].values()
        if isinstance(turns, list)
        for turn in turns
    ]
    nodes, sizes = MemoryNodes(memory, facts=False), (10_000, 100_000)
    for size in sizes:
        texts = [
            f"The quokka code is {n}" if n % (size // 5) == 7 else text
            for n, text in zip(range(size), itertools.cycle(said))
        ]
        messages = [(HumanMessage, AIMessage)[n % 2](text, id=f"m{n}") for n, text in enumerate(texts)]
        nodes.remember({"messages": messages}, {"configurable": {"thread_id": str(size)}})
    wait_until_alone()
    print("| Search for a term in 5 messages | ms in 10,000 | ms in 100,000 | Ratio |\n|---|---|---|---|")
    for label, query, literal, repeats in (
        ("The first, which builds the index", "quokka", False, 1),
        ("Ranked", "quokka", False, 200),
        ("Literal, with a whole word inside", "e quokka c", True, 200),
        ("Literal, one word", "quokka", True, 3),
    ):
        rounds = []
        for _ in range(repeats):
            rounds.append([])
            for size in sizes:
                began = time.perf_counter()
                assert len(memory.history(str(size)).search(query, literal=literal)) == 5
                rounds[-1].append((time.perf_counter() - began) * 1000)
        small, large = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {label} | {small:,.1f} | {large:,.1f} | {large / small:.2f} |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder) as opened:
        found_again(opened)
        search_time(opened)
