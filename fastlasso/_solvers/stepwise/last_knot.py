"""Iterative refinement of the knot at alpha = 0, as least squares is sensitive to the Gram's rounding error."""

import math

import numpy as np

from fastlasso._data.design import WorkingSet
from fastlasso._numerics.pivoted_factor import factor_gram
from fastlasso._penalties.base import Penalty
from fastlasso._tolerances import LAST_KNOT_PIVOT_TOLERANCE, LAST_KNOT_STEP_TOLERANCE, RELATIVE_ROUNDING_ERROR
from fastlasso._types import Vector

_MAX_ITERATIONS = 3


def refine_last_knot(working_set: WorkingSet, penalty: Penalty, target: int, coef: Vector, signs: Vector) -> None:
    """Correct `coef` in place with gradients from the rows of X, and set the entries that are rounding error to 0.

    `penalty`, `coef` and `signs` cover the working set. Only active columns strictly within their bounds change.
    """
    design = working_set.design
    column_std = penalty.column_std
    positions = ((signs != 0) & penalty.find_active(coef)).nonzero()[0]
    if not len(positions):
        return
    factor = factor_gram(working_set.compute_submatrix(positions), LAST_KNOT_PIVOT_TOLERANCE, len(positions))
    independent = positions[factor.independent]
    y_std = math.sqrt(design.summary.y_variance[target])
    full_coef = np.zeros(design.column_count)
    for _ in range(_MAX_ITERATIONS):
        full_coef[working_set.columns] = coef
        gradient = design.compute_refined_gradient(full_coef, target)[working_set.columns[independent]]
        change = factor.inverse.dot(gradient.dot(factor.inverse))
        coef[independent] += change
        residual_scale = y_std + np.abs(coef).dot(column_std)
        if np.abs(change).dot(column_std[independent]) <= LAST_KNOT_STEP_TOLERANCE * residual_scale:
            break
    is_negligible = np.abs(coef[positions]) * column_std[positions] <= RELATIVE_ROUNDING_ERROR * residual_scale
    coef[positions[is_negligible]] = 0.0
    np.minimum(np.maximum(coef, penalty.lower), penalty.upper, out=coef)
