"""The package stays easy to find one's way in."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import langgraph_memory


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("langgraph_memory", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["langgraph_memory.memory"]
    TopologicalSorter(imports).prepare()  # This raises a CycleError that names the modules.


def test_no_folder_has_more_than_18_python_files():
    sizes = Counter(path.parent for path in Path(langgraph_memory.__file__).parent.rglob("*.py"))
    assert {folder: size for folder, size in sizes.items() if size > 18} == {}
