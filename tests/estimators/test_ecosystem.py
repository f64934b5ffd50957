"""The estimators inside scikit-learn's own tools."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastlasso as fl
from tests.memory import measure_peak_bytes

sklearn = pytest.importorskip("sklearn")
from sklearn import exceptions, linear_model  # noqa: E402
from sklearn.base import clone, is_classifier  # noqa: E402
from sklearn.feature_selection import SelectFromModel  # noqa: E402
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator  # noqa: E402

CLASSES = [getattr(fl, name) for name in fl.estimators.__all__]


def create_problem(n=80, p=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p)
    return X, X[:, :2] @ [1.0, -1.0] + 0.5 * rng.normal(size=n)


def create_response(model, y):
    if is_classifier(model):
        return y > 0
    return np.c_[y, y**2] if type(model).__name__ == "MultiTaskLasso" else np.round(y - y.min())


@pytest.mark.parametrize("estimator_class", CLASSES)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:Can't check")
def test_estimator_passes_the_sklearn_checks(estimator_class):
    assert {check["status"] for check in check_estimator(estimator_class())} <= {"passed", "skipped"}
    check_dataframe_column_names_consistency(estimator_class.__name__, estimator_class())


@pytest.mark.parametrize("estimator_class", CLASSES)
def test_fit_makes_no_copy_of_x(estimator_class):
    model = estimator_class()
    is_glm = estimator_class.__name__.startswith(("Logistic", "Poisson"))
    X, y = create_problem(600, 3000) if is_glm else create_problem(10_000, 120)
    X.setflags(write=False)
    y = create_response(model, y)
    if is_glm:  # a GLM copies its working set, so keep that small
        model.set_params(**({"alphas": [0.3, 0.2]} if estimator_class.__name__.endswith("CV") else {"alpha": 0.3}))
    model.fit(X, y)
    _, peak = measure_peak_bytes(lambda: model.fit(X, y))
    assert peak < X.nbytes


@pytest.mark.parametrize(
    "estimator_class",
    [estimator_class for estimator_class in CLASSES if "standardize" in estimator_class().get_params()],
)
def test_shared_options_are_passed_to_the_solver(estimator_class):
    X, y = create_problem()
    model = estimator_class(standardize=True, penalty_factor=[1, np.inf, 0, 1, 1, 1], progress=False)
    y = create_response(model, y)
    units = 10.0 ** np.arange(-3, 3)
    unscaled = clone(model).fit(X, y)
    rescaled = clone(model).fit(X * units, y)
    np.testing.assert_allclose(rescaled.coef_ * units, unscaled.coef_, atol=1e-5)
    assert not unscaled.coef_[..., 1].any()
    assert unscaled.coef_[..., 2].all()


@pytest.mark.parametrize("model", [fl.Lasso(0.1), fl.RidgeCV(cv=3)], ids=repr)
def test_dask_frame_gives_the_same_model(model):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    X, y = create_problem()
    lazy = dask_dataframe.from_pandas(pd.DataFrame(X, columns=list("abcdef")), npartitions=2)
    np.testing.assert_allclose(clone(model).fit(lazy, y).predict(lazy), clone(model).fit(X, y).predict(X), atol=1e-9)


def test_parallel_grid_search_over_a_pipeline_matches_sklearn():
    X, y = create_problem()
    grid = {"lasso__alpha": [0.01, 0.1, 1.0]}
    actual = GridSearchCV(make_pipeline(StandardScaler(), fl.Lasso()), grid, n_jobs=2).fit(X, y)
    expected = GridSearchCV(make_pipeline(StandardScaler(), linear_model.Lasso(tol=1e-12)), grid).fit(X, y)
    np.testing.assert_allclose(
        actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-8
    )


@pytest.mark.parametrize("model", [fl.Lasso(0.2), fl.LogisticLasso(0.1)], ids=repr)
def test_select_from_model_names_the_support(model):
    X, y = create_problem(400)
    selector = SelectFromModel(model).fit(pd.DataFrame(X, columns=list("abcdef")), y > 0 if is_classifier(model) else y)
    assert list(selector.get_feature_names_out()) == selector.estimator_.result_.selected == ["a", "b"]


@pytest.mark.parametrize("estimator_class", [fl.LassoCV, fl.RidgeCV, fl.LogisticLassoCV])
def test_groups_and_weights_are_routed(estimator_class):
    X, y = create_problem()
    y = create_response(estimator_class(), y)
    groups = np.arange(80) % 7
    weights = np.linspace(1, 3, 80)
    expected = estimator_class(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y, weights)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        estimator_class(cv=GroupKFold(3)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(estimator_class(cv=GroupKFold(3)).set_fit_request(sample_weight=True))
        pipeline.fit(X, y, groups=groups, sample_weight=weights)
    np.testing.assert_array_equal(pipeline[0].coef_, expected.coef_)


def test_offset_is_routed_to_fit_and_score():
    X, _ = create_problem(200)
    exposure = np.linspace(1, 50, 200)
    counts = np.random.default_rng(1).poisson(exposure * np.exp(0.2 * X[:, 0]))
    with sklearn.config_context(enable_metadata_routing=True):
        model = fl.PoissonLasso().set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(model, X, counts, cv=2, params={"offset": np.log(exposure)}).min() > 0.7
    with pytest.raises(ValueError, match="offset"):
        fl.PoissonLasso().fit(X, counts, offset=np.log(exposure)).predict(X)


@pytest.mark.parametrize("category", [fl.ConvergenceWarning, exceptions.ConvergenceWarning])
def test_warning_filters_of_both_packages_match(category):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", category)
        with pytest.raises(category):
            fl.Lasso(1e-4, max_iter=1).fit(*create_problem(20, 30))
    with pytest.warns(fl.ConvergenceWarning) as caught:
        fl.lasso(*create_problem(20, 30), 1e-4, max_iter=1)
    assert caught[0].category is fl.ConvergenceWarning


def test_warm_start_resumes_and_predict_uses_assigned_coefficients():
    X, y = create_problem(20, 30)
    model = fl.Lasso(1e-3, max_iter=2, warm_start=True)
    with pytest.warns(fl.ConvergenceWarning):
        gaps = [model.fit(X, y).dual_gap_ for _ in range(4)]
    assert gaps[-1] < gaps[0]
    model.coef_[:] = np.arange(30) == 4
    model.intercept_ = 2
    np.testing.assert_allclose(model.predict(X), X[:, 4] + 2)


def test_logistic_lasso_meets_its_optimality_conditions():
    X, y = create_problem()
    labels = np.where(y > 0.3, "yes", "no")
    model = fl.LogisticLasso(0.05, tol=1e-12).fit(sp.csr_array(X), labels)
    residual = (labels == "yes") - model.predict_proba(X)[:, 1]
    active = model.coef_[0] != 0
    gradient = X.T @ residual / len(y)
    np.testing.assert_allclose(gradient[active], 0.05 * np.sign(model.coef_[0, active]), rtol=1e-5)
    assert np.abs(gradient[~active]).max() <= 0.05
    assert abs(residual.mean()) < 1e-7
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()


def test_group_lasso_meets_its_optimality_conditions():
    X, y = create_problem()
    labels = np.array(list("abacbc"))
    model = fl.GroupLasso(0.2, groups=labels, tol=1e-12).fit(X, y)
    gradient = X.T @ (y - model.predict(X)) / len(y)
    threshold = 0.2 * np.sqrt(2)
    for label in "ab":
        coef = model.coef_[labels == label]
        np.testing.assert_allclose(gradient[labels == label], threshold * coef / np.linalg.norm(coef), atol=1e-6)
    assert not model.coef_[labels == "c"].any()
    assert np.linalg.norm(gradient[labels == "c"]) <= threshold


def test_forward_selection_stops_at_a_size_or_by_a_criterion():
    X, y = create_problem(400)
    for model in (fl.ForwardSelection(2), fl.ForwardSelection(criterion="ebic")):
        assert list(model.fit(X, y).support_) == [True, True, False, False, False, False]
        np.testing.assert_allclose(model.coef_[:2], linear_model.LinearRegression().fit(X[:, :2], y).coef_)


def test_logistic_cross_validation_equals_refits():
    X, y = create_problem()
    model = fl.LogisticLassoCV(alphas=[0.1, 0.01], cv=3, tol=1e-12).fit(X, y > 0.5)
    for alpha, losses in zip(model.alphas_, model.loss_path_, strict=True):
        refit = fl.LogisticLasso(alpha, tol=1e-12)
        scores = cross_val_score(refit, X, y > 0.5, cv=StratifiedKFold(3), scoring="neg_log_loss")
        np.testing.assert_allclose(losses, -2 * scores, rtol=1e-5)


def test_poisson_with_a_ridge_penalty_is_poisson_regressor():
    X, y = create_problem()
    counts = np.round(np.exp(y / 2))
    actual = fl.PoissonLasso(0.3, l1_ratio=0, tol=1e-12).fit(X, counts)
    expected = linear_model.PoissonRegressor(alpha=0.3, solver="newton-cholesky", tol=1e-12).fit(X, counts)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-5)
    assert actual.score(X, counts) == pytest.approx(expected.score(X, counts))


def test_ridge_cv_by_gcv_searches_every_alpha():
    X, y = create_problem()
    model = fl.RidgeCV(None, criterion="gcv").fit(X, y)

    def compute_gcv(alpha):
        centred = X - X.mean(axis=0)
        hat = centred @ np.linalg.solve(centred.T @ centred + alpha * np.eye(6), centred.T) + 1 / 80
        return 80 * np.sum((y - hat @ y) ** 2) / (80 - np.trace(hat)) ** 2

    assert -model.best_score_ == pytest.approx(compute_gcv(model.alpha_))
    assert compute_gcv(model.alpha_) < min(compute_gcv(0.9 * model.alpha_), compute_gcv(1.1 * model.alpha_))
    with pytest.raises(ValueError, match="takes none of cv"):
        fl.RidgeCV(criterion="gcv", cv=3).fit(X, y)
