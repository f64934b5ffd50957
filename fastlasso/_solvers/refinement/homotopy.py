"""Least-angle knots on a QR factor of X, by the rules of the homotopy kernel.

With active columns A = QR and signs s, the residual at alpha is r_end + alpha Q R^-T (l1 s), where r_end is that of
least squares on A. Both parts come from orthogonal projections, so the correlations keep their digits.
A step ratio is the distance to an event over the distance that remains after it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr_delete, qr_insert, solve_triangular

from fastlasso._kernels.stepwise.active_set import MAX_ENTRY_COUNT
from fastlasso._kernels.stepwise.step_ratios import LarsMethod
from fastlasso._penalties.terms import PenaltyTerms
from fastlasso._solvers.refinement.active_set import minimise_factored
from fastlasso._solvers.refinement.factored_loss import FactoredLoss
from fastlasso._tolerances import KNOT_TIE_TOLERANCE
from fastlasso._types import Mask, Vector


class Knot(NamedTuple):
    alpha: float
    coef: Vector
    residuals: Vector
    """In the coordinates of the factor."""
    is_active: Mask
    """On the segment that leads to this knot."""


class _Segment(NamedTuple):
    """The line from the current knot to the least-squares fit of the active columns, at which alpha would be 0."""

    change: Vector
    """That fit minus the knot's coefficients."""
    end_residuals: Vector
    residual_slopes: Vector
    """The derivative of the residuals with respect to alpha."""


