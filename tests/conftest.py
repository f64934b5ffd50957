import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("FASTLASSO_DATA", "missing"))
    if not directory.is_dir():
        pytest.skip("set FASTLASSO_DATA to the directory of public data sets")
    return directory


@pytest.fixture(scope="session")
def load_dataset(data_directory):
    """Return a function from a name to (X, y) as stored: raw units, X in its smallest dtype or CSC."""

    def load_by_name(name):
        with np.load(data_directory / f"{name}.npz") as file:
            if "X" in file:
                return file["X"], file["y"]
            return sp.csc_array((file["data"], file["indices"], file["indptr"]), tuple(file["shape"])), file["y"]

    return load_by_name
