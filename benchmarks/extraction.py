"""What a side model costs, and that memory is no worse for one that fails. The model is scripted.

Calls: the two Memora personas that the labeller was not fitted on go through `remember`, a turn at a time. The script
returns a turn labelled `keep` as its one fact, and labels every pair independent. Tokens are characters over four.

Failures: `benchmarks.evidence`'s measure on the first history of LongMemEval and of PrefEval.
"""

import json
import logging
import os
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import mean

from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage

from benchmarks.evidence import FILES, FITTED_HISTORIES, histories, ours
from benchmarks.fact_setup import scratch
from benchmarks.recall import Cached
from langgraph_memory import AgentMemory, ExtractionPolicy
from langgraph_memory.testing import ScriptedModel


def measure_calls(folder: Path, embeddings: Embeddings, extractor: str) -> None:
    counts: Counter[str] = Counter()
    found: list[str] = []

    def reply(messages: list[BaseMessage]) -> str:
        counts["calls"] += 1
        counts["tokens"] += sum(len(message.text) for message in messages) // 4
        if not messages[-1].text.startswith("{"):
            return json.dumps({"memory": found})
        pairs = json.loads(messages[-1].text)["compare"]
        return json.dumps({"labels": {new: dict.fromkeys(others, "independent") for new, others in pairs.items()}})

    options = {"model": ScriptedModel(reply), "extraction": ExtractionPolicy(extractor=extractor)}
    with scratch(None) as location, AgentMemory(location, embeddings=embeddings, **options) as memory:
        for number, (sessions, _) in enumerate(list(histories(folder / "recall/memora.json"))[FITTED_HISTORIES:]):
            for before, turn in (pair for session in sessions for pair in pairwise([None, *session])):
                if turn["role"] != "user":
                    continue
                kind = "keep" if turn.get("keep") else "other"
                found[:] = [turn["text"]] if kind == "keep" else []
                calls = counts["calls"]
                context = [("assistant", before["text"])] if before and before["role"] == "assistant" else []
                memory.facts(f"user-{number}").remember([*context, ("user", turn["text"])])
                counts[kind] += 1
                counts[f"sent {kind}"] += counts["calls"] > calls
    turns = counts["keep"] + counts["other"]
    shares = [f"{counts[f'sent {kind}'] / counts[kind]:.1%} of {counts[kind]:,}" for kind in ("keep", "other")]
    print(f"| {extractor} | {' | '.join(shares)} | {counts['calls'] / turns:.2f} | {counts['tokens'] / turns:,.0f} |")


def measure_failures(folder: Path, embeddings: Embeddings) -> None:
    scripts = {"None": None, "Returns nothing": '{"memory": []}', "Is down": ConnectionError()}
    for name, script in scripts.items():
        shares = []
        for file in FILES.values():
            sessions, questions = next(histories(folder / "recall" / file))
            model = ScriptedModel(lambda messages, script=script: script) if script else None
            options = {"model": model, "extraction": ExtractionPolicy(extractor="compact")}
            with scratch(None) as location, AgentMemory(location, embeddings=embeddings, **options) as memory:
                answers = ours(memory, sessions, questions, []).questions
            shares.append(f"{mean(answer.evidence_share for answer in answers):.3f}")
        print(f"| {name} | {' | '.join(shares)} |", flush=True)


def main() -> None:
    logging.getLogger("langgraph_memory").setLevel(logging.ERROR)
    folder = Path(os.environ["BENCH_DATA"])
    embeddings = Cached()
    print("| Extractor | Turns labelled `keep` that were sent | Other turns | Calls a turn | Input tokens a turn |")
    print("|---" * 5 + "|")
    for extractor in ("mem0", "compact"):
        measure_calls(folder, embeddings, extractor)
    print(f"\n| Side model | {' | '.join(FILES)} |\n|---|---|---|")
    measure_failures(folder, embeddings)


if __name__ == "__main__":
    main()
