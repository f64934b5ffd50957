"""The time of the import and first fit, in a new process."""

import os
import subprocess
import sys
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from time import perf_counter

from bench.comparison import Row
from bench.timing import ONE_THREAD

DATA = "import numpy as np; X = np.random.default_rng(0).standard_normal((100, 300)); y = X[:, :5].sum(axis=1)"
FITS = {
    "fastlasso": "import fastlasso; fastlasso.lasso_path(X, y)",
    "skglm": "import skglm; skglm.Lasso(0.1).fit(X, y)",
    "sklearn": "from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)",
}
CASES = {"startup/empty-cache": "skglm", "startup/filled-cache": "sklearn"}  # name: peer


def time_first_call(package: str, is_cache_filled: bool) -> float:
    """Seconds from starting Python to the end of a first fit, with Numba's cache empty or filled."""
    with TemporaryDirectory() as cache_directory:
        environment = os.environ | ONE_THREAD | {"NUMBA_CACHE_DIR": cache_directory}
        for _ in range(2 if is_cache_filled else 1):
            start = perf_counter()
            subprocess.run([sys.executable, "-c", f"{DATA}; {FITS[package]}"], env=environment, check=True)
            seconds = perf_counter() - start
        return seconds


def compare_startup(name: str, with_peers: bool) -> Row:
    def time_package(package: str) -> Row:
        return {"label": package, "tol": None, "seconds": time_first_call(package, "filled" in name), "error": None}

    peer = CASES[name]
    fastlasso_run = time_package("fastlasso")
    peer_run = time_package(peer) if with_peers and find_spec(peer) else None
    return {
        "suite": "Import and first fit",
        "target": 1,
        "fastlasso": fastlasso_run,
        "best_peer": peer_run,
        "ratio": peer_run and peer_run["seconds"] / fastlasso_run["seconds"],
        "lower_bound": False,
        "runs": [],
        "notes": {peer: "not installed"} if with_peers and not peer_run else {},
    }
