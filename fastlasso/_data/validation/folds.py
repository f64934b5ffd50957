"""The `cv` option, in all its forms, as folds. Dask workers create the folds of their own blocks with it too."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastlasso._data.validation.group_folds import assign_groups
from fastlasso._inputs import options, tables
from fastlasso._inputs.labels import read_labels
from fastlasso._storage.base import find_row_range
from fastlasso._types import Indices, Matrix, Vector


class Fold(NamedTuple):
    """The test and training rows of one resample, as ascending indices that may repeat."""

    test: Indices
    train: Indices | None = None
    """None for all rows but the test rows."""

    def compute_train_weights(self, weights: Vector) -> Vector:
        """Return each row's weight times its count in the training rows."""
        if self.train is not None:
            return weights * np.bincount(self.train, minlength=len(weights))
        train_weights = np.array(weights, np.float64)
        train_weights[self.test] = 0.0
        return train_weights

    def get_train_rows(self, row_count: int) -> Indices:
        return np.delete(np.arange(row_count), self.test) if self.train is None else self.train


def create_folds(
    cv: Any, seed: Any, cv_groups: Any, splitter_data: tuple[Any, Any], weights: Vector, strata: Matrix | None
) -> list[Fold]:
    """Return the folds of `cv` that have both test and training weight.

    `splitter_data` is the (X, y) that `cv.split` receives. `strata` is that of `Family.compute_strata`.
    """
    seed = options.check_integer("seed", seed, 0)
    weighted_count = int(np.count_nonzero(weights))
    if isinstance(cv, numbers.Number):
        fold_count = options.check_integer("cv", cv, 2)
        check_fold_count(fold_count, weighted_count)
        if cv_groups is None:  # every one of these folds has test and training weight
            return assign_folds(fold_count, seed, weights, strata)
        groups = encode_labels("cv_groups", cv_groups, len(weights))[1]
        labels = assign_groups(fold_count, seed, groups, weights, strata)
        folds = list(create_label_folds(labels, len(weights)).values())
    elif hasattr(cv, "split") and not isinstance(cv, str):
        X, y = splitter_data
        folds = [_read_pair(pair, len(weights)) for pair in cv.split(X, y, cv_groups)]
    elif cv_groups is not None:
        raise ValueError(
            f"cv_groups requires cv to be a count or a splitter such as GroupKFold, got {type(cv).__name__}. "
            "Fold labels and (train, test) pairs already define the folds."
        )
    else:
        folds = _read_explicit_folds(cv, len(weights))
    folds = [fold for fold in folds if weights[fold.test].any()]
    check_test_weight(len(folds))
    folds = [fold for fold in folds if _has_training_weight(fold, weights, weighted_count)]
    check_training_weight(len(folds))
    return folds


def _read_explicit_folds(cv: Any, row_count: int) -> list[Fold]:
    """Return the folds for a label per row, or for (train, test) pairs."""
    if not tables.is_table(cv):
        if isinstance(cv, str) or not isinstance(cv, Iterable):
            raise TypeError(f"cv must be a count, a fold label per row, a splitter or (train, test) pairs, not {cv!r}.")
        cv = np.asarray(cv) if hasattr(cv, "__array__") else list(cv)
        if len(cv) and isinstance(cv[0], tuple | list | np.ndarray):
            return [_read_pair(pair, row_count) for pair in cv]
    return list(create_label_folds(cv, row_count).values())


def _read_pair(pair: Any, row_count: int) -> Fold:
    if len(pair) != 2:
        raise ValueError("Each item of cv must be a pair: (training rows, test rows).")
    train, test = (_read_rows(rows, row_count) for rows in pair)
    is_complementary = (np.bincount(np.concatenate((train, test)), minlength=row_count) == 1).all()
    return Fold(test, None if is_complementary else train)


def _read_rows(rows: Any, row_count: int) -> Indices:
    """Return a mask or a sequence of row indices as ascending indices."""
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (row_count,):
        return rows.nonzero()[0]
    if rows.ndim != 1 or (len(rows) and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= row_count)):
        raise ValueError(f"cv must give rows as a boolean mask or as integers from 0 to {row_count - 1}.")
    return np.sort(rows.astype(np.int64))


