import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from tests.memory import measure_peak_bytes
from tests.references.optimality import Problem, create_correlated_data
from tests.references.stepping import compute_stagewise_path


@pytest.mark.parametrize("p", [8, 1200])
@pytest.mark.parametrize("variant", range(4))
def test_agrees_with_steps_on_the_rows(p, variant):
    X, y = create_correlated_data(30, p)
    rng = np.random.default_rng(1)
    X *= rng.uniform(0.5, 2, p)
    options = [
        {},
        {"standardize": True, "sample_weight": rng.integers(0, 4, 30)},
        {"fit_intercept": False},
        {"penalty_factor": np.append([0, np.inf, 0], rng.uniform(0.5, 2, p - 3))},
    ][variant]
    path = fl.stagewise_path(sp.csc_array(X) if variant == 1 else X, y, 0.01, 600, **options)
    problem = Problem(X, y, **options)
    assert_allclose(path.coefs, compute_stagewise_path(problem, 0.01, 600), atol=1e-10)
    mean_squared_residuals = np.array([problem.weights @ problem.compute_residual(fit) ** 2 for fit in path])
    assert_allclose(path.deviances / path.deviances[0], mean_squared_residuals / mean_squared_residuals[0], atol=1e-10)


def test_converges_to_the_infinitesimal_path():
    X, y = create_correlated_data(25, 10, rho=0.9)
    limit_path = fl.lars_path(X, y, "stagewise")
    errors = []
    assert any(direction_sign < 0 for _, direction_sign in limit_path.moves)
    lengths = np.append(0, np.abs(np.diff(limit_path.coefs, axis=0)).sum(axis=1).cumsum())
    for step in (1e-2, 1e-3, 1e-4):
        path = fl.stagewise_path(X, y, step)
        expected = np.column_stack([np.interp(step * path.steps, lengths, coef) for coef in limit_path.coefs.T])
        errors.append(np.abs(path.coefs - expected).max())
    assert errors[2] < errors[1] / 4 < errors[0] / 16
    assert errors[2] < 0.01


@pytest.mark.parametrize("keep", [2, 3, 50])
def test_keep_downsamples_the_same_path(keep):
    X, y = create_correlated_data(30, 1200)
    full_path = fl.stagewise_path(X, y, 0.005, keep=10**6)
    thinned = fl.stagewise_path(X, y, 0.005, keep=keep)
    assert keep / 2 <= len(thinned) <= keep < len(full_path)
    assert (thinned.steps[0], thinned.steps[-1]) == (0, len(full_path) - 1)
    assert_allclose(thinned.coefs, full_path.coefs[thinned.steps], atol=1e-12)


def test_million_steps_take_little_memory():
    X, y = create_correlated_data(50, 20)
    fl.stagewise_path(X, y)
    path, peak = measure_peak_bytes(lambda: fl.stagewise_path(X, y, 1e-6, 10**6))
    assert path.steps[-1] == 10**6
    assert peak < 3e6
    assert np.abs(path[-1].coef).sum() == pytest.approx(1)


def test_default_step_follows_the_scale_of_each_target():
    X, y = create_correlated_data(40, 6)
    path = fl.stagewise_path(X, y)
    scaled = fl.stagewise_path(X * 1e8, np.column_stack([np.ones(40), y * 1e-8]))
    assert_allclose(scaled.coefs[:, 1] * 1e16, path.coefs, atol=1e-10)
    assert not scaled.coefs[:, 0].any()
    assert path.r2[-1] == pytest.approx(fl.ols(X, y).r2, abs=1e-4)


def create_regression(column_count=5):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, column_count))
    return X, X[:, :3] @ [3, -2, 1] + rng.standard_normal(500)


def compute_min_rss(X, y, weights):
    sqrt_weights = np.sqrt(weights)
    columns = sqrt_weights[:, None] * np.column_stack([np.ones(len(y)), X / X.std(axis=0)])
    return np.sum((sqrt_weights * y - columns @ np.linalg.lstsq(columns, sqrt_weights * y)[0]) ** 2)


@pytest.mark.parametrize(("column", "scale"), [(0, 1e6), (4, 1e6), (0, 1e-6), (1, 1e-2), (4, 8)])
@pytest.mark.parametrize("variant", ["dense", "sparse", "weights", "factors"])
def test_default_step_reaches_least_squares_on_unequal_scales(column, scale, variant):
    X, y = create_regression()
    scales = np.where(np.arange(5) == column, scale, 1.0)
    weights = np.arange(500) % 3 if variant == "weights" else np.ones(500)
    factors = 1 / scales if variant == "factors" else None
    X = X if variant == "factors" else X * scales
    targets = np.column_stack([y, 1e-3 * y[::-1] + X[:, 2]])
    data = sp.csc_array(X) if variant == "sparse" else X
    path = fl.stagewise_path(data, targets, sample_weight=weights, penalty_factor=factors)
    expected = [compute_min_rss(X, target, weights) for target in targets.T]
    assert_allclose(weights @ (targets - path[-1].predict(X)) ** 2, expected, rtol=0.02)
    assert path.steps[-1] < 20_000


