"""Evidence and noise: how much of what answers a question the model is shown, and how much it is shown for nothing.

Each session goes through `evaluation.recall`, in a thread of its own, with default options and no side model.
Each question is then asked in a new thread that captures nothing, and so are real requests that need no memory, eight
to a thread. The peers hold every turn, and their hits fill 900 tokens. Tokens are characters over four.

LongMemEval is by Wu et al., 2024, PrefEval by Zhao et al., 2025, and LoCoMo by Maharana et al., 2024. Memora is by
Genies, and the requests are from Arena-Hard.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import UTC
from pathlib import Path
from statistics import mean
from typing import Any

from langchain.embeddings import init_embeddings
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from benchmarks.fact_setup import fill_mem0, open_mem0, scratch
from benchmarks.recall import Cached
from benchmarks.recall import sessions as dialogue_sessions
from langgraph_memory import AgentMemory
from langgraph_memory.evaluation import recall
from langgraph_memory.evaluation.evidence import find_added, judged
from langgraph_memory.evaluation.results import Question, Recall

TOKENS = 900
NOISY = 25  # tokens
FITTED_HISTORIES = 3  # The labeller was fitted on the first histories of Memora and of LongMemEval.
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


def read_unrelated(folder: Path) -> list[list[str]]:
    """Return the threads of requests that the labeller was not fitted on, which is every second one."""
    lines = (folder / "recall/unrelated-requests.jsonl").read_text().split("\n")
    requests = [json.loads(line)["text"] for line in lines if line]
    return [requests[start : start + 8] for start in range(8, len(requests) - 7, 16)]


def ours(memory: AgentMemory, sessions: list[list[dict]], questions: list, unrelated: list[list[str]]) -> Recall:
    chats = [
        [message for asked, reply in exchanges(turns) for message in (("user", asked), ("assistant", reply))]
        for turns in sessions
        if turns
    ]
    requests = [request for thread in unrelated for request in thread]
    return recall({"conversations": chats, "questions": questions, "unrelated": requests}, memory=memory, window=WINDOW)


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


def ask_peers(embeddings: Embeddings, sessions: list[list[dict]], questions: list) -> dict[str, list[Question]]:
    texts = [turn["text"] for session in sessions for turn in session]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing((client := open_mem0(folder, embeddings)).vector_store.client),
    ):
        fill_mem0(client, embeddings, "user", texts)

        def mem0(question: str) -> str:
            hits = client.search(question, filters={"user_id": "user"}, top_k=100)["results"]
            return filled(hit["memory"] for hit in hits)

        peers = {"LangGraph's store": langgraph_store(embeddings, texts), "Mem0, with its BM25": mem0}
        return {
            name: [judged(text, evidence, supply(text)) for text, evidence in questions]
            for name, supply in peers.items()
        }


def print_row(data: str, memory: str, found: list[Question], noise: list[list[str]] | None = None) -> None:
    evidence = mean(question.evidence_share for question in found)
    tokens = mean(len(question.supplied) / 4 for question in found)
    cells = [data, memory, f"{evidence:.3f}", f"{tokens:,.0f}", str(len(found))]
    if noise:
        later = [len(added) / 4 for thread in noise for added in thread[1:]]
        first = mean(len(thread[0]) / 4 for thread in noise)
        cells += [f"{first:.0f}", f"{mean(later):.0f}", f"{mean(size > NOISY for size in later):.0%}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def measure_histories(data: str, path: Path, unrelated: list[list[str]], embeddings: Embeddings, options: Any) -> None:
    results: dict[str, list[Question]] = defaultdict(list)
    noise: list[list[str]] = []
    found = list(histories(path))
    for number, (sessions, questions) in enumerate(found):
        with scratch(options.postgres) as location, AgentMemory(location, embeddings=embeddings) as memory:
            result = ours(memory, sessions, questions, unrelated[number :: len(found)])
        results["Ours"] += result.questions
        noise += result.unrelated
        if path.name == "longmemeval.json" and number >= FITTED_HISTORIES:
            results["Ours, on the histories not fitted on"] += result.questions
        for peer, answers in ({} if options.no_peers else ask_peers(embeddings, sessions, questions)).items():
            results[peer] += answers
    for name, answers in results.items():
        print_row(data, name, answers, noise if name == "Ours" else None)


def measure_memora(folder: Path, embeddings: Embeddings, postgres: str | None) -> None:
    """On the personas that the labeller was not fitted on: the evidence for advice, and what the profile is made of."""
    answers: list[Question] = []
    are_kept: list[bool] = []
    for sessions, questions in list(histories(folder / "recall/memora.json"))[FITTED_HISTORIES:]:
        kept = {turn["text"] for session in sessions for turn in session if turn.get("keep")}
        with scratch(postgres) as location, AgentMemory(location, embeddings=embeddings) as memory:
            answers += ours(memory, sessions, questions, []).questions
            (user,) = memory.users()
            are_kept += [fact.text in kept for fact in memory.facts(user).profile()]
    print_row(f"Memora ({sum(are_kept)} of the profiles' {len(are_kept)} lines are worth keeping)", "Ours", answers)


def measure_languages(folder: Path, embeddings: Embeddings, postgres: str | None) -> None:
    """The same two dialogues in English and in Chinese, stored through `remember` with their speakers' names."""
    english = json.loads((folder / "locomo/first-five.json").read_text())[:2]
    chinese = json.loads((folder / "recall/locomo-chinese.json").read_text())
    for language, dialogues in (("English", english), ("Chinese", chinese)):
        with scratch(postgres) as location, AgentMemory(location, embeddings=embeddings) as memory:
            answers = [
                answer for pair in zip(dialogues, english, strict=True) for answer in ask_dialogue(memory, *pair)
            ]
        print_row(f"LoCoMo in {language}", "Ours", answers)


