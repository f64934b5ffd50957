"""Pickles of each release load with the same outputs. Run this file to write the installed version's sample."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso import estimators

SAMPLE_DIRECTORY = Path(__file__).parent / "stored"
MODEL_ATTRIBUTES = "method n_features n_targets feature_names family classes needs_offset l1_ratio gamma "
PUBLIC_ATTRIBUTES = {
    fl.Fit: MODEL_ATTRIBUTES + "coef intercept alpha gap converged n_iter history r2 rank standard_errors "
    "intercept_standard_error support selected",
    fl.Path: MODEL_ATTRIBUTES + "coefs sparse_coefs intercepts deviances null_deviance n_samples fit_intercept alphas "
    "gaps steps converged n_iter histories moves noise_variance n_nonzero r2 df",
    fl.Selection: "path criterion errors best_index standard_errors fold_errors candidates estimate_errors best",
    fl.Moments: "n_samples weight n_features n_targets feature_names x_mean y_mean covariance",
}
MIGRATED_PARAMETERS = {"n_alphas"}
ESTIMATOR_PROPERTIES = ("sparse_coef_", "active_", "coef_path_", "rank_", "singular_")


def extract_outputs(value, X):
    """Return everything that a user can read from `value`, as built-in containers and arrays."""
    if type(value) in PUBLIC_ATTRIBUTES:
        return extract_outputs(get_result_outputs(value, X), X)
    if type(value).__name__ in estimators.__all__:
        return extract_outputs(get_estimator_outputs(value, X), X)
    if isinstance(value, dict):
        return {name: extract_outputs(item, X) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [extract_outputs(item, X) for item in value]
    return value.toarray() if sp.issparse(value) else value


def get_result_outputs(result, X):
    outputs = {name: getattr(result, name) for name in PUBLIC_ATTRIBUTES[type(result)].split()}
    if isinstance(result, fl.Moments):
        return outputs | {"coef": fl.ols(result + result, fit_intercept=result.x_mean is not None).coef}
    model = result.path if isinstance(result, fl.Selection) else result
    return outputs | {"predictions": result.predict(X, offset=np.ones(len(X)) if model.needs_offset else None)}


def get_estimator_outputs(estimator, X):
    names = [name for name in (*vars(estimator), *ESTIMATOR_PROPERTIES) if not name.startswith("_")]
    outputs = {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
    features = pd.DataFrame(X, columns=estimator.feature_names_in_) if "feature_names_in_" in outputs else X
    return outputs | {"predictions": estimator.predict(features)}


def assert_outputs_match(actual, expected, location):
    if isinstance(expected, dict):
        for name in expected.keys() - MIGRATED_PARAMETERS:
            assert_outputs_match(actual[name], expected[name], f"{location}.{name}")
    elif isinstance(expected, list):
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_outputs_match(actual_item, expected_item, f"{location}[{index}]")
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-12, err_msg=location, strict=True)
    else:
        assert np.array_equal(actual, expected), location


def create_results(X, frame, y):
    labels = np.where(y > 0, "yes", "no")
    targets = np.c_[y, X[:, 1] - y]
    return [
        fl.Moments.from_arrays(frame, targets, np.arange(len(y))),
        fl.Moments.from_gram(X.T @ X, X.T @ y, y @ y, len(y)),
        fl.ols(frame, y),
        fl.ridge(X, targets, radius=0.5),
        fl.gradient_descent(X, y, 1.0),
        fl.basis_pursuit(X, X[:, 0]),
        fl.lasso(X, labels, 0.05, family="binomial"),
        fl.lasso(X, np.round(np.abs(y)), 0.05, family="poisson", offset=X[:, 2], solver="fista"),
        fl.lasso_path(X, targets, 4, l1_ratio=0.5, solver="cd"),
        fl.lasso_path(X, targets, 4, multitask=True),
        fl.lasso_path(frame, y, 4, groups=[0, 0, 1, 1]),
        fl.lasso_path(frame, y, 4).select("bic"),
        fl.lars_path(X, y),
        fl.lars_path(X, targets, "lar"),
        fl.stagewise_path(X, y, keep=5),
        fl.forward_path(X, y),
        fl.forward_path(X, targets, "matching", max_steps=5),
        fl.ridge_path(X, targets, 3),
        fl.ridge_gcv(X, y, alphas=[100, 10, 0.01]),
        fl.ridge_gcv(sp.csc_array(X), y, alphas=[100, 10, 0.01], solver="krylov"),
        fl.lasso_cv(X, y, 3, alphas=5, relax=True, l1_ratio=[0.5, 1]),
        fl.cross_validate(fl.forward_path, X, y, 3),
    ]


def create_estimators(X, frame, y):
    responses = {
        "LogisticLasso": np.where(y > 0, "yes", "no"),
        "LogisticLassoCV": y > 0,
        "PoissonLasso": np.round(np.abs(y)),
        "MultiTaskLasso": np.c_[y, -y],
    }
    fitted = []
    for name in estimators.__all__:
        estimator = getattr(fl, name)()
        parameters = {"alpha": 0.05, "alphas": [1.0, 0.1, 0.01], "cv": 3}
        estimator.set_params(**{key: value for key, value in parameters.items() if key in estimator.get_params()})
        fitted.append(estimator.fit(frame, responses.get(name, y)))
    return [
        *fitted,
        fl.Lars().fit(X, np.c_[y, -y]),
        fl.OrthogonalMatchingPursuit(n_nonzero_coefs=2).fit(X, np.c_[y, X[:, 1]]),
        fl.Ridge([1.0, 2.0]).fit(X, np.c_[y, -y]),
        fl.RidgeCV(store_cv_results=True).fit(X, y),
        fl.LinearRegression(positive=True).fit(X, y),
    ]


def create_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 4))
    y = X[:, 0] + rng.normal(size=24)
    frame = pd.DataFrame(X, columns=list("abcd"))
    objects = create_results(X, frame, y) + create_estimators(X, frame, y)
    return X, [(pickle.dumps(result, protocol=4), extract_outputs(result, X)) for result in objects]


def assert_sample_loads(sample):
    X, entries = sample
    for index, (payload, expected) in enumerate(entries):
        loaded = pickle.loads(payload)
        assert repr(loaded)
        assert_outputs_match(extract_outputs(loaded, X), expected, f"{index}:{type(loaded).__name__}")
        assert_outputs_match(extract_outputs(pickle.loads(pickle.dumps(loaded)), X), expected, f"{index}:saved again")


@pytest.mark.parametrize("file", sorted(SAMPLE_DIRECTORY.glob("*.pickle")), ids=lambda file: file.stem)
def test_released_sample_loads_with_the_same_outputs(file):
    assert_sample_loads(pickle.loads(file.read_bytes()))


def test_current_format_round_trips():
    assert_sample_loads(create_sample())


def create_one_of_each_class():
    X = np.random.default_rng(0).normal(size=(12, 3))
    moments = fl.Moments.from_arrays(X, X[:, 0])
    selection = fl.ridge_gcv(X, X[:, 0] ** 2)
    path = fl.lasso_path(X, X[:, 0] ** 2, 3, l1_ratio=0.5)
    return [moments, moments.scatter, selection, selection.path.rows, selection.best, path, path.rows, fl.Lasso()]


def load_state(original, state):
    type(original).__new__(type(original)).__setstate__(state)


@pytest.mark.parametrize("estimator_class", [fl.LassoCV, fl.ElasticNetCV])
def test_n_alphas_of_the_first_release_becomes_alphas(estimator_class):
    estimator = estimator_class.__new__(estimator_class)
    estimator.__setstate__(vars(estimator_class()) | {"n_alphas": 7})
    assert vars(estimator) == vars(estimator_class(alphas=7))


def test_freedom_of_the_first_release_becomes_degrees_of_freedom():
    X = np.random.default_rng(0).normal(size=(12, 3))
    path = fl.lasso_path(X, X[:, 0] ** 2, 3, l1_ratio=0.5)
    state = path.__getstate__()
    del state["format_version"]
    state["freedom"] = state.pop("degrees_of_freedom")
    loaded = fl.Path.__new__(fl.Path)
    loaded.__setstate__(state)
    assert vars(loaded).keys() == {field.name for field in dataclasses.fields(path)}
    assert_allclose(loaded.df, path.df)


def test_newer_format_is_rejected():
    for original in create_one_of_each_class():
        with pytest.raises(pickle.UnpicklingError, match=r"format version 999.*Upgrade fastlasso"):
            load_state(original, original.__getstate__() | {"format_version": 999})


def test_missing_field_is_rejected():
    for original in create_one_of_each_class():
        state = original.__getstate__()
        name = dataclasses.fields(original)[-1].name
        del state[name]
        with pytest.raises(pickle.UnpicklingError, match=f"missing.*{name}"):
            load_state(original, state)


def test_unknown_field_of_a_result_is_rejected():
    for original in create_one_of_each_class()[:-1]:
        with pytest.raises(pickle.UnpicklingError, match=r"unknown.*renamed"):
            load_state(original, original.__getstate__() | {"renamed": 1})


def test_pickling_leaves_an_estimator_unchanged_and_keeps_user_attributes():
    estimator = fl.Lasso()
    estimator.note = "baseline"
    attributes = dict(vars(estimator))
    assert vars(pickle.loads(pickle.dumps(estimator))) == attributes == vars(estimator)


if __name__ == "__main__":
    (SAMPLE_DIRECTORY / f"{fl.__version__}.pickle").write_bytes(pickle.dumps(create_sample(), protocol=4))
