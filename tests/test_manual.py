"""All the manual's examples run, in the order of the README's table and in one directory, and print what they show."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from langgraph_memory import AgentMemory

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *(ROOT / path for path in re.findall(r"^\| \[.*?\]\((docs/.*?)\)", README.read_text(), re.MULTILINE))]
EXAMPLE = re.compile(
    r"(?P<postgres><!-- needs Postgres -->\n)?^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
DAY = re.compile(r"\d{4}-\d\d-\d\d \w{3}\b|Today is \w+, [-\d]+|(?<=last year: )\d{4}")


def remove_days(text):
    return DAY.sub("DAY", text).strip()


def run_page(page, has_postgres, capsys):
    """Run a page's examples as one script, and then the tests that it defines."""
    names = {}
    with ExitStack() as opened:
        for example in EXAMPLE.finditer(page.read_text()):
            if example["postgres"] and not has_postgres:
                continue
            exec(compile(example["code"], str(page), "exec"), names)
            for value in names.values():
                if isinstance(value, AgentMemory):
                    opened.callback(value.close)
            printed = capsys.readouterr().out
            if example["shown"]:
                assert remove_days(printed) == remove_days(example["shown"]), page.name
        for name, value in names.items():
            if name.startswith("test_"):
                value(Path(name))


@pytest.mark.parametrize("has_postgres", [False, pytest.param(True, marks=pytest.mark.postgres)])
def test_all_examples_run_in_order_in_one_directory(has_postgres, tmp_path, request, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if has_postgres:
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_url"))
    assert set(PAGES) == {README, *ROOT.glob("docs/*.md")}
    for page in PAGES:
        run_page(page, has_postgres, capsys)

    with AgentMemory(".memory") as memory:  # No later page has spoilt the README's folder.
        assert not memory.checkpointer.ledger.budgets()
        assert memory.facts("ana").profile()
