"""Dropping the empty columns of a sparse X. Hashed features are mostly empty, yet each column costs time in a pass."""

import dataclasses

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.rows import RowDesign
from fastlasso._models.lasso_options import LassoOptions
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._results.coefficients import SparseRows
from fastlasso._results.degrees import ActiveGram
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path
from fastlasso._types import Mask


class ColumnFilter:
    """`design` and `options` cover the non-empty columns, or all columns if few are empty."""

    def __init__(self, design: Design, options: LassoOptions) -> None:
        self._original = design
        self.design = design
        self.options = options
        self._is_kept: Mask | None = None
        if not (isinstance(design, RowDesign) and options.penalty_spec.is_separable):
            return  # an empty column counts towards the size of its group
        is_kept = design.storage.find_nonempty_columns()
        if is_kept is None:
            return
        self._is_kept = is_kept
        self.design = design.select_columns(is_kept)
        standardized, factors = options.columns
        columns = ColumnOptions(self.select_values(standardized), self.select_values(factors))
        bounds = None if options.bounds is None else (options.bounds[0][is_kept], options.bounds[1][is_kept])
        self.options = options._replace(columns=columns, bounds=bounds)

    def select_values(self, values: np.ndarray | None) -> np.ndarray | None:
        """Return the entries of the kept columns. The last axis of `values` runs over all columns."""
        return values if values is None or self._is_kept is None else values[..., self._is_kept]

    def restore_fit(self, fit: Fit) -> Fit:
        """Return `fit`, which was fitted on `design`, in terms of all columns."""
        if self._is_kept is None:
            return fit
        column_count = self._original.column_count
        coef = np.zeros((*fit.coef.shape[:-1], column_count))
        coef[..., self._is_kept] = fit.coef
        return dataclasses.replace(fit, coef=coef, n_features=column_count, feature_names=self._original.names)

    def restore_path(self, path: Path) -> Path:
        """Return `path`, which was fitted on `design`, in terms of all columns."""
        if self._is_kept is None:
            return path
        column_count = self._original.column_count
        kept_columns = np.flatnonzero(self._is_kept)
        df = path.degrees_of_freedom
        if isinstance(df, ActiveGram):
            df = dataclasses.replace(df, columns=kept_columns[df.columns])
        rows = path.rows
        assert isinstance(rows, SparseRows)
        flat_columns = (column_count * np.arange(path.n_targets)[:, None] + kept_columns).ravel()
        rows = SparseRows(rows.values, flat_columns[rows.columns], rows.starts, column_count * path.n_targets)
        return dataclasses.replace(
            path, rows=rows, degrees_of_freedom=df, n_features=column_count, feature_names=self._original.names
        )
