import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl
from fastlasso._solvers.least_squares import lanczos, svd_solvers
from tests.memory import measure_peak_bytes
from tests.references import nist
from tests.references.ridge import solve_exact_ridge

SHAPES = [(30, 6), (10, 20), (12, 11), (11, 11)]


def create_problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal(p)
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n) + 2


def create_sparse_problem(n, p, density=0.05):
    rng = np.random.default_rng(0)
    X = sp.random_array((n, p), density=density, format="csc", random_state=rng)
    return X, X @ rng.standard_normal(p) + 0.5 * rng.standard_normal(n) + 1


def assert_same_model(fit, exact, X, tol=1e-7):
    """Compare each coefficient both in its own units and by its contribution to the predictions."""
    for unit in (1.0, np.std(X, axis=0)):
        assert_allclose(fit.coef * unit, exact.coef * unit, atol=tol * np.abs(exact.coef * unit).max(), rtol=0)
    assert_allclose(fit.intercept, exact.intercept, atol=tol * (1 + np.abs(X.mean(axis=0)) @ np.abs(exact.coef)))
    assert fit.gap < 1e-10


def assert_matches_exact_ridge(X, y, alphas, form=np.asarray, tol=1e-7, **options):
    """Check ridge, ridge_path, GCV and leave-one-out, on all `alphas` and on the first alone."""
    exact = [solve_exact_ridge(X, y, alpha, **options) for alpha in alphas]
    for count in (1, len(alphas)):
        path = fl.ridge_path(form(X), y, alphas[:count], **options)
        assert_allclose(path.df, [solution.df for solution in exact[:count]], rtol=tol)
        assert_allclose(path.deviances, [solution.rss for solution in exact[:count]], rtol=tol, atol=1e-30 * (y @ y))
        for fit, solution in zip(path, exact, strict=False):
            assert_same_model(fit, solution, X, tol)
        for criterion in ("gcv", "loo"):
            errors = fl.ridge_gcv(form(X), y, alphas[:count], criterion, **options).errors
            assert_allclose(errors, [getattr(solution, criterion) for solution in exact[:count]], rtol=10 * tol)
    for alpha, solution in zip(alphas, exact, strict=True):
        assert_same_model(fl.ridge(form(X), y, alpha, **options), solution, X, tol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(12))
def test_random_options_match_the_explicit_hat_matrix(shape, seed):
    X, y = create_problem(*shape, seed)
    n, p = shape
    rng = np.random.default_rng(seed)
    options = {"fit_intercept": seed % 4 > 0, "standardize": rng.random() < 0.5}
    if rng.random() < 0.6:
        options["sample_weight"] = rng.permutation(np.arange(1, n + 1) % 4) * 10.0 ** rng.integers(-2, 3)
    if rng.random() < 0.6:
        options["penalty_factor"] = rng.permutation(np.r_[np.inf, [0.0] * (seed % 3), rng.random(p)][:p])
    form = (np.asarray, np.asfortranarray, sp.csr_array)[rng.integers(3)]
    assert_matches_exact_ridge(X, y, [50.0, 1.0, 1e-8, 0.0], form, **options)


@pytest.mark.parametrize("shape", [(30, 8), (10, 20)])
@pytest.mark.parametrize(
    "kind", ["graded", "one huge", "repeated column", "repeated row", "singleton", "offset", "exact"]
)
@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
def test_ill_conditioned_data_is_solved_accurately(shape, kind, form):
    X, y = create_problem(*shape)
    if kind == "graded":
        X *= np.random.default_rng(1).permutation(np.geomspace(1e-9, 1e9, shape[1]))
    elif kind == "one huge":
        X[:, 4] *= 1e9
    elif kind == "repeated column":
        X[:, 1] = X[:, 0]
        X[:, 2] = -X[:, 0]
    elif kind == "repeated row":
        X[1] = X[0]
    elif kind == "singleton":
        X[:, 5] = np.arange(len(X)) == 3
    elif kind == "offset":
        X[:, ::2] += 1e9
    else:
        y = X[:, 0] + 1e-6 * y
    assert_matches_exact_ridge(X, y, [1.0, 1e-6, 1e-12], form, tol=1e-6 if kind == "offset" else 1e-7)