def ask_dialogue(memory: AgentMemory, dialogue: dict, original: dict) -> Iterator[Question]:
    user = dialogue["sample_id"]
    dates = {name: value for name, value in original["conversation"].items() if name.endswith("date_time")}
    texts = {}
    for said_at, turns in dialogue_sessions({"conversation": dialogue["conversation"] | dates}):
        memory.facts(user).remember(turns, said_at=said_at.replace(tzinfo=UTC))
        texts |= {turn["id"]: turn["content"] for turn in turns}
    for number, question in enumerate(dialogue["qa"]):
        evidence = [texts[id_] for id_ in question.get("evidence", ()) if id_ in texts]
        if evidence and question["category"] <= 4:
            options = {"window": WINDOW, "capture": False}
            (added,) = find_added(memory, [question["question"]], f"{user}-{number}", user, options)
            yield judged(question["question"], evidence, added)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure on this server, in place of a folder")
    parser.add_argument("--file", type=Path, help="a file of histories, in place of those under BENCH_DATA")
    parser.add_argument("--only", choices=["histories", "memora", "languages"])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--embeddings", metavar="NAME", help="a name for `init_embeddings`, in place of the default")
    options = parser.parse_args()
    embeddings = Cached(init_embeddings(options.embeddings)) if options.embeddings else Cached()
    print(
        "| Data | Memory | Evidence | Mean tokens | Questions | Noise: first turn | Later turn | Later turns with any |"
    )
    print("|---" * 8 + "|")
    if options.file:
        measure_histories(options.file.stem, options.file, [], embeddings, options)
        return
    folder = Path(os.environ["BENCH_DATA"])
    for data, file in FILES.items() if options.only in (None, "histories") else ():
        measure_histories(data, folder / "recall" / file, read_unrelated(folder), embeddings, options)
    if options.only in (None, "memora"):
        measure_memora(folder, embeddings, options.postgres)
    if options.only in (None, "languages"):
        measure_languages(folder, embeddings, options.postgres)


if __name__ == "__main__":
    main()
