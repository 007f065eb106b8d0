"""CPU time and peak memory from a fresh process to an agent's first reply, beside an agent with no memory.

The options are the defaults, so the embedder is MiniLM. The chat model is scripted. Each figure is a median.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile

from benchmarks.schedule import wait_until_alone

_TURN = """
import json, resource, sys
from langchain.agents import create_agent
from langgraph_memory.testing import ScriptedModel

{setup}
agent = create_agent(ScriptedModel(profile={{"max_input_tokens": 128_000}}), **options)
config = {{"configurable": {{"thread_id": sys.argv[2], "user_id": "ana"}}}}
agent.invoke({{"messages": [("user", "I am allergic to peanuts. What can I cook tonight?")]}}, config)
used = resource.getrusage(resource.RUSAGE_SELF)
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)]))
{finish}
"""
BARE = _TURN.format(setup="options = {}", finish="")
WITH_MEMORY = _TURN.format(
    setup="""
from langgraph_memory import AgentMemory, JournalMiddleware
memory = AgentMemory(sys.argv[1])
options = {"middleware": [JournalMiddleware(memory)], "checkpointer": memory.checkpointer}
""",
    finish="""
memory.drain()
hits = memory.facts("ana").search("peanuts")
assert hits and not hits.degraded, "The turn was not indexed. Is the embedding model in reach?"
memory.close()
""",
)
CASES = {
    "Bare agent": BARE,
    "With memory, a new folder": WITH_MEMORY,
    "With memory, a returning user": WITH_MEMORY,  # in the folder that the case above has filled
}


def one_round() -> list[list[float]]:
    """CPU seconds and peak megabytes for each case."""
    with tempfile.TemporaryDirectory() as folder:
        commands = ([sys.executable, "-c", script, folder, name] for name, script in CASES.items())
        return [json.loads(subprocess.check_output(command)) for command in commands]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    count = parser.parse_args().rounds
    one_round()  # downloads the model and compiles the bytecode, which later starts do not repeat
    wait_until_alone()
    rounds = [one_round() for _ in range(count)]
    medians = [[statistics.median(each) for each in zip(*case, strict=True)] for case in zip(*rounds, strict=True)]
    bare_cpu, bare_peak = medians[0]
    print("| To the first reply | CPU seconds | Peak MB |\n|---|---|---|")
    for name, (cpu, peak) in zip(CASES, medians, strict=True):
        print(f"| {name} | {cpu:.2f} ({cpu / bare_cpu:.1f}×) | {peak:.0f} ({peak / bare_peak:.1f}×) |")


if __name__ == "__main__":
    main()
