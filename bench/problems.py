"""Seeded synthetic problems, the public data sets, and their variants for other models."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal, sparse

Matrix = Any  # a NumPy array or a SciPy sparse matrix
Problem = tuple[Matrix, np.ndarray]

PUBLIC = (
    *("diabetes", "diabetes64", "prostate", "hitters", "golub", "riboflavin", "gasoline"),
    *("mice", "ames", "usps", "basehock", "smsspam", "we8there"),
)


class MissingData(FileNotFoundError):
    """A public data set is not in the directory named by FASTLASSO_DATA."""


def standardize(values: np.ndarray) -> np.ndarray:
    """Centre each column and scale it to unit variance; a constant column becomes zero."""
    centred = values - values.mean(axis=0)
    std = centred.std(axis=0)
    return centred / np.where(std > 0, std, 1.0)


def draw_autoregressive(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    """Gaussian columns with correlation rho^|i - j|."""
    innovations = rng.standard_normal((n, p))
    innovations[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1.0], [1.0, -rho], innovations, axis=1)


def draw_equicorrelated(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    """Gaussian columns with correlation rho between every pair."""
    return np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))


def draw_tf_idf(rng: np.random.Generator, n: int, p: int, words_per_row: int) -> Matrix:
    """Unit-length tf-idf rows of `words_per_row` words each, drawn with frequency 1 / (rank + 10)."""
    frequency = 1 / (np.arange(p) + 10)
    columns = rng.choice(p, n * words_per_row, p=frequency / frequency.sum())
    X = sparse.csc_matrix((np.ones(n * words_per_row), (np.repeat(np.arange(n), words_per_row), columns)), shape=(n, p))
    document_counts = np.diff(X.indptr)
    X.data *= np.repeat(1 + np.log((1 + n) / (1 + document_counts)), document_counts)
    X.data /= np.sqrt(np.bincount(X.indices, X.data**2, n))[X.indices]
    return X


def draw_response(
    rng: np.random.Generator, X: Matrix, k: int, snr: float = 3.0, target_count: int | None = None
) -> np.ndarray:
    """A standardised y from k normal coefficients (in the first tenth of a sparse X); targets share the support."""
    p = X.shape[1]
    support = rng.choice(max(p // 10, k) if sparse.issparse(X) else p, k, replace=False)
    mean = X[:, support] @ rng.standard_normal(k if target_count is None else (k, target_count))
    return standardize(standardize(mean) + rng.standard_normal(mean.shape) / np.sqrt(snr))


# name: (generator of X, number of true coefficients)
SYNTHETIC: dict[str, tuple[Callable[[np.random.Generator], Matrix], int]] = {
    "tall": (partial(draw_autoregressive, n=50_000, p=500, rho=0.9), 50),
    "square": (partial(draw_autoregressive, n=2_000, p=2_000, rho=0.7), 100),
    "wide": (partial(draw_autoregressive, n=500, p=50_000, rho=0.5), 50),
    "wide-equi": (partial(draw_equicorrelated, n=200, p=20_000, rho=0.5), 20),
    "text": (partial(draw_tf_idf, n=20_000, p=50_000, words_per_row=75), 300),
    "sensing": (partial(draw_equicorrelated, n=200, p=2_000, rho=0.0), 20),
}


def read_dataset(name: str) -> Problem:
    """A public data set with y and dense columns standardised, and sparse columns left alone."""
    directory = os.environ.get("FASTLASSO_DATA", "")
    file = Path(directory, f"{name}.npz")
    if not directory or not file.exists():
        raise MissingData(f"{name}.npz is not in the directory named by FASTLASSO_DATA")
    with np.load(file) as stored:
        y = standardize(stored["y"].astype(float))
        if "X" in stored:
            return standardize(stored["X"].astype(float, order="C")), y
        parts = stored["data"].astype(float), stored["indices"], stored["indptr"]
        return sparse.csc_matrix(parts, shape=tuple(stored["shape"])), y


def create_variant(rng: np.random.Generator, X: Matrix, y: np.ndarray, variant: str) -> np.ndarray:
    """The response of a variant, given the standardised Gaussian one."""
    k = min(20, X.shape[1])
    match variant:
        case "gaussian":
            return y
        case "binomial":
            return (y > y.mean()).astype(float)
        case "poisson":
            return rng.poisson(np.exp(0.5 + 0.7 * y)).astype(float)
        case "multitask":
            return draw_response(rng, X, k, target_count=20)
        case "targets":
            return np.column_stack([draw_response(rng, X, k) for _ in range(100)])
        case "noiseless":
            return X[:, rng.choice(X.shape[1], k, replace=False)] @ rng.standard_normal(k)
    raise ValueError(f"unknown variant {variant!r}")


def load(name: str, variant: str = "gaussian") -> Problem:
    """Return float64 (X, y): X is C-ordered or CSC.

    `name` is in SYNTHETIC or PUBLIC. `variant` is "gaussian", "binomial", "poisson", "multitask" (20 targets with one
    support), "targets" (100 unrelated targets) or "noiseless" (y = Xw for a sparse w).
    """
    rng = np.random.default_rng(0)
    if name in SYNTHETIC:
        draw_columns, k = SYNTHETIC[name]
        X = draw_columns(rng)
        y = draw_response(rng, X, k)
    elif name in PUBLIC:
        X, y = read_dataset(name)
    else:
        raise ValueError(f"unknown problem {name!r}; choose from {', '.join([*SYNTHETIC, *PUBLIC])}")
    return X, create_variant(rng, X, y, variant)


def create_groups(p: int) -> np.ndarray:
    """Group labels: five consecutive columns each."""
    return np.arange(p) // 5


def create_weights(n: int) -> np.ndarray:
    """Seeded sample weights between 0.5 and 1.5."""
    return np.random.default_rng(1).uniform(0.5, 1.5, n)
