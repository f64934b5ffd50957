"""Least squares from a factor of X, with iterative refinement in twice the working precision.

Each route yields a whitening matrix B, such that sqrt(S) X B is an orthonormal basis of the centred columns and the
columns of B lie in the row space of X. Then BB' is the pseudo-inverse of the Gram: it gives the minimum-norm solution,
the corrections of iterative refinement (Björck 1987) and the standard errors.
"""

from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.row_access import get_row_design
from fastlasso._data.rows import RowDesign
from fastlasso._kernels.linalg.compensated import add_combination, scale_pairs
from fastlasso._numerics.cost_model import MAX_NEGLIGIBLE_REFINEMENT_FLOPS
from fastlasso._solvers.least_squares.cholesky import solve_by_cholesky
from fastlasso._solvers.least_squares.linalg import compute_relative_sizes, compute_squared_norms
from fastlasso._solvers.least_squares.problem import DEFAULT_COLUMN_OPTIONS, RidgeProblem
from fastlasso._solvers.least_squares.solution import compute_direct_gaps
from fastlasso._solvers.least_squares.svd_solvers import TallSvdSolver, WideSvdSolver
from fastlasso._solvers.least_squares.triangular_factor import (
    TriangularFactor,
    compute_triangular_factor,
    factor_by_cholesky,
    factor_by_qr,
    find_unresolved_targets,
    is_cholesky_accurate,
)
from fastlasso._tolerances import MAX_NORMAL_EQUATIONS_CONDITION, OLS_REFINEMENT_AMPLIFICATION
from fastlasso._types import Indices, Mask, Matrix, Vector

_MAX_REFINEMENT_STEPS = 10
_CHUNK_ENTRIES = 1 << 15
_MIN_CHUNK_ROWS = 32


class LeastSquaresSolution(NamedTuple):
    """Each array has an entry or a row for each target, unless it says otherwise."""

    design: Design
    """The form of the design that was read."""
    coefs: Matrix
    intercepts: Vector
    losses: Vector
    gaps: Vector
    rank: int
    iteration_count: int = 0
    """Of iterative refinement."""
    coef_variances: Vector | None = None
    """The diagonal of BB', with an entry for each column. It may be None if the fit interpolates."""
    intercept_variance: float = 1.0
    """1 + mean' BB' mean."""
    whitening: Matrix | None = None
    """B, on the non-empty columns of a sparse X. It may be None if the fit interpolates."""
    row_system: Matrix | None = None
    """The matrix that was factored, if `whitening` is None."""


class _Basis(NamedTuple):
    """B, and the least-squares fit in the orthonormal basis sqrt(S) X B."""

    whitening: Matrix
    projections: Matrix
    min_losses: Vector
    condition: float
    """The relative error of B, over EPSILON."""


class _Residuals(NamedTuple):
    """Statistics of r = y - intercept - Xw for some targets."""

    gradients: Matrix
    """(X - mean)'Sr."""
    means: Vector
    """0 without an intercept."""
    variances: Vector | None


def solve_least_squares(design: Design, solver: str) -> LeastSquaresSolution:
    """Return the minimum-norm solution. `solver` is as in `ols`."""
    rows = get_row_design(design)
    if rows is not None:
        is_nonempty = rows.storage.find_nonempty_columns() if rows is design else None
        if is_nonempty is not None:
            return _solve_on_nonempty_columns(rows, is_nonempty, solver)
        if design.max_rank < design.column_count:
            return _solve_wide(RidgeProblem(rows, DEFAULT_COLUMN_OPTIONS), solver)
    return _solve_tall(RidgeProblem(design.compute_gram_design(), DEFAULT_COLUMN_OPTIONS), solver)


def _solve_on_nonempty_columns(rows: RowDesign, is_nonempty: Mask, solver: str) -> LeastSquaresSolution:
    """Omit the empty columns of a sparse X, each of which would take a row of B."""
    reduced = solve_least_squares(rows.select_columns(is_nonempty), solver)
    coefs = np.zeros((rows.n_targets, rows.column_count))
    coefs[:, is_nonempty] = reduced.coefs
    coef_variances = np.zeros(rows.column_count)
    if reduced.coef_variances is not None:
        coef_variances[is_nonempty] = reduced.coef_variances
    return reduced._replace(design=rows, coefs=coefs, coef_variances=coef_variances)


