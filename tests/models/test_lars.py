import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._numerics.plan import force_plan
from fastlasso._solvers.working_set_selector import WorkingSetSelector
from tests.references.optimality import Problem, create_correlated_data
from tests.references.stepping import compute_angle_violation, create_degenerate_problem

METHODS = ("lar", "lasso", "stagewise")

# R lars on `create_sinusoid_problem()`, with normalize=FALSE: lambda / n, the actions, and the penultimate knot.
FIRST_KNOTS = [0.606747002294, 0.512246354833, 0.147921621756, 0.087129607964, 0.063335278846]
R_LARS = {
    "lar": (
        [0.0465725336486, 0.0001271000323],
        [2, 1, 4, 3, 6, 7, 5],
        [1.2839089211, -1.2228941884, -0.5410197525, -0.2631743162, 0, 0.1468133487, 0.3718199707],
    ),
    "lasso": (
        [0.046572533649, 0.032617764999, 0.018206581685, 0.008570333195],
        [2, 1, 4, 3, 6, 7, -4, 5, 4],
        [1.0977021671, -1.2183391295, -0.2806078837, 0, -0.1227477695, 0.1117119425, 0.2105887044],
    ),
    "stagewise": (
        [0.046308008814, 0.026049665387, 0.012288541393, 0.003126848729, 0.002029244054],
        [2, 1, 4, 3, 6, -4, 7, 5, 4, -2, -5, 5, 2],
        [1.2233624244, -1.2162914032, -0.4219795018, -0.1460228525, -0.1157526200, 0.1440726623, 0.3212399885],
    ),
}


def create_sinusoid_problem():
    i = np.arange(1, 13)
    j = np.arange(1, 8)
    X = np.sin(i[:, None] * j * j + j) + 3 * np.cos(i * i)[:, None]
    return X, np.sin(i**3) + X[:, 0] - X[:, 1]


def get_r_actions(path):
    return [(column + 1) * direction_sign for column, direction_sign in path.moves]


@pytest.mark.parametrize("method", METHODS)
def test_agrees_with_r_lars(method):
    X, y = create_sinusoid_problem()
    later_knots, moves, coef = R_LARS[method]
    path = fl.lars_path(X, y, method)
    assert_allclose(path.alphas, [*FIRST_KNOTS, *later_knots, 0], rtol=1e-8)
    assert get_r_actions(path) == moves
    assert_allclose(path[-2].coef, coef, atol=1e-9)
    assert_allclose(path[-1].coef, fl.ols(X, y).coef, rtol=1e-12, atol=1e-14)
    assert (path.gaps is None, path.df is None) == (method != "lasso", method == "stagewise")


def test_diabetes_path_matches_the_published_one(load_dataset):
    X, y = load_dataset("diabetes64")
    lasso = fl.lars_path(X[:, :10], y)
    moves = [3, 9, 4, 7, 2, 10, 5, 8, 6, 1, -7, 7]
    assert get_r_actions(lasso) == moves
    assert get_r_actions(fl.lars_path(X[:, :10], y, "lar")) == moves[:10]
    assert np.abs(lasso[-1].coef).sum() == pytest.approx(3460.00, abs=0.005)


@pytest.mark.parametrize(("name", "max_steps"), [("ames", None), ("mice", 200), ("basehock", 300)])
def test_real_data_with_dependent_columns_is_certified(load_dataset, name, max_steps):
    X, y = load_dataset(name)
    path = fl.lars_path(X, y, max_steps=max_steps, standardize=True)
    assert compute_angle_violation(Problem(X, y, standardize=True), path, "lasso") < 1e-10
    assert path.gaps.max() < 1e-10


@pytest.mark.parametrize("method", METHODS)
def test_defining_conditions_hold_on_degenerate_problems(method):
    for seed in range(120):
        X, y, options = create_degenerate_problem(seed)
        path = fl.lars_path(X, y, method, **options)
        problem = Problem(X, y, **options)
        assert compute_angle_violation(problem, path, method) < 1e-9, seed
        assert path.alphas[-1] == 0
        assert (np.diff(path.alphas) < 0).all()
        mean_squared_residuals = [problem.weights @ problem.compute_residual(fit) ** 2 for fit in path]
        assert_allclose(
            path.deviances / options.get("sample_weight", np.ones(len(y))).sum(), mean_squared_residuals, atol=1e-9
        )


def test_lasso_is_optimal_at_and_between_knots_within_bounds():
    for seed in range(80):
        X, y, options = create_degenerate_problem(seed)
        rng = np.random.default_rng(seed)
        p = X.shape[1]
        if seed % 2:
            options["bounds"] = rng.choice([0, -0.1, -np.inf], p), rng.choice([0, 0.2, np.inf], p)
        path = fl.lars_path(X, y, **options)
        problem = Problem(X, y, **options)
        fits = [*path, *map(path.at, (path.alphas[1:] + path.alphas[:-1]) / 2)]
        assert max(map(problem.compute_kkt_violation, fits)) < 1e-9, seed
        is_active = (path.coefs != 0) & (path.coefs > problem.lower) & (path.coefs < problem.upper)
        assert_allclose(path.df, is_active.sum(axis=1) + problem.fit_intercept)


@pytest.mark.parametrize("method", METHODS)
def test_wide_paths_that_skip_knots_match_the_full_gram(method):
    X, y = create_correlated_data(120, 1500, k=30)
    with force_plan(use_gram=False):
        path = fl.lars_path(X, y, method, max_steps=110)
    with force_plan(use_gram=True):
        full_path = fl.lars_path(X, y, method, max_steps=110)
    assert path.moves == full_path.moves
    assert_allclose(path.coefs, full_path.coefs, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [3, 1100])
