"""Fixtures for all tests. `location` runs a test on a folder and, with TEST_POSTGRES_URL, on Postgres too."""

import functools
import gc
import os
import shutil
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pydantic._internal import _fields

from langgraph_memory.db import Database
from langgraph_memory.db.schema import metadata

POSTGRES = os.environ.get("TEST_POSTGRES_URL")
THOROUGH = bool(os.environ.get("THOROUGH"))
"""Whether to run every case on Postgres too, and the longer form of the random tests."""
FIRST_CASE_ON_POSTGRES = (
    "cli/",
    "graph/",
    "insight/",
    "erasure/test_runs_under_way.py",
    "facts/test_doubt.py",
    "facts/test_extracting.py",
    "facts/test_fence.py",
    "facts/test_words.py",
    "test_users_apart.py",
)
"""Scenarios whose cases differ above the database. All cases run on SQLite, and only a test's first on Postgres."""
SLOW_TESTS = Path(__file__).with_name("slow.txt")
SLOW_SECONDS = 0.15
RAM_DISK = "/dev/shm"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# The repr of a message has pydantic parse the signatures of `dict` and `list` anew, which is nine tenths of its cost.
if hasattr(_fields, "takes_validated_data_argument"):
    _fields.takes_validated_data_argument = functools.cache(_fields.takes_validated_data_argument)


def _create_tables_from_cache(connection, **options):
    """Compiling the schema's statements is a third of a short test's time, so a process does it once for SQLite."""
    if connection.dialect.name != "sqlite":
        _create_tables(connection, **options)
    elif _sqlite_schema:
        for statement in _sqlite_schema:
            connection.exec_driver_sql(statement)
    else:
        _create_tables(connection, **options)
        query = "SELECT sql FROM sqlite_master WHERE tbl_name GLOB 'lgm_*' AND sql NOT NULL ORDER BY rowid"
        _sqlite_schema[:] = connection.exec_driver_sql(query).scalars().all()


_sqlite_schema = []
_create_tables = metadata.create_all
metadata.create_all = _create_tables_from_cache


def pytest_configure(config):
    if os.environ.get("REQUIRE_POSTGRES") and not POSTGRES:
        raise pytest.UsageError("REQUIRE_POSTGRES is set, but TEST_POSTGRES_URL is not.")
    # Syncing files takes most of a short test's time, and no test cuts the power. Set TMPDIR to test on a disk.
    if "TMPDIR" not in os.environ and os.access(RAM_DISK, os.W_OK) and shutil.disk_usage(RAM_DISK).free > 2**31:
        home = tempfile.tempdir = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="tests-", dir=RAM_DISK)
        os.chmod(home, 0o711)  # Postgres runs as another user.
        config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out Postgres and the tests in slow.txt")
    parser.addoption("--list-slow", action="store_true", help="rewrite slow.txt from a run of all the tests")
    parser.addoption("--first-cases", action="store_true", help="run only the first case of a test that stores data")


def pytest_collection_modifyitems(config, items):
    """Leave out the cases that this run does not need."""
    slow = set(SLOW_TESTS.read_text().split())
    seen = set()

    def is_wanted(item):
        name = item.nodeid.partition("[")[0]
        on_postgres = item.get_closest_marker("postgres") is not None or "postgres_url" in item.fixturenames
        if config.getoption("quick") and (on_postgres or name in slow):
            return False
        test = (name, on_postgres)
        is_first_case = test not in seen
        seen.add(test)
        if is_first_case or item.nodeid in config.args:
            return True
        if on_postgres and "location" in item.fixturenames:
            return THOROUGH or not item.nodeid.removeprefix("tests/").startswith(FIRST_CASE_ON_POSTGRES)
        stores_data = "tmp_path" in item.fixturenames or "location" in item.fixturenames
        return not (stores_data and config.getoption("first_cases"))

    wanted = {item: is_wanted(item) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
    items[:] = [item for item in items if wanted[item]]


def pytest_sessionstart():
    gc.set_threshold(200_000)  # Importing makes millions of objects, and little garbage.


def pytest_collection_finish():
    """Keep the garbage collector from walking through all the imported packages again and again."""
    gc.freeze()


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
    if terminalreporter.config.getoption("list_slow"):
        _list_slow_tests(terminalreporter.stats.get("passed", []))


def _list_slow_tests(reports):
    """List the tests whose every case is slow. One slow case may only have been the first to import something."""
    all_tests, fast_tests = set(), set()
    for report in reports:
        name = report.nodeid.partition("[")[0]
        all_tests.add(name)
        if report.duration < SLOW_SECONDS:
            fast_tests.add(name)
    SLOW_TESTS.write_text("".join(f"{name}\n" for name in sorted(all_tests - fast_tests)))


class Schema:
    """A new schema on the tests' Postgres."""

    def __init__(self):
        self._name = f"test_{uuid.uuid4().hex}"
        with self._admin() as admin:
            admin.execute("SELECT pg_advisory_lock(1)")
            admin.execute(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA {self._name}")

    @property
    def url(self):
        options = f"-csynchronous_commit%3Doff%20-csearch_path%3D{self._name},public"  # This server never crashes.
        return f"{POSTGRES}{'&' if '?' in POSTGRES else '?'}options={options}"

    def create_tables(self):
        with closing(Database(self.url)) as db:
            db.read(lambda tx: None)
        with self._admin() as admin:  # A vacuum would make the order of rows depend on earlier tests.
            admin.execute(";".join(f"ALTER TABLE {each} SET (autovacuum_enabled = off)" for each in self._all(admin)))

    def reset(self):
        """Delete every row but the format's. The new name shuts out any thread that an earlier test left running."""
        with self._admin() as admin:
            admin.execute(f"ALTER SCHEMA {self._name} RENAME TO {(name := f'test_{uuid.uuid4().hex}')}")
            self._name, settings = name, f"{name}.lgm_settings"
            steps = [f"DELETE FROM {each}" for each in self._all(admin) if each != settings]
            steps += [f"SELECT setval('{each}', 1, false)" for each in self._all(admin, "S")]
            admin.execute(";".join([*steps, f"DELETE FROM {settings} WHERE name <> 'format'"]))

    def close(self):
        with self._admin() as admin:
            admin.execute(f"DROP SCHEMA {self._name} CASCADE")

    def _all(self, admin, kind="r"):
        query = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind = %s"
        return [name for (name,) in admin.execute(query, [self._name, kind])]

    def _admin(self):
        import psycopg

        return psycopg.connect(POSTGRES, autocommit=True, options="-c synchronous_commit=off")


@contextmanager
def postgres_schema():
    """The URL of a new, empty schema."""
    with closing(Schema()) as schema:
        yield schema.url


@pytest.fixture(scope="session")
def _reused_schema():
    with closing(Schema()) as schema:
        schema.create_tables()
        yield schema


@pytest.fixture
def postgres_url(request):
    """A new schema. Tables are slow to create, so a `location` has them already, unless marked `no_tables`."""
    if not POSTGRES:
        pytest.skip("TEST_POSTGRES_URL is not set")
    if "location" in request.fixturenames and not request.node.get_closest_marker("no_tables"):
        schema = request.getfixturevalue("_reused_schema")
        schema.reset()
        yield schema.url
    else:
        with postgres_schema() as url:
            yield url


@pytest.fixture
def tmp_path(tmp_path):
    """It is emptied afterwards, since a whole run writes gigabytes. It stays, so that its name is not used again."""
    yield tmp_path
    shutil.rmtree(tmp_path, ignore_errors=True)
    tmp_path.mkdir(exist_ok=True)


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
