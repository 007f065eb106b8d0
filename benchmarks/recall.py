"""Evidence recall@10 on LoCoMo, through `remember` and `search`, beside Mem0 with the same embedder.

One memory a turn, one user a dialogue, all in one database. Dialogues and labels are by Maharana et al., 2024.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from statistics import mean, median

from langchain_core.embeddings import Embeddings

from benchmarks.fact_setup import fill_mem0, open_mem0, scratch
from langgraph_memory import AgentMemory
from langgraph_memory.index.minilm import SHARED


class Cached(Embeddings):
    """An embedder that is run once for each text, however many contestants ask."""

    def __init__(self, model: Embeddings = SHARED) -> None:
        self._model = model
        self._seen: dict[str, list[float]] = {}

    def embed_query(self, text: str) -> list[float]:
        if text not in self._seen:
            self._seen[text] = self._model.embed_query(text)
        return self._seen[text]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


class TimedCrossEncoder:
    """The reranker, which records how long each call takes. sentence-transformers is no dependency of the package."""

    def __init__(self) -> None:
        from sentence_transformers import CrossEncoder

        self._model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
        self.seconds: list[float] = []

    def predict(self, pairs: list[tuple[str, str]]) -> list[float]:
        start = time.perf_counter()
        scores = self._model.predict(pairs, batch_size=8, show_progress_bar=False)
        self.seconds.append(time.perf_counter() - start)
        return scores.tolist()


def sessions(dialogue: dict) -> Iterator[tuple[datetime, list[dict]]]:
    talk = dialogue["conversation"]
    for name in (name for name in talk if re.fullmatch(r"session_\d+", name)):
        said_at = datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
        texts = [" ".join(filter(None, [turn["text"], turn.get("blip_caption")])) for turn in talk[name]]
        turns = zip(talk[name], texts, strict=True)
        yield said_at, [{"role": "user", "name": t["speaker"], "content": text, "id": t["dia_id"]} for t, text in turns]


def recalls(dialogues: list[dict], search: Callable[[str, str], set[str]]) -> list[list[float]]:
    """By dialogue, the share of each question's evidence that is in the top ten."""
    return [
        [
            mean(id_ in found for id_ in question["evidence"])
            for question in dialogue["qa"]
            if question["category"] <= 4 and question["evidence"]
            for found in [search(dialogue["sample_id"], question["question"])]
        ]
        for dialogue in dialogues
    ]


def ours(
    dialogues: list[dict], embeddings: Embeddings, postgres: str | None, reranker: object = None
) -> list[list[float]]:
    with scratch(postgres) as location, AgentMemory(location, embeddings=embeddings, reranker=reranker) as memory:
        for dialogue in dialogues:
            facts = memory.facts(dialogue["sample_id"])
            for said_at, turns in sessions(dialogue):
                facts.remember(turns, said_at=said_at)

        def search(user: str, query: str) -> set[str]:
            return {id_ for hit in memory.facts(user).search(query, k=10) for id_ in hit.fact.message_ids}

        return recalls(dialogues, search)


def mem0(dialogue: dict, embeddings: Embeddings) -> list[float]:
    """In a store of its own, so that its term statistics are this user's, as ours are."""
    turns = [turn for _, turns in sessions(dialogue) for turn in turns]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing((client := open_mem0(folder, embeddings)).vector_store.client),
    ):
        rows = fill_mem0(client, embeddings, dialogue["sample_id"], [f"{t['name']}: {t['content']}" for t in turns])
        turn_of = {row: turn["id"] for row, turn in zip(rows, turns, strict=True)}

        def search(user: str, query: str) -> set[str]:
            return {turn_of[row["id"]] for row in client.search(query, filters={"user_id": user}, top_k=10)["results"]}

        return recalls([dialogue], search)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="also measure on this server")
    parser.add_argument("--file", type=Path, help="a LoCoMo file, in place of the one under BENCH_DATA")
    parser.add_argument("--reranker", action="store_true", help="also rerank; this needs sentence-transformers")
    options = parser.parse_args()
    dialogues = json.loads((options.file or Path(os.environ["BENCH_DATA"], "locomo/first-five.json")).read_text())
    embeddings = Cached()
    runs = {
        "Ours: a session a call, speaker in `name`": lambda: ours(dialogues, embeddings, None),
        "Ours on Postgres: a session a call": lambda: ours(dialogues, embeddings, options.postgres),
        "Mem0, with its BM25": lambda: [mem0(dialogue, embeddings) for dialogue in dialogues],
    }
    if reranker := TimedCrossEncoder() if options.reranker else None:
        runs["Ours, with the MiniLM cross-encoder"] = lambda: ours(dialogues, embeddings, None, reranker)
    print("| | Recall@10 | Worst to best dialogue | Questions |\n|---|---|---|---|")
    for name, run in runs.items():
        if options.postgres or "Postgres" not in name:
            found = run()
            shares, means = [share for each in found for share in each], sorted(map(mean, found))
            print(f"| {name} | {mean(shares):.3f} | {means[0]:.2f} to {means[-1]:.2f} | {len(shares)} |", flush=True)
    if reranker:
        print(f"\nThe reranker adds {median(reranker.seconds) * 1000:.0f} ms to the median search.")


if __name__ == "__main__":
    main()