def test_tied_columns_enter_at_one_knot(method, size):
    path = fl.lars_path(sp.eye_array(size), np.full(size, 2.0), method, fit_intercept=False)
    assert len(path) == 2
    assert path.moves == [(j, 1) for j in range(size)]
    assert_allclose(path.at(0.03 / size).coef, 1.97)


@pytest.mark.parametrize("method", METHODS)
def test_block_diagonal_copies_have_equal_paths(method):
    X, y = create_sinusoid_problem()
    X = X - X.mean(axis=0)
    y = y - y.mean()
    single = fl.lars_path(X, y, method, fit_intercept=False)
    double = fl.lars_path(np.kron(np.eye(2), X), np.tile(y, 2), method, fit_intercept=False)
    assert_allclose(2 * double.alphas, single.alphas)
    assert_allclose(double.coefs, np.tile(single.coefs, 2), atol=1e-10)


@pytest.mark.parametrize(("x_unit", "y_unit", "offset"), [(1e-8, 1, 0), (1e8, 1e-8, 0), (1, 1e8, 0), (1, 1, 1e9)])
def test_path_is_equivariant_to_scaling_and_shifts(x_unit, y_unit, offset):
    X, y = create_correlated_data(30, 1100)
    X = X + offset - offset
    path = fl.lars_path(X, y)
    changed = fl.lars_path(X * x_unit + offset, y * y_unit)
    assert changed.moves == path.moves
    assert_allclose(changed.coefs * x_unit / y_unit, path.coefs, atol=1e-7)


def test_columns_of_very_different_scale_all_enter():
    X, y = create_correlated_data(20, 4)
    scale = np.array([1, 1e-9, 1e5, 1e-13])
    assert_allclose(fl.lars_path(X * scale, y)[-1].coef * scale, fl.ols(X, y).coef, rtol=1e-10)


def test_columns_that_agree_to_nine_digits_are_independent():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 4000)) + 1e-9 * rng.normal(size=(60, 4000))
    y = rng.normal(size=60)
    path = fl.lars_path(X, y)
    assert path.alphas[-1] == 0
    assert path.converged.all()
    assert_allclose(path[-1].predict(X), y, atol=1e-4)


@pytest.mark.parametrize(("X", "y"), [(np.zeros((4, 2000)), [1, 2, 3, 6]), (np.eye(4), [3] * 4), ([[1, 2]], [3])])
@pytest.mark.parametrize("function", [fl.lars_path, fl.forward_path, fl.stagewise_path])
def test_degenerate_data_gives_the_null_model(function, X, y):
    (fit,) = function(X, y)
    assert not fit.coef.any()
    assert fit.intercept == pytest.approx(3)


def test_max_steps_and_alpha_min_truncate_the_path():
    X, y = create_correlated_data(30, 1100)
    full_path = fl.lars_path(X, y)
    for steps in (0, 1, 20):
        truncated = fl.lars_path(X, y, max_steps=steps)
        assert_allclose(truncated.alphas, full_path.alphas[: steps + 1])
        assert truncated.moves == full_path.moves[:steps]
    for alpha in (0.1, 100.0):
        truncated = fl.lars_path(X, y, alpha_min=alpha)
        assert truncated.alphas[-1] == alpha
        assert_allclose(truncated[-1].coef, full_path.at(alpha).coef, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_several_targets_share_their_knots(method):
    X, y = create_correlated_data(20, 1100)
    Y = np.column_stack([y, np.sin(y), np.ones(20)])
    path = fl.lars_path(X, Y, method)
    single_target_paths = [fl.lars_path(X, column, method) for column in Y.T]
    assert len(path) == sum(map(len, single_target_paths)) - 2
    assert path.moves == [single.moves for single in single_target_paths]
    for k, single in enumerate(single_target_paths):
        assert_allclose(path.coefs[:, k], [single.at(alpha).coef for alpha in path.alphas], atol=1e-9)
    assert_allclose(path.deviances, ((Y[:, None] - path.predict(X)) ** 2).sum(axis=0), atol=1e-9)


def test_kernel_resumes_after_its_work_limit():
    size = 1300  # so many ties that one knot takes several calls
    X = sp.eye_array(size) + 0.3 * sp.eye_array(size, k=1) + 0.3 * sp.eye_array(size, k=1 - size)
    assert_allclose(fl.lars_path(X, np.full(size, 1.3), fit_intercept=False)[-1].coef, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "omp"}, "method must be one of"),
        ({"max_steps": -1}, "max_steps"),
        ({"alpha_min": -1}, "alpha_min"),
        ({"method": "lar", "bounds": (0, None)}, "bounds"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        fl.lars_path(*create_sinusoid_problem(), **options)


def test_near_copies_do_not_fill_the_working_set(monkeypatch):
    rng = np.random.default_rng(0)
    sizes = []
    add_columns = WorkingSetSelector.add_columns
    X = rng.normal(size=(90, 20_000)).cumsum(axis=1).cumsum(axis=1) / 3e6 + 1e-3 * rng.normal(size=(90, 20_000))
    y = X[:, 1500] / X[:, 1500].std() + 0.1 * rng.normal(size=90)

    def add_and_record_size(selector, *arguments):
        add_columns(selector, *arguments)
        sizes.append(len(selector.working_set))

    monkeypatch.setattr(WorkingSetSelector, "add_columns", add_and_record_size)
    assert fl.lars_path(X, y, max_steps=40).gaps.max() <= 1e-6
    assert max(sizes) < 3000, max(sizes)
