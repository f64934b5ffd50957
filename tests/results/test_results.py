import dataclasses
import gc
import math
import pickle
import re
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl

RESULT_FACTORIES = {
    "lasso": lambda X, y: fl.lasso(X, y, 0.1),
    "lasso_path": lambda X, y: fl.lasso_path(X, y, 10),
    "elastic_net_path": lambda X, y: fl.lasso_path(X, y, 10, l1_ratio=0.5),
    "lasso_cv": lambda X, y: fl.lasso_cv(X, y, 3, alphas=[5, 0.5, 0.05, 0], l1_ratio=[0.5, 1], relax=True),
    "lars_path": fl.lars_path,
    "forward_path": fl.forward_path,
    "ridge_path": lambda X, y: fl.ridge_path(X, y, 10),
    "ridge_gcv": fl.ridge_gcv,
    "ols": fl.ols,
    "gradient_descent": fl.gradient_descent,
    "descent_path": lambda X, y: fl.lasso_path(X, y, 3, solver="cd"),
}
every_result = pytest.mark.parametrize("create_result", RESULT_FACTORIES.values(), ids=RESULT_FACTORIES)


def create_problem(n=61, p=8):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, 1 + X[:, :3] @ [2, -1, 0.5] + rng.standard_normal(n)


def iterate_arrays(value):
    """Yield every array in `value`, recursively."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from iterate_arrays(item)
    elif hasattr(value, "__dict__"):
        yield from iterate_arrays(list(vars(value).values()))


@every_result
def test_results_are_immutable_even_after_pickling(create_result):
    original = create_result(*create_problem())
    for result in (original, pickle.loads(pickle.dumps(original))):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, dataclasses.fields(result)[0].name, None)
        result.to_frame()  # populate the cached properties
        getattr(result, "coefs", None)
        assert {array.flags.writeable for array in iterate_arrays(result)} == {False}


def test_mutating_inputs_or_sparse_coefs_does_not_change_the_result():
    alphas = np.array([0.5, 0.1])
    path = fl.lasso_path(*create_problem(), alphas)
    original_coefs = path.sparse_coefs.toarray()
    alphas[:] = 9
    path.sparse_coefs.data[:] = 9
    assert_array_equal(path.alphas, [0.5, 0.1])
    assert_array_equal(path.coefs, original_coefs)


@every_result
def test_pickle_gives_the_same_result(create_result):
    X, y = create_problem()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    result = create_result(frame, y)
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert_allclose(copy.predict(frame.iloc[:, ::-1]), result.predict(X), atol=1e-12)
    pd.testing.assert_frame_equal(copy.to_frame(), result.to_frame())


def test_pickle_excludes_the_dense_coefficients():
    path = fl.lasso_path(*create_problem(30, 500))
    size = len(pickle.dumps(path))
    assert path.coefs.nbytes > 10 * size
    assert len(pickle.dumps(path)) == size


@every_result
@pytest.mark.parametrize("shape", [(1009, 8), (61, 1500)], ids=["tall", "wide"])
def test_results_hold_no_training_data(create_result, shape):
    X, y = create_problem(*shape)
    result = create_result(X, y)
    references = weakref.ref(X), weakref.ref(y)
    del X, y
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    stored_arrays = [array.base if isinstance(array.base, np.ndarray) else array for array in iterate_arrays(result)]
    assert shape not in [array.shape for array in stored_arrays]
    if shape[0] > shape[1]:
        assert max(array.size for array in stored_arrays) < shape[0]


def test_at_is_exact_between_knots():
    X, y = create_problem()
    path = fl.lars_path(X, y)
    for alpha in (2 * path.alphas[0], path.alphas[2], 0.3, 0.01, 0.0):
        fit = path.at(alpha)
        expected = fl.lasso(X, y, alpha, tol=1e-14)
        assert fit.alpha == alpha
        assert_allclose([fit.intercept, *fit.coef], [expected.intercept, *expected.coef], atol=1e-12)


def test_at_raises_rather_than_approximate():
    X, y = create_problem()
    path = fl.lasso_path(X, y, [0.5, 0.1])
    assert_array_equal(path.at(0.1).coef, path.coefs[1])
    with pytest.raises(ValueError, match="not on this path's grid"):
        path.at(0.3)
    with pytest.raises(ValueError, match="path ends"):
        fl.lars_path(X, y, alpha_min=0.2).at(0.1)
    with pytest.raises(ValueError, match="indexed by step"):
        fl.forward_path(X, y).at(0.1)


def test_path_is_a_sequence_of_fits():
    X, y = create_problem()
    path = fl.lasso_path(X, y, 5)
    assert_allclose(np.column_stack([fit.predict(X) for fit in path]), path.predict(X))
    assert path[-1].alpha == path.alphas[4]
    with pytest.raises(IndexError, match="5 models"):
        path[5]


def compute_complexity_term(criterion, size, n, p):
    df = size + 1
    return {
        "aic": 2 * df,
        "aicc": 2 * df + 2 * df * (df + 1) / (n - df - 1),
        "bic": df * math.log(n),
        "ebic": df * math.log(n) + 2 * math.log(math.comb(p, size)),
    }[criterion]


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "ebic"])
@pytest.mark.parametrize("function", [fl.lasso_path, fl.lars_path, fl.forward_path])
@pytest.mark.parametrize("noise_variance", [None, 2.5])
def test_select_matches_the_formula(criterion, function, noise_variance):
    X, y = create_problem()
    n, p = X.shape
    path = function(X, y)
    variance = noise_variance or np.linalg.lstsq(np.column_stack([X, np.ones(n)]), y)[1][0] / (n - p - 1)
    expected = [
        ((y - fit.predict(X)) ** 2).sum() / variance + compute_complexity_term(criterion, len(fit.support), n, p)
        for fit in path
    ]
    selection = path.select(criterion, noise_variance)
    assert_allclose(selection.errors, expected)
    assert_array_equal(selection.best.coef, path.coefs[np.argmin(expected)])


def test_select_uses_the_deviance_of_a_glm():
    X, y = create_problem()
    path = fl.lasso_path(X, y > 1, 10, 0.05, family="binomial")
    likelihoods = np.where(y[:, None] > 1, path.predict(X), 1 - path.predict(X))
    assert_allclose(path.select("aic").errors, -2 * np.log(likelihoods).sum(axis=0) + 2 * (path.n_nonzero + 1))


def test_select_sums_over_targets():
    X, y = create_problem()
    Y = np.column_stack([y, np.sin(y)])
    alphas = [1, 0.3, 0.1, 0.01]
    single_target_errors = [fl.lasso_path(X, column, alphas).select("bic").errors for column in Y.T]
    assert_allclose(fl.lasso_path(X, Y, alphas).select("bic").errors, sum(single_target_errors))


def test_elastic_net_df_is_the_trace_of_the_hat_matrix():
    X, y = create_problem()
    path = fl.lasso_path(X, y, 6, l1_ratio=0.3)
    for fit, df in zip(path, path.df, strict=True):
        A = (X - X.mean(axis=0))[:, fit.support]
        hat = A @ np.linalg.solve(A.T @ A + len(y) * 0.7 * fit.alpha * np.eye(A.shape[1]), A.T)
        assert df == pytest.approx(1 + hat.trace())


def test_select_errors_name_the_missing_input():
    with pytest.raises(ValueError, match=r"no residual degrees of freedom.*noise_variance="):
        fl.lasso_path(*create_problem(20, 50)).select("aic")
    with pytest.raises(ValueError, match="no degrees of freedom"):
        fl.lars_path(*create_problem(), "stagewise").select("aic")
    with pytest.raises(ValueError, match="best_1se needs standard errors"):
        _ = fl.lasso_path(*create_problem()).select("aic").best_1se


def test_to_frame_matches_the_attributes():
    X, y = create_problem()
    cv = RESULT_FACTORIES["lasso_cv"](pd.DataFrame(X, columns=list("abcdefgh")), y)
    assert cv.best.to_frame()["coef"].to_dict() == dict(zip("abcdefgh", cv.best.coef, strict=True))

    path = fl.lasso_path(X, y, 5)
    expected = {"alpha": path.alphas, "n_nonzero": path.n_nonzero, "df": path.df, "r2": path.r2, "gap": path.gaps}
    pd.testing.assert_frame_equal(path.to_frame(), pd.DataFrame(expected | {"intercept": path.intercepts}))

    frame = cv.to_frame()
    assert len(frame.drop_duplicates(["l1_ratio", "gamma", "alpha"])) == 2 * 5 * 4
    best = frame.loc[frame["error"].idxmin()]
    assert (best["l1_ratio"], best["gamma"], best["alpha"]) == (cv.best.l1_ratio, cv.best.gamma, cv.best.alpha)


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (fl.ridge_path, {}, "ridge(X, y, alpha)"),
        (fl.lasso_path, {}, "lasso(X, y, alpha, warm_start=path)"),
        (fl.lasso_path, {"l1_ratio": 0.5}, "lasso(X, y, alpha, l1_ratio=0.5, warm_start=path)"),
        (fl.lasso_path, {"family": "poisson"}, "lasso(X, y, alpha, family='poisson', warm_start=path)"),
        (fl.lasso_path, {"groups": [0, 0, 1]}, "lasso(X, y, alpha, groups=groups, warm_start=path)"),
        (fl.lasso_path, {"groups": [0, 0, 1], "sparse_group": 0.5}, "groups=groups, sparse_group=sparse_group, warm"),
        (fl.lasso_path, {"multitask": True}, "lasso(X, y, alpha, multitask=True, warm_start=path)"),
    ],
)
def test_alpha_off_the_grid_suggests_the_call_for_the_method(function, options, expected):
    rng = np.random.default_rng(0)
    y = rng.poisson(2.0, (30, 2) if "multitask" in options else 30)
    path = function(rng.normal(size=(30, 3)), y, [0.2, 0.1], **options)
    with pytest.raises(ValueError, match=re.escape(expected)):
        path.at(0.15)
