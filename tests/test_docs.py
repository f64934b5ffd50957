"""The manual's code and the examples run as written."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import fastlasso as fl

ROOT = Path(__file__).parents[1]
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def read_page(name):
    return PAGES[name].read_text(encoding="utf-8")


def run_example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("name", [name for name in PAGES if CODE_BLOCK.search(read_page(name))])
def test_manual_page_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text = read_page(name)
    namespace = {"__name__": "__main__"}
    for block in CODE_BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback reports the line number in the page
        exec(compile(padding + block[1], PAGES[name], "exec"), namespace)
    plt.close("all")


def test_readme_lists_every_page():
    assert [name for name in PAGES if name != "README.md" and f"(docs/{name})" not in read_page("README.md")] == []


def test_every_public_name_is_documented_and_in_the_reference():
    assert [name for name in fl.__all__ if not getattr(fl, name).__doc__] == []
    assert [name for name in fl.__all__ if not re.search(rf"`(fl\.)?{name}\b", read_page("reference.md"))] == []


def test_docstring_examples_pass():
    failed, attempted = doctest.testmod(importlib.import_module(fl.lasso.__module__))
    assert attempted
    assert not failed


def test_quickstart_selects_the_true_support():
    example = run_example("quickstart")
    assert example["path"].gaps.max() <= 1e-6
    assert np.array_equal(example["best_fit"].support, example["true_support"])


def test_wide_selection_selects_the_true_support():
    example = run_example("wide_selection")
    assert example["relaxed"].best.support.tolist() == example["true_support"]


def test_sparse_recovery_is_exact():
    example = run_example("sparse_recovery")
    for name in ("basis pursuit", "orthogonal matching pursuit"):
        np.testing.assert_allclose(example["fits"][name].coef, example["signal"], atol=1e-10)


def test_solvers_example_reaches_one_objective(capsys):
    run_example("solvers")
    for table in capsys.readouterr().out.strip().split("\n\n"):
        objectives = [float(line.split()[-2]) for line in table.splitlines()[1:]]
        assert len(objectives) > 5
        assert max(objectives) == pytest.approx(min(objectives), rel=1e-4)