def _solve_tall(problem: RidgeProblem, solver: str) -> LeastSquaresSolution:
    factor = _compute_factor(problem, solver)
    if solver == "svd":
        whitening, projections = TallSvdSolver(problem, factor).compute_whitening()
    else:
        whitening = _compute_whitening(problem, factor)
        projections = factor.rotated_targets
    solution = _solve_in_basis(problem, _Basis(whitening, projections, factor.min_losses, factor.condition))
    if problem.rows is not None or not factor.is_from_gram:
        return solution
    # No rows have verified the factor. A difference between columns that it lost may explain the whole residual.
    y_variance = problem.design.summary.y_variance
    excess = solution.gaps * y_variance + np.where(find_unresolved_targets(problem, factor), solution.losses, 0.0)
    condition = factor.condition if factor.pivoted.rank else 0.0
    return solution._replace(gaps=compute_direct_gaps(excess, y_variance, condition))


def _solve_wide(problem: RidgeProblem, solver: str) -> LeastSquaresSolution:
    design = problem.design
    solution = solve_by_cholesky(problem, 0.0) if solver in ("auto", "normal") else None
    if solution is not None:
        coefs = solution.coefs[0]
        return LeastSquaresSolution(
            design=design,
            coefs=coefs,
            intercepts=design.summary.y_mean - coefs @ design.summary.x_mean,
            losses=solution.losses[0],
            gaps=solution.gaps[0],
            rank=design.max_rank,
            row_system=solution.row_system,
        )
    if solver == "normal" and len(problem.usable):  # dependent rows need the pivoted factor
        return _solve_tall(RidgeProblem(design.compute_gram_design(), problem.columns), solver)
    svd_solver = WideSvdSolver(problem)
    whitening, projections = svd_solver.compute_whitening()
    min_eigenvalue, max_eigenvalue = svd_solver.get_eigenvalue_range()
    condition = np.sqrt(max_eigenvalue / min_eigenvalue)
    return _solve_in_basis(problem, _Basis(whitening, projections, svd_solver.min_losses, condition))


def _compute_factor(problem: RidgeProblem, solver: str) -> TriangularFactor:
    if solver == "auto":
        return compute_triangular_factor(problem)
    if solver != "normal":
        return factor_by_qr(problem)
    factor = factor_by_cholesky(problem)
    if problem.rows is not None and not is_cholesky_accurate(problem, factor, MAX_NORMAL_EQUATIONS_CONDITION):
        raise ValueError('X is too ill-conditioned for the normal equations. Use solver="auto" or "qr".')
    return factor


def _compute_whitening(problem: RidgeProblem, factor: TriangularFactor) -> Matrix:
    """Return B: the inverse of the factor, less its component in the null space of X."""
    pivoted = factor.pivoted
    whitening = np.zeros((problem.design.column_count, pivoted.rank))
    whitening[factor.independent_columns] = pivoted.inverse
    if pivoted.rank < len(factor.columns):
        null_vectors = factor.compute_null_vectors(problem)
        null_basis, null_upper = np.linalg.qr(null_vectors)
        null_coordinates = np.linalg.solve(null_upper, null_basis[: pivoted.rank].T @ pivoted.inverse)
        whitening[factor.pivoted_columns] -= null_vectors @ null_coordinates
    return whitening


def _solve_in_basis(problem: RidgeProblem, basis: _Basis) -> LeastSquaresSolution:
    summary = problem.design.summary
    whitening = basis.whitening
    coefs = basis.projections @ whitening.T
    if problem.is_row_form:
        excess = np.zeros(len(coefs))  # refinement measures it
    else:
        excess = compute_squared_norms((summary.correlations - coefs @ problem.get_gram()) @ whitening)
    solution = LeastSquaresSolution(
        design=problem.design,
        coefs=coefs,
        intercepts=summary.y_mean - coefs @ summary.x_mean,
        losses=basis.min_losses.copy(),
        gaps=compute_relative_sizes(excess, summary.y_variance),
        rank=whitening.shape[1],
        coef_variances=compute_squared_norms(whitening),
        intercept_variance=1 + float(compute_squared_norms(summary.x_mean @ whitening)),
        whitening=whitening,
    )
    return solution._replace(iteration_count=_refine_solution(problem, basis, solution))


