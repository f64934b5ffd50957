"""The interfaces that the quadratic solvers offer to other solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastlasso._data.rows import create_row_design
from fastlasso._kernels.linalg.conjugate_gradient import advance_shifted_systems
from fastlasso._kernels.linalg.extrapolation import extrapolate_models
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters, StoppingCriteria
from fastlasso._penalties.elastic_net import ElasticNetPenalty
from fastlasso._solvers.quadratic.automatic import AutoSolver
from fastlasso._solvers.quadratic.descent import CoordinateDescent
from fastlasso._solvers.quadratic.problem import QuadraticProblem


@pytest.mark.parametrize("l2", [0.0, 0.5])
@pytest.mark.parametrize("row_count", [15, 60])
@pytest.mark.parametrize("create_solver", [AutoSolver, lambda: CoordinateDescent("cyclic", 0)])
def test_each_model_of_a_batch_meets_its_own_kkt_conditions(create_solver, row_count, l2):
    rng = np.random.default_rng(0)
    size = 25
    X = rng.normal(size=(row_count, size))
    X -= X.mean(axis=0)
    working_set = create_row_design(X, X[:, 0], None, True).create_working_set()
    working_set.update_columns(None, np.arange(size))
    bounds = np.full(size, np.inf)
    penalty = ElasticNetPenalty(PenaltyParameters(np.ones(size), np.full(size, l2), -bounds, bounds, X.std(axis=0)))
    alphas = np.geomspace(0.3, 0.02, 8)
    solver = create_solver()
    for _ in range(2):  # the second batch starts with the first one's factor
        linear = rng.normal(size=(8, 1, row_count)) @ X / row_count
        problem = QuadraticProblem(working_set, linear, penalty, StoppingCriteria(1e-13, 1e-12, 100_000, 5.0))
        coefs = solver.solve_batch(problem, rng.normal(size=linear.shape), alphas).coefs[:, 0]
        subgradients = (linear[:, 0] - coefs @ X.T @ X / row_count) / alphas[:, None] - l2 * coefs
        assert np.abs(subgradients).max() < 1 + 1e-5
        assert_allclose(subgradients[coefs != 0], np.sign(coefs[coefs != 0]), atol=1e-5)


@pytest.mark.parametrize(("previous_position", "expected"), [(5.0, [3, 3, 4, 5]), (4.0, [3] * 4), (np.inf, [3] * 4)])
def test_extrapolation_is_limited_and_needs_two_distinct_positions(previous_position, expected):
    actual = np.empty((4, 1))
    extrapolate_models(np.array([2.0]), np.array([3.0]), previous_position, 4.0, np.array([4.5, 4, 3, 0]), 2.0, actual)
    assert_allclose(actual[:, 0], expected)


def test_conjugate_gradients_solve_each_shifted_system():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 6))
    gram = X.T @ X
    shifts = np.array([0.1, 10.0])
    targets = rng.normal(size=(2, 6))
    inverse_diagonals = 1 / (gram.diagonal() + shifts[:, None])
    vectors = np.stack((np.zeros((2, 6)), targets, inverse_diagonals * targets), axis=1)
    for _ in range(7):
        advance_shifted_systems(vectors[:, 2] @ gram, shifts, inverse_diagonals, np.full(2, 1e-28), vectors)
    for shift, target, solution in zip(shifts, targets, vectors[:, 0], strict=True):
        assert_allclose(gram @ solution + shift * solution, target, atol=1e-10)
