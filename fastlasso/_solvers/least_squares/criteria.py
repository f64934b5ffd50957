"""Generalised cross-validation (GCV) and exact leave-one-out, as functions of the shift."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.least_squares.direct import create_spectral_solver
from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import RidgeStatistics
from fastlasso._solvers.least_squares.problem import RidgeProblem, create_direct_problem
from fastlasso._solvers.least_squares.spectrum import RowChunk, SpectralSolver
from fastlasso._tolerances import (
    MAX_LEVERAGE_RELATIVE_ERROR,
    MAX_UNREFITTED_RELATIVE_ERROR,
    MIN_ESTIMATED_RESIDUAL_DF,
    NEGLIGIBLE_LEFT_VECTOR_ERROR,
    UNIT_LEVERAGE_TOLERANCE,
)
from fastlasso._types import Mask, Matrix, Vector

_MAX_BATCH_ENTRIES = 1 << 21  # leverages held at a time
_MODELS_PER_PRODUCT = 128
_MAX_REFITS_PER_CHUNK = 20
_MAX_REFITTED_ONE_MINUS_LEVERAGE = 1e-3


class Scores(NamedTuple):
    """The criterion for each shift, averaged over the targets."""

    errors: Vector
    estimate_errors: Vector | None = None
    """The standard errors that a randomised df leaves in `errors`."""


type Criterion = Callable[[RidgeStatistics, Vector], Scores | None]
"""It returns None if the solver is not accurate enough at those shifts."""


def compute_gcv(statistics: RidgeStatistics, shifts: Vector, copy_count: int = 0) -> Scores:
    """Return n RSS / (n - df)^2. If n - df is exactly 0 at every shift, the fit is exact and the score is 0.

    n includes `copy_count` exact copies of rows, which were merged into the weights of the design.
    """
    design = statistics.problem.design
    df = statistics.compute_df(shifts)
    mean_losses = statistics.compute_losses(shifts[:, None]).mean(axis=1)
    numerators = (design.n_samples + copy_count) * design.total_weight * mean_losses
    residual_df = df.residual_df + copy_count
    residual_df[residual_df <= 0] = np.inf if df.standard_errors is None else MIN_ESTIMATED_RESIDUAL_DF
    errors = numerators / residual_df / residual_df
    return Scores(errors, None if df.standard_errors is None else 2 * errors * df.standard_errors / residual_df)


def compute_leave_one_out(solver: RidgeStatistics, shifts: Vector, out: Matrix | None = None) -> Scores | None:
    """Return the weighted mean of (r_i / (1 - h_ii))^2, or None if the leverages h_ii are not accurate enough.

    Both r_i and 1 - h_ii are computed as sums of terms that vanish with the shift, so neither cancels.
    `out`, of shape (L, k, n), receives sqrt(S_ii) r_i / (1 - h_ii).
    """
    assert isinstance(solver, SpectralSolver)
    totals = np.zeros(len(shifts))
    fractions = solver.compute_residual_fractions(shifts)
    smallest = int(shifts.argmin())
    min_denominator = solver.estimate_leverage_error(shifts[smallest]) / MAX_LEVERAGE_RELATIVE_ERROR
    for chunk in solver.iterate_row_chunks():
        squared_vectors = chunk.left_vectors**2
        needs_refit = _find_rows_to_refit(solver, chunk, squared_vectors, fractions)
        base_denominators = np.where(needs_refit, np.inf, chunk.one_minus_leverage)  # inf gives a residual of 0
        if (squared_vectors @ fractions[smallest] + base_denominators).min(initial=1.0) < min_denominator:
            return None
        batch_size = max(1, _MAX_BATCH_ENTRIES // max(len(chunk.row_indices), 1))
        for start in range(0, len(shifts), batch_size):
            batch = slice(start, start + batch_size)
            denominators = fractions[batch] @ squared_vectors.T + base_denominators
            for targets, residuals in _iterate_residuals(chunk, fractions[batch], solver.projections):
                residuals /= denominators
                totals[batch] += compute_squared_norms(residuals).sum(axis=0)
                if out is not None:
                    out[batch, targets, chunk.row_indices] = residuals.swapaxes(0, 1)
        for row in chunk.row_indices[needs_refit]:
            residuals = _compute_refitted_residuals(solver.problem, int(row), shifts)
            totals += compute_squared_norms(residuals)
            if out is not None:
                out[..., row] = residuals
    return Scores(totals / len(solver.projections))


def _find_rows_to_refit(solver: SpectralSolver, chunk: RowChunk, squared_vectors: Matrix, fractions: Matrix) -> Mask:
    """Return the rows for which the formula is 0 / 0, or loses its digits to the error in U.

    The first kind are fitted by the unpenalised columns whatever their y, so h_ii = 1 at every shift.
    The second kind count only if they are few enough to refit.
    """
    needs_refit = chunk.one_minus_leverage + squared_vectors.sum(axis=1) < UNIT_LEVERAGE_TOLERANCE
    if solver.left_vector_error <= NEGLIGIBLE_LEFT_VECTOR_ERROR:
        return needs_refit
    threshold = min(solver.left_vector_error / MAX_UNREFITTED_RELATIVE_ERROR, _MAX_REFITTED_ONE_MINUS_LEVERAGE)
    candidates = np.flatnonzero(chunk.one_minus_leverage < threshold)
    denominators = fractions @ squared_vectors[candidates].T + chunk.one_minus_leverage[candidates]
    inaccurate = candidates[(denominators < threshold * fractions.max(axis=1, keepdims=True)).any(axis=0)]
    if len(inaccurate) <= _MAX_REFITS_PER_CHUNK:
        needs_refit[inaccurate] = True
    return needs_refit


def _iterate_residuals(chunk: RowChunk, fractions: Matrix, projections: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Yield ranges of targets, each with sqrt(S) r by target, shift and row of the chunk."""
    shift_count = len(fractions)
    batch_size = max(1, _MODELS_PER_PRODUCT // shift_count)
    for start in range(0, len(projections), batch_size):
        targets = slice(start, start + batch_size)
        coordinates = fractions * projections[targets, None]
        flat_residuals = coordinates.reshape(len(coordinates) * shift_count, -1) @ chunk.left_vectors.T
        residuals = flat_residuals.reshape(len(coordinates), shift_count, len(chunk.row_indices))
        residuals += chunk.residuals[targets, None]
        yield targets, residuals


def _compute_refitted_residuals(problem: RidgeProblem, row: int, shifts: Vector) -> Matrix:
    """Return the weighted residual of `row` for each shift and target, from a fit without it under the same penalty."""
    rows = problem.rows
    assert rows is not None
    if rows.n_samples == 1:
        return np.zeros((len(shifts), rows.n_targets))
    weights = rows.sample_weight.copy()
    weights[row] = 0.0
    other_rows = rows.with_weights(weights)
    factors = np.full(rows.column_count, np.inf)
    factors[problem.usable] = problem.penalty_weights[problem.usable]
    shifts = shifts * rows.total_weight / other_rows.total_weight
    reduced = create_direct_problem(other_rows, ColumnOptions(None, factors))
    coefs = create_spectral_solver(reduced, shifts.min()).solve(shifts[:, None]).coefs
    summary = reduced.design.summary
    features = rows.storage.copy_tile(slice(row, row + 1), slice(None))[0]
    residuals: Matrix = rows.y[row] - summary.y_mean - coefs @ (features - summary.x_mean)
    return np.sqrt(rows.normalised_weights[row]) * residuals
