"""A result that is unpickled in a new process prints, converts and plots, and loads each library only on use."""

import pickle
import subprocess
import sys

import numpy as np

import fastlasso as fl

PROGRAM = """
import pickle, sys

selection = pickle.load(sys.stdin.buffer)
results = [selection, selection.path, selection.best]
print(*(repr(result).split(":")[0] for result in results))
assert not {"pandas", "matplotlib"} & sys.modules.keys()
print(*(len(result.to_frame()) for result in results))
assert "matplotlib" not in sys.modules

from matplotlib.figure import Figure

print(*(result.plot(ax=Figure().subplots()).get_title() for result in results[:2]))
"""


def test_display_methods_need_no_import_after_unpickling():
    X = np.random.default_rng(0).normal(size=(20, 3))
    payload = pickle.dumps(fl.lasso_path(X, X[:, 0] ** 2, 4).select("bic"))
    process = subprocess.run([sys.executable, "-c", PROGRAM], input=payload, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode()
    assert process.stdout.decode().splitlines() == ["Selection Path Fit", "4 4 3", "lasso lasso"]
