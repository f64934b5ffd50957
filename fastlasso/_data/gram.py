"""The design that holds the whole Gram and needs no rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlasso._data.design import ColumnSummary, Design, GradientRequest, GradientResult, WorkingSet
from fastlasso._data.row_factor import FactorRequest, RowFactor
from fastlasso._inputs.column_names import Names
from fastlasso._kernels.losses.gaussian import finish_gram_gradient
from fastlasso._numerics.cost_model import (
    DENSE_PASS_SECONDS_PER_ENTRY,
    MAX_UNSCANNED_GRAM_SIZE,
    should_skip_zero_columns,
)
from fastlasso._numerics.threads import matmul
from fastlasso._serialization import StoredDataclass
from fastlasso._storage.scatter import Scatter
from fastlasso._types import Matrix, Vector


@dataclass(frozen=True, eq=False)
class SufficientStatistics(StoredDataclass):
    """The moments of some rows, without the rows: the state of the public Moments."""

    scatter: Scatter
    n_features: int
    column_names: Names = None
    has_means: bool = True
    """If not, only the sum covariance + mean mean' is meaningful."""
    target_names: Names = None

    @property
    def feature_names(self) -> Names:
        return self.column_names or None


@dataclass(frozen=True, eq=False, kw_only=True)
class ResampleStatistics(SufficientStatistics):
    """Moments that the package passes to a path function in place of rows, which remain available for refinement."""

    create_source: Callable[[bool], Design]
    """Returns the design of the rows, given `fit_intercept`."""


class GramDesign(Design):
    """`gram` is the p x p Gram of X, from `scatter`.

    `source` is the design whose rows were summed, a function that creates it on first use, or None for Moments.
    """

    def __init__(
        self,
        scatter: Scatter,
        column_count: int,
        fit_intercept: bool,
        names: Names = None,
        source: Design | Callable[[], Design] | None = None,
    ) -> None:
        self.scatter = scatter
        self._source = source
        self.response = source.response if isinstance(source, Design) else Design.response
        self.n_samples = scatter.n_samples
        self.total_weight = scatter.weight
        self.column_count = column_count
        self.n_targets = len(scatter.mean) - column_count
        self.fit_intercept = fit_intercept
        self.names = names
        self.gram = scatter.covariance
        x_mean = scatter.mean[:column_count]
        y_mean = scatter.mean[column_count:]
        correlations = scatter.cross_covariance.copy()
        y_variance = scatter.y_variance
        if not fit_intercept:
            self.gram = self.gram + np.outer(x_mean, x_mean)
            correlations += np.outer(y_mean, x_mean)
            y_variance = y_variance + y_mean * y_mean
            x_mean = np.zeros(column_count)
            y_mean = np.zeros(self.n_targets)
        x_variance = np.maximum(self.gram.diagonal(), 0.0)
        self._summary = ColumnSummary(x_mean, x_variance, y_mean, np.maximum(y_variance, 0.0), correlations)

    @cached_property
    def source(self) -> Design | None:
        return self._source() if callable(self._source) else self._source

    @property
    def summary(self) -> ColumnSummary:
        return self._summary

    @property
    def pass_seconds(self) -> float:
        return DENSE_PASS_SECONDS_PER_ENTRY * self.column_count**2

    @property
    def gram_seconds(self) -> float:
        return 0.0

    def compute_gram_design(self) -> GramDesign:
        return self

    def create_working_set(self) -> WorkingSet:
        return AllColumns(self)

    def compute_gradients(self, requests: Sequence[GradientRequest]) -> list[GradientResult]:
        return [_compute_gram_gradient(request) for request in requests]

    @property
    def has_rows(self) -> bool:
        return self._source is not None

    def factor_rows(self, request: FactorRequest) -> RowFactor | None:
        return None if self.source is None else self.source.factor_rows(request)

    def compute_refined_gradient(self, coef: Vector, target: int) -> Vector:
        if self.source is not None:
            return self.source.compute_refined_gradient(coef, target)
        return _compute_gram_gradient(GradientRequest(self.create_working_set(), coef[None], target)).gradient[:, 0]


def _compute_gram_gradient(request: GradientRequest) -> GradientResult:
    """Return gradient = c - Gw and loss = (y'Sy - w'(c + gradient)) / 2 for each model w, with c = X'Sy."""
    coefs = np.ascontiguousarray(request.coefs)
    model_count, column_count = coefs.shape
    if model_count == 0:
        return GradientResult(np.empty((column_count, 0)), np.empty(0))
    if request.target is None:
        correlations = np.zeros((1, column_count))
        y_variances = np.zeros(1)
    else:
        summary = request.working_set.design.summary
        targets = request.target if isinstance(request.target, slice) else slice(request.target, request.target + 1)
        correlations = summary.correlations[targets]
        y_variances = summary.y_variance[targets]
    gradient = _multiply_gram(request.working_set.gram, coefs)
    losses = np.empty(model_count)
    finish_gram_gradient(gradient, coefs, correlations, y_variances, losses)
    return GradientResult(gradient, losses)


def _multiply_gram(gram: Matrix, coefs: Matrix) -> Matrix:
    """Return gram @ coefs' for a symmetric `gram`, as a new C-contiguous matrix."""
    if len(gram) > MAX_UNSCANNED_GRAM_SIZE:
        nonzero_columns = np.flatnonzero(coefs.any(axis=0))
        if should_skip_zero_columns(len(gram), len(nonzero_columns)):
            return matmul(gram[nonzero_columns].T, coefs[:, nonzero_columns].T)
    return matmul(gram.T, coefs.T)


class AllColumns(WorkingSet):
    """The working set of a GramDesign."""

    is_complete = True

    def __init__(self, design: GramDesign) -> None:
        super().__init__(design)
        self.columns = np.arange(design.column_count)
        self._gram = design.gram
        self._gram_size = design.column_count

    def _extend_gram(self, first: int) -> None:
        raise AssertionError("a complete working set cannot grow")
