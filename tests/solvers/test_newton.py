"""The proximal Newton iteration on a batch of models, with each quadratic model and data form."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit

import fastlasso as fl
from fastlasso._data.factory import create_design
from fastlasso._data.loss.blocks import BlockLoss
from fastlasso._data.loss.factory import create_loss
from fastlasso._kernels.losses.rows import LOSS, SUM_COUNT
from fastlasso._numerics.plan import force_plan
from fastlasso._solvers.newton.matrix_free import MatrixFreeSolver
from tests.references.optimality import Problem
from tests.spies import spy_on


def create_logistic_data(row_count, column_count, density=0.3):
    rng = np.random.default_rng(0)
    X = rng.normal(1.0, size=(row_count, column_count)) * (rng.random((row_count, column_count)) < density)
    return X, 1.0 * (X[:, :4] @ [2.0, -2.0, 1.0, -1.0] + rng.logistic(size=row_count) > 0)


def convert_matrix(X, form):
    if form == "dask":
        return pytest.importorskip("dask.array").from_array(X, chunks=(700, -1))
    return sp.csc_array(X) if form == "sparse" else X


@pytest.mark.parametrize("form", ["dense", "sparse", "dask"])
@pytest.mark.parametrize("model_count", [1, 3, 16])
def test_loss_gradient_and_hessian_match_their_formulas(form, model_count):
    X, y = create_logistic_data(2003, 9)  # more than one tile of rows, and no multiple of the SIMD width
    working_set = create_design(convert_matrix(X, form), y, None, True, "binomial").create_working_set()
    working_set.update_columns(None, np.arange(7))
    Z = X[:, :7] - working_set.shift
    rng = np.random.default_rng(1)
    coefs = rng.normal(size=(model_count, 7)) * [1, 0, 1, 1, 1, 0, 1]
    intercepts = rng.normal(size=model_count)
    gradients = np.empty(coefs.shape)
    sums = np.empty((model_count, SUM_COUNT))
    loss = create_loss(working_set, 0)
    loss.evaluate_models(coefs, intercepts, gradients, sums)
    predictors = coefs @ Z.T + intercepts[:, None]
    means = expit(predictors)
    assert_allclose(sums[:, LOSS], (np.logaddexp(0, predictors) - y * predictors).mean(axis=1))
    assert_allclose(gradients, (y - means) @ Z / len(y), atol=1e-14)

    indices = np.array([0, 2, 5])
    hessian = loss.create_hessian(coefs[0], intercepts[0], indices)
    weights = means[0] * (1 - means[0]) / len(y)
    centred = Z[:, indices] - np.average(Z[:, indices], axis=0, weights=weights)
    assert_allclose(hessian.working_set.gram[:3, :3], (centred.T * weights) @ centred, atol=1e-14)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.4, "fit_intercept": False},
        {"bounds": (-0.5, 0.8), "penalty_factor": np.arange(40) > 0},
    ],
)
@pytest.mark.parametrize(("alpha_count", "method_name"), [(40, "_descend_models"), (4, "_descend_model")])
def test_both_quadratic_models_reach_the_same_optima(options, alpha_count, method_name):
    X, y = create_logistic_data(300, 40)
    options = options | {"family": "binomial", "tol": 1e-10}
    with force_plan(use_iterative=False), spy_on(MatrixFreeSolver, method_name) as descend:
        expected = fl.lasso_path(sp.csc_array(X), y, alpha_count, 0.01, **options)
    assert not descend.called
    with force_plan(use_iterative=True), spy_on(MatrixFreeSolver, method_name) as descend:
        actual = fl.lasso_path(sp.csc_array(X), y, alpha_count, 0.01, **options)
    assert descend.called
    assert_allclose(actual.coefs, expected.coefs, atol=1e-6)
    assert max(map(Problem(X, y, **options).compute_kkt_violation, actual)) < 1e-6


def test_the_models_of_a_batch_share_their_passes_over_row_blocks():
    X, y = create_logistic_data(2000, 12)
    with spy_on(BlockLoss, "_run_pass") as run_pass:
        actual = fl.lasso_path(convert_matrix(X, "dask"), y, 60, 0.05, family="binomial")
    assert run_pass.call_count < len(actual)
    assert_allclose(actual.coefs, fl.lasso_path(X, y, 60, 0.05, family="binomial").coefs, atol=1e-4)


@pytest.mark.parametrize("solver", ["cd", "fista"])
def test_each_model_of_a_batch_has_a_descending_history(solver):
    X, y = create_logistic_data(100, 8)
    for fit in fl.lasso_path(X, y, 30, 0.05, family="binomial", solver=solver):
        assert len(fit.history) == fit.n_iter
        assert (np.diff(fit.history) <= 1e-10).all()
        assert_allclose(fit.history[-1], Problem(X, y, family="binomial").compute_objective(fit))


@pytest.mark.parametrize("solver", ["cd", "fista"])
def test_the_history_of_a_distant_alpha_has_every_step(solver):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 30))
    y = X[:, 0] + rng.standard_normal(80) > 0
    fit = fl.lasso(X, y, 0.003, family="binomial", solver=solver)
    assert fit.converged
    assert len(fit.history) == fit.n_iter
