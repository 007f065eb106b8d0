"""Keeping a timed benchmark apart from the others in `make bench`. Run on its own, it waits for nothing."""

import os
import socket


def wait_until_alone() -> None:
    """Call this once, between set-up and the first timing. It returns when no other benchmark is running."""
    if descriptor := os.environ.pop("BENCH_RUNNER", None):
        with socket.socket(fileno=int(descriptor)) as runner:
            runner.sendall(b".")
            if not runner.recv(1):
                raise SystemExit("The run was stopped.")