def test_rows_of_leverage_near_one_match_exact_ridge():
    X, y = create_problem(13, 10)
    assert_matches_exact_ridge(X, y, [1e-3, 1e-10], sample_weight=np.geomspace(1e-4, 1e4, 13))


def test_repeated_column_of_huge_scale_is_shared_equally():
    X, y = create_problem(30, 6)
    X[:, 4] = X[:, 5] = X[:, 4] * 1e8
    assert_matches_exact_ridge(X, y, [1.0, 1e-10])


def test_singular_problem_with_an_unpenalised_column_matches_least_squares():
    X, y = create_problem(300, 120)
    X[:, 1] = X[:, 2]
    factors = np.arange(120) > 0
    selection = fl.ridge_gcv(X, y, [1e-9], "loo", penalty_factor=factors)
    Q = np.linalg.qr(np.c_[np.ones(300), np.delete(X, 1, axis=1)])[0]
    assert_allclose(selection.errors, np.mean(((y - Q @ (y @ Q)) / (1 - (Q**2).sum(axis=1))) ** 2))
    assert_allclose(selection.best.coef, fl.ols(X, y).coef, atol=1e-9)


def test_wide_data_is_factored_in_groups_of_columns(monkeypatch):
    monkeypatch.setattr(svd_solvers, "_MAX_DENSE_ENTRIES", 1)
    X, y = create_problem(7, 60)
    X[1] = X[0]
    X[:, 10:12] *= 1e8
    assert_matches_exact_ridge(X, y, [1.0, 1e-10], penalty_factor=np.arange(60.0))


def test_filip_matches_exact_ridge(data_directory):
    X, y, *_ = nist.read_dataset(data_directory, "Filip")
    assert_matches_exact_ridge(X, y, [1.0, 1e-6, 1e-14], tol=1e-6)


@pytest.mark.parametrize("shape", [(150, 70), (70, 150)])
def test_larger_problems_match_explicit_refits(shape):
    X, y = create_problem(*shape)
    weights = np.linspace(0.5, 2, len(y))
    alphas = [30.0, 1e-3]
    errors = np.zeros(2)
    for row in range(len(y)):
        others = np.where(np.arange(len(y)) == row, 0, weights)
        for k, alpha in enumerate(alphas):
            errors[k] += weights[row] * (y[row] - fl.ridge(X, y, alpha, sample_weight=others).predict(X)[row]) ** 2
    selection = fl.ridge_gcv(X, y, alphas, "loo", sample_weight=weights)
    assert_allclose(selection.errors, errors / weights.sum(), rtol=1e-8)
    for fit in selection.path:
        assert_allclose(X.T @ (weights * (y - fit.predict(X))), fit.alpha * fit.coef, atol=1e-8)


@pytest.mark.parametrize("shape", [(14, 5), (8, 12)])
def test_leave_one_out_refits_a_row_that_an_unpenalised_column_interpolates(shape):
    X, y = create_problem(*shape)
    X[:, 0] = np.arange(len(y)) == 2
    factors = np.arange(shape[1])
    fits = [fl.ridge(np.delete(X, i, 0), np.delete(y, i), 2.0, penalty_factor=factors) for i in range(len(y))]
    expected = np.mean([(y[i] - fit.predict(X)[i]) ** 2 for i, fit in enumerate(fits)])
    assert_allclose(fl.ridge_gcv(X, y, [2.0], "loo", penalty_factor=factors).errors, expected)