@pytest.mark.parametrize(("column", "scale"), [(0, 1e6), (4, 1e6), (0, 1e-6), (4, 4.9), (4, 5.0)])
def test_cross_validation_error_is_independent_of_column_scale(column, scale):
    X, y = create_regression()
    expected = fl.cross_validate(fl.stagewise_path, X, y).fold_errors.mean(axis=0).min()
    X[:, column] *= scale
    selection = fl.cross_validate(fl.stagewise_path, X, y)
    assert selection.fold_errors.mean(axis=0).min() == pytest.approx(expected, rel=0.02)
    assert np.mean((y - selection.best.predict(X)) ** 2) < 1.02 * expected


@pytest.mark.parametrize("noise_std", [0.0, 1.0])
def test_default_step_shrinks_after_a_dominant_column(noise_std):
    X, _ = create_regression()
    X[:, 0] *= 1e6
    y = X[:, :3] @ [3, -2, 1] + noise_std * np.random.default_rng(1).standard_normal(500)
    path = fl.stagewise_path(X, y)
    assert np.sum((y - path[-1].predict(X)) ** 2) < 1.05 * compute_min_rss(X, y, np.ones(500)) + 1e-6
    assert path.steps[-1] < 20_000


@pytest.mark.parametrize("standardize", [False, True])
def test_default_step_is_shared_on_equal_scales(standardize):
    X, y = create_regression()
    X *= [1, 1e6 if standardize else 4, 2, 1, 3]
    columns = (X - X.mean(axis=0)) / (X.std(axis=0) if standardize else 1)
    step = np.abs(y @ columns / len(y)).max() / (500 * columns.var(axis=0).max())
    path = fl.stagewise_path(X, y, standardize=standardize, keep=10**6)
    assert_allclose(path.coefs, compute_stagewise_path(Problem(X, y, standardize=standardize), step, 10**6), atol=1e-10)


@pytest.mark.parametrize("large_count", [1, 10, 600])
def test_screening_preserves_adaptive_steps(large_count):
    X, y = create_correlated_data(30, 1200)
    X[:, -large_count:] *= 1e4
    path = fl.stagewise_path(X, y, max_steps=3000, keep=10**6)
    centred = X - X.mean(axis=0)
    std = X.std(axis=0)
    fitted_change = np.abs(y @ centred / len(y) / std).max() / 500
    gradients = (y - path.coefs @ centred.T) @ centred / len(y)
    scores = np.abs(gradients) * (np.abs(gradients) > 0.51 * fitted_change * std)
    steps = np.arange(len(path) - 1)
    selected = scores[:-1].argmax(axis=1)
    expected = np.zeros((len(steps), 1200))
    expected[steps, selected] = np.sign(gradients[steps, selected]) * fitted_change
    assert_allclose(np.diff(path.coefs, axis=0) * std, expected, atol=1e-10)
    assert path.steps[-1] == 3000 or not scores[-1].any()


@pytest.mark.parametrize("column_count", [6, 1200])
@pytest.mark.parametrize("duration_effect", [0.0, 2.0])
@pytest.mark.parametrize("variant", ["dense", "sparse", "weights"])
def test_ill_conditioned_unpenalised_columns_are_refitted(column_count, duration_effect, variant):
    """The reference has the columns (start, end - start), which are well conditioned and have the same span."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, column_count))
    start = 1.7e9 + 1e7 * X[:, 0]
    end = start + rng.exponential(size=100)
    X[:, 1] = end - start
    X[:, 2] += X[:, 1]
    X[:, 4] = 0.0
    y = X[:, :4] @ [1, duration_effect, 1, -1] + rng.standard_normal(100)
    options = {
        "penalty_factor": np.append([0, 0], np.ones(column_count - 2)),
        "sample_weight": rng.integers(0, 4, 100) if variant == "weights" else np.ones(100),
    }
    timestamps = np.column_stack([start, end, X[:, 2:]])
    path = fl.stagewise_path(sp.csc_array(timestamps) if variant == "sparse" else timestamps, y, 0.01, 400, **options)
    problem = Problem(X, y, **options)
    expected = compute_stagewise_path(problem, 0.01, 400)
    assert_allclose(path.coefs[:, 1:], expected[:, 1:], atol=1e-6)
    residuals = y - problem.weights @ y - expected @ problem.centred.T
    assert_allclose(y[:, None] - path.predict(timestamps), residuals.T, atol=1e-5)
    assert_allclose(path.deviances, residuals**2 @ options["sample_weight"], rtol=1e-6)


@pytest.mark.parametrize("options", [{"step": 0}, {"keep": 1}, {"max_steps": -1}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fl.stagewise_path(*create_correlated_data(10, 3), **options)
