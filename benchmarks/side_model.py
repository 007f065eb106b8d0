"""A real side model: what it makes of 40 varied turns, through the compact extractor and the review.

    python -m benchmarks.side_model --model ollama:llama3.2

`--model` is any `provider:name`. The default is a very small model that runs in this process, and needs
`pip install langchain-huggingface transformers torch`. `--show` prints each reply, and the facts at the end.

The turns in `side_model_turns.jsonl` were written and labelled by a model. A turn may have a question (`ask`) with
the words that its prompt `needs`, words that are `not_theirs`, and a word of the fact that it `replaces`.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel

from langgraph_memory import AgentMemory, AgentMemoryError, ExtractionPolicy, Fact
from langgraph_memory.evaluation.evidence import find_added
from langgraph_memory.facts.capture import judging

SMALL_MODEL = "huggingface:HuggingFaceTB/SmolLM2-1.7B-Instruct"
TURNS = [
    json.loads(line) for line in Path(__file__).with_name("side_model_turns.jsonl").read_text("utf-8").splitlines()
]


class Replies(BaseCallbackHandler):
    """Keeps the model's reply to each distinct request, since a capture that failed is tried again."""

    def __init__(self, show: bool) -> None:
        self.by_request: dict[str, str] = {}
        self._requests: dict[UUID, str] = {}
        self._show = show

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self._requests[run_id] = messages[0][-1].text

    def on_llm_end(self, response: Any, *, run_id: UUID, **details: Any) -> None:
        reply = self.by_request[self._requests[run_id]] = response.generations[0][0].text
        if self._show:
            print("   ", " ".join(reply.split()), flush=True)


def load_model(name: str) -> BaseChatModel:
    if name.startswith("huggingface:"):
        settings = {"max_new_tokens": 300, "do_sample": False, "return_full_text": False}
        return init_chat_model(name, pipeline_kwargs=settings)
    return init_chat_model(name, temperature=0)


def tell(memory: AgentMemory, show: bool) -> None:
    """Remember each turn, an hour after the last."""
    facts = memory.facts("user")
    for number, turn in enumerate(TURNS):
        if show:
            print(turn["user"], flush=True)
        said_at = datetime.now(UTC) - timedelta(hours=len(TURNS) - number)
        messages = [(role, turn[role]) for role in ("assistant", "user") if role in turn]
        try:
            facts.remember(messages, source=str(number), key=str(number), said_at=said_at)
        except AgentMemoryError as error:
            if error.code != "unusable_reply":
                raise


def read_prompts(memory: AgentMemory) -> tuple[list[str], list[str]]:
    """Return the questions whose prompt lacks what they need, and the lines that give the user another's facts."""
    foreign = re.compile("|".join(word for turn in TURNS for word in turn.get("not_theirs", ())), re.IGNORECASE)
    lost, false = [], set()
    for number, turn in enumerate(turn for turn in TURNS if "ask" in turn):
        (added,) = find_added(memory, [turn["ask"]], f"question-{number}", "user", {"window": 32_000, "capture": False})
        if not all(re.search(words, added, re.IGNORECASE) for words in turn["needs"]):
            lost.append(turn["ask"])
        false.update(line for line in added.splitlines() if "noted" in line and foreign.search(line))
    return lost, sorted(false)


def is_right_replacement(new: Fact, old: Fact) -> bool:
    word = TURNS[int(new.source.id)].get("replaces")
    return word is not None and word.lower() in old.text.lower()


def read_replies(replies: Replies) -> Counter[str]:
    """Count the calls, the usable replies, and the pairs that a review gave each label."""
    counts: Counter[str] = Counter()
    for request, reply in replies.by_request.items():
        purpose = "review" if request.startswith("{") else "extraction"
        counts[purpose] += 1
        with suppress(AgentMemoryError):
            if purpose == "review":
                counts.update(
                    judging.read_labels(reply, {name: name for name in json.loads(request)["facts"]}).values()
                )
            else:
                judging.read_facts(reply)
            counts[f"usable {purpose}"] += 1
    return counts


def print_results(counts: Counter[str], stored: list[Fact], lost: list[str], lost_without: list[str]) -> None:
    by_id = {fact.id: fact for fact in stored}
    applied = [is_right_replacement(by_id[id_], old) for old in stored for id_ in old.superseded_by]
    reasons = Counter(fact.reason for fact in stored)
    asked = sum("ask" in turn for turn in TURNS)
    rows = {
        "Usable extraction replies": f"{counts['usable extraction']} of {counts['extraction']}",
        "Usable review replies": f"{counts['usable review']} of {counts['review']}",
        "Facts that their turn supports": f"{len(stored) - reasons['unsupported']} of {len(stored)}",
        "Supported facts that wait for a decision": reasons["unconfirmed"],
        "Replacements that the model proposed": counts["supersede"],
        "Replacements that were applied, and were right": f"{sum(applied)} of {len(applied)}",
        "Replacements that the turns call for": sum("replaces" in turn for turn in TURNS),
        "Prompts with what their question needs": f"{asked - len(lost)} of {asked}",
        "The same, with no side model": f"{asked - len(lost_without)} of {asked}",
    }
    print("| Measure | Result |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=SMALL_MODEL, metavar="PROVIDER:NAME")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    model = load_model(options.model)
    replies = Replies(options.show)
    model.callbacks = [replies]
    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder) as memory:
        tell(memory, show=False)
        lost_without, _ = read_prompts(memory)

    policy = ExtractionPolicy(extractor="compact", timeout=600)
    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder, model=model, extraction=policy) as memory:
        tell(memory, options.show)
        memory.drain()
        stored = list(memory.facts("user").list(state=None, limit=1_000))
        lost, false = read_prompts(memory)
        profile = memory.facts("user").profile()
    print_results(read_replies(replies), stored, lost, lost_without)
    print(f"| Lines that give the user what was pasted or invented | {len(false)} |")
    if options.show:
        print(*(f"{fact.state} ({fact.reason}): {fact.text}" for fact in stored), sep="\n")
        print("Profile:", *(fact.text for fact in profile), "Lost:", *lost, "False:", *false, sep="\n")


if __name__ == "__main__":
    main()
