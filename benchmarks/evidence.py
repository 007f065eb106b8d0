"""Evidence in the prompt: how much of what answers a question the model is shown, beside LangGraph's store and Mem0.

Each session goes through `evaluation.recall`, in a thread of its own, with default options and no side model.
Each question is then asked in a new thread that captures nothing. The peers hold every turn, and their hits fill the
same 2,000 tokens. Tokens are characters over four. LongMemEval is by Wu et al., 2024, and PrefEval by Zhao et al., 2025.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean

from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from benchmarks.fact_setup import fill_mem0, open_mem0, scratch
from benchmarks.recall import Cached
from langgraph_memory import AgentMemory
from langgraph_memory.evaluation import recall
from langgraph_memory.evaluation.evidence import judged
from langgraph_memory.evaluation.results import Question

TOKENS = 2_000
WINDOW = 128_000
FILES = {"LongMemEval, pooled": "longmemeval.json", "PrefEval": "prefeval.json"}

Supplier = Callable[[str], str]
"""Gives the text that memory adds to a question."""


def histories(path: Path) -> Iterator[tuple[list[list[dict]], list[tuple[str, list[str]]]]]:
    """Give each history's sessions in order of date, and its questions that have evidence, with the text of that."""
    data = json.loads(path.read_text())
    for history in data["histories"]:
        sessions = sorted(history["sessions"] + data["filler"], key=lambda session: session["date"])
        texts = {turn["id"]: turn["text"] for session in sessions for turn in session["turns"]}
        questions = [(each["text"], [texts[id_] for id_ in each["evidence"]]) for each in history["questions"]]
        yield [session["turns"] for session in sessions], [each for each in questions if each[1]]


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


def ours(memory: AgentMemory, sessions: list[list[dict]], questions: list[tuple[str, list[str]]]) -> list[Question]:
    chats = [
        [message for asked, reply in exchanges(turns) for message in (("user", asked), ("assistant", reply))]
        for turns in sessions
        if turns
    ]
    return recall({"conversations": chats, "questions": questions}, memory=memory, window=WINDOW).questions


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


def measure(path: Path, embeddings: Embeddings, postgres: str | None) -> dict[str, list[Question]]:
    results: dict[str, list[Question]] = {"Ours": [], "LangGraph's store": [], "Mem0, with its BM25": []}
    for sessions, questions in histories(path):
        texts = [turn["text"] for session in sessions for turn in session]
        with (
            scratch(postgres) as location,
            AgentMemory(location, embeddings=embeddings) as memory,
            tempfile.TemporaryDirectory() as folder,
            closing((client := open_mem0(folder, embeddings)).vector_store.client),
        ):
            fill_mem0(client, embeddings, "user", texts)

            def mem0(question: str, client=client) -> str:
                hits = client.search(question, filters={"user_id": "user"}, top_k=100)["results"]
                return filled(hit["memory"] for hit in hits)

            results["Ours"] += ours(memory, sessions, questions)
            for peer, supply in zip(list(results)[1:], (langgraph_store(embeddings, texts), mem0), strict=True):
                results[peer] += [judged(text, evidence, supply(text)) for text, evidence in questions]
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
            shares, tokens = [each.evidence_share for each in found], [len(each.supplied) / 4 for each in found]
            print(f"| {data} | {name} | {mean(shares):.3f} | {mean(tokens):,.0f} | {len(found)} |", flush=True)


if __name__ == "__main__":
    main()
