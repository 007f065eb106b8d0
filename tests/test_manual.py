"""The output that the README and the tutorial show is what their code gives."""

import re
from pathlib import Path

import pytest

from langgraph_memory.testing import ScriptedModel
from tests.agents import fetch

ROOT = Path(__file__).parent.parent
STEP = re.compile(r"(<!-- not run -->\n)?^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def undated(text):
    return re.sub(r"\[\d{4}-\d\d-\d\d \w{3}\]|Today is \w+, [-\d]+|(?<=last year: )\d{4}", "[date]", text).strip()


@pytest.fixture
def names(tmp_path, monkeypatch):
    """The globals of a page's code."""
    monkeypatch.chdir(tmp_path)
    found = {}
    yield found
    if "memory" in found:
        found["memory"].close()


def test_the_readme_shows_the_prompt_that_its_code_gives(names):
    page = (ROOT / "README.md").read_text()
    model = ScriptedModel(profile={"max_input_tokens": 128_000})
    names.update(model=model, tools=[fetch])
    exec(STEP.search(page)[2], names)
    (sent,) = model.prompts[-1]
    assert undated(sent.text) == undated(re.search(r"```text\n(.*?)```", page, re.DOTALL)[1])


@pytest.mark.parametrize("last_step", ["folder", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_the_tutorial_prints_what_it_shows(last_step, names, request, monkeypatch, capsys):
    steps = STEP.findall((ROOT / "docs/tutorial.md").read_text())
    if last_step == "postgres":
        monkeypatch.setenv("SUPPORT_MEMORY_URL", request.getfixturevalue("postgres_url"))
    else:
        steps = [step for step in steps if not step[0]]
    assert steps
    for _, code, shown in steps:
        exec(code, names)
        assert undated(capsys.readouterr().out) == undated(shown), code
