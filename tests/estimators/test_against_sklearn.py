"""Each estimator matches the scikit-learn class of the same name: parameters, fitted attributes and predictions."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import fastlasso as fl

linear_model = pytest.importorskip("sklearn.linear_model")

NAMES = [name for name in fl.estimators.__all__ if hasattr(linear_model, name)]
TIGHT_TOLERANCE = {"tol": 1e-13, "max_iter": 100_000}
ALPHAS = [30.0, 0.1, 300.0, 3.0]
SOLVER_ATTRIBUTES = {"n_iter_", "dual_gap_", "solver_"}


def create_problem(n=50, p=8, target_count=None):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 1) * rng.uniform(0.3, 3, p)
    Y = (
        X[:, :4] @ rng.normal(size=(4, target_count or 1))
        + 2
        + rng.normal(size=(n, target_count or 1)) * np.arange(1, (target_count or 1) + 1) ** 2
    )
    return X, Y if target_count else Y[:, 0], rng.uniform(0.5, 4, n)


def assert_close(actual, expected, name):
    if isinstance(expected, list) and expected and np.ndim(expected[0]):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, name)
    elif expected is None:
        assert actual is None, name
    else:
        assert np.shape(actual) == np.shape(expected), name
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, err_msg=name)


def assert_matches_sklearn(name, params, X, y, compare_solver_attributes=False, **fit_params):
    expected = getattr(linear_model, name)(**params).fit(X, y, **fit_params)
    actual = pickle.loads(pickle.dumps(getattr(fl, name)(**params).fit(X, y, **fit_params)))
    for attribute, value in vars(expected).items():
        if attribute in SOLVER_ATTRIBUTES and not compare_solver_attributes:
            assert hasattr(actual, attribute)
        elif attribute.endswith("_") and not attribute.startswith("_"):
            assert_close(getattr(actual, attribute), value, attribute)
    assert_close(actual.predict(X), expected.predict(X), "predict")


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_match(name):
    actual = inspect.signature(getattr(fl, name)).parameters
    for key, parameter in inspect.signature(getattr(linear_model, name)).parameters.items():
        if parameter.default not in ("deprecated", "warn"):
            assert actual[key].kind == parameter.kind, key
            assert actual[key].default == parameter.default, key


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("target_count", [None, 1, 3])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Lasso", {"alpha": 0.2, **TIGHT_TOLERANCE}),
        ("ElasticNet", {"alpha": 0.2, "positive": True, **TIGHT_TOLERANCE}),
        ("Ridge", {"alpha": 20}),
        ("LinearRegression", {}),
        ("LinearRegression", {"positive": True}),
        ("RidgeCV", {"alphas": ALPHAS}),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True, "scoring": "neg_mean_absolute_error"}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_mean_absolute_error"}),
    ],
)
def test_fitted_attributes_match(name, params, target_count, weighted, fit_intercept):
    X, y, weights = create_problem(target_count=target_count)
    assert_matches_sklearn(
        name, params | {"fit_intercept": fit_intercept}, X, y, sample_weight=weights if weighted else None
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("target_count", [1, 3])
def test_multi_task_lasso_matches(target_count, fit_intercept):
    X, y, _ = create_problem(target_count=target_count)
    assert_matches_sklearn("MultiTaskLasso", {"alpha": 0.8, "fit_intercept": fit_intercept, **TIGHT_TOLERANCE}, X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("target_count", [None, 1, 3])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Lars", {"n_nonzero_coefs": 4}),
        ("Lars", {"n_nonzero_coefs": 3, "fit_path": False}),
        ("LassoLars", {"alpha": 0.05}),
        ("LassoLars", {"alpha": 0.0}),
        ("LassoLars", {"alpha": 1e3}),
        ("LassoLars", {"alpha": 0.0, "max_iter": 2}),
        ("OrthogonalMatchingPursuit", {}),
        ("OrthogonalMatchingPursuit", {"n_nonzero_coefs": 5}),
    ],
)
def test_stepwise_estimators_match(name, params, target_count, fit_intercept):
    X, y, _ = create_problem(target_count=target_count)
    assert_matches_sklearn(name, params | {"fit_intercept": fit_intercept}, X, y, compare_solver_attributes=True)


@pytest.mark.parametrize("alpha", [0.5, 0.01])
def test_positive_lasso_lars_matches_coordinate_descent(alpha):
    """scikit-learn's homotopy omits its last knots, so its coordinate descent is the reference."""
    X, y, _ = create_problem(target_count=3)
    expected = linear_model.Lasso(alpha, positive=True, **TIGHT_TOLERANCE).fit(X, y)
    assert_close(fl.LassoLars(alpha, positive=True).fit(X, y).coef_, expected.coef_, "coef_")