def _find_targets_to_refine(problem: RidgeProblem, basis: _Basis) -> Indices:
    """Return the targets for which refinement gains digits, or all if its cost is negligible."""
    design = problem.design
    y_variance = design.summary.y_variance
    rows = problem.rows
    is_negligible = rows is not None and rows.storage.entry_count * design.n_targets <= MAX_NEGLIGIBLE_REFINEMENT_FLOPS
    if is_negligible or problem.is_row_form or basis.condition > OLS_REFINEMENT_AMPLIFICATION:
        return y_variance.nonzero()[0]
    return (y_variance > OLS_REFINEMENT_AMPLIFICATION * basis.min_losses).nonzero()[0]


def _refine_solution(problem: RidgeProblem, basis: _Basis, solution: LeastSquaresSolution) -> int:
    """Apply w += BB' gradient to `solution` in place, with its intercepts, losses and gaps. Return the step count."""
    summary = problem.design.summary
    targets = _find_targets_to_refine(problem, basis)
    previous_step_sizes = np.full(len(targets), np.inf)
    step_count = 0
    while len(targets) and step_count < _MAX_REFINEMENT_STEPS:
        step_count += 1
        residuals = _compute_residuals(problem, solution, targets)
        whitened_gradients = residuals.gradients @ basis.whitening
        steps = whitened_gradients @ basis.whitening.T
        excess = compute_squared_norms(whitened_gradients)
        solution.coefs[targets] += steps
        solution.intercepts[targets] += residuals.means - steps @ summary.x_mean
        solution.gaps[targets] = excess / summary.y_variance[targets]
        if residuals.variances is not None:
            solution.losses[targets] = np.maximum(residuals.variances - excess, 0.0)
        # The next step is about EPSILON * condition times this one. It is taken if it exceeds a hundredth of the
        # rounding error of w, and the steps are still halving. The sizes here are squared.
        step_sizes = compute_squared_norms(steps * problem.column_sizes)
        coef_sizes = compute_squared_norms(solution.coefs[targets] * problem.column_sizes)
        is_improving = (step_sizes * basis.condition**2 > 1e-4 * coef_sizes) & (step_sizes < previous_step_sizes / 4)
        previous_step_sizes = step_sizes[is_improving]
        targets = targets[is_improving]
    return step_count


def _compute_residuals(problem: RidgeProblem, solution: LeastSquaresSolution, targets: Indices) -> _Residuals:
    design = problem.design
    if problem.rows is None:
        gradients = [design.compute_refined_gradient(solution.coefs[target], int(target)) for target in targets]
        return _Residuals(np.array(gradients), np.zeros(len(targets)), None)
    return _compute_compensated_residuals(problem.rows, design.summary.x_mean, solution, targets)


def _compute_compensated_residuals(
    rows: RowDesign, x_mean: Vector, solution: LeastSquaresSolution, targets: Indices
) -> _Residuals:
    """Sum over the uncentred rows [X | 1] in twice the working precision. Axes of length 2 hold (high, low) parts."""
    column_count = rows.column_count
    weights = rows.sample_weight / 2.0 ** np.frexp(rows.total_weight)[1]  # a power of 2, so the division is exact
    weighted_sums = np.zeros((len(targets), 2, column_count + 1))
    squared_sums = np.zeros(len(targets))
    negated_models = np.zeros((len(targets), 2, column_count + 1))
    negated_models[:, 0, :-1] = -solution.coefs[targets]
    negated_models[:, 0, -1] = -solution.intercepts[targets]
    for row_range, tile in rows.storage.iterate_bands(max(_MIN_CHUNK_ROWS, _CHUNK_ENTRIES // column_count)):
        augmented = np.ones((len(tile), column_count + 1))
        augmented[:, :-1] = tile
        transposed = augmented.T.copy()
        for index, target in enumerate(targets):
            residuals = np.zeros((2, len(tile)))
            residuals[0] = rows.y[row_range, target]
            add_combination(negated_models[index], transposed, residuals)
            squared_sums[index] += weights[row_range] @ residuals.sum(axis=0) ** 2
            scale_pairs(weights[row_range], residuals)
            add_combination(residuals, augmented, weighted_sums[index])
    if rows.fit_intercept:  # X'Sr - mean * sum(Sr)
        negated_mean = np.append(-x_mean, 0.0)[None]
        for sums in weighted_sums:
            add_combination(sums[:, -1:].copy(), negated_mean, sums)
    weight_sum = weights.sum()
    averages = weighted_sums.sum(axis=1) / weight_sum
    means = averages[:, -1] if rows.fit_intercept else np.zeros(len(targets))
    return _Residuals(averages[:, :-1], means, squared_sums / weight_sum - means**2)
