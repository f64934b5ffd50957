"""The Gram operator, the rule for refactoring, and the routes of the quadratic solvers."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data.rows import create_row_design
from fastlasso._numerics.plan import force_plan
from fastlasso._numerics.refactor_budget import RefactorBudget
from fastlasso._solvers.quadratic import sparse_descent
from fastlasso._solvers.quadratic.dual_newton import DualNewtonSolver
from fastlasso._solvers.quadratic.group_iteration import SparseIteration
from fastlasso._solvers.quadratic.sparse_descent import SparseDescent


def create_problem(row_count=50, column_count=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count)) * (rng.random((row_count, column_count)) < 0.4)
    return X, X[:, :4].sum(axis=1) + rng.normal(size=row_count)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_every_view_of_the_gram_operator_is_the_same_matrix(is_sparse, fit_intercept):
    X, y = create_problem()
    weights = np.arange(len(y)) % 3.0
    centred = X - np.average(X, axis=0, weights=weights) if fit_intercept else X
    expected = centred.T * weights @ centred / weights.sum()
    positions = np.arange(X.shape[1])
    operator = create_row_design(sp.csc_array(X) if is_sparse else X, y, weights, fit_intercept).create_working_set()
    operator.update_columns(None, positions)
    columns = operator.get_weighted_columns()
    coef = np.linspace(-1, 1, len(positions))
    assert (operator.csc_view is not None) == is_sparse
    assert_allclose(operator.compute_gram_diagonal(), expected.diagonal())
    assert_allclose(operator.apply_gram(coef), expected @ coef)
    assert_allclose(operator.compute_submatrix(positions[::2]), expected[::2, ::2], atol=1e-14)
    assert_allclose(columns.multiply_transposed(columns.multiply(coef)), expected @ coef)
    dense = columns.copy_dense_columns(positions)
    assert_allclose(dense @ dense.T, expected, atol=1e-14)


def test_refactor_budget_breaks_even_and_keeps_no_savings():
    budget = RefactorBudget()
    budget.add_extra_cost(-100.0)
    budget.add_extra_cost(4.0)
    assert not budget.should_refactor(5.0)
    assert budget.compute_remaining_cost(5.0) == 1.0
    budget.add_extra_cost(2.0)
    assert budget.should_refactor(5.0)
    assert budget.compute_remaining_cost(5.0) == 0.0
    budget.reset()
    assert budget.compute_remaining_cost(5.0) == 5.0


@pytest.mark.parametrize(
    ("decision", "owner", "method_name", "options"),
    [
        ("use_iterative", SparseDescent, "solve", {}),
        ("use_iterative", SparseIteration, "minimise", {"groups": np.arange(30) // 3}),
        ("use_dual", DualNewtonSolver, "solve", {"l1_ratio": 0.5}),
    ],
)
def test_a_plan_selects_the_route_and_does_not_change_the_result(decision, owner, method_name, options):
    X, y = create_problem()
    coefs = []
    for is_forced in (False, True):
        with (
            force_plan(use_gram=False, **{decision: is_forced}),
            mock.patch.object(owner, method_name, autospec=True, side_effect=getattr(owner, method_name)) as method,
        ):
            coefs.append(fl.lasso_path(sp.csc_array(X), y, 10, eps=0.05, tol=1e-12, **options).coefs)
        assert method.called == is_forced
    assert_allclose(coefs[1], coefs[0], atol=1e-6)


def test_an_unpenalised_glm_can_iterate_on_sparse_columns():
    X, y = create_problem(200, 10)
    expected = fl.lasso(X, y > 0, 0.0, family="binomial")
    with (
        force_plan(use_iterative=True),
        mock.patch.object(SparseDescent, "solve", autospec=True, side_effect=SparseDescent.solve) as solve,
    ):
        actual = fl.lasso(sp.csc_array(X), y > 0, 0.0, family="binomial")
    assert solve.called
    assert_allclose(actual.coef, expected.coef, atol=1e-6)


def test_momentum_takes_fewer_sweeps_than_relaxation_on_correlated_columns():
    X, y = create_problem(60, 40)
    X = sp.csc_array(X[:, :1] * 10 + X)

    def count_sweeps():
        with force_plan(use_gram=False, use_iterative=True), mock.patch.object(sparse_descent, "sweep_lanes") as sweep:
            sweep.side_effect = sweep_lanes
            fl.lasso_path(X, y, 16, eps=1e-3)
        return sum(call.args[-2] for call in sweep.call_args_list)

    sweep_lanes = sparse_descent.sweep_lanes
    momentum_count = count_sweeps()
    with mock.patch.object(sparse_descent, "_choose_relaxation", return_value=1.7):
        assert momentum_count < count_sweeps()
