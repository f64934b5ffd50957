"""The order in which the direct ridge solvers are tried."""

from collections.abc import Iterator

import numpy as np

from fastlasso._solvers.least_squares.cholesky import solve_by_cholesky
from fastlasso._solvers.least_squares.eigen_solvers import DualEigenSolver, PrimalEigenSolver
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution
from fastlasso._solvers.least_squares.spectrum import SpectralSolver
from fastlasso._solvers.least_squares.svd_solvers import SvdSolver, TallSvdSolver, WideSvdSolver
from fastlasso._solvers.least_squares.triangular_factor import compute_triangular_factor


def solve_directly(problem: RidgeProblem, shift: float) -> Solution:
    return solve_by_cholesky(problem, shift) or create_svd_solver(problem).solve(np.array([[shift]]))


def iterate_spectral_solvers(problem: RidgeProblem) -> Iterator[SpectralSolver]:
    """Yield the eigendecomposition if one applies, then the SVD, which is accurate at every shift."""
    if len(problem.penalised):
        if problem.is_row_form:
            yield DualEigenSolver(problem)
        elif not len(problem.unpenalised):
            yield PrimalEigenSolver(problem)
    yield create_svd_solver(problem)


def create_spectral_solver(problem: RidgeProblem, min_shift: float) -> SpectralSolver:
    """Return the cheapest solver that is accurate from `min_shift` up."""
    return next(solver for solver in iterate_spectral_solvers(problem) if solver.is_accurate_at(min_shift))


def create_svd_solver(problem: RidgeProblem) -> SvdSolver:
    if problem.is_row_form:
        return WideSvdSolver(problem)
    return TallSvdSolver(problem, compute_triangular_factor(problem))
