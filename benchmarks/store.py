"""`JournalStore` beside LangGraph's `PostgresStore`, with the same embedder: recall@10 on LoCoMo, and the time of a call.

One item a turn, one namespace a dialogue. Dialogues and labels are by Maharana et al., 2024. The stores take turns at each
call, so a busy machine slows them alike. A text is embedded once, and the time that took is added to each store's call.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import mean, median

from langgraph.store.base import BaseStore
from langgraph.store.postgres import PostgresStore

from benchmarks.fact_setup import scratch
from benchmarks.recall import Cached, sessions
from benchmarks.schedule import wait_until_alone
from langgraph_memory import JournalStore

CALLS = ("get", "put", "search")


class Trial:
    """Makes each call on every store. `seconds` holds each call's time without the embedder's, and then the embedder's."""

    def __init__(self, stores: dict[str, BaseStore], embeddings: Cached) -> None:
        self.stores, self.embeddings = stores, embeddings
        self.seconds: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        self.shares: dict[str, list[float]] = defaultdict(list)

    def call(self, method: str, text: str | None, *args: object, **options: object) -> dict:
        embedding = timed(partial(self.embeddings.embed_query, text))[0] if text else 0
        results = {}
        for name, store in self.stores.items():
            took, results[name] = timed(partial(getattr(store, method), *args, **options))
            self.seconds[name, method].append((took, embedding))
        return results

    def dialogue(self, dialogue: dict) -> None:
        namespace = ("memories", dialogue["sample_id"])
        texts = {t["id"]: f"{t['name']}: {t['content']}" for _, turns in sessions(dialogue) for t in turns}
        for key, text in texts.items():
            self.call("put", text, namespace, key, {"text": text}, index=["text"])
        for key in texts:
            self.call("get", None, namespace, key)
        for question in (each for each in dialogue["qa"] if each["category"] <= 4 and each["evidence"]):
            for name, found in self.call("search", question["question"], namespace, query=question["question"]).items():
                self.shares[name].append(mean(id_ in {item.key for item in found} for id_ in question["evidence"]))

    def cells(self, name: str, with_embedder: bool) -> list[str]:
        def typical(name: str, method: str) -> float:
            return median(own + embedding * with_embedder for own, embedding in self.seconds[name, method])

        pairs = [(typical(name, method), typical("PostgresStore", method)) for method in CALLS]
        return [f"{own * 1000:.2f} ms ({own / peer:.2f}×)" for own, peer in pairs]


def timed(call: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", required=True, help="a server with pgvector")
    parser.add_argument("--file", type=Path, help="a LoCoMo file, in place of the one under BENCH_DATA")
    parser.add_argument("--dialogues", type=int, help="use only this many")
    options = parser.parse_args()
    dialogues = json.loads((options.file or Path(os.environ["BENCH_DATA"], "locomo/first-five.json")).read_text())
    embeddings = Cached()
    index = {"embed": embeddings, "dims": len(embeddings.embed_query("size"))}
    with ExitStack() as stack:
        folder, ours, theirs = (stack.enter_context(scratch(url)) for url in (None, options.postgres, options.postgres))
        stores = {
            "PostgresStore": stack.enter_context(PostgresStore.from_conn_string(theirs, index=index)),
            "Ours on Postgres": stack.enter_context(JournalStore(ours, embeddings=embeddings)),
            "Ours in a folder": stack.enter_context(JournalStore(folder, embeddings=embeddings)),
        }
        stores["PostgresStore"].setup()
        wait_until_alone()
        trial = Trial(stores, embeddings)
        for dialogue in dialogues[: options.dialogues]:
            trial.dialogue(dialogue)
    print("| Medians | Recall@10 | `get` | `put` | `search` | `put`, less the embedder | `search`, less the embedder |")
    print("|---" * 7 + "|")
    for name in stores:
        cells = [*trial.cells(name, True), *trial.cells(name, False)[1:]]
        print(f"| {name} | {mean(trial.shares[name]):.3f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
