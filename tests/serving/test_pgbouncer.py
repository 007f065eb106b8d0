"""PgBouncer in transaction mode, with its default settings, in front of the tests' Postgres."""

import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from sqlalchemy import make_url

from langgraph_memory import AgentMemory, Budget
from langgraph_memory.migration import migrate
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, config
from tests.conftest import postgres_schema

pytestmark = pytest.mark.postgres
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")


def opened(location, **options):
    return AgentMemory(location, embeddings=HashEmbeddings(), **options)


@pytest.fixture
def pooled(postgres_url, tmp_path):
    """Turns a URL of the server into one that leads through the pooler, which has two server connections."""
    if not PGBOUNCER:
        pytest.skip("pgbouncer is not installed")
    server = make_url(postgres_url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    login = f"user={server.username}" + (f" password={server.password}" if server.password else "")
    (settings := tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={server.host} port={server.port or 5432} {login}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    user = ["--user", "nobody"] if os.geteuid() == 0 else []  # PgBouncer refuses root
    with subprocess.Popen([PGBOUNCER, "--quiet", *user, settings]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            yield lambda url: make_url(url).set(host="127.0.0.1", port=port).render_as_string(False)
        finally:
            process.kill()


def test_two_schemas_share_the_pool_and_stay_apart(pooled, postgres_url):
    def converse(memory, user):
        agent = Agent(memory)
        for number in range(4):
            state = agent.say(f"I keep {number} goats", to=config(user, user))
        assert len(state["messages"]) == 8 and not agent.count("fallback")
        assert not memory.facts(user).search("goats").degraded

    with ExitStack() as stack:
        urls = postgres_url, stack.enter_context(postgres_schema())
        memories = [stack.enter_context(opened(pooled(url), budgets=[Budget("b", model_calls=99)])) for url in urls]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(converse, memories * 2, ["ann", "bob", "cat", "dan"]))
        memories[0].erase("cat", everything=True)
        for url, users in zip(urls, [{"ann"}, {"bob", "dan"}], strict=True):
            with psycopg.connect(url) as direct:
                assert {name for (name,) in direct.execute("SELECT user_id FROM lgm_threads") if name} == users
        with psycopg.connect(pooled(postgres_url.rpartition("options=")[0][:-1]), autocommit=True) as stranger:
            left = "SELECT current_setting('search_path'), (SELECT count(*) FROM pg_prepared_statements)"
            assert {stranger.execute(left).fetchone() for _ in range(4)} == {('"$user", public', 0)}


def test_a_folder_migrates_through_it(pooled, postgres_url, folder):
    with opened(folder) as source:
        source.facts("u").add("Plays the oboe")
    migrate(folder, pooled(postgres_url), embeddings=HashEmbeddings())
    with opened(postgres_url) as memory:
        assert memory.facts("u").search("oboe")[0].fact.text == "Plays the oboe" and memory.reconcile(repair=False).ok