def test_unscaled_ames_at_a_tiny_alpha_matches_qr(load_dataset):
    X, y = load_dataset("ames")
    X = X.astype(float)
    alpha = 1e-6
    selection = fl.ridge_gcv(X, y, [alpha], "loo")
    # The same problem as least squares with extra rows, by Householder QR.
    penalty_rows = np.c_[np.zeros(X.shape[1]), np.sqrt(alpha) * np.eye(X.shape[1])]
    Q = np.linalg.qr(np.vstack((np.c_[np.ones(len(y)), X - X.mean(axis=0)], penalty_rows)), "complete")[0]
    null_basis = Q[: len(y), X.shape[1] + 1 :]
    residuals = null_basis @ (y @ null_basis)
    assert_allclose(selection.errors, np.mean((residuals / (null_basis**2).sum(axis=1)) ** 2), rtol=1e-5)
    for fit in (selection.best, fl.ridge(X, y, alpha)):
        assert_allclose(fit.predict(X), y - residuals, rtol=1e-8)


def test_hitters_matches_the_published_glmnet_fit(load_dataset):
    """An Introduction to Statistical Learning prints the intercept, AtBat, Hits and HmRun to three decimals."""
    X, y = load_dataset("hitters")
    fit = fl.ridge(X, y, len(y) * 11497.57 / y.std(), standardize=True)
    assert_allclose([fit.intercept, *fit.coef[:3]], [407.356, 0.037, 0.138, 0.525], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("criterion", ["gcv", "loo"])
def test_alpha_search_is_at_least_as_good_as_a_fine_grid(shape, criterion):
    X, y = create_problem(*shape)
    selection = fl.ridge_gcv(X, y, criterion=criterion)
    fine_grid = fl.ridge_gcv(X, y, np.geomspace(1e-6, 1e8, 5000), criterion)
    assert selection.errors.min() <= fine_grid.errors[len(y) - fine_grid.path.df >= 1].min() * (1 + 1e-9)
    assert (len(y) - selection.path.df >= 1).all()
    assert (np.diff(selection.path.alphas) < 0).all()
    assert_allclose(selection.errors.min(), getattr(solve_exact_ridge(X, y, selection.best.alpha), criterion))


@pytest.mark.parametrize("shape", SHAPES)
def test_default_grid_spans_the_null_model_to_least_squares(shape):
    X, y = create_problem(*shape)
    path = fl.ridge_path(X, y)
    rank = min(shape[0] - 1, shape[1])
    assert len(path) == 100
    assert path.df[0] < 1.1
    assert path.df[-1] > rank + 0.9
    assert_array_equal(pickle.loads(pickle.dumps(path)).coefs, path.coefs)


def test_information_criteria_use_the_least_squares_noise():
    X, y = create_problem(30, 6)
    assert_allclose(fl.ridge_path(X, y).noise_variance, solve_exact_ridge(X, y, 0).rss / 23)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("solver", ["direct", "krylov"])
def test_radius_gives_the_ridge_model_of_that_norm(shape, solver):
    X, y = create_problem(*shape)
    factors = np.arange(shape[1])
    fit = fl.ridge(X, y, radius=0.5, penalty_factor=factors, solver=solver, tol=1e-12)
    assert_allclose(factors @ fit.coef**2, 0.25)
    assert_same_model(fit, solve_exact_ridge(X, y, fit.alpha, penalty_factor=factors), X, 1e-5)
    unconstrained = fl.ridge(X, y, radius=1e3, solver=solver)
    assert unconstrained.alpha == 0
    assert_same_model(unconstrained, solve_exact_ridge(X, y, 0), X)
    assert list(fl.ridge(X, y, radius=0, penalty_factor=factors, solver=solver).support) == [0]
    assert_allclose(np.linalg.norm(fl.ridge(X, np.c_[y, y**2], radius=0.1, solver=solver).coef, axis=1), 0.1)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("alpha", [2.0, 1e-12])
@pytest.mark.parametrize("solver", ["direct", "krylov"])
def test_many_targets_equal_one_at_a_time(shape, alpha, solver):
    X, y = create_problem(*shape)
    X[:, 1] = X[:, 2]
    X[1] = X[0]
    Y = np.c_[y, y**2, np.ones(len(y))]
    options = {"penalty_factor": np.arange(shape[1]) > 0}
    expected = np.array([solve_exact_ridge(X, target, alpha, **options).coef for target in Y.T])
    assert_allclose(fl.ridge(X, Y, alpha, solver=solver, **options).coef, expected, atol=1e-4)
    assert_allclose(fl.ridge_path(X, Y, [5, alpha], solver=solver, **options).coefs[1], expected, atol=1e-4)
    for criterion in ("gcv", "loo"):
        target_errors = [getattr(solve_exact_ridge(X, target, alpha, **options), criterion) for target in Y.T]
        assert_allclose(fl.ridge_gcv(X, Y, [alpha], criterion, **options).errors, np.mean(target_errors), rtol=1e-6)


@pytest.mark.parametrize("shape", [(300, 120), (120, 300)])
@pytest.mark.parametrize("max_stored_elements", [1, 1 << 24])
def test_krylov_matches_the_decomposition(shape, max_stored_elements, monkeypatch):
    monkeypatch.setattr(lanczos, "_MAX_STORED_BASIS_ENTRIES", max_stored_elements)
    X, y = create_sparse_problem(*shape)
    options = {
        "sample_weight": np.arange(len(y)) % 5,
        "penalty_factor": np.r_[0, np.inf, np.linspace(1, 2, shape[1] - 2)],
    }
    direct, krylov = (
        fl.ridge_gcv(X, y, [30, 3, 0.3], solver=solver, tol=1e-10, **options) for solver in ("direct", "krylov")
    )
    assert_allclose(krylov.path.coefs, direct.path.coefs, atol=1e-4)
    assert_allclose(krylov.path.deviances, direct.path.deviances, rtol=1e-4)
    assert direct.estimate_errors is None
    assert (krylov.estimate_errors < 0.15 * krylov.errors).all()
    assert (np.abs(krylov.errors - direct.errors) < 4 * krylov.estimate_errors).all()
    assert_allclose(fl.ridge(X, y, 3, solver="krylov", tol=1e-10, **options).coef, direct.path.coefs[1], atol=1e-4)
    selection = fl.ridge_gcv(X, y, solver="krylov", **options)
    assert (
        fl.ridge_gcv(X, y, [selection.best.alpha], **options).errors < 1.02 * fl.ridge_gcv(X, y, **options).errors.min()
    )
    assert_array_equal(selection.errors, fl.ridge_gcv(X, y, solver="krylov", **options).errors)


def test_iteration_limit_warns():
    X, y = create_sparse_problem(300, 120)
    with pytest.warns(fl.ConvergenceWarning, match="gap"):
        assert not fl.ridge(X, y, 0.01, solver="krylov", max_iter=2).converged
    with pytest.warns(fl.ConvergenceWarning, match="gap"):
        assert not fl.ridge_path(X, y, solver="krylov", max_iter=2)[-1].converged


def test_very_wide_sparse_data_stays_sparse():
    X, y = create_sparse_problem(200, 500_000, 2e-4)
    fl.ridge(X, y, 1.0, solver="direct")
    fit, peak = measure_peak_bytes(lambda: fl.ridge(X, y, 1.0, solver="direct"))
    assert peak < 20 * 8 * X.shape[1]
    assert_allclose(X.T @ (y - fit.predict(X)), fit.coef, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize(("x_unit", "y_unit", "weight"), [(1e8, 1e-8, 1), (1e-8, 1e8, 1), (1, 1, 1e11)])
def test_results_are_equivariant_to_scaling(shape, x_unit, y_unit, weight):
    X, y = create_problem(*shape)
    unscaled = fl.ridge_gcv(X, y, 20).path
    scaled = fl.ridge_gcv(X * x_unit, y * y_unit, 20, sample_weight=np.full(len(y), weight)).path
    assert_allclose(scaled.alphas, unscaled.alphas * x_unit**2 * weight)
    assert_allclose(scaled.coefs * x_unit / y_unit, unscaled.coefs, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
def test_weights_repeat_rows_and_a_constant_column_is_ignored(shape, form):
    X, y = create_problem(*shape)
    weights = np.arange(len(y)) % 4
    weighted = fl.ridge_path(form(np.c_[X, np.full(len(y), 0.7)]), y, 10, sample_weight=weights, standardize=True)
    repeated = fl.ridge_path(X.repeat(weights, 0), y.repeat(weights), 10, standardize=True)
    assert_allclose(weighted.alphas, repeated.alphas)
    assert_allclose(weighted.coefs[:, :-1], repeated.coefs, atol=1e-9)
    assert not weighted.coefs[:, -1].any()


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("kind", ["constant y", "zero X", "one row", "all excluded"])
@pytest.mark.parametrize("solver", ["auto", "krylov"])
def test_degenerate_data_gives_the_null_model(shape, kind, solver):
    X, y = create_problem(1 if kind == "one row" else shape[0], shape[1])
    X = X * (kind != "zero X")
    y = np.full(len(y), 0.7) if kind == "constant y" else y
    options = {"penalty_factor": np.inf if kind == "all excluded" else None}
    selection = [fl.ridge_gcv(X, y, solver=solver, **options), fl.ridge_gcv(X, y, criterion="loo", **options)]
    assert all(np.isfinite(result.errors).all() for result in selection)
    fits = [
        fl.ridge(X, y, solver=solver, **options, **constraint)
        for constraint in ({"alpha": 1}, {"alpha": 0}, {"radius": 1})
    ]
    for fit in (*fits, fl.ridge_path(X, y, solver=solver, **options)[-1], *(result.best for result in selection)):
        assert not fit.coef.any()
        assert fit.gap == 0
        assert_allclose(fit.intercept, y.mean())


def test_no_penalised_column_gives_least_squares():
    X, y = create_problem(30, 6)
    assert_matches_exact_ridge(X, y, [3.0, 1.0], penalty_factor=np.zeros(6))


@pytest.mark.parametrize("shape", [(1100, 1000), (60, 20_000)])
def test_float32_memory_map_gives_the_float64_answer(shape, tmp_path):
    X, y = create_problem(*shape)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(fl.ridge(mapped, y, 5.0).coef, fl.ridge(np.array(mapped, float), y, 5.0).coef, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_gram_design_without_rows_is_sufficient(shape):
    X, y = create_problem(*shape)
    moments = fl.Moments.from_arrays(X, y)
    for alpha, fit in zip((1.0, 0.0), fl.ridge_path(moments, alphas=[1.0, 0.0]), strict=True):
        assert_same_model(fit, solve_exact_ridge(X, y, alpha), X)
        assert_same_model(fl.ridge(moments, alpha=alpha), solve_exact_ridge(X, y, alpha), X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X, y: fl.ridge(X, y), TypeError, "alpha and radius"),
        (lambda X, y: fl.ridge(X, y, 1, radius=1), TypeError, "alpha and radius"),
        (lambda X, y: fl.ridge(X, y, -1), ValueError, "alpha"),
        (lambda X, y: fl.ridge(X, alpha=1), TypeError, "y is missing"),
        (lambda X, y: fl.ridge(X, y, 1, solver="cg"), ValueError, "solver"),
        (lambda X, y: fl.ridge(np.where(X > 1, np.nan, X), y, 1), ValueError, "NaN .* at row"),
        (lambda X, y: fl.ridge_path(X, y, [1, -1]), ValueError, "position 1"),
        (lambda X, y: fl.ridge_path(X, y, 0), ValueError, "alphas"),
        (lambda X, y: fl.ridge_gcv(X, y, criterion="aic"), ValueError, "criterion"),
        (lambda X, y: fl.ridge_gcv(X, y, criterion="loo", solver="krylov"), ValueError, "decomposition"),
        (lambda X, y: fl.ridge_gcv(sp.eye(50_000), np.ones(50_000), criterion="loo"), ValueError, "GB"),
    ],
)
@pytest.mark.parametrize("shape", SHAPES[:2])
def test_invalid_input_is_rejected(call, error, message, shape):
    with pytest.raises(error, match=message):
        call(*create_problem(*shape))
