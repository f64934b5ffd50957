"""Any penalty at one alpha as explicit terms, for the few models that need its derivatives outside a kernel."""

from typing import NamedTuple

import numpy as np

from fastlasso._types import Indices, Mask, Matrix, Vector


class PenaltyTerms(NamedTuple):
    """h(w) = sum l1 |w| + sum l2 w^2 / 2 + sum_g group_weight_g |scale w_g|_2, within the bounds.

    Every field has one entry per column. Coefficients have a row per task, and a group spans all tasks.
    """

    l1: Vector
    l2: Vector
    lower: Vector
    upper: Vector
    groups: Indices
    group_weights: Vector
    scale: Vector

    @property
    def is_unpenalised(self) -> Mask:
        return self.l1 + self.l2 + self.group_weights == 0

    def sum_by_group(self, values: Matrix) -> Vector:
        """Return for each column the sum of `values` over its group."""
        return np.bincount(self.groups, values.sum(axis=0))[self.groups]

    def compute_group_norms(self, coef: Matrix) -> Vector:
        return np.sqrt(self.sum_by_group((self.scale * coef) ** 2))

    def compute_group_curvatures(self, coef: Matrix) -> Vector:
        """Return c such that the gradient of the group term is c w. It is 0 for a group at zero."""
        norms = self.compute_group_norms(coef)
        return self.group_weights * self.scale**2 / np.where(norms > 0, norms, np.inf)

    def compute_gradient(self, coef: Matrix) -> Matrix:
        """Return the gradient of h at the non-zero coefficients, and 0 elsewhere."""
        return self.l1 * np.sign(coef) + (self.l2 + self.compute_group_curvatures(coef)) * coef

    def compute_value(self, coef: Matrix) -> float:
        return self.compute_change(np.zeros(coef.shape), coef)

    def compute_change(self, coef: Matrix, updated: Matrix) -> float:
        """Return h(updated) - h(coef), term by term so that a small change does not cancel."""
        square_changes = (updated - coef) * (updated + coef)
        norm_sums = self.compute_group_norms(updated) + self.compute_group_norms(coef)
        group_factors = self.group_weights * self.scale**2 / np.where(norm_sums > 0, norm_sums, np.inf)
        return float(
            np.sum(self.l1 * (np.abs(updated) - np.abs(coef)) + (self.l2 / 2 + group_factors) * square_changes)
        )

    def project_on_subdifferential(self, coef: Matrix, correlations: Matrix) -> Matrix:
        """Return the subgradient of h at `coef` that is nearest `correlations`. They are equal at the optimum."""
        smooth = (self.l2 + self.compute_group_curvatures(coef)) * coef
        lowest = np.where(coef <= self.lower, -np.inf, np.where(coef > 0, self.l1, -self.l1))
        highest = np.where(coef >= self.upper, np.inf, np.where(coef < 0, -self.l1, self.l1))
        separable = (correlations - smooth).clip(lowest, highest)
        remainder = correlations - smooth - separable
        remainder_norms = np.sqrt(self.sum_by_group((remainder / self.scale) ** 2))
        radii = np.minimum(self.group_weights, remainder_norms) * self.find_zero_groups(coef)
        return smooth + separable + remainder * (radii / np.where(radii > 0, remainder_norms, 1.0))

    def find_zero_groups(self, coef: Matrix) -> Mask:
        """Return the columns of the groups whose norm is penalised and is 0."""
        return (self.group_weights > 0) & (self.compute_group_norms(coef) == 0)

    def find_active(self, coef: Matrix) -> Mask:
        """Return the coefficients that are non-zero and strictly within their bounds."""
        return (coef != 0) & (self.lower < coef) & (coef < self.upper)

    def find_near_threshold(self, coef: Matrix, correlations: Matrix, margins: Vector) -> Mask:
        """Return the non-zero columns, and those that violate optimality if `correlations` change by `margins`."""
        is_near = coef != 0
        for shifted in (
            correlations + margins,
            correlations - margins,
            correlations + np.copysign(margins, correlations),
        ):
            violations = shifted - self.project_on_subdifferential(coef, shifted)
            is_near |= np.abs(violations) > 1e-15 * np.abs(shifted)
        return is_near.any(axis=0)
