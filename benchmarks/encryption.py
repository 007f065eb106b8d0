"""What an encrypting serde costs: the same turns with and without one, and converting a database that had none.

The turns are the first speaker's in a dialogue of LoCoMo, by Maharana et al., 2024. The two memories take turns, so a
busy machine slows them alike. The embedder hashes words, so that its time does not hide the difference.
"""

import argparse
import json
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from langchain.agents import create_agent
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel

TURNS_IN_THREAD = 10


def read_turns(count: int) -> list[str]:
    conversation = json.loads(Path(os.environ["BENCH_DATA"], "locomo/first-five.json").read_text())[0]["conversation"]
    sessions = (value for value in conversation.values() if isinstance(value, list))
    return [turn["text"] for turns in sessions for turn in turns if turn["speaker"] == conversation["speaker_a"]][
        :count
    ]


def measure_folder(folder: str) -> float:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    turns = read_turns(parser.parse_args().turns)
    wait_until_alone()
    aes = EncryptedSerializer.from_pycryptodome_aes(key=os.urandom(32))
    with tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as encrypted:
        seconds: dict[str, list[float]] = {plain: [], encrypted: []}
        models = {plain: ScriptedModel(), encrypted: ScriptedModel()}
        with ExitStack() as stack:
            agents = {}
            for folder, serde in ((plain, None), (encrypted, aes)):
                memory = stack.enter_context(AgentMemory(folder, embeddings=HashEmbeddings(), serde=serde))
                middleware = [JournalMiddleware(memory, window=128_000)]
                agents[folder] = create_agent(models[folder], middleware=middleware, checkpointer=memory.checkpointer)
            for number, text in enumerate(turns):
                config = {"configurable": {"thread_id": number // TURNS_IN_THREAD, "user_id": "u"}}
                for folder, agent in agents.items():
                    began = time.process_time()
                    agent.invoke({"messages": [text]}, config)
                    seconds[folder].append(time.process_time() - began)
        for name, folder in (("plain", plain), ("encrypted", encrypted)):
            print(f"{name}: {median(seconds[folder]) * 1000:.1f} ms of CPU a turn, {measure_folder(folder):.1f} MB")
        # A line's time may differ by a minute.
        lines = [
            [[line.partition("] ")[2] for line in prompt[-1].text.splitlines()] for prompt in model.prompts]
            for model in models.values()
        ]
        print(f"the same lines were recalled in {sum(map(list.__eq__, *lines))} of {len(turns)} turns")
        began = time.process_time()
        with AgentMemory(plain, embeddings=HashEmbeddings(), serde=aes) as memory:
            memory.facts("u").list(limit=1)
        print(f"converting the plain folder: {time.process_time() - began:.1f} s of CPU")


if __name__ == "__main__":
    main()
