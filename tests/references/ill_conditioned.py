"""Seeded problems whose Gram matrix is numerically singular, or nearly so."""

import numpy as np

COLUMN_KINDS = ("timestamps", "years", "monomials", "near copy", "nearly constant", "mixed units", "exact copy")
PENALTY_KINDS = ("lasso", "elastic net", "bounds", "unpenalised columns", "groups", "sparse groups", "multitask")


def create_columns(kind, rng, row_count):
    """Return two to five ill-conditioned columns, and a signal that lies along their small singular values."""
    signal = rng.standard_normal(row_count)
    base = rng.standard_normal(row_count)
    unit = np.sort(rng.random(row_count))
    if kind == "timestamps":
        start = 1.7e9 + 10.0 ** rng.integers(4, 9) * base
        return np.c_[start, start + signal], signal
    if kind == "years":
        return (1990 + 30 * unit[:, None]) ** np.arange(1, rng.integers(4, 6)), 1.5 * np.sin(9 * unit)
    if kind == "monomials":
        return (3 + unit[:, None]) ** np.arange(1, 6), 1.5 * np.sin(9 * unit)
    if kind == "near copy":
        return np.c_[base, base + 10.0 ** -rng.integers(4, 11) * signal], signal
    if kind == "nearly constant":
        return 10.0 ** rng.integers(3, 9) + np.c_[base, base + signal, rng.standard_normal(row_count)], signal
    if kind == "mixed units":
        return np.c_[base * 10.0 ** rng.integers(6, 13), signal], signal + base / 2
    large = np.round(1e8 * base)
    return np.c_[large, large, np.round(4 * signal) + large], signal


def create_response(family, rng, signal):
    if family == "binomial":  # proportions, so that no combination of columns separates the classes
        return (rng.binomial(4, 1 / (1 + np.exp(-signal))) + 0.25) / 4.5
    if family == "poisson":
        return rng.poisson(3 * np.exp(signal / 2)) + 0.5
    return signal + rng.choice([0.01, 0.5]) * rng.standard_normal(len(signal))


def create_problem(seed, family, penalty_kind, row_count=24):
    """Return X, y and the options of `lasso`."""
    rng = np.random.default_rng(seed)
    columns, signal = create_columns(COLUMN_KINDS[seed % len(COLUMN_KINDS)], rng, row_count)
    X = np.c_[columns, rng.standard_normal(row_count)]
    column_count = X.shape[1]
    y = create_response(family, rng, signal + X[:, -1] / 2)
    options = {"family": family, "fit_intercept": bool(rng.random() < 0.7), "standardize": bool(rng.random() < 0.3)}
    if rng.random() < 0.3:
        options["sample_weight"] = 10 ** rng.uniform(-1, 1, row_count)
    if penalty_kind == "elastic net":
        options["l1_ratio"] = rng.choice([0.0, 0.5])
    if penalty_kind == "bounds":
        options["bounds"] = -rng.choice([0, 0.5, np.inf], column_count), rng.choice([0.5, np.inf], column_count)
    if penalty_kind == "unpenalised columns":
        options["penalty_factor"] = np.r_[0, rng.integers(2, size=column_count - 2), 1]
    if penalty_kind in ("groups", "sparse groups"):
        options["groups"] = rng.integers(3, size=column_count)
        options["sparse_group"] = 0.5 * (penalty_kind == "sparse groups")
        options["l1_ratio"] = rng.choice([1, 1, 0.5])
    if penalty_kind == "multitask":
        y = np.c_[y, create_response(family, rng, -signal)]
        options |= {"multitask": True, "sparse_group": rng.choice([0, 0, 0.5])}
    return X, y, options
