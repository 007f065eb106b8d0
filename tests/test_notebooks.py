"""The notebooks run in a real kernel, with the default embedder, and can be run again there."""

import copy
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "notebooks"
EXPECTED = {
    "1_quick_start": ["3 facts", "<memory_profile>", "3 hits", "Thread friday"],
    "2_curating_facts": ["(superseded)", "image/png", "(revoked)", "restore", "Dry run", "widget-view"],
    "3_tuning_compaction": ["image/png", "extractive", "Never restart", "1 passage"],
    "4_retriever_and_budgets": ["Is vegetarian · from survey", "its source: [False]", "has used 2 of 2", "Usage"],
    "5_what_the_model_is_shown": ["<memory_profile>", "Lisbon now", "lasting", "image/png", "1 of 2", "cached"],
}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs cells in an empty namespace and gives their outputs. One kernel serves all, since imports take seconds."""
    folder = tmp_path_factory.mktemp("notebooks")
    client = NotebookClient(nbformat.v4.new_notebook(), kernel_name="python3", timeout=300)

    def run(cells):
        client.nb.cells = [nbformat.v4.new_code_cell("%reset -f"), *map(copy.deepcopy, cells)]
        return [client.execute_cell(cell, index).outputs for index, cell in enumerate(client.nb.cells)][1:]

    client.reset_execution_trackers()
    with client.setup_kernel(cwd=folder):
        yield run


def seen(outputs):
    parts = [output for cell in outputs for output in cell]
    return " ".join(part.get("text") or f"{list(part.data)} {part.data.get('text/html', '')}" for part in parts)


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.ipynb")))
def test_a_notebook_runs_twice_with_its_opening_cell_repeated(run, name):
    cells = [cell for cell in read(name).cells if cell.cell_type == "code"]
    outputs = run([cells[0], *cells, *cells])
    for text in (seen(outputs[: -len(cells)]), seen(outputs[-len(cells) :])):
        assert [each for each in EXPECTED[name] if each not in text] == []
        assert not re.search("Warning|fallback|degraded|Traceback", text)


def test_opening_one_folder_twice_in_a_kernel_keeps_the_facts_and_the_index(run):
    opening = 'from langgraph_memory import AgentMemory\nmemory = AgentMemory(".memory")\nfacts = memory.facts("u")'
    search = 'hits = await facts.asearch("Which city?")\nprint(hits[0].fact.text, hits.degraded)\nmemory.close()'
    sources = [opening, 'await facts.aadd("Lives in Lisbon")', opening, search]
    assert seen(run(map(nbformat.v4.new_code_cell, sources))[-1:]) == "Lives in Lisbon False\n"


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_notebook_is_small_and_holds_no_local_path(name):
    nbformat.validate(read(name))
    text = (FOLDER / f"{name}.ipynb").read_text(encoding="utf-8")
    assert len(text) < 150_000
    assert text.count('"LIVE = None') == 1
    assert not re.search(r"site-packages|[ '\"(]/(tmp|home|root|Users|var)/", text)
