"""The lasso and the elastic net: h(w) = alpha sum (l1 |w| + l2 w^2 / 2), within bounds."""

from functools import cached_property
from typing import Self

import numpy as np

from fastlasso._data.design import ScreeningThresholds
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters, compute_duality_gaps
from fastlasso._kernels.penalties.elastic_net_objective import evaluate_elastic_net
from fastlasso._kernels.penalties.elastic_net_screening import (
    compute_alpha_max,
    compute_max_violations,
    update_screening_scores,
)
from fastlasso._penalties.base import GapInputs, GradientExtrapolation, Penalty
from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._types import Indices, Mask, Matrix, Vector


def select_parameters(parameters: PenaltyParameters, columns: Indices | Mask) -> PenaltyParameters:
    l1, l2, lower, upper, column_std = parameters
    return PenaltyParameters(l1[columns], l2[columns], lower[columns], upper[columns], column_std[columns])


class ElasticNetPenalty(Penalty):
    def __init__(self, parameters: PenaltyParameters) -> None:
        self.parameters = parameters

    @property
    def is_piecewise_linear(self) -> bool:
        return self.is_linear_in_alpha and not self.has_ridge

    @cached_property
    def is_unpenalised(self) -> Mask:
        is_free = np.logical_not(self.parameters.l1)
        if not np.count_nonzero(is_free):
            return is_free
        return is_free & (self.parameters.l2 == 0) & self.is_usable

    def select_columns(self, columns: Indices | Mask) -> Self:
        return type(self)(select_parameters(self.parameters, columns))

    def with_column_std(self, column_std: Vector) -> Self:
        return type(self)(self.parameters._replace(column_std=column_std))

    def with_l1_factors(self, factors: Vector) -> Penalty:
        return ElasticNetPenalty(self.parameters._replace(l1=self.parameters.l1 * factors))

    def get_terms(self, alpha: float) -> PenaltyTerms:
        l1, l2, lower, upper, _ = self.parameters
        count = len(l1)
        return PenaltyTerms(alpha * l1, alpha * l2, lower, upper, np.arange(count), np.zeros(count), np.ones(count))

    def compute_penalties(self, coefs: Matrix, alphas: Vector) -> Vector:
        coefs = coefs[:, 0]
        return alphas * (np.abs(coefs) @ self.parameters.l1 + 0.5 * (coefs * coefs) @ self.parameters.l2)

    def compute_gaps(self, gradients: Matrix, coefs: Matrix, inputs: GapInputs) -> Vector:
        gaps = np.empty(len(coefs))
        shape = (len(coefs), coefs.shape[2])
        alphas, losses, rounding_errors, correction_norms, power = inputs
        compute_duality_gaps(
            gradients.reshape(shape),
            coefs.reshape(shape),
            self.parameters,
            alphas,
            losses,
            rounding_errors,
            correction_norms,
            power,
            gaps,
        )
        return gaps

    def evaluate_models(
        self, gradients: Matrix, coefs: Matrix, inputs: GapInputs, penalties: Vector, gaps: Vector
    ) -> None:
        alphas, losses, rounding_errors, correction_norms, power = inputs
        evaluate_elastic_net(
            gradients, coefs, self.parameters, alphas, losses, rounding_errors, correction_norms, power, penalties, gaps
        )

    def compute_alpha_max(self, gradient: Matrix, rounding_error: float) -> float:
        return compute_alpha_max(np.ascontiguousarray(gradient), self.parameters, rounding_error)

    def find_kkt_violations(self, gradient: Matrix, in_working_set: Mask, alphas: Vector, allowances: Vector) -> Mask:
        violations = np.empty(len(alphas))
        compute_max_violations(gradient, self.parameters, in_working_set, alphas, allowances, violations)
        return violations > 0

    def update_screening_scores(
        self, scores: Vector, gradient: Matrix, extrapolation: GradientExtrapolation, rounding_error: float
    ) -> None:
        last, earlier, factor, alpha = extrapolation
        update_screening_scores(gradient, last, earlier, factor, self.parameters, alpha, rounding_error, scores)

    def get_thresholds(self, alphas: Vector) -> ScreeningThresholds | None:
        return ScreeningThresholds(self.parameters, alphas) if alphas[-1] > 0 else None


def create_constraint_penalty(penalty: Penalty, is_fitted: Mask) -> ElasticNetPenalty:
    """Return the penalty that keeps only the bounds of the columns `is_fitted`, and excludes all other columns."""
    l1 = np.where(is_fitted, 0.0, 1.0)
    lower = np.where(is_fitted, penalty.lower, 0.0)
    upper = np.where(is_fitted, penalty.upper, 0.0)
    return ElasticNetPenalty(PenaltyParameters(l1, np.zeros(len(l1)), lower, upper, penalty.column_std))
