"""Ridge at one shift, by a Cholesky factor of the smaller of A'A and AA'."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dlange, dpocon, dpotrf, dpotrs

from fastlasso._solvers.least_squares.linalg import check_lapack_info, compute_squared_norms
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution, compute_direct_gaps
from fastlasso._solvers.least_squares.standard_form import StandardForm
from fastlasso._tolerances import MAX_RIDGE_GRAM_CONDITION, RIDGE_REFINEMENT_CONDITION
from fastlasso._types import Matrix


class _Factor(NamedTuple):
    lower: Matrix
    condition: float
    """An estimate of the condition number of the factored matrix."""

    def solve(self, right_sides: Matrix) -> Matrix:
        """Return the solution of the factored system for each row of `right_sides`."""
        solutions, info = dpotrs(self.lower, right_sides.T, lower=1)
        check_lapack_info("dpotrs", info)
        return solutions.T


def solve_by_cholesky(problem: RidgeProblem, shift: float) -> Solution | None:
    """Return the solution, or None if the system is ill conditioned or no column is penalised."""
    if not len(problem.penalised):
        return None
    return _solve_dual(problem, shift) if problem.is_row_form else _solve_primal(problem, shift)


def _factor_system(matrix: Matrix, min_eigenvalue: float, error_scale: float = 0.0) -> _Factor | None:
    """Return the factor, or None if the condition number exceeds MAX_RIDGE_GRAM_CONDITION.

    `min_eigenvalue` is a lower bound. The matrix has errors relative to the larger of its norm and `error_scale`.
    """
    norm = max(error_scale, dlange("1", matrix.T))
    lower, info = dpotrf(matrix.T, lower=1, clean=0)
    if info:
        return None
    if norm > RIDGE_REFINEMENT_CONDITION * min_eigenvalue:
        estimate, info = dpocon(lower, 1.0, "L")
        if not info:
            min_eigenvalue = max(min_eigenvalue, estimate)
    if not norm <= MAX_RIDGE_GRAM_CONDITION * min_eigenvalue:
        return None
    return _Factor(lower, norm / min_eigenvalue)


def _solve_primal(problem: RidgeProblem, shift: float) -> Solution | None:
    """Solve (G + shift D) w = X'Sy for u = w / scale, where `scale` gives the system a unit diagonal.

    So the condition number does not depend on the units of the columns.
    """
    design = problem.design
    summary = design.summary
    usable = slice(None) if len(problem.usable) == design.column_count else problem.usable
    penalties = shift * problem.penalty_weights[usable]
    diagonal = summary.x_variance[usable] + penalties
    scale = 1 / np.sqrt(diagonal)
    scaled_penalties = penalties / diagonal
    system = problem.get_gram(problem.usable) * scale
    system *= scale[:, None]
    system.flat[:: len(system) + 1] = 1.0
    factor = _factor_system(system, float(scaled_penalties.min()))
    if factor is None:
        return None
    correlations = summary.correlations[:, usable] * scale
    scaled_coefs = factor.solve(correlations)
    coefs = np.zeros(summary.correlations.shape)
    coefs[:, usable] = scaled_coefs * scale
    if factor.condition > RIDGE_REFINEMENT_CONDITION:
        gradients = np.array([design.compute_refined_gradient(coef, target) for target, coef in enumerate(coefs)])
        scaled_coefs += factor.solve((gradients[:, usable] - penalties * coefs[:, usable]) * scale)
        coefs[:, usable] = scaled_coefs * scale
    gradients = correlations - scaled_coefs @ system
    losses = summary.y_variance - np.vecdot(scaled_coefs, correlations + gradients + scaled_penalties * scaled_coefs)
    null_losses = summary.y_variance
    if len(problem.unpenalised):
        is_unpenalised = problem.penalty_weights[usable] == 0
        null_correlations = correlations[:, is_unpenalised]
        null_coefs = np.linalg.solve(system[np.ix_(is_unpenalised, is_unpenalised)], null_correlations.T).T
        null_losses = np.maximum(null_losses - np.vecdot(null_correlations, null_coefs), 0.0)
    gaps = compute_direct_gaps(np.vecdot(gradients, factor.solve(gradients)), null_losses, factor.condition)
    return Solution(coefs[None], np.maximum(losses, 0.0)[None], gaps[None])


def _solve_dual(problem: RidgeProblem, shift: float) -> Solution | None:
    """Solve (AA' + shift) a = b, so that v = A'a. The duality gap is the squared residual of that system."""
    form = StandardForm(problem)
    system, removed_trace = form.compute_row_gram(1.0)
    system.flat[:: len(system) + 1] += shift
    factor = _factor_system(system, shift, removed_trace)
    if factor is None:
        return None
    duals = form.project(factor.solve(form.targets))
    standard_coefs = form.apply_transpose(duals)
    if factor.condition > RIDGE_REFINEMENT_CONDITION:
        correction = form.project(factor.solve(form.targets - form.apply(standard_coefs) - shift * duals))
        duals += correction
        standard_coefs += form.apply_transpose(correction)
    losses = compute_squared_norms(shift * duals)
    gaps = compute_direct_gaps(compute_squared_norms(form.targets - duals @ system), form.null_losses, factor.condition)
    return Solution(form.convert_to_coefs(standard_coefs[None]), losses[None], gaps[None], row_system=system)
