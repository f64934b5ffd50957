"""A tighter gap for one model, from a dual point that is corrected along a set F of columns.

Scaling the residual cannot make it feasible for a column whose threshold is 0, or is small beside its rounding error.
So the residual is first moved to the point whose gradient on F is exactly a subgradient of the penalty. If the two
gradients differ by e, that correction has norm sqrt(e' G_FF^-1 e), and e enters the gap only squared.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlasso._numerics.pivoted_factor import PivotedFactor
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._solvers.certificates.model_batch import ModelBatch, compute_gaps_and_margins
from fastlasso._tolerances import GRADIENT_ERROR, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_ROUNDS = 6


class CorrectionBasis(NamedTuple):
    """A factor of the loss's Hessian on the columns F, and T with X_dependent = X_independent T."""

    factor: PivotedFactor
    dependence: Matrix

    def compute_norms(self, kkt_residuals: Matrix) -> Vector:
        """Return sqrt(e' G_FF^-1 e) for the `kkt_residuals` e, of shape (models, tasks, F)."""
        whitened = kkt_residuals[..., self.factor.independent] @ self.factor.inverse
        return np.sqrt((whitened**2).sum(axis=(1, 2)))

    def compute_error_gain(self, column_std: Vector) -> float:
        """Return that norm for independent errors of the size `column_std`."""
        return float(np.linalg.norm(self.factor.inverse * column_std[self.factor.independent, None]))


class CorrectedGap(NamedTuple):
    gap: float
    margin: float
    """As in `compute_gaps_and_margins`."""
    rounding_margin: float
    """The part of `margin` that is rounding error. It is infinite if F has no basis."""


def compute_corrected_gap(
    penalty: Penalty, model: ModelBatch, tolerance: float, get_basis: Callable[[Indices], CorrectionBasis | None]
) -> CorrectedGap:
    """Return the least gap of one `model` as F grows, from the unpenalised columns until the gap meets `tolerance`."""
    terms = penalty.get_terms(float(model.alphas[0]))
    column_std = penalty.column_std
    is_corrected = _find_unpenalised(terms, model, model.gradient_errors * column_std)
    best = CorrectedGap(math.inf, 0.0, 0.0)
    for _ in range(_MAX_ROUNDS):
        corrected = np.flatnonzero(is_corrected)
        if not len(corrected):
            gaps, margins = compute_gaps_and_margins(penalty, model, np.zeros(1))
            result = CorrectedGap(float(gaps[0]), float(margins[0]), float(model.gradient_errors[0]))
        elif (basis := get_basis(corrected)) is not None:
            result = _correct_along(penalty, terms, model, corrected, basis)
        else:
            return best._replace(rounding_margin=math.inf)
        is_added = _find_unpenalised(terms, model, result.margin * column_std) & ~is_corrected
        if not is_added.any():  # otherwise the correction may have made the dual point infeasible
            best = min(best, result)
            if result.gap <= tolerance:
                break
            is_added = _find_imprecise(terms, model, result.rounding_margin * column_std, tolerance) & ~is_corrected
        if not is_added.any():
            break
        is_corrected |= is_added
    return best._replace(rounding_margin=result.rounding_margin)


def _find_unpenalised(terms: PenaltyTerms, model: ModelBatch, margins: Vector) -> Mask:
    """Return the unpenalised columns, except those that a gradient above `margins` holds at a bound."""
    gradient = model.gradients[0]
    is_held = (model.coefs[0] == np.where(gradient > 0, terms.upper, terms.lower)) & (np.abs(gradient) > margins)
    return terms.is_unpenalised & (terms.lower < terms.upper) & ~is_held.all(axis=0)


def _find_imprecise(terms: PenaltyTerms, model: ModelBatch, errors: Vector, tolerance: float) -> Mask:
    """Return the penalised columns whose gradient `errors` would add a significant part of `tolerance` to the gap.

    Dual feasibility costs min(objective * error / threshold, error^2 / l2), and complementary slackness costs
    error * |w_j| for each non-zero coefficient.
    """
    coef = model.coefs[0]
    errors = errors * (RELATIVE_ROUNDING_ERROR / GRADIENT_ERROR)  # the KKT residual that a solver may leave
    thresholds = terms.l1 + terms.group_weights * terms.scale
    objective = model.losses[0] + terms.compute_value(coef)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        feasibility_costs = np.fmin(objective * errors / thresholds, errors**2 / terms.l2)
    is_costly = feasibility_costs + errors * np.abs(coef).sum(axis=0) * np.count_nonzero(coef) > 0.1 * tolerance
    if not is_costly.any():
        return is_costly
    is_usable = terms.lower < terms.upper
    is_costly &= ~terms.is_unpenalised & is_usable & terms.find_near_threshold(coef, model.gradients[0], errors)
    return (terms.sum_by_group(is_costly[None]) > 0) & is_usable


def _correct_along(
    penalty: Penalty, terms: PenaltyTerms, model: ModelBatch, corrected: Indices, basis: CorrectionBasis
) -> CorrectedGap:
    """Return the gap after a correction along the columns F, whose positions are `corrected`."""
    column_std = penalty.column_std[corrected]
    is_unpenalised = terms.is_unpenalised[corrected]
    subgradient = np.zeros((penalty.task_count, len(corrected)))
    if not is_unpenalised.all():
        projected = terms.project_on_subdifferential(model.coefs[0], model.gradients[0])
        subgradient = projected[:, corrected] * ~is_unpenalised
    # A dependent column's gradient follows from the others', and may then miss the 0 that an unpenalised one needs.
    subgradient[:, basis.factor.dependent] = subgradient[:, basis.factor.independent] @ basis.dependence
    infeasibility = float(np.linalg.norm(subgradient[:, is_unpenalised] / column_std[is_unpenalised]))

    error = float(model.gradient_errors[0])
    error_gain = basis.compute_error_gain(column_std)
    norms = basis.compute_norms(model.gradients[..., corrected] - subgradient) + error_gain * (error + infeasibility)
    if is_unpenalised.all():
        gaps, margins = compute_gaps_and_margins(penalty, model, norms)
    else:
        gradients = model.gradients.copy()
        gradients[0][:, corrected] = subgradient
        uncertain_std = penalty.column_std.copy()
        uncertain_std[corrected] = 0.0
        gaps, margins = compute_gaps_and_margins(
            penalty.with_column_std(uncertain_std), model._replace(gradients=gradients), norms
        )
        gaps *= 2  # the correction is not orthogonal to the residual: (a + b)^2 <= 2 a^2 + 2 b^2
    variance = 1.0 if model.max_variances is None else float(model.max_variances[0])
    return CorrectedGap(float(gaps[0]), float(margins[0]), error * (1 + error_gain * math.sqrt(variance)))
