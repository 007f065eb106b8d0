"""A throwaway Postgres on loopback, for whatever restarts a server or needs its own roles."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

MISSING = "Set POSTGRES_BIN to the folder of initdb, in a Postgres that has pgvector"


def programs():
    """Not from PATH: a system's own Postgres usually lacks pgvector."""
    initdb = shutil.which("initdb", path=os.environ.get("POSTGRES_BIN", ""))
    return initdb and Path(initdb).absolute().parent


class OwnPostgres:
    """`url` is the superuser's. Every other role needs its password."""

    def __enter__(self):
        self._home = Path(tempfile.mkdtemp(prefix="own-postgres-"))
        self._as = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []  # Postgres refuses root
        if self._as:
            shutil.chown(self._home, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        try:
            self._run("initdb", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")
            (self._home / "data/pg_hba.conf").write_text(
                "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
            )
            (self._home / "data/postgresql.auto.conf").write_text(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
                "deadlock_timeout = '100ms'\nfsync = off\n"  # Only the server crashes, never the machine.
            )
            self.start()
        except BaseException:
            shutil.rmtree(self._home)
            raise
        return self

    def __exit__(self, *_):
        if (self._home / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._home)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self, mode="immediate"):
        """`immediate` is a crash, as far as clients and the next start can tell; `fast` is an orderly shutdown."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def _run(self, program, *arguments):
        command = [*self._as, programs() / program, "-D", self._home / "data", *arguments]
        done = subprocess.run(command, cwd=self._home, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
