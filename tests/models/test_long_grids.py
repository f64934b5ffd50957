import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._solvers.stepwise.long_grid import LongGridEngine
from tests.references.optimality import Problem, compute_lasso_gaps, create_correlated_data
from tests.references.stepping import create_degenerate_problem
from tests.spies import spy_on


@pytest.mark.parametrize("shape", [(60, 20), (40, 1200)])
def test_long_grid_contains_the_models_of_a_short_grid(shape):
    X, y = create_correlated_data(*shape)
    long_path = fl.lasso_path(X, y, 1981)
    short_path = fl.lasso_path(X, y, 100)
    assert compute_lasso_gaps(X, y, long_path).max() < 1e-10
    assert long_path.gaps.max() < 1e-10
    for name in ("alphas", "coefs", "intercepts", "deviances", "df"):
        assert_allclose(getattr(long_path, name)[::20], getattr(short_path, name), atol=1e-7)
    assert long_path.sparse_coefs.has_canonical_format
    assert long_path.sparse_coefs.data.all()


def test_knots_are_chosen_by_cost():
    X, y = create_correlated_data(40, 300)
    with spy_on(LongGridEngine, "propose_models") as propose_models:
        fl.lasso_path(X, y)
        assert fl.lasso_path(X, y, 1000, l1_ratio=0.5).converged.all()
        assert not propose_models.called
        fl.lasso_path(X, y, 1000)
        assert propose_models.called


def test_solver_lars_is_optimal_on_degenerate_problems():
    for seed in range(60):
        X, y, options = create_degenerate_problem(seed)
        options |= {"bounds": (-0.1, np.inf)} if seed % 3 == 0 else {}
        path = fl.lasso_path(X, y, 15, solver="lars", **options)
        fits = [*path, *(fl.lasso(X, y, k * path.alphas[0], solver="lars", **options) for k in (0, 0.3, 2))]
        assert max(map(Problem(X, y, **options).compute_kkt_violation, fits)) < 1e-9, seed


@pytest.mark.parametrize("max_features", [0, 7, 30])
def test_knots_and_grid_agree_with_max_features_and_multiple_targets(max_features):
    X, y = create_correlated_data(40, 1200)
    Y = np.column_stack([y, np.sin(y)])
    knots, grid = (fl.lasso_path(X, Y, max_features=max_features, solver=solver) for solver in ("lars", "auto"))
    assert_allclose(knots.coefs, grid.coefs, atol=1e-7)


def test_cross_validation_can_use_knots():
    X, y = create_correlated_data(40, 100)
    assert_allclose(fl.lasso_cv(X, y, 4, solver="lars").errors, fl.lasso_cv(X, y, 4).errors, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"l1_ratio": 0.5}, {"family": "poisson"}, {"groups": [0, 0, 1]}, {"max_iter": 5}, {"warm_start": np.zeros(3)}],
)
@pytest.mark.parametrize("knot_options", [{"alpha": 0.1, "solver": "lars"}, {"radius": 1.0}])
def test_options_without_a_piecewise_linear_path_are_rejected(options, knot_options):
    X, y = create_correlated_data(10, 3)
    with pytest.raises(ValueError, match=f"(cannot take|does not support) {next(iter(options))}"):
        fl.lasso(X, np.abs(y), **knot_options, **options)


def test_df_excludes_coefficients_at_a_bound():
    X = np.random.default_rng(0).normal(size=(50, 6))
    path = fl.lasso_path(X, X.sum(axis=1), 20, 0.1, bounds=(0, 0.5), solver="lars")
    assert path.df.tolist() == (1 + ((path.coefs > 0) & (path.coefs < 0.5)).sum(axis=1)).tolist()
