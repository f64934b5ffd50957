"""Least squares within a ball: the search for the shift at which |v| equals the radius."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._data.design import Design
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.least_squares.dispatch import iterate_path_solvers, solve_at_shift
from fastlasso._solvers.least_squares.krylov import KrylovSolver
from fastlasso._solvers.least_squares.path_solver import RidgePathSolver, RidgeSettings
from fastlasso._solvers.least_squares.solution import Solution
from fastlasso._tolerances import (
    DIRECT_RADIUS_TOLERANCE,
    MIN_KRYLOV_RADIUS_SHIFT_RATIO,
    MIN_SPECTRAL_RADIUS_SHIFT_RATIO,
    RADIUS_TOLERANCE,
)
from fastlasso._types import Vector

_MAX_LOG_SHIFT = 690.0  # its exponential is finite


class RadiusSolution(NamedTuple):
    design: Design
    """The form of the design that was read."""
    solution: Solution
    shifts: Vector
    """For each target."""
    radius_error: float = 0.0
    """The largest relative error in |v|, or 0 if that is within tolerance."""


def solve_within_radius(
    design: Design, columns: ColumnOptions, radius: float, settings: RidgeSettings
) -> RadiusSolution:
    if radius == 0:
        factors = np.ones(design.column_count) if columns.factors is None else columns.factors
        unpenalised_only = columns._replace(factors=np.where(factors > 0, np.inf, 0.0))
        design, solution = solve_at_shift(design, unpenalised_only, 0.0, settings)
        return RadiusSolution(design, solution, np.full(design.n_targets, np.inf))
    tol = settings.iteration.tol
    for solver in iterate_path_solvers(design, columns, settings, needs_df=False):
        shifts = find_radius_shifts(solver, radius)
        if not solver.is_accurate_at(shifts.min()):
            continue
        # Rounding error in the zero eigenvalues of dependent rows can add to |v|, so the coefficients are measured.
        solution = solver.solve(shifts[None])
        errors = np.sqrt((solution.coefs[0] / radius) ** 2 @ solver.problem.penalty_weights) - 1
        radius_error = float(np.where(shifts > 0, np.abs(errors), errors).max())
        if solution.iteration_count:
            is_within_tolerance = radius_error <= max(RADIUS_TOLERANCE, tol)
            is_accepted = is_within_tolerance and float(solution.gaps.max()) <= tol
        else:
            is_within_tolerance = radius_error <= RADIUS_TOLERANCE
            is_accepted = radius_error <= DIRECT_RADIUS_TOLERANCE
        result = RadiusSolution(solver.problem.design, solution, shifts, 0.0 if is_within_tolerance else radius_error)
        if is_accepted:
            break
    return result


def find_radius_shifts(solver: RidgePathSolver, radius: float) -> Vector:
    """Return for each target the shift at which |v| = radius, or 0 if least squares lies within the radius."""
    return np.array([_find_target_shift(solver, radius, target) for target in range(len(solver.null_losses))])


def _find_target_shift(solver: RidgePathSolver, radius: float, target: int) -> float:
    """Descend in log(shift) to a bracket, since a Krylov solver is slower at a smaller shift, then find the root."""

    def compute_norm_excess(log_shift: float) -> float:
        return solver.compute_target_norm(math.exp(log_shift), target) - radius

    min_eigenvalue, max_eigenvalue = solver.get_eigenvalue_range()
    min_ratio = MIN_KRYLOV_RADIUS_SHIFT_RATIO if isinstance(solver, KrylovSolver) else MIN_SPECTRAL_RADIUS_SHIFT_RATIO
    log_min_eigenvalue = math.log(min_eigenvalue)
    # |v| <= sqrt(null_loss / shift) / 2, as sigma / (sigma^2 + shift) peaks at sigma^2 = shift.
    log_bound = math.log(solver.null_losses[target] or max_eigenvalue) - 2 * np.log(radius)
    upper = min(max(math.log(max_eigenvalue), log_bound), _MAX_LOG_SHIFT)
    while True:
        step = 1 if upper > log_min_eigenvalue - 5 else 4  # far below the eigenvalues, |v| hardly changes
        lower = upper - step
        if lower <= log_min_eigenvalue + math.log(min_ratio):
            return 0.0
        if compute_norm_excess(lower) > 0:
            break
        upper = lower
    if compute_norm_excess(upper) > 0:  # the root is above _MAX_LOG_SHIFT
        return math.exp(upper)
    return math.exp(scipy.optimize.brentq(compute_norm_excess, lower, upper, xtol=1e-14))
