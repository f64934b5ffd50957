"""Moments: all that a Gaussian fit needs of any number of rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._data.gram import GramDesign, SufficientStatistics
from fastlasso._data.rows import create_row_design
from fastlasso._inputs import options, tables
from fastlasso._inputs.arrays import offset_error_rows, read_real_array
from fastlasso._inputs.column_names import (
    Names,
    can_match_names,
    expand_names,
    find_indices,
    format_names,
    get_column_names,
    get_index_names,
    reorder_columns,
)
from fastlasso._inputs.products import create_scatter
from fastlasso._numerics.memory import make_read_only
from fastlasso._storage.scatter import Scatter, merge_scatters
from fastlasso._types import Matrix, Vector


@dataclass(frozen=True, eq=False, repr=False)
class Moments(SufficientStatistics):
    """The weighted means and covariances of X and y, which stand in for both in a Gaussian fit.

    Build them with `from_arrays`, `from_chunks` or `from_gram`, and pass them as X, with no y:
    ``lasso_path(moments)``, ``ridge(moments, alpha=1.0)``. ``a + b`` and ``sum(parts)`` give the moments of all the
    parts' rows. They are immutable, can be pickled, and hold about p (p + k) numbers for p columns and k targets.

    Attributes
    ----------
    n_samples : int
        The rows of positive weight.
    weight : float
        The sum of their weights.
    n_features, n_targets : int
    feature_names : tuple of str, or None
    x_mean, y_mean : arrays of shape (p,) and (k,), or None if `from_gram` was given none
    covariance : array of shape (p, p)
        Of X's columns, with divisor `weight`. Without means, it is X'X / n.
    """

    @classmethod
    def from_arrays(cls, X: Any, y: Any, sample_weight: Any = None) -> Moments:
        """The moments of these rows, from one pass.

        Parameters
        ----------
        X : array, sparse matrix, frame, memory map or Dask collection, of shape (n, p)
        y : array of shape (n,) or (n, k)
        sample_weight : array of shape (n,), optional
        """
        return compute_moments(create_design(X, y, sample_weight, True), get_column_names(y))

    @classmethod
    def from_chunks(cls, pairs: Iterable[Any]) -> Moments:
        """The moments of a stream of rows, which is read once, holding one chunk at a time.

        Parameters
        ----------
        pairs : iterable of (X, y) or (X, y, sample_weight)
            Each X is an array, sparse matrix or frame. The columns of X and y are matched to the first by name.
            A chunk may be empty, or have no weight. Errors count rows from the start of the stream.
        """
        total = None
        row_count = 0
        for chunk in pairs:
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
                raise TypeError(f"Each chunk must be (X, y) or (X, y, sample_weight), not {type(chunk).__name__}.")
            X, y, weights = tables.collect_tables(chunk[0], chunk[1], chunk[2] if len(chunk) == 3 else None)
            if np.shape(X)[:1] == np.shape(y)[:1] == (0,):
                continue
            with offset_error_rows(row_count):
                X = X if total is None else reorder_columns(X, total.column_names, total.n_features)
                part = compute_moments(create_row_design(X, y, weights, True), get_column_names(y))
            total = part if total is None else total + part
            row_count += np.shape(X)[0]
        if total is None or not total.n_samples:
            raise ValueError("The chunks hold no rows of positive weight. An iterator can be read only once.")
        return total

    @classmethod
    def from_gram(
        cls, XtX: Any, Xty: Any, yty: Any, n: int, x_mean: Any = None, y_mean: Any = None, *, centred: bool = False
    ) -> Moments:
        """The moments of n rows that are known by their sums of products.

        Parameters
        ----------
        XtX : array or frame of shape (p, p)
            X'X: symmetric and positive semi-definite. A frame's columns name the features, and the other pandas
            arguments are matched to them by index.
        Xty : array of shape (p,) or (p, k)
        yty : float, or array of shape (k,) or (k, k)
        n : int
        x_mean, y_mean : array of shape (p,), and float or array of shape (k,), optional
            Both or neither. Without them no intercept can be found, so fits need ``fit_intercept=False``.
            If X and y were centred beforehand, pass 0 for each.
        centred : bool, default False
            Whether the products are already taken about the means. Raw products lose the digits of a column
            whose mean is much larger than its standard deviation, so prefer centred ones.
        """
        if (x_mean is None) != (y_mean is None):
            raise ValueError("Pass both x_mean and y_mean, or neither: an intercept needs both.")
        if options.check_bool("centred", centred) and x_mean is None:
            raise ValueError("centred=True needs x_mean and y_mean, about which the products were taken.")
        names = get_column_names(XtX)
        target_names = get_column_names(Xty)
        if target_names:
            yty = reorder_columns(yty, target_names, len(target_names), "yty")
        arrays = {
            "XtX": _read_by_index("XtX", XtX, names),
            "Xty": _read_by_index("Xty", Xty, names),
            "yty": _read_by_index("yty", yty, target_names),
        }
        if x_mean is not None:
            arrays["x_mean"] = _read_by_index("x_mean", x_mean, names)
            arrays["y_mean"] = _read_by_index("y_mean", y_mean, target_names)
        scatter = create_scatter(arrays, options.check_integer("n", n), centred)
        return cls(scatter, len(arrays["XtX"]), names, x_mean is not None, target_names)

    @property
    def n_samples(self) -> int:
        return self.scatter.n_samples

    @property
    def weight(self) -> float:
        return self.scatter.weight

    @property
    def n_targets(self) -> int:
        return len(self.scatter.mean) - self.n_features

    @property
    def x_mean(self) -> Vector | None:
        return make_read_only(self.scatter.mean[: self.n_features]) if self.has_means else None

    @property
    def y_mean(self) -> Vector | None:
        return make_read_only(self.scatter.mean[self.n_features :]) if self.has_means else None

    @property
    def covariance(self) -> Matrix:
        return make_read_only(self.scatter.covariance)

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        shapes = [f"{part.n_features} columns and {part.n_targets} target(s)" for part in (self, other)]
        if shapes[0] != shapes[1]:
            raise ValueError(f"Moments of {shapes[0]} cannot be added to Moments of {shapes[1]}.")
        scatter = merge_scatters([self.scatter, other._reorder_scatter(self)])
        names = _merge_names(self.column_names, other.column_names, self.n_features)
        target_names = _merge_names(self.target_names, other.target_names, self.n_targets)
        return Moments(scatter, self.n_features, names, self.has_means and other.has_means, target_names)

    def __radd__(self, other: int) -> Moments:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # sum() starts from 0

    def _reorder_scatter(self, other: Moments) -> Scatter:
        """Return `scatter` with the features and targets in the order of `other`."""
        features = _find_order("feature", self.column_names, other.column_names, self.n_features)
        target_names = self.target_names if self.n_targets > 1 else None  # one column counts as a vector
        targets = _find_order("target", target_names, other.target_names, self.n_targets)
        if features == sorted(features) and targets == sorted(targets):
            return self.scatter
        return self.scatter.take_columns(np.array(features), np.array(targets))

    def __repr__(self) -> str:
        return f"Moments(n_samples={self.n_samples}, n_features={self.n_features}, n_targets={self.n_targets})"


def compute_moments(design: Design, target_names: Names = None) -> Moments:
    """Return the moments of `design`, from one pass unless it is already a Gram."""
    gram = design.compute_gram_design()
    assert isinstance(gram, GramDesign)
    return Moments(gram.scatter, gram.column_count, gram.names, target_names=target_names)


def _merge_names(first: Names, second: Names, count: int) -> Names:
    """Return the names of a sum, which has the column order of `first`."""
    if second is None or can_match_names(first, count, second, count):
        return first
    return first or second


def _find_order(kind: str, names: Names, expected: Names, count: int) -> list[int]:
    """Return the permutation that puts `count` columns called `names` in the `expected` order."""
    if names == expected or not can_match_names(names, count, expected, count):
        return list(range(count))
    names = expand_names(names, count)
    expected = expand_names(expected, count)
    different = sorted(set(names) ^ set(expected))
    if different:
        raise ValueError(f"Moments with different {kind} names cannot be added: {format_names(different)}.")
    return find_indices(names, expected, range(count), "Moments")


def _read_by_index(argument: str, values: Any, names: Names) -> np.ndarray:
    """Return `values` as an array whose rows follow `names`, if it is a pandas object indexed by them."""
    array = read_real_array(values, argument)
    index = get_index_names(values)
    if index is None or not can_match_names(index, len(array), names, len(array)):
        return array
    expected = expand_names(names, len(array))
    if len(expected) != len(array):
        return array  # the caller reports the shape
    return array[find_indices(expand_names(index, len(array)), expected, range(len(array)), f"The index of {argument}")]
