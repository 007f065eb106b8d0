PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint bench

demo: .venv/.core
	$(BIN)/langgraph-memory demo

# For the edit loop. TESTS narrows it, as in `make quick TESTS=tests/recall`, and then every case of a test runs.
WITH_OTHER_PROGRAMS = tests/test_server.py tests/test_notebooks.py tests/web/test_browser.py
quick: .venv/.dev
	TEST_POSTGRES_URL= $(BIN)/pytest -n 2 --dist worksteal -q --exitfirst --failed-first --quick $(WITH_OTHER_PROGRAMS:%=--ignore=%) $(or $(TESTS),--first-cases)

# Three workers for two cores, since the tests of servers and locks spend much of their time waiting.
test: .venv/.dev
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# BENCH_DATA names the folder of public data; see docs/benchmarks.md. With TEST_POSTGRES_URL, Postgres is measured too.
# Results go to .bench/. BENCHMARKS narrows it, as in `make bench BENCHMARKS="erasure serving"`.
bench: .venv/.dev
	@test -d "$(BENCH_DATA)" || { echo "Set BENCH_DATA: see docs/benchmarks.md"; exit 1; }
	$(BIN)/python -m benchmarks $(BENCHMARKS)

$(BIN)/python:
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'Python 3.11 or later is needed: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[web]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade pip  # an old pip takes very long to resolve these packages
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
