"""The working set of a design whose rows this process can read."""

import math
from functools import cached_property

import numpy as np

from fastlasso._data.design import GradientRequest, GradientResult, WorkingSet
from fastlasso._data.gram_operator import WeightedColumns
from fastlasso._data.row_response import RowResponseDesign
from fastlasso._kernels.matrix.scatter import finish_covariance
from fastlasso._kernels.matrix.sparse import CscView
from fastlasso._numerics.memory import LaneBuffer
from fastlasso._storage.base import GatheredMatrix
from fastlasso._types import Indices, Matrix, Vector


class GradientBuffers:
    """The memory that the gradient requests of one working set reuse."""

    def __init__(self) -> None:
        self.residuals = LaneBuffer()
        self.mixing = LaneBuffer()
        self.gradient = LaneBuffer(max_entry_count=math.inf)


class GatheredWorkingSet(WorkingSet):
    """A working set that also holds its columns Z, in `gathered`.

    Its Gram is Z'VZ - weight_sum * centre centre', with V = diag(weights). The weights are the design's normalised
    ones, or those of a GLM's Hessian.
    """

    design: RowResponseDesign

    def __init__(self, design: RowResponseDesign, gathered: GatheredMatrix, weights: Vector, weight_sum: float) -> None:
        super().__init__(design)
        self.gathered = gathered
        self.columns = gathered.columns
        self.weights = weights
        self.weight_sum = weight_sum
        is_centred = gathered.is_centred and weights is design.normalised_weights
        self._has_zero_centre = is_centred or not design.fit_intercept
        self._centre: Vector | None = None

    def update_columns(self, keep: Indices | None, new: Indices) -> None:
        if keep is not None:
            self._compact_gram(keep)
        self.gathered.update_columns(keep, new)
        self.columns = self.gathered.columns
        self._centre = None

    def select_columns(self, positions: Indices, weights: Vector, weight_sum: float) -> GatheredWorkingSet:
        """Return the columns at `positions` as a new working set with other weights."""
        return GatheredWorkingSet(self.design, self.gathered.select_columns(positions), weights, weight_sum)

    @property
    def shift(self) -> Vector:
        return self.gathered.shift

    @property
    def centre(self) -> Vector:
        """The weighted mean of each column of Z, or 0 if there is no intercept."""
        if self._centre is None:
            if self._has_zero_centre:
                self._centre = np.zeros(len(self.columns))
            else:
                self._centre = self.gathered.correlate(self.weights[:, None])[:, 0] / self.weight_sum
        return self._centre

    def _extend_gram(self, first: int) -> None:
        self.gathered.compute_cross_products(first, self.weights, self._gram)
        finish_covariance(self._gram, first, self.centre, self.weight_sum)

    def apply_gram(self, coef: Vector) -> Vector:
        if self._gram_size == len(coef):
            return super().apply_gram(coef)
        fitted = self.gathered.multiply(coef[None])
        return self.gathered.correlate((fitted - self.centre @ coef) * self.weights[:, None])[:, 0]

    @property
    def csc_view(self) -> CscView | None:
        return self.gathered.csc_view

    def get_weighted_columns(self) -> WeightedColumns:
        return WeightedColumns(self.gathered, self.weights, self.weight_sum, self.centre)

    def compute_gram_diagonal(self) -> Vector:
        if self.csc_view is None:
            return super().compute_gram_diagonal()
        weights = self.weights / self.weight_sum
        return self.weight_sum * self.gathered.compute_variances(weights, self.design.fit_intercept)

    def compute_submatrix(self, positions: Indices) -> Matrix:
        if self._gram_size == len(self.columns):
            return super().compute_submatrix(positions)
        subset = self.select_columns(positions, self.weights, self.weight_sum)
        return subset.gram[: len(positions), : len(positions)].copy()

    @property
    def gram_seconds(self) -> float:
        return self.gathered.estimate_gram_seconds(self.design.n_samples)

    @cached_property
    def gradient_buffers(self) -> GradientBuffers:
        return GradientBuffers()

    def compute_residuals(self, request: GradientRequest, residuals: Matrix, gradient: Matrix) -> GradientResult:
        """Write the weighted residuals Sr to the padded block `residuals`.

        Return the result of `request`, with the array `gradient` in it for the caller to fill.
        """
        design = self.design
        self.gathered.multiply(request.coefs, residuals)
        if request.intercepts is None:
            return GradientResult(gradient, design.weigh_residuals(residuals, len(request.coefs), request.target))
        assert isinstance(request.target, int)
        likelihood = design.likelihoods[request.target]
        summary = likelihood.compute_residuals(residuals, request.intercepts, design.fit_intercept)
        if design.fit_intercept:
            intercept_steps = np.abs(summary.residual_sum) / np.sqrt(summary.hessian_weight_sum)
        else:
            intercept_steps = np.zeros(len(request.coefs))
        return GradientResult(gradient, summary.loss, intercept_steps, summary.max_variance)