def _has_training_weight(fold: Fold, weights: Vector, weighted_count: int) -> bool:
    """`weighted_count` is the number of positive `weights`."""
    if fold.train is None:
        return bool(np.count_nonzero(weights[fold.test]) < weighted_count)
    return bool(weights[fold.train].any())


def check_test_weight(fold_count: int) -> None:
    """Raise unless `fold_count`, the number of folds with test weight, is positive."""
    if not fold_count:
        raise ValueError("cv gives no fold with test rows of positive weight.")


def check_training_weight(fold_count: int) -> None:
    """Raise unless `fold_count`, the number of folds with test and training weight, is positive."""
    if not fold_count:
        raise ValueError("Every fold of cv that has test rows has no training rows of positive weight.")


def check_fold_count(fold_count: int, n_samples: int) -> None:
    if fold_count > n_samples:
        raise ValueError(f"cv={fold_count} folds need as many rows of positive weight, but n_samples={n_samples}.")


def assign_folds(fold_count: int, seed: int | tuple[int, int], weights: Vector, strata: Matrix | None) -> list[Fold]:
    """Shuffle the rows of positive weight, sort them by stratum, and assign them to the folds in rotation."""
    if np.count_nonzero(weights) == len(weights):
        order = np.arange(len(weights), dtype=np.min_scalar_type(-len(weights)))  # the narrowest signed type
    else:
        order = weights.nonzero()[0]
    np.random.default_rng(seed).shuffle(order)
    if strata is not None:
        order = order[np.lexsort(strata[order].T[::-1])]
    return [Fold(np.sort(order[start::fold_count])) for start in range(fold_count)]


def encode_labels(name: str, values: Any, row_count: int) -> tuple[np.ndarray, Indices]:
    """Return the sorted distinct labels of the argument `name`, and each row's index among them."""
    kind = "fold" if name == "cv" else "group"
    labels = read_labels(values, name, f"no {kind} label")
    if labels.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(
            f"{name} must have one {kind} label for each of X's {row_count} rows, not shape {labels.shape}."
        )
    try:
        return np.unique(labels.ravel(), return_inverse=True)
    except TypeError:
        raise TypeError(f"{name} mixes labels of different types. Use only strings or only numbers.") from None


def create_label_folds(labels: Any, row_count: int) -> dict[Any, Fold]:
    """Return for each distinct label, in sorted order, the fold that tests its rows."""
    distinct, codes = encode_labels("cv", labels, row_count)
    test_rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())[:-1]
    return {label: Fold(test) for label, test in zip(distinct.tolist(), test_rows, strict=True)}


def restrict_folds(folds: Sequence[Fold], span: slice) -> dict[int, Fold]:
    """Return each fold's rows within `span`, counted from its start, by fold index."""

    def restrict_rows(rows: Indices) -> Indices:
        start, stop = find_row_range(rows, span.start, span.stop)
        return rows[start:stop].astype(np.int64) - span.start

    return {
        index: Fold(restrict_rows(fold.test), None if fold.train is None else restrict_rows(fold.train))
        for index, fold in enumerate(folds)
    }


def is_row_partition(folds: list[Fold], weights: Vector) -> bool:
    """Return whether every row of positive weight is tested once, by a fold that trains on all other rows."""
    if any(fold.train is not None for fold in folds):
        return False
    is_tested = np.zeros(len(weights), bool)
    for fold in folds:
        is_tested[fold.test] = True
    return sum(len(fold.test) for fold in folds) == np.count_nonzero(is_tested) and not weights[~is_tested].any()


def take_rows(values: Any, rows: Indices | slice) -> Any:
    """Return `rows` of X, y or the weights, in the caller's own type."""
    if values is None or np.isscalar(values):
        return values
    if sp.issparse(values):
        return values.tocsr()[rows]
    if tables.is_table(values):
        return tables.select_rows(values, rows)
    return (values if tables.is_dask(values) else np.asanyarray(values))[rows]