@pytest.mark.parametrize("target_count", [None, 2])
def test_matching_pursuit_stops_at_a_residual(target_count):
    X, y, _ = create_problem(120, 300, target_count)
    assert_matches_sklearn("OrthogonalMatchingPursuit", {"tol": 3.0}, X, y, compare_solver_attributes=True)


@pytest.mark.parametrize("units", [1e-8, 1e8])
def test_matching_pursuit_ignores_a_common_scale(units):
    X, y, _ = create_problem(40, 3000)
    model = fl.OrthogonalMatchingPursuit(n_nonzero_coefs=10)
    assert_close(model.fit(X * units, y).coef_ * units, model.fit(X, y).coef_, "coef_")
    expected = fl.forward_path(X, y, "omp", 10)[-1].coef
    assert_close(model.set_params(standardize=True).fit(X, y).coef_, expected, "coef_")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("params", [{}, {"criterion": "bic"}, {"noise_variance": 9.0}, {"max_iter": 3}])
def test_information_criteria_match(params, fit_intercept):
    assert_matches_sklearn(
        "LassoLarsIC", params | {"fit_intercept": fit_intercept}, *create_problem()[:2], compare_solver_attributes=True
    )


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_ridge_chooses_an_alpha_for_each_target(scoring):
    X, y, weights = create_problem(target_count=3)
    assert_matches_sklearn(
        "RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True, "scoring": scoring}, X, y, sample_weight=weights
    )


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"alphas": ALPHAS, "cv": 3, "fit_intercept": False}),
        ("LassoCV", {"eps": 0.5, "cv": 7}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": 3}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": [0.01, 1.0, 0.1], "positive": True}),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_cross_validation_keeps_the_grid_and_fold_rules(name, params, weighted):
    X, y, weights = create_problem(n=53)
    assert_matches_sklearn(name, params | TIGHT_TOLERANCE, X, y, sample_weight=weights if weighted else None)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("name", "params"), [("LinearRegression", {}), ("RidgeCV", {"store_cv_results": True})])
def test_attributes_match_on_wide_data(name, params, fit_intercept):
    X, y, weights = create_problem(12, 30)
    assert_matches_sklearn(name, params | {"fit_intercept": fit_intercept}, X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Lasso", {"alpha": 0.1, **TIGHT_TOLERANCE}),
        ("Ridge", {"tol": 1e-12}),
        ("RidgeCV", {}),
        ("LinearRegression", {}),
    ],
)
def test_sparse_data_give_the_dense_answer(name, params):
    X, y, _ = create_problem()
    X[X < 1] = 0
    actual = getattr(fl, name)(**params).fit(sp.coo_matrix(X), y)
    assert_close(actual.predict(sp.csr_array(X)), getattr(linear_model, name)(**params).fit(X, y).predict(X), name)


def test_ridge_matches_with_per_target_alphas_or_positive_coefficients():
    X, y, weights = create_problem(target_count=3)
    assert_matches_sklearn("Ridge", {"alpha": np.array([1.0, 100.0, 0.0])}, X, y)
    sqrt_weights = np.sqrt(weights)
    n = X.shape[1]
    augmented = np.vstack((X * sqrt_weights[:, None], 3 * np.eye(n))), np.append(y[:, 0] * sqrt_weights, np.zeros(n))
    expected = linear_model.LinearRegression(positive=True, fit_intercept=False).fit(*augmented)
    actual = fl.Ridge(9.0, positive=True, fit_intercept=False).fit(X, y[:, 0], weights)
    assert_close(actual.coef_, expected.coef_, "coef_")


def test_leave_one_out_refits_a_row_of_full_leverage():
    X, y, _ = create_problem(20, 4)
    X[:, 0] = np.arange(20) == 7
    factors = [0, 1, 1, 1]
    model = fl.RidgeCV([2.0], store_cv_results=True, penalty_factor=factors).fit(X, y)
    for row in (6, 7):
        refit = fl.ridge(np.delete(X, row, 0), np.delete(y, row), 2.0, penalty_factor=factors)
        assert model.cv_results_[row, 0] == pytest.approx((y[row] - refit.predict(X)[row]) ** 2)


def test_dual_gap_bounds_the_excess_objective_in_its_units():
    X, y, _ = create_problem()
    y *= 1000
    with pytest.warns(fl.ConvergenceWarning):
        unconverged = fl.Lasso(100.0, max_iter=2).fit(X, y)
    residual = y - unconverged.predict(X)
    centred = y - y.mean()
    dual = residual * min(1, 100 * len(y) / np.abs(X.T @ residual).max())
    primal = residual @ residual / (2 * len(y)) + 100 * np.abs(unconverged.coef_).sum()
    assert unconverged.dual_gap_ == pytest.approx(primal - (centred @ dual - dual @ dual / 2) / len(y))
    assert unconverged.n_iter_ == 2
