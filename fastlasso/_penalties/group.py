"""The group, sparse-group and multi-task penalties. A group is some columns, in all tasks.

h(w) = alpha (sum_g group_weight_g |scale w_g|_2 + sum l1 |w| + sum l2 w^2 / 2)
"""

from functools import cached_property
from typing import Self

import numpy as np

from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._kernels.penalties.group import GroupParameters, compute_penalties_and_gaps
from fastlasso._kernels.penalties.group_screening import compute_dual_norms, compute_excess_squares
from fastlasso._penalties.base import GapInputs, GradientExtrapolation, Penalty
from fastlasso._penalties.elastic_net import select_parameters
from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._types import Indices, Mask, Matrix, Vector


class GroupPenalty(Penalty):
    """The bounds in `parameters` only exclude columns. The other arrays also have an entry per column."""

    def __init__(
        self, parameters: PenaltyParameters, groups: Indices, group_weights: Vector, scale: Vector, task_count: int
    ) -> None:
        self.parameters = parameters
        self.groups = groups
        self.group_weights = group_weights
        self.scale = scale
        self.task_count = task_count

    @cached_property
    def group_parameters(self) -> GroupParameters:
        """The penalty as the kernels take it, with the usable columns sorted by group."""
        columns = self.is_usable.nonzero()[0]
        columns = columns[self.groups[columns].argsort(kind="stable")]
        sorted_groups = self.groups[columns]
        is_start = np.ones(len(columns) + 1, bool)
        is_start[1:-1] = sorted_groups[1:] != sorted_groups[:-1]
        starts = is_start.nonzero()[0]
        weights = self.group_weights[columns[starts[:-1]]]
        l1, l2, _, _, column_std = self.parameters
        tasks = (0,) if self.task_count == 1 else np.arange(self.task_count)
        return GroupParameters(starts, columns, weights, self.scale, l1, l2, column_std, tasks)

    @cached_property
    def is_unpenalised(self) -> Mask:
        return (self.group_weights + self.parameters.l1 + self.parameters.l2 == 0) & self.is_usable

    def find_used_groups(self, coef: Matrix) -> Mask:
        is_used = super().find_used_groups(coef)
        is_used[self.expand_to_groups(is_used.nonzero()[0])] = True
        return is_used

    def expand_to_groups(self, columns: Indices) -> Indices:
        is_selected = np.zeros(self.groups.max(initial=0) + 1, bool)
        is_selected[self.groups[columns]] = True
        sorted_columns = self.group_parameters.columns
        return sorted_columns[is_selected[self.groups[sorted_columns]]]

    def select_columns(self, columns: Indices | Mask) -> Self:
        parameters = select_parameters(self.parameters, columns)
        return type(self)(
            parameters, self.groups[columns], self.group_weights[columns], self.scale[columns], self.task_count
        )

    def with_column_std(self, column_std: Vector) -> Self:
        parameters = self.parameters._replace(column_std=column_std)
        return type(self)(parameters, self.groups, self.group_weights, self.scale, self.task_count)

    def with_l1_factors(self, factors: Vector) -> Penalty:
        """The columns of a group must share one factor."""
        parameters = self.parameters._replace(l1=self.parameters.l1 * factors)
        return GroupPenalty(parameters, self.groups, self.group_weights * factors, self.scale, self.task_count)

    def get_terms(self, alpha: float) -> PenaltyTerms:
        l1, l2, lower, upper, _ = self.parameters
        return PenaltyTerms(alpha * l1, alpha * l2, lower, upper, self.groups, alpha * self.group_weights, self.scale)

    def compute_penalties(self, coefs: Matrix, alphas: Vector) -> Vector:
        zeros = np.zeros(len(alphas))
        return self._compute_penalties_and_gaps(
            np.zeros(coefs.shape), coefs, GapInputs(alphas, zeros, zeros, zeros, 2)
        )[0]

    def compute_gaps(self, gradients: Matrix, coefs: Matrix, inputs: GapInputs) -> Vector:
        return self._compute_penalties_and_gaps(gradients, coefs, inputs)[1]

    def _compute_penalties_and_gaps(self, gradients: Matrix, coefs: Matrix, inputs: GapInputs) -> Matrix:
        results = np.empty((2, len(coefs)))
        alphas, losses, rounding_errors, correction_norms, power = inputs
        compute_penalties_and_gaps(
            gradients, coefs, self.group_parameters, alphas, losses, rounding_errors, correction_norms, power, results
        )
        return results

    def compute_alpha_max(self, gradient: Matrix, rounding_error: float) -> float:
        norms = self._compute_dual_norms(gradient, 0.0)
        is_significant = (self._compute_dual_norms(gradient, rounding_error) > 0) & (norms < np.inf)
        return float(norms[is_significant].max(initial=0.0))

    def find_kkt_violations(self, gradient: Matrix, in_working_set: Mask, alphas: Vector, allowances: Vector) -> Mask:
        groups = self.group_parameters
        task_count = self.task_count
        squares = np.empty((len(groups.group_weights), len(alphas) * task_count))
        compute_excess_squares(groups, gradient, alphas.repeat(task_count), allowances.repeat(task_count), squares)
        if task_count > 1:  # sum over the tasks
            squares = (squares.reshape(-1, task_count) @ np.ones(task_count)).reshape(-1, len(alphas))
        is_violated = squares > np.outer(groups.group_weights**2, alphas**2)
        is_outside = ~in_working_set[groups.columns[groups.starts[:-1]]]
        return is_outside @ is_violated

    def update_screening_scores(
        self, scores: Vector, gradient: Matrix, extrapolation: GradientExtrapolation, rounding_error: float
    ) -> None:
        last = self._get_model_gradient(gradient, extrapolation.last)
        earlier = self._get_model_gradient(gradient, extrapolation.earlier)
        norms = self._compute_dual_norms(last + extrapolation.extrapolation_factor * (last - earlier), rounding_error)
        np.maximum(scores, norms / (extrapolation.alpha or 1e-100), out=scores)

    def _get_model_gradient(self, gradient: Matrix, model_index: int) -> Matrix:
        return gradient[:, model_index * self.task_count : (model_index + 1) * self.task_count]

    def _compute_dual_norms(self, gradient: Matrix, rounding_error: float) -> Vector:
        """Return for each column the alpha below which its group enters."""
        norms = np.zeros(len(gradient))
        compute_dual_norms(self.group_parameters, -rounding_error, np.ascontiguousarray(gradient.T), norms)
        return norms
