"""The cache of compiled kernels, as separate processes see it."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastlasso

PACKAGE = Path(fastlasso.__file__).parent

SCRIPT_TEMPLATE = """
import numpy as np
from numba.core.event import install_recorder

with install_recorder("numba:compile") as compilations:
    {}
print(result, len(compilations.buffer))
"""

COMPRESS_ROWS = (
    "from fastlasso._kernels.path.recording import CsrRows, compress_models; order = np.arange(2); "
    "rows = CsrRows(np.zeros(2), order.copy(), order.copy()); "
    "compress_models(np.array([[[0.0, 7.0]]]), order, order, 2, rows, 0, 0); result = rows.values[0]"
)


def run_statement(statement, directory, environment=None):
    """Return the `result` that `statement` sets in a new process, and whether anything was compiled."""
    command = [sys.executable, "-B", "-c", SCRIPT_TEMPLATE.format(statement)]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    result, event_count = process.stdout.split()
    return float(result), int(event_count) > 0


@pytest.fixture
def kernel_directory(tmp_path):
    """The kernel directory in a copy of the package that has compiled nothing."""
    return shutil.copytree(PACKAGE, tmp_path / "fastlasso", ignore=shutil.ignore_patterns("__pycache__")) / "_kernels"


def test_second_process_compiles_nothing():
    statement = "import fastlasso as fl; result = fl.lasso([[1], [-1]], [3, -3], alpha=1).coef[0]"
    run_statement(statement, PACKAGE.parent)
    assert run_statement(statement, PACKAGE.parent) == (pytest.approx(2), False)


def test_editing_a_kernel_invalidates_the_cache_of_its_callers(kernel_directory, tmp_path):
    def write_kernel(name, decorator, value, callee=None):
        imports = f"from fastlasso._kernels.{callee} import {callee.split('.')[-1]}\n" if callee else ""
        imports += f"from fastlasso._kernels.jit import {decorator}\n"
        path = kernel_directory / f"{name.replace('.', '/')}.py"
        path.write_text(f"{imports}@{decorator}\ndef {path.stem}():\n    return {value}\n")

    (kernel_directory / "nested").mkdir()
    write_kernel("nested.bottom", "inner", "1.0")
    write_kernel("middle", "inner", "10 * bottom()", "nested.bottom")
    write_kernel("nested.top", "kernel", "10 * middle()", "middle")
    statement = "from fastlasso._kernels.nested.top import top; result = top()"
    assert run_statement(statement, tmp_path) == (100, True)
    assert run_statement(statement, tmp_path) == (100, False)
    write_kernel("nested.bottom", "inner", "2.0")
    assert run_statement(statement, tmp_path) == (200, True)


def test_kernels_run_without_a_writable_cache_directory(kernel_directory, tmp_path):
    blocked = kernel_directory / "path" / "__pycache__"
    blocked.touch()  # permissions do not stop root, but a file prevents creating the directory
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert (
        run_statement(COMPRESS_ROWS, tmp_path, environment)
        == run_statement(COMPRESS_ROWS, tmp_path, environment)
        == (7, True)
    )


@pytest.mark.parametrize(
    ("archive_name", "has_source", "cache_variable"),
    [("package.zip", True, "NUMBA_CACHE_DIR"), ("package.pyz", False, "HOME")],
)
def test_archived_package_runs_and_is_cached(archive_name, has_source, cache_variable, kernel_directory, tmp_path):
    package = kernel_directory.parent
    if not has_source:
        compileall.compile_dir(package, legacy=True, quiet=1)
        for path in package.rglob("*.py"):
            path.unlink()
    archive = Path(shutil.make_archive(tmp_path / "package", "zip", tmp_path, "fastlasso")).rename(
        tmp_path / archive_name
    )
    shutil.rmtree(package)
    environment = {
        name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    environment |= {"PYTHONPATH": str(archive), cache_variable: str(tmp_path / "cache")}
    assert run_statement(COMPRESS_ROWS, tmp_path, environment) == (7, True)
    assert run_statement(COMPRESS_ROWS, tmp_path, environment) == (7, False)
    assert len(list((tmp_path / "cache").rglob("*.nbc"))) == 1
