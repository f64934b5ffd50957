"""The design whose rows this process can read, through a Storage: dense, sparse or memory-mapped."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastlasso._data.design import ColumnSummary, Design, GradientRequest, GradientResult, Response
from fastlasso._data.gathered_working_set import GatheredWorkingSet
from fastlasso._data.gradient_pass import compute_storage_gradients
from fastlasso._data.gram import GramDesign
from fastlasso._data.row_factor import FactorRequest, RowData, RowFactor, compute_row_factor
from fastlasso._data.row_response import RowResponseDesign
from fastlasso._data.validation.validation_set import RowValidationSet, ValidationSet
from fastlasso._families.base import Family
from fastlasso._families.gaussian import GAUSSIAN
from fastlasso._inputs import tables
from fastlasso._inputs.arrays import create_storage, read_block_weights, read_row_values
from fastlasso._inputs.column_names import Names, get_column_names
from fastlasso._kernels.matrix.summary import clip_variances
from fastlasso._numerics.cost_model import estimate_max_gram_entries, estimate_paths_per_pass
from fastlasso._numerics.memory import copy_to_lanes
from fastlasso._storage.base import Storage
from fastlasso._storage.scatter import Scatter
from fastlasso._tolerances import MAX_TOTAL_VARIANCE, MIN_NORMAL_VARIANCE
from fastlasso._types import Indices, Mask, Matrix, Vector


class RowDesign(RowResponseDesign):
    """X is `storage`. Folds are views of one design with other weights."""

    _is_fold = False

    def __init__(
        self,
        storage: Storage,
        y: Matrix,
        sample_weight: Vector,
        fit_intercept: bool,
        names: Names,
        response: Response = Design.response,
        offset: Vector | None = None,
    ) -> None:
        self.storage = storage
        self.y = y
        self.sample_weight = sample_weight
        self.offset = offset
        self.fit_intercept = fit_intercept
        self.names = names
        self.response = response
        self.n_samples = int(np.count_nonzero(sample_weight))
        self.total_weight = float(np.add.reduce(sample_weight))
        self.column_count = storage.shape[1]
        self.n_targets = y.shape[1]
        if offset is not None and self.total_weight:
            self.offset_mean = float(sample_weight @ offset) / self.total_weight

    # Views

    def with_weights(self, sample_weight: Vector) -> RowDesign:
        """Return a view with other weights, such as a fold, that can share this design's passes."""
        self.summary  # noqa: B018 (it sets the storage's shift, which the view must share)
        view = RowDesign(
            self.storage, self.y, sample_weight, self.fit_intercept, self.names, self.response, self.offset
        )
        view._is_fold = True
        return view

    def select_columns(self, is_nonempty: Mask) -> RowDesign:
        """Return the design of the columns from `storage.find_nonempty_columns`."""
        self.storage.check_finite(self.names)  # while an error can still name the caller's column
        storage = self.storage.select_columns(is_nonempty)
        return RowDesign(storage, self.y, self.sample_weight, self.fit_intercept, None, self.response, self.offset)

    def create_validation_set(self, rows: Indices) -> ValidationSet:
        return RowValidationSet(self.storage, self.y, self.sample_weight, self.offset, rows)

    def create_working_set(self) -> GatheredWorkingSet:
        mean = self.summary.x_mean  # first, as the summary may shift the storage
        return GatheredWorkingSet(self, self.storage.create_gathered_matrix(mean), self.normalised_weights, 1.0)

    def gather_dense_columns(self, max_entry_count: int) -> tuple[Matrix, Vector] | None:
        columns = self.storage.gather_dense_columns(self.summary.x_mean, max_entry_count)
        return None if columns is None else (columns, self.normalised_weights)

    # Moments

    @cached_property
    def summary(self) -> ColumnSummary:
        weights = self.normalised_weights
        with np.errstate(all="ignore"):
            y_mean, y = self.centred_y
            y_variance = np.einsum("ki,ki,i->k", y, y, weights)
            sums = self.storage.summarise_columns(weights, y[0], self.fit_intercept)
            x_mean = sums[0]
            x_variance = sums[1]
            total_variance, min_variance = clip_variances(sums)
            self._check_range(x_mean, x_variance, total_variance, min_variance, y_variance)
            if not self.fit_intercept:
                x_mean.fill(0.0)
            if not self._is_fold:
                self.storage = self.storage.with_shift(x_mean, x_variance)
        correlations = sums[2:]
        if self.n_targets > 1:
            products = self.storage.correlate(copy_to_lanes((y * weights).T))
            correlations = np.multiply(products[:, : self.n_targets].T, x_variance > 0, order="C")
        return ColumnSummary(x_mean, x_variance, y_mean, y_variance, correlations)

    def compute_scatters(self, groups: Sequence[Indices]) -> list[Scatter]:
        """Return the moments of each of the disjoint `groups` of ascending rows, from one pass."""
        with np.errstate(all="ignore"):
            scatters = self.storage.compute_scatters(self.y, self.sample_weight, groups)
            for scatter in scatters:
                x_variance = scatter.covariance.diagonal()
                variances = x_variance.tolist()
                x_mean = scatter.mean[: self.column_count]
                self._check_range(x_mean, x_variance, sum(variances), min(variances), scatter.y_variance)
        return scatters

    def compute_gram_design(self) -> GramDesign:
        row_count = len(self.y)
        all_rows: Indices = np.arange(row_count, dtype=np.int32 if row_count < 2**31 else np.int64)
        (scatter,) = self.compute_scatters([all_rows])
        return GramDesign(scatter, self.column_count, self.fit_intercept, self.names, source=self)

    def _check_range(
        self, x_mean: Vector, x_variance: Vector, total_variance: float, min_variance: float, y_variance: Vector
    ) -> None:
        """Raise ValueError if X is not finite, or if the squares of X or y overflow or underflow.

        `total_variance` and `min_variance` are the sum and the minimum of `x_variance`.
        """
        y_variances = y_variance.tolist()
        if not total_variance + sum(y_variances) < MAX_TOTAL_VARIANCE:
            self.storage.raise_overflow_error(self.names)
        if min_variance >= MIN_NORMAL_VARIANCE and min(y_variances) >= MIN_NORMAL_VARIANCE:
            return
        x_magnitudes = np.abs(x_mean[x_variance < MIN_NORMAL_VARIANCE])
        y_magnitudes = np.abs(self.y[:, y_variance < MIN_NORMAL_VARIANCE]).max(axis=0)
        magnitudes = np.append(x_magnitudes, y_magnitudes)
        if ((magnitudes > 0) & (magnitudes * magnitudes < MIN_NORMAL_VARIANCE)).any():
            raise ValueError("X or y has values so small that their squares underflow. Rescale them above 1e-140.")

    # Gradients

    def compute_gradients(self, requests: Sequence[GradientRequest]) -> list[GradientResult]:
        return compute_storage_gradients(self.storage, requests)

    def compute_refined_gradient(self, coef: Vector, target: int) -> Vector:
        is_varying = self.summary.x_variance > 0
        block = np.ascontiguousarray(self.storage.multiply(coef[None]))
        self.weigh_residuals(block, 1, target)
        return self.storage.correlate(block)[:, 0] * is_varying

    def factor_rows(self, request: FactorRequest) -> RowFactor:
        rows = RowData(self.storage, self.y, self.normalised_weights, self.offset, self.response.family)
        return compute_row_factor(rows, request)

    # Costs

    @cached_property
    def pass_seconds(self) -> float:
        return self.storage.estimate_pass_seconds()

    @property
    def gram_seconds(self) -> float:
        return self.storage.estimate_gram_seconds()

    def estimate_column_seconds(self, size: int) -> float:
        return self.storage.estimate_column_seconds(size, self.n_samples)

    @property
    def max_gram_entries(self) -> float:
        return estimate_max_gram_entries(self.storage.entry_count)

    @property
    def paths_per_pass(self) -> int:
        return estimate_paths_per_pass(self.storage.entry_count, self.storage.estimate_path_entries())


def create_row_design(
    X: Any, y: Any, sample_weight: Any, fit_intercept: bool, family: Family = GAUSSIAN, offset: Any = None
) -> RowDesign:
    """Check the arguments and return their design. They may be one block of the data, so all weights may be zero."""
    X, y, sample_weight, offset = tables.collect_tables(X, y, sample_weight, offset)
    tables.check_row_order(X, y=y, sample_weight=sample_weight, offset=offset)
    storage = create_storage(X)
    row_count = storage.shape[0]
    targets, classes = family.read_response(y, row_count)
    response = Response(family, classes, offset is not None)
    weights = read_block_weights(sample_weight, row_count)
    if offset is not None:
        offset = read_row_values(offset, row_count, "offset")
        if family.is_least_squares:
            targets = targets - offset[:, None]
            offset = None
    return RowDesign(storage, targets, weights, fit_intercept, get_column_names(X), response, offset)
