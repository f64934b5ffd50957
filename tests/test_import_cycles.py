"""The import graph has no cycle. Lazy imports, imports in functions and imports for type checking all count."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import pytest

import fastlasso

PACKAGE_DIRECTORY = Path(fastlasso.__file__).parent


def get_module_name(file):
    return ".".join(file.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")


def iterate_imported_names(source):
    """Yield the dotted name of each module, or member of a module, that `source` imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def create_module_graph(sources):
    """Return, for each module in `sources`, those among them that it imports."""
    graph = {}
    for module, source in sources.items():
        imported = {name if name in sources else name.rpartition(".")[0] for name in iterate_imported_names(source)}
        graph[module] = imported & sources.keys()
    return graph


def create_subpackage_graph(module_graph, package):
    """Return the graph between the subpackages and the top-level modules of `package`."""
    prefix = f"{package}."

    def get_node(module):
        return module.removeprefix(prefix).partition(".")[0]

    graph = defaultdict(set)
    for module, imported_modules in module_graph.items():
        if module.startswith(prefix):
            imported_nodes = {get_node(imported) for imported in imported_modules if imported.startswith(prefix)}
            graph[get_node(module)] |= imported_nodes - {get_node(module)}
    return graph


def find_cycle(graph):
    """Return the nodes of one cycle, each imported by the next, or [] if there is none."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.fixture(scope="module")
def module_graph():
    files = sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    return create_module_graph({get_module_name(file): file.read_text(encoding="utf-8") for file in files})


def test_modules_have_no_cycle(module_graph):
    assert "fastlasso._results.fit" in module_graph["fastlasso._results.path"]
    assert find_cycle(module_graph) == []


@pytest.mark.parametrize("package", ["_solvers", "_data", "_kernels", "_results"])
def test_subpackages_have_no_cycle(module_graph, package):
    graph = create_subpackage_graph(module_graph, f"fastlasso.{package}")
    assert any(graph.values())
    assert find_cycle(graph) == []


@pytest.mark.parametrize(
    "source",
    [
        "lazy from top.a import first",
        "if TYPE_CHECKING:\n    from top.a.first import Name",
        "def load():\n    import top.a.first",
    ],
)
def test_a_deferred_import_counts_towards_a_cycle(source):
    graph = create_module_graph({"top.a.first": "from top.b import second", "top.b.second": source})
    assert set(find_cycle(graph)) == {"top.a.first", "top.b.second"}
    assert set(find_cycle(create_subpackage_graph(graph, "top"))) == {"a", "b"}
