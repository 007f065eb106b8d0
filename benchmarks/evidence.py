"""Evidence in the prompt: how much of what answers a question the model is shown, beside LangGraph's store and Mem0.

Each session goes through an agent with the middleware, in a thread of its own, with default options and no side model.
Each question is then asked in a new thread that captures nothing. The peers hold every turn, and their hits fill the
same 2,000 tokens. Tokens are characters over four. LongMemEval is by Wu et al., 2024, and PrefEval by Zhao et al., 2025.
"""

import argparse
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean

from langchain.agents import create_agent
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from benchmarks.fact_setup import fill_mem0, open_mem0, scratch
from benchmarks.recall import Cached
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import ScriptedModel

TOKENS = 2_000
WINDOW = 128_000
FILES = {"LongMemEval, pooled": "longmemeval.json", "PrefEval": "prefeval.json"}

Supplier = Callable[[str], str]
"""Gives the text that memory adds to a question."""


def histories(path: Path) -> Iterator[tuple[str, list[list[dict]], list[dict]]]:
    """Give each history's id, its sessions in order of date, and its questions that have evidence."""
    data = json.loads(path.read_text())
    for history in data["histories"]:
        sessions = sorted(history["sessions"] + data["filler"], key=lambda session: session["date"])
        questions = [question for question in history["questions"] if question["evidence"]]
        yield f"{path.stem}-{history['id']}", [session["turns"] for session in sessions], questions


def holds(prompt: str, turn: str) -> bool:
    """Say whether the prompt has 30 of the turn's words in runs of five, or four fifths of a shorter turn's."""
    shown, own = " ".join(["", *re.findall(r"\w+", prompt.casefold()), ""]), re.findall(r"\w+", turn.casefold())
    starts = (at for at in range(max(len(own) - 4, 1)) if f" {' '.join(own[at : at + 5])} " in shown)
    return len({at + step for at in starts for step in range(5)}) >= min(30, 0.8 * len(own))


def exchanges(turns: list[dict]) -> Iterator[tuple[str, str]]:
    """Pair each user's turn with its reply. Where the data has only one of the two, small talk stands for the other."""
    asked = None
    for turn in turns:
        if turn["role"] != "user":
            yield asked or "Go on.", turn["text"]
        elif asked:
            yield asked, "OK"
        asked = turn["text"] if turn["role"] == "user" else None
    if asked:
        yield asked, "OK"


def converse(memory: AgentMemory, user: str, sessions: list[list[dict]]) -> None:
    pairs = [(number, *pair) for number, turns in enumerate(sessions) for pair in exchanges(turns)]
    agent = create_agent(
        ScriptedModel([reply for _, _, reply in pairs]),
        middleware=[JournalMiddleware(memory, window=WINDOW)],
        checkpointer=memory.checkpointer,
    )
    for number, text, _ in pairs:
        agent.invoke(
            {"messages": [("user", text)]}, {"configurable": {"thread_id": f"{user}-{number}", "user_id": user}}
        )


def ours(memory: AgentMemory, user: str) -> Supplier:
    model = ScriptedModel()
    agent = create_agent(model, middleware=[JournalMiddleware(memory, window=WINDOW, capture=False)])

    def supply(question: str) -> str:
        thread = f"{user}-question-{os.urandom(8).hex()}"
        agent.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": thread, "user_id": user}})
        return "\n".join(message.text for message in model.prompts.pop() if message.type == "human").removesuffix(
            question
        )

    return supply


def filled(hits: Iterable[str]) -> str:
    """Take the hits in order, passing over any that no longer fits."""
    text = ""
    for hit in hits:
        text += f"{hit}\n" if len(text) + len(hit) < TOKENS * 4 else ""
    return text


def langgraph_store(embeddings: Embeddings, texts: list[str]) -> Supplier:
    store = InMemoryStore(index={"embed": embeddings, "dims": len(embeddings.embed_query("size")), "fields": ["text"]})
    for number, text in enumerate(texts):
        store.put(("user",), str(number), {"text": text})
    return lambda question: filled(hit.value["text"] for hit in store.search(("user",), query=question, limit=100))


def score(supply: Supplier, sessions: list[list[dict]], questions: list[dict]) -> list[tuple[float, float]]:
    """Give, for each question, the share of its evidence that is shown and the tokens that were added."""
    turns = {turn["id"]: turn["text"] for session in sessions for turn in session}
    return [
        (mean(holds(text, turns[id_]) for id_ in question["evidence"]), len(text) / 4)
        for question in questions
        for text in [supply(question["text"])]
    ]


def measure(path: Path, embeddings: Embeddings, postgres: str | None) -> dict[str, list[tuple[float, float]]]:
    results: dict[str, list[tuple[float, float]]] = {"Ours": [], "LangGraph's store": [], "Mem0, with its BM25": []}
    for user, sessions, questions in histories(path):
        texts = [turn["text"] for session in sessions for turn in session]
        with (
            scratch(postgres) as location,
            AgentMemory(location, embeddings=embeddings) as memory,
            tempfile.TemporaryDirectory() as folder,
            closing((client := open_mem0(folder, embeddings)).vector_store.client),
        ):
            converse(memory, user, sessions)
            fill_mem0(client, embeddings, "user", texts)

            def mem0(question: str, client=client) -> str:
                hits = client.search(question, filters={"user_id": "user"}, top_k=100)["results"]
                return filled(hit["memory"] for hit in hits)

            suppliers = ours(memory, user), langgraph_store(embeddings, texts), mem0
            for found, supply in zip(results.values(), suppliers, strict=True):
                found += score(supply, sessions, questions)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure on this server, in place of a folder")
    parser.add_argument("--file", type=Path, help="a file of histories, in place of those under BENCH_DATA")
    options = parser.parse_args()
    files = {options.file.stem: options.file} if options.file else None
    files = files or {name: Path(os.environ["BENCH_DATA"], "recall", file) for name, file in FILES.items()}
    embeddings = Cached()
    print("| Data | Memory | Evidence in the prompt | Mean tokens | Questions |\n|---|---|---|---|---|")
    for data, path in files.items():
        for name, found in measure(path, embeddings, options.postgres).items():
            shares, tokens = zip(*found, strict=True)
            print(f"| {data} | {name} | {mean(shares):.3f} | {mean(tokens):,.0f} | {len(found)} |", flush=True)


if __name__ == "__main__":
    main()
