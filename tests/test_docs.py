"""The README and the manual: their code runs, their links lead somewhere, and the reference leaves nothing out."""

import re
from pathlib import Path

import pytest

import langgraph_memory
from langgraph_memory import AgentMemory, JournalSaver
from langgraph_memory.graph.options import Options
from langgraph_memory.testing import ScriptedModel
from tests.agents import fetch, side_model

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
API = (ROOT / "docs/api.md").read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel(profile={"max_input_tokens": 128_000})
    names = {"model": model, "side_model": side_model(), "tools": [fetch]} if page.name == "README.md" else {}
    try:
        for block in BLOCK.findall(page.read_text()):
            exec(compile(block, str(page), "exec"), names)
    finally:
        for value in names.values():
            if isinstance(value, AgentMemory | JournalSaver):
                value.close()


def test_links_lead_somewhere():
    def leads(page, target):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor and file.is_file() else []
        return file.exists() and anchor in [
            "",
            *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings),
        ]

    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text())]
    assert links and [(page.name, target) for page, target in links if not leads(page, target)] == []


def test_the_reference_has_every_public_name_option_and_error_code():
    source = "".join(path.read_text() for path in (ROOT / "langgraph_memory").rglob("*.py"))
    codes = set(re.findall(r'(?:InvalidInput|Conflict|Storage|Provider)Error\(\s*"(?!invalid_)(\w+)"', source))
    wanted = {*langgraph_memory.__all__, *Options.__dataclass_fields__, *codes}
    assert len(codes) > 50 and [name for name in sorted(wanted) if f"`{name}`" not in API] == []
    assert all(getattr(langgraph_memory, name) for name in langgraph_memory.__all__)
