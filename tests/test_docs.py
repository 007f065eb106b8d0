"""The README and the manual are short, their links lead somewhere, and the reference leaves nothing out."""

import re
from pathlib import Path

import langgraph_memory
from langgraph_memory.graph.options import Options

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
MOST_WORDS = 18_000


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def leads_somewhere(page, target):
    path, _, anchor = target.partition("#")
    file = page.parent / path if path else page
    return file.exists() and (not anchor or anchor in list_anchors(file))


def test_the_manual_is_within_its_word_limit():
    """Words are counted as by `cat README.md docs/*.md | wc -w`."""
    assert sum(len(page.read_text().split()) for page in PAGES) <= MOST_WORDS


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in README.read_text()] == []


def test_links_lead_somewhere():
    files = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "labeller/README.md", *ROOT.glob("notebooks/*.ipynb")]
    links = [(file, target) for file in files for target in re.findall(r"\]\((?!http)([\w./#-]+)\)", file.read_text())]
    assert links
    assert [(file.name, target) for file, target in links if not leads_somewhere(file, target)] == []


def test_the_pages_that_the_source_names_exist():
    files = [
        ROOT / "Makefile",
        ROOT / "compose.yaml",
        *ROOT.glob("graphs/*.py"),
        *ROOT.glob("langgraph_memory/**/*.py"),
    ]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_guide_for_contributors_names_every_module_and_no_missing_one():
    package = ROOT / "langgraph_memory"
    named = set(re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/contributing.md").read_text()))
    modules = {path.name for path in package.glob("[!_]*.py")}
    modules |= {f"{path.parent.name}/" for path in package.glob("*/__init__.py")}
    assert modules - named == set()
    assert [name for name in named if not (package / name).exists() and not (ROOT / name).exists()] == []


def test_the_reference_has_every_public_name_option_and_error_code():
    reference = (ROOT / "docs/reference.md").read_text()
    source = "".join(path.read_text() for path in (ROOT / "langgraph_memory").rglob("*.py"))
    codes = set(re.findall(r'(?:InvalidInput|Conflict|Storage|Provider)Error\(\s*"(?!invalid_)(\w+)"', source))
    wanted = {*langgraph_memory.__all__, *Options.__dataclass_fields__, *codes}
    assert len(codes) > 50
    assert [name for name in sorted(wanted) if f"`{name}`" not in reference] == []
    assert all(getattr(langgraph_memory, name) for name in langgraph_memory.__all__)
