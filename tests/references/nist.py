"""Reading NIST's Statistical Reference Datasets for linear least squares."""

import re

import numpy as np

NAMES = ("Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{k}" for k in range(1, 6)))


def read_dataset(directory, name):
    """Return X, y, has_intercept, and the certified estimates and standard errors, intercept first."""
    lines = (directory / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s+[-\d]", line)], float)
    data = np.loadtxt(lines[60:])
    has_intercept = not name.startswith("NoInt")
    X = data[:, 1:] if data.shape[1] > 2 else data[:, 1:] ** np.arange(1, len(certified) - has_intercept + 1)
    return X, data[:, 0], has_intercept, *certified.T


def count_correct_digits(values, certified):
    """Return the smallest number of correct significant digits, at most 15."""
    errors = np.abs(values - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(errors.max(), 1e-15))
