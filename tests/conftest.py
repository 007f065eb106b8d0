"""Fixtures for all tests. `location` runs a test on a folder and, with TEST_POSTGRES_URL, on Postgres too."""

import gc
import os
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from langgraph_memory.db import Database

POSTGRES = os.environ.get("TEST_POSTGRES_URL")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    if os.environ.get("REQUIRE_POSTGRES") and not POSTGRES:
        raise pytest.UsageError("REQUIRE_POSTGRES is set, but TEST_POSTGRES_URL is not.")


def pytest_collection_finish():
    """Keep the garbage collector from walking through all the imported packages again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    on_postgres = item.get_closest_marker("postgres") or "postgres_url" in getattr(item, "fixturenames", ())
    if os.environ.get("REQUIRE_POSTGRES") and on_postgres and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"REQUIRE_POSTGRES is set, but: {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    if not POSTGRES:
        terminalreporter.write_line("Postgres tests were skipped: set TEST_POSTGRES_URL to run them.")


@contextmanager
def postgres_schema():
    """The URL of a new, empty schema."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES, autocommit=True) as admin:
        admin.execute("SELECT pg_advisory_lock(1)")
        admin.execute(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA {name}")
    try:
        yield f"{POSTGRES}{'&' if '?' in POSTGRES else '?'}options=-csearch_path%3D{name},public"
    finally:
        with psycopg.connect(POSTGRES, autocommit=True) as admin:
            admin.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def postgres_url():
    if not POSTGRES:
        pytest.skip("TEST_POSTGRES_URL is not set")
    with postgres_schema() as url:
        yield url


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "memory")


@pytest.fixture(params=["folder", pytest.param("postgres_url", marks=pytest.mark.postgres, id="postgres")])
def location(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def db(location):
    database = Database(location)
    yield database
    database.close()


@pytest.fixture
def open_memory(request, folder):
    """Opens memories with hash embeddings, on `location` if the test asks for that, and closes them afterwards."""
    from langgraph_memory import AgentMemory
    from langgraph_memory.testing import HashEmbeddings

    where = request.getfixturevalue("location") if "location" in request.fixturenames else folder
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(AgentMemory(where, **{"embeddings": HashEmbeddings(), **options}))


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture(params=["middleware", "nodes"])
def kind(request):
    """The two ways to give an agent memory."""
    return request.param
