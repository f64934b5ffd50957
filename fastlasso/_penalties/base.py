"""The interface between the solvers and a penalty h(w), which includes the bounds on w.

Coefficients have shape (models, tasks, columns). A gradient X'Sr has a row per column of X, and its column
`model * task_count + task` belongs to that model and task.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastlasso._data.design import ScreeningThresholds
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._kernels.penalties.group import GroupParameters
from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._types import Indices, Mask, Matrix, Vector


class GapInputs(NamedTuple):
    """What a duality gap needs besides the coefficients and gradients. Each array has an entry per model."""

    alphas: Vector
    losses: Vector
    rounding_errors: Vector
    """The error in a gradient per unit of its column's standard deviation: discounted, or if negative, counted."""
    correction_norms: Vector
    """The norm of the correction that takes the residual to the dual point."""
    power: int
    """Scaling the dual point by t costs (1 - t)^power times the loss: 2 for squares, and 1 for any convex loss."""


class GradientExtrapolation(NamedTuple):
    """Predicts the gradient at `alpha` as g[last] + extrapolation_factor * (g[last] - g[earlier]), by model index."""

    last: int
    earlier: int
    extrapolation_factor: float
    alpha: float


class Penalty(ABC):
    """A penalty on some columns. Python code uses its methods, and passes `parameters` to kernels unopened."""

    parameters: PenaltyParameters
    """The terms on single coefficients, and the bounds."""
    task_count = 1
    """The number of targets that share the penalty."""
    is_linear_in_alpha = True
    """Whether h at any alpha is alpha times h at 1. If not, `linearise` gives each model's own weights."""

    @property
    def column_std(self) -> Vector:
        """The root of the Gram's diagonal, which scales the rounding error in a column's gradient."""
        return self.parameters.column_std

    @property
    def l1_weights(self) -> Vector:
        """The multiplier of each |w_j| at alpha = 1."""
        return self.parameters.l1

    @property
    def l2_weights(self) -> Vector:
        """The multiplier of each w_j^2 / 2 at alpha = 1."""
        return self.parameters.l2

    @property
    def lower(self) -> Vector:
        return self.parameters.lower

    @property
    def upper(self) -> Vector:
        return self.parameters.upper

    @property
    def group_parameters(self) -> GroupParameters | None:
        """The penalty as the group kernels take it, or None if it is separable."""
        return None

    @cached_property
    def is_usable(self) -> Mask:
        """The columns that may have a non-zero coefficient. An excluded column has both bounds 0."""
        return self.parameters.lower < self.parameters.upper

    @cached_property
    def has_ridge(self) -> bool:
        return bool(np.count_nonzero(self.parameters.l2))

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether the Gaussian solution is piecewise linear in alpha."""
        return False

    @property
    @abstractmethod
    def is_unpenalised(self) -> Mask:
        """The usable columns that cost nothing at any alpha."""

    @cached_property
    def has_unpenalised(self) -> bool:
        return bool(np.count_nonzero(self.is_unpenalised))

    def find_active(self, coefs: Matrix) -> Mask:
        """Return the coefficients that are non-zero and strictly within their bounds."""
        return (coefs != 0) & (self.parameters.lower < coefs) & (coefs < self.parameters.upper)

    def find_used_groups(self, coef: Matrix) -> Mask:
        """Return the columns that stay in the working set: the unpenalised ones, and groups non-zero in `coef`."""
        is_used = np.logical_or.reduce(coef != 0)
        return is_used | self.is_unpenalised if self.has_unpenalised else is_used

    def expand_to_groups(self, columns: Indices) -> Indices:
        """Return `columns` and any that must enter and leave the working set with them."""
        return columns

    @abstractmethod
    def select_columns(self, columns: Indices | Mask) -> Self:
        """Return the penalty on `columns` alone."""

    @abstractmethod
    def with_column_std(self, column_std: Vector) -> Self:
        """Return this penalty with another scale for the error in each column's gradient."""

    @abstractmethod
    def with_l1_factors(self, factors: Vector) -> Penalty:
        """Return the convex penalty whose sparsity-inducing terms are these, times a factor per column."""

    def linearise(self, coef: Matrix, alpha: float) -> Penalty:
        """Return the convex penalty that is tangent to this one at one model, by which that model is certified.

        A concave penalty returns `with_l1_factors` of its slopes, which must be 1 where `coef` is 0.
        """
        return self

    @abstractmethod
    def get_terms(self, alpha: float) -> PenaltyTerms:
        """Return the penalty at `alpha` in the form whose derivatives the QR refinement takes."""

    @abstractmethod
    def compute_penalties(self, coefs: Matrix, alphas: Vector) -> Vector:
        """Return h for each model at its alpha."""

    def evaluate_models(
        self, gradients: Matrix, coefs: Matrix, inputs: GapInputs, penalties: Vector, gaps: Vector
    ) -> None:
        """Fill `penalties` and `gaps` with `compute_penalties` and `compute_gaps` of the first len(gaps) models."""
        count = len(gaps)
        penalties[:] = self.compute_penalties(coefs[:count], inputs.alphas)
        gaps[:] = self.compute_gaps(gradients[:count], coefs[:count], inputs)

    @abstractmethod
    def compute_gaps(self, gradients: Matrix, coefs: Matrix, inputs: GapInputs) -> Vector:
        """Return each model's absolute duality gap. `gradients` is shaped like `coefs`."""

    @abstractmethod
    def compute_alpha_max(self, gradient: Matrix, rounding_error: float) -> float:
        """Return the smallest alpha at which no penalised column enters, given the null model's `gradient`."""

    @abstractmethod
    def find_kkt_violations(self, gradient: Matrix, in_working_set: Mask, alphas: Vector, allowances: Vector) -> Mask:
        """Return for each model whether a column outside the working set should enter.

        Each gradient is first reduced by the model's allowance times its column's standard deviation. A negative
        allowance enlarges it, and so finds the columns that may violate.
        """

    @abstractmethod
    def update_screening_scores(
        self, scores: Vector, gradient: Matrix, extrapolation: GradientExtrapolation, rounding_error: float
    ) -> None:
        """Raise each of `scores` to its column's predicted gradient over its threshold. Above 1, it would enter."""

    def compute_screening_scores(
        self, gradient: Matrix, extrapolations: list[GradientExtrapolation], rounding_error: float
    ) -> Vector:
        """Return each column's highest score over `extrapolations`."""
        scores = np.zeros(len(gradient))
        for extrapolation in extrapolations:
            self.update_screening_scores(scores, gradient, extrapolation, rounding_error)
        return scores

    def get_thresholds(self, alphas: Vector) -> ScreeningThresholds | None:
        """Return the gradient below which a column stays out at descending `alphas`, if columns enter singly."""
        return None
