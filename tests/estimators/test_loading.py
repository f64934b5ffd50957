import subprocess
import sys

import pytest

import fastlasso as fl


def run_python(code):
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_importing_the_package_loads_no_extra():
    code = "import sys; from fastlasso import *; print(sorted({'sklearn', 'matplotlib'} & set(sys.modules)))"
    assert run_python(code).strip() == "[]"


def test_missing_extra_error_includes_the_install_command():
    lines = run_python("""
import inspect, sys
sys.modules["sklearn"] = sys.modules["matplotlib"] = None
import fastlasso as fl
inspect.getmembers(fl)
path = fl.lasso_path([[1.0], [-1.0]], [3.0, -3.0], 2)
for use in (lambda: fl.Lasso, lambda: fl.plot, path.plot):
    try:
        use()
    except ImportError as error:
        print(error)
""").splitlines()
    assert [line.split()[-1] for line in lines] == ['"fastlasso[sklearn]"', '"fastlasso[plot]"', '"fastlasso[plot]"']


def test_every_estimator_is_at_the_top_level():
    estimators = pytest.importorskip("fastlasso.estimators")
    assert set(estimators.__all__) == set(dir(fl)) - set(fl.__all__) - {"plot", "__version__"}
    assert all(getattr(fl, name) is getattr(estimators, name) for name in estimators.__all__)
    assert not hasattr(fl, "Lassso")