class FactoredHomotopy:
    """`terms` is the penalty at alpha = 1. `_basis` and `_upper` are the full QR factor of the active columns."""

    def __init__(self, loss: FactoredLoss, terms: PenaltyTerms, method: LarsMethod) -> None:
        self._loss = loss
        self._terms = terms
        self._method = method
        rank, column_count = loss.matrix.shape
        self._basis = np.eye(rank)
        self._upper = np.empty((rank, 0))
        self._active_indices: list[int] = []
        self._signs = np.zeros(column_count)
        self._entry_counts = np.zeros(column_count, np.int64)
        self._is_dependent = np.zeros(column_count, bool)

    def iterate_knots(self, alpha_min: float) -> Iterator[Knot]:
        """Yield the knots from the null model down to `alpha_min`."""
        knot = self._find_first_knot(alpha_min)
        is_first = True
        while knot.alpha > alpha_min:
            segment = self._compute_segment(knot.coef)
            exit_ratios = self._compute_exit_ratios(knot.coef, segment)
            entry_ratios, entry_signs = self._compute_entry_ratios(knot, segment)
            ratios = np.minimum(exit_ratios, entry_ratios)
            ratios[ratios <= KNOT_TIE_TOLERANCE] = 0.0
            column = int(ratios.argmin())  # the lowest column among ties: Murty's rule
            if ratios[column] > 0:
                # If a column failed to enter, the active set is unchanged, and this point is no knot.
                if is_first or (knot.is_active != (self._signs != 0)).any():
                    yield knot
                knot = self._compute_next_knot(knot, segment, exit_ratios, float(ratios[column]), alpha_min)
                is_first = False
            if knot.alpha <= alpha_min:
                break
            if self._signs[column]:
                self._deactivate_column(column)
            else:
                self._activate_column(column, float(entry_signs[column]))
        yield knot

    def _find_first_knot(self, alpha_min: float) -> Knot:
        """Fit the unpenalised columns, and activate those within their bounds."""
        terms = self._terms
        is_penalised = terms.l1 > 0
        unpenalised = terms._replace(
            lower=np.where(is_penalised, 0.0, terms.lower), upper=np.where(is_penalised, 0.0, terms.upper)
        )
        null_model = minimise_factored(self._loss, unpenalised, np.zeros((1, len(terms.l1))))
        coef = null_model.coef[0]
        for column in np.flatnonzero(terms.find_active(coef)).tolist():
            self._activate_column(column, math.copysign(1.0, coef[column]))
        correlations = self._compute_correlations(null_model.residuals[0])
        can_enter = is_penalised & (np.where(correlations > 0, terms.upper, terms.lower) != 0)
        alpha = float((np.abs(correlations[can_enter]) / terms.l1[can_enter]).max(initial=alpha_min))
        return Knot(alpha, coef, null_model.residuals[0], self._signs != 0)

    def _compute_correlations(self, residuals: Vector) -> Vector:
        """Return X'r, with 0 for the entries that are rounding error."""
        correlations = residuals @ self._loss.matrix
        errors = 4 * self._loss.compute_gradient_error(residuals) * self._loss.sizes
        return np.where(np.abs(correlations) > errors, correlations, 0.0)

    def _compute_segment(self, coef: Vector) -> _Segment:
        active_count = len(self._active_indices)
        upper = self._upper[:active_count]
        rotated_residuals = self._loss.compute_residuals(coef[None])[0] @ self._basis
        change = np.zeros(len(coef))
        change[self._active_indices] = solve_triangular(upper, rotated_residuals[:active_count], check_finite=False)
        slopes = solve_triangular(upper, (self._terms.l1 * self._signs)[self._active_indices], "T", check_finite=False)
        end_residuals = self._basis[:, active_count:] @ rotated_residuals[active_count:]
        if np.linalg.norm(end_residuals) <= self._loss.compute_predictor_error(np.array([coef, change])):
            end_residuals[:] = 0.0
        return _Segment(change, end_residuals, self._basis[:, :active_count] @ slopes)

    def _find_breakpoints(self, coef: Vector, change: Vector) -> Vector:
        """Return the coefficient at which each active column must leave, if it moves in direction `change`."""
        terms = self._terms
        bounds = np.where(change > 0, terms.upper, terms.lower)
        if self._method == LarsMethod.LAR:
            return bounds
        is_reversing = (terms.l1 > 0) & (self._signs * change < 0)
        return np.where(is_reversing, 0.0 if self._method == LarsMethod.LASSO else coef, bounds)

    def _compute_exit_ratios(self, coef: Vector, segment: _Segment) -> Vector:
        """Return the step ratio at which each active column reaches its breakpoint, or inf if it does not."""
        distances = np.abs(self._find_breakpoints(coef, segment.change) - coef)
        overshoots = np.abs(segment.change) - distances
        error = self._loss.compute_predictor_error(np.array([coef, segment.change]))
        can_exit = (overshoots > KNOT_TIE_TOLERANCE * distances) & (overshoots * self._loss.sizes > error)
        return np.divide(distances, overshoots, out=np.full(len(coef), np.inf), where=can_exit)

    def _compute_entry_ratios(self, knot: Knot, segment: _Segment) -> tuple[Vector, Vector]:
        """Return the step ratio at which each inactive column reaches its threshold, and its sign on entry."""
        terms = self._terms
        end_correlations = self._compute_correlations(segment.end_residuals)
        direction_signs = np.sign(end_correlations)
        signs = np.where((knot.coef != 0) & (self._method == LarsMethod.LASSO), np.sign(knot.coef), direction_signs)
        correlations = end_correlations + knot.alpha * (segment.residual_slopes @ self._loss.matrix)
        distances = np.maximum(direction_signs * (signs * knot.alpha * terms.l1 - correlations), 0.0)
        can_enter = (
            (self._signs == 0) & (end_correlations != 0) & ~self._is_dependent & (self._entry_counts < MAX_ENTRY_COUNT)
        )
        can_enter &= knot.coef != np.where(end_correlations > 0, terms.upper, terms.lower)
        return np.divide(
            distances, np.abs(end_correlations), out=np.full(len(end_correlations), np.inf), where=can_enter
        ), signs

    def _compute_next_knot(
        self, knot: Knot, segment: _Segment, exit_ratios: Vector, ratio: float, alpha_min: float
    ) -> Knot:
        """Advance by the step `ratio`, or to `alpha_min`. Columns that reach their breakpoint are set to it."""
        alpha = knot.alpha / (1 + ratio)
        if alpha <= alpha_min * (1 + KNOT_TIE_TOLERANCE):
            alpha = alpha_min
            fraction = 1 - alpha / knot.alpha
        else:
            fraction = ratio / (1 + ratio)
        coef = (knot.coef + fraction * segment.change).clip(self._terms.lower, self._terms.upper)
        is_at_breakpoint = (exit_ratios <= ratio * (1 + KNOT_TIE_TOLERANCE)) & (alpha > alpha_min)
        coef[is_at_breakpoint] = self._find_breakpoints(knot.coef, segment.change)[is_at_breakpoint]
        self._entry_counts[:] = 0
        return Knot(alpha, coef, segment.end_residuals + alpha * segment.residual_slopes, self._signs != 0)

    def _activate_column(self, column: int, sign: float) -> None:
        """Append `column` to the factor. If it depends on the active columns, defer it until one of them leaves."""
        active_count = len(self._active_indices)
        values = self._loss.matrix[:, column]
        self._entry_counts[column] += 1
        if (
            np.linalg.norm(values @ self._basis[:, active_count:])
            <= self._loss.rank_tolerance * self._loss.sizes[column]
        ):
            self._is_dependent[column] = True
            return
        self._basis, self._upper = qr_insert(self._basis, self._upper, values, active_count, "col", check_finite=False)
        self._active_indices.append(column)
        self._signs[column] = sign

    def _deactivate_column(self, column: int) -> None:
        position = self._active_indices.index(column)
        self._basis, self._upper = qr_delete(self._basis, self._upper, position, 1, "col", check_finite=False)
        del self._active_indices[position]
        self._signs[column] = 0.0
        self._is_dependent[:] = False
