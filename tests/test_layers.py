"""The structure that docs/architecture.md describes."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import fastlasso

PACKAGE = Path(fastlasso.__file__).parent
LAYERS = [
    "_types",
    "_tolerances",
    "_serialization",
    "_kernels",
    "_numerics",
    "_storage",
    "_inputs",
    "_families",
    "_data",
]
LAYERS += ["_penalties", "_solvers", "_results", "_resampling", "_models", "plot", "estimators", "__init__"]


def iterate_imports(node):
    """The import statements that can run, inside functions too."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    is_type_checking_block = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_type_checking_block else ast.iter_child_nodes(node):
        yield from iterate_imports(child)


def iterate_package_imports(directory):
    """(file, statement, imported name split at its dots) for each import from the package itself."""
    for file in sorted(directory.rglob("*.py")):
        for statement in iterate_imports(ast.parse(file.read_text(encoding="utf-8"))):
            assert not getattr(statement, "level", 0), f"{file} has a relative import"
            prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
            for alias in statement.names:
                parts = (prefix + alias.name).split(".")
                if parts[0] == "fastlasso":
                    yield file.relative_to(PACKAGE), statement, parts


def test_no_module_imports_a_higher_layer():
    def get_layer_index(name):
        return LAYERS.index(name if name in LAYERS else "__init__")

    assert {entry.stem for entry in PACKAGE.iterdir()} - {"__pycache__", "py"} == set(LAYERS)
    upward = [
        f"{file}:{statement.lineno}"
        for file, statement, parts in iterate_package_imports(PACKAGE)
        if get_layer_index([*parts, "__init__"][1]) > get_layer_index(file.parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_kernel_imports_are_covered_by_the_cache_digest():
    kernel_imports = [entry for entry in iterate_package_imports(PACKAGE / "_kernels") if entry[2][1] == "_kernels"]
    assert kernel_imports

    def is_covered_by_digest(node, parts):
        is_from_module = PACKAGE.joinpath(*parts[1:-1]).with_suffix(".py").is_file()
        return isinstance(node, ast.ImportFrom) and is_from_module and not node.is_lazy and node.col_offset == 0

    assert [
        f"{file}:{node.lineno}" for file, node, parts in kernel_imports if not is_covered_by_digest(node, parts)
    ] == []


def test_every_intrinsic_has_a_python_implementation():
    files = [
        file.name for file in PACKAGE.rglob("*.py") if re.search(r"(?<!\w)intrinsic\(|@intrinsic", file.read_text())
    ]
    assert files == ["interpreter.py"]


def test_no_kernel_returns_a_named_tuple_or_an_enum():
    """Numba looks up such a class in Python code and ignores errors, so a pending Ctrl-C can crash the process."""
    nodes = [node for file in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]
    class_names = {
        node.name
        for node in nodes
        if isinstance(node, ast.ClassDef) and {"NamedTuple", "IntEnum"} & set(map(ast.unparse, node.bases))
    }
    kernels = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef) and "kernel" in map(ast.unparse, node.decorator_list)
    ]
    assert kernels
    assert [node.name for node in kernels if class_names & set(re.findall(r"\w+", ast.unparse(node.returns)))] == []


def test_importing_loads_no_optional_package():
    code = "import sys; from fastlasso import *; print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    )
    loaded = set(process.stdout.split())
    assert "fastlasso" in loaded
    assert not loaded & {"sklearn", "matplotlib", "dask", "distributed", "pandas", "polars", "pyarrow"}
