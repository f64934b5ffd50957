"""Predictions from coefficients, for rows in memory. A Dask worker receives this, and not a whole result."""

from typing import Any, NamedTuple

import numpy as np

from fastlasso._families.base import Family
from fastlasso._inputs.arrays import create_storage, read_row_values
from fastlasso._inputs.column_names import Names
from fastlasso._storage.base import Storage, describe_non_finite
from fastlasso._types import Indices, Matrix


class Predictor(NamedTuple):
    """inverse_link(X[:, columns] coefs' + intercepts + offset), of shape (n, *intercepts.shape)."""

    family: Family
    n_features: int
    feature_names: Names
    columns: Indices
    coefs: Matrix
    """A row per intercept, for `columns`."""
    intercepts: Matrix
    is_compact: bool = False
    """Whether X holds only `columns`, or one arbitrary column if there are none."""

    @property
    def column_count(self) -> int:
        """The number of columns that X must have."""
        return max(len(self.columns), 1) if self.is_compact else self.n_features

    def drop_unused_columns(self) -> Predictor:
        """Return the compact predictor for the columns with a non-zero coefficient."""
        is_used = self.coefs.any(axis=0)
        return self._replace(columns=self.columns[is_used], coefs=self.coefs[:, is_used], is_compact=True)

    def predict(self, X: Any, offset: Any = None) -> Matrix:
        """Check X and `offset`, and return the mean response."""
        linear_predictor = self._multiply(X) + self.intercepts.ravel()
        if offset is not None:
            linear_predictor += read_row_values(offset, len(linear_predictor), "offset")[:, None]
        return self.family.compute_mean(linear_predictor).reshape(len(linear_predictor), *self.intercepts.shape)

    def _multiply(self, X: Any) -> Matrix:
        """Return X[:, columns] coefs'."""
        if self.is_compact and not len(self.columns):
            return np.zeros((len(X), len(self.coefs)))
        storage = create_storage(X, expected_columns=self.n_features)
        if storage.shape[1] != self.column_count:
            raise ValueError(f"X has {storage.shape[1]} columns, but the model was fitted on {self.n_features}.")
        self._check_finite(storage)
        return storage.multiply(self.coefs, None if len(self.columns) == self.column_count else self.columns)

    def _check_finite(self, storage: Storage) -> None:
        """Raise for NaN or infinity, with the column index that it had in the training data."""
        if not self.is_compact:
            storage.check_finite(self.feature_names)
        elif entry := storage.find_first_non_finite():
            row, index, value = entry
            column = self.columns[index]
            name = f" ({self.feature_names[column]!r})" if self.feature_names else ""
            raise ValueError(
                f"X has {describe_non_finite(value)} at row {row}, column {column}{name}. Fill it in or drop the row."
            )
