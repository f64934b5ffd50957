"""The routes of least-angle, forward and stagewise paths, as `force_plan` selects them."""

import weakref
from functools import partial
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._models import stepping
from fastlasso._numerics.plan import force_plan
from fastlasso._solvers.stepwise import long_grid, partial_gram
from fastlasso._solvers.stepwise.greedy_engine import GreedyEngine
from tests.references.optimality import create_correlated_data

PENALTY_FACTORS = np.append(0.0, np.ones(29))
PATH_FUNCTIONS = {
    **{method: partial(fl.lars_path, method=method) for method in ("lar", "lasso", "stagewise")},
    **{method: partial(fl.forward_path, method=method, max_steps=12) for method in ("stepwise", "omp", "matching")},
    "incremental": partial(fl.stagewise_path, step=0.01, max_steps=200),
}


def patch_with_spy(module, name):
    return mock.patch.object(module, name, wraps=getattr(module, name))


@pytest.mark.parametrize("name", [*PATH_FUNCTIONS, "basis pursuit"])
def test_use_gram_selects_the_design_and_keeps_the_result(name):
    X, y = create_correlated_data(50, 30)
    coefs = []
    for use_gram in (True, False):
        with force_plan(use_gram=use_gram, candidate_limit=2), patch_with_spy(stepping, "run_engines") as spy:
            if name == "basis pursuit":
                coefs.append(fl.basis_pursuit(X, X[:, :3].sum(axis=1)).coef)
            else:
                coefs.append(PATH_FUNCTIONS[name](X, y, penalty_factor=PENALTY_FACTORS).coefs)
        design = spy.call_args.args[0]
        assert design.create_working_set().is_complete == use_gram
    assert_allclose(coefs[0], coefs[1], atol=1e-9)


@pytest.mark.parametrize("name", PATH_FUNCTIONS)
def test_use_row_factor_recomputes_the_same_path(name):
    X, y = create_correlated_data(50, 30)
    compute_path = partial(PATH_FUNCTIONS[name], X, y, penalty_factor=PENALTY_FACTORS)
    with patch_with_spy(partial_gram if name == "incremental" else stepping, "factor_loss") as spy:
        expected = compute_path()
        assert not spy.called
        with force_plan(use_row_factor=True):
            actual = compute_path()
        assert spy.called
    assert actual.moves == expected.moves
    assert_allclose(actual.coefs, expected.coefs, atol=1e-9)


def test_use_row_factor_false_keeps_an_ill_conditioned_path():
    X, y = create_correlated_data(50, 5)
    X[:, 1] = X[:, 0] + 1e-7 * y
    with patch_with_spy(stepping, "factor_loss") as spy:
        with force_plan(use_row_factor=False):
            fl.forward_path(X, y)
        assert not spy.called
        fl.forward_path(X, y)
        assert spy.called


def test_use_row_factor_is_ignored_without_rows():
    X, y = create_correlated_data(50, 5)
    with force_plan(use_row_factor=True):
        actual = fl.forward_path(fl.Moments.from_arrays(X, y))
    assert_allclose(actual.coefs, fl.forward_path(X, y).coefs, atol=1e-9)


@pytest.mark.parametrize("alpha_count", [5, 400])
def test_use_knots_overrides_the_grid_length(alpha_count):
    X, y = create_correlated_data(50, 30)
    coefs = []
    for use_knots in (True, False):
        with force_plan(use_knots=use_knots), patch_with_spy(long_grid, "KnotPath") as spy:
            coefs.append(fl.lasso_path(X, y, alpha_count, eps=1e-2, tol=1e-12).coefs)
        assert spy.called == use_knots
    assert_allclose(coefs[0], coefs[1], atol=1e-7)


def test_use_knots_is_ignored_for_an_elastic_net():
    X, y = create_correlated_data(50, 30)
    with force_plan(use_knots=True), patch_with_spy(long_grid, "KnotPath") as spy:
        assert fl.lasso_path(X, y, 5, l1_ratio=0.5).converged.all()
    assert not spy.called


def test_finished_engines_are_freed_before_the_next_batch(monkeypatch):
    X, _ = create_correlated_data(20, 5)
    live_engines = weakref.WeakSet()
    live_counts = []
    initialise_engine = GreedyEngine.__init__

    def count_live_engines(engine, problem, target):
        initialise_engine(engine, problem, target)
        live_engines.add(engine)
        live_counts.append(len(live_engines))

    monkeypatch.setattr(GreedyEngine, "__init__", count_live_engines)
    fl.forward_path(X, np.random.default_rng(0).normal(size=(20, 200)))
    assert len(live_counts) == 200
    assert max(live_counts) == 64
