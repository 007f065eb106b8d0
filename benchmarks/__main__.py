"""Run the benchmarks behind docs/benchmarks.md, and write each one's output and duration to `.bench/`.

First, two at a time, come the benchmarks that measure no time, and the set-up of those that do. Each of the latter then
sleeps in `schedule.wait_until_alone` until the machine is its own. A failure does not stop the others.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

OUTPUT = Path(".bench")
RAM_DISK = "/dev/shm"
POSTGRES = os.environ.get("TEST_POSTGRES_URL", "")
# Python's default garbage collection adds about a tenth to the time, so only the timed benchmarks keep it.
RUN_UNTIMED = (
    "import gc, runpy, sys; gc.set_threshold(50_000); runpy.run_module(sys.argv.pop(1), None, '__main__', True)"
)


@dataclass
class Benchmark:
    name: str
    command: str
    """The module and its arguments. POSTGRES stands for the server's URL."""
    is_timed: bool = False
    needs_postgres: bool = False


# The longest come first, so that both cores are busy to the end. `erasure`, `facts` and `inspector` build on one
# another's folder, in that order, and stand apart so that none has to wait for it.
BENCHMARKS = [
    Benchmark("erasure", "erasure", is_timed=True),
    Benchmark("facts-postgres", "facts --postgres POSTGRES --no-mem0", is_timed=True, needs_postgres=True),
    Benchmark("evidence", "evidence --only histories"),
    Benchmark("facts", "facts", is_timed=True),
    Benchmark("extraction", "extraction"),
    Benchmark("compaction", "compaction transcripts stress"),
    Benchmark("evidence-memora", "evidence --only memora"),
    Benchmark("evidence-languages", "evidence --only languages"),
    Benchmark("inspector", "inspector", is_timed=True),
    Benchmark("checkpoints-postgres", "checkpoints --postgres POSTGRES", is_timed=True, needs_postgres=True),
    Benchmark("checkpoints", "checkpoints", is_timed=True),
    Benchmark("compaction-cost", "compaction cost", is_timed=True),
    Benchmark("prompt_cache", "prompt_cache"),
    Benchmark("recall", "recall"),
    Benchmark("workers", "workers", needs_postgres=True),
    Benchmark("history", "history", is_timed=True),
    Benchmark("budgets", "budgets", is_timed=True),
    Benchmark("neighbours", "neighbours --postgres POSTGRES", is_timed=True, needs_postgres=True),
    Benchmark("lives", "lives"),
    Benchmark("labels", "labels"),
    Benchmark("dates", "dates"),
    Benchmark("serving", "serving --postgres POSTGRES", is_timed=True, needs_postgres=True),
    Benchmark("store", "store --postgres POSTGRES", is_timed=True, needs_postgres=True),
    Benchmark("encryption", "encryption", is_timed=True),
    Benchmark("startup", "startup", is_timed=True),
    Benchmark("secrets", "secrets"),
]


class Run:
    """One benchmark's process."""

    def __init__(self, benchmark: Benchmark, scratch: str) -> None:
        self.benchmark = benchmark
        self.seconds_shared = 0.0
        self.seconds_alone = 0.0
        self.process: subprocess.Popen | None = None
        self._scratch = scratch
        self._channel, self._far_end = socket.socketpair()

    def start(self) -> None:
        """Return when the benchmark has ended, or waits to be alone."""
        module, *words = self.benchmark.command.split()
        arguments = [f"benchmarks.{module}", *(POSTGRES if word == "POSTGRES" else word for word in words)]
        environment = os.environ | {"PYTHONUNBUFFERED": "1", "BENCH_STOCK": self._scratch}
        if self.benchmark.is_timed:
            command = [sys.executable, "-m", *arguments]
            environment["BENCH_RUNNER"] = str(self._far_end.fileno())
        else:
            command = [sys.executable, "-c", RUN_UNTIMED, *arguments]
            environment["TMPDIR"] = self._scratch
        began = time.monotonic()
        with (OUTPUT / f"{self.benchmark.name}.md").open("w") as log, self._far_end:
            self.process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=subprocess.STDOUT, pass_fds=[self._far_end.fileno()]
            )
        if not self._channel.recv(1):
            self.process.wait()
        self.seconds_shared = time.monotonic() - began
        self._report()

    def finish_alone(self) -> None:
        if self.process.poll() is None:
            os.sync()  # or the disk would still be busy with what the others wrote
            began = time.monotonic()
            self._channel.sendall(b".")
            self.process.wait()
            self.seconds_alone = time.monotonic() - began
            self._report()

    def _report(self) -> None:
        code = self.process.poll()
        state = {None: "set up", 0: "done"}.get(code, f"FAILED with code {code}")
        seconds = self.seconds_shared + self.seconds_alone
        print(f"{time.strftime('%X')} {self.benchmark.name}: {state}, after {seconds:.0f} s", flush=True)


def write_summary(runs: list[Run], seconds: float) -> None:
    lines = ["| Benchmark | Seconds beside another | Seconds alone | Exit code |", "|---|---|---|---|"]
    for run in runs:
        cells = f"{run.seconds_shared:.0f} | {run.seconds_alone:.0f} | {run.process.returncode}"
        lines.append(f"| {run.benchmark.name} | {cells} |")
    summary = "\n".join([*lines, "", f"{seconds / 60:.1f} minutes in all.", ""])
    (OUTPUT / "durations.md").write_text(summary)
    print(f"\n{summary}The results are in {OUTPUT}/.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = [benchmark.name for benchmark in BENCHMARKS]
    parser.add_argument("names", nargs="*", help=f"run only these, of: {' '.join(names)}")
    chosen = parser.parse_args().names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}")
    benchmarks = [benchmark for benchmark in BENCHMARKS if benchmark.name in chosen]
    if not POSTGRES:
        print("TEST_POSTGRES_URL is not set, so the benchmarks on Postgres are left out.")
        benchmarks = [benchmark for benchmark in benchmarks if not benchmark.needs_postgres]
    OUTPUT.mkdir(exist_ok=True)
    has_room = os.access(RAM_DISK, os.W_OK) and shutil.disk_usage(RAM_DISK).free > 2**32
    began = time.monotonic()
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=RAM_DISK if has_room else None))
        os.chmod(scratch, 0o711)  # The Postgres that `workers` starts runs as another user.
        runs = [Run(benchmark, scratch) for benchmark in benchmarks]
        cores = ThreadPoolExecutor(2)
        stack.callback(cores.shutdown, cancel_futures=True)
        list(cores.map(Run.start, runs))
        for run in runs:
            run.finish_alone()
    write_summary(runs, time.monotonic() - began)
    sys.exit(any(run.process.returncode for run in runs))


if __name__ == "__main__":
    main()
