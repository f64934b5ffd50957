"""The resampling runner, the traits of path functions, and the table of penalties."""

import functools
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlasso as fl
from fastlasso._data.gram import GramDesign
from fastlasso._data.rows import RowDesign
from fastlasso._data.validation.folds import Fold, assign_folds
from fastlasso._models import lasso_cv as lasso_cv_module
from fastlasso._models.lasso_options import check_arguments
from fastlasso._models.lasso_problem import LassoProblem
from fastlasso._models.lasso_run import LassoRun
from fastlasso._models.penalty_specs import registry
from fastlasso._models.penalty_specs.elastic_net import ElasticNetSpec
from fastlasso._numerics.plan import force_plan
from fastlasso._penalties.elastic_net import ElasticNetPenalty
from fastlasso._resampling.path_traits import declare_path_traits
from fastlasso._resampling.resamples import RowResamples
from fastlasso._resampling.runner import Job, ResamplingRunner
from tests.spies import spy_on

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 12))
y = X[:, :3].sum(axis=1) + rng.standard_normal(60)
ALPHAS = np.array([0.5, 0.2, 0.05])
PARTITION = assign_folds(4, 0, np.ones(60), None)
HALF_SAMPLES = [Fold(np.sort(half)) for _ in range(3) for half in np.split(rng.permutation(60), 2)]
BOOTSTRAPS = [Fold(np.arange(5), np.sort(rng.integers(5, 60, 55))) for _ in range(3)]


def fit_resamples(folds, use_grams):
    """Return the coefficients of a lasso path on each of `folds`, with shape (folds, alphas, columns)."""
    design, options = check_arguments(lasso_cv_module._PATH_DEFAULTS | {"X": X, "y": y, "tol": 1e-12})
    runner = ResamplingRunner(RowResamples(design, folds), use_grams)
    problem = LassoProblem(runner.design, options)

    def start_job(index):
        run = LassoRun(problem.create_training_problem(runner.get_training_design(index), None), ALPHAS)
        return Job(run.engines, lambda: run.create_path().coefs)

    return np.array(runner.run_jobs(start_job))


@pytest.mark.parametrize("use_grams", [False, True])
@pytest.mark.parametrize("folds", [PARTITION, HALF_SAMPLES, BOOTSTRAPS], ids=["partition", "halves", "bootstraps"])
def test_each_resample_equals_a_fit_on_its_rows(folds, use_grams):
    for fold, actual in zip(folds, fit_resamples(folds, use_grams), strict=True):
        rows = fold.get_train_rows(60)
        assert_allclose(actual, fl.lasso_path(X[rows], y[rows], ALPHAS, tol=1e-12).coefs, atol=1e-7)


def test_resamples_share_their_passes():
    with spy_on(RowDesign, "compute_gradients") as compute_gradients:
        fit_resamples(HALF_SAMPLES, use_grams=False)
    assert len(compute_gradients.call_args_list[0].args[1]) == len(HALF_SAMPLES)


def test_a_partition_takes_all_grams_from_one_pass():
    with spy_on(RowDesign, "compute_scatters") as compute_scatters:
        fit_resamples(PARTITION, use_grams=True)
    assert compute_scatters.call_count == 1


def test_an_extended_grid_does_not_depend_on_the_batch_size():
    wide_X = np.random.default_rng(1).standard_normal((40, 60))
    exact_y = wide_X[:, :2].sum(axis=1)
    with force_plan(use_gram=False), pytest.warns(UserWarning, match="small end"):
        expected = fl.lasso_cv(wide_X, exact_y, 4, tol=1e-12)
        with mock.patch.object(RowDesign, "paths_per_pass", 3):
            actual = fl.lasso_cv(wide_X, exact_y, 4, tol=1e-12)
    assert len(expected.path) > 100
    assert_allclose(actual.fold_errors, expected.fold_errors, rtol=1e-5)


@pytest.mark.parametrize("use_gram", [False, True])
@pytest.mark.parametrize("fit", [fl.lasso_path, fl.lasso_cv, functools.partial(fl.lasso, alpha=0.1)])
def test_the_plan_forces_the_gram_or_working_sets(fit, use_gram):
    with force_plan(use_gram=use_gram), spy_on(LassoProblem, "__init__") as create_problem:
        fit(X, y)
    assert {isinstance(call.args[1], GramDesign) for call in create_problem.call_args_list} == {use_gram}


def test_a_column_that_is_constant_in_one_fold_is_excluded_there():
    indicator = np.arange(60) < 5
    extended_X = np.column_stack((X, indicator))
    shifted_y = y + 10 * indicator
    actual = fl.lasso_cv(extended_X, shifted_y, [(np.arange(10, 60), np.arange(10))], alphas=[0.1], tol=1e-12)
    predictions = fl.lasso(X[10:], shifted_y[10:], 0.1, tol=1e-12).predict(X[:10])
    assert_allclose(actual.errors, np.mean((shifted_y[:10] - predictions) ** 2), rtol=1e-7)


def test_cross_validate_calls_a_declared_cross_validator():
    cross_validator = mock.Mock()
    path_function = declare_path_traits(cross_validator=cross_validator)(lambda X, y: None)
    assert fl.cross_validate(path_function, X, y, 3, tol=0.1) is cross_validator.return_value
    cross_validator.assert_called_once_with(X, y, 3, 0, loss="deviance", cv_groups=None, tol=0.1)


def test_a_wrapper_does_not_inherit_the_traits():
    calls = []

    @functools.wraps(fl.lasso_path)
    def record_call(*arguments, **options):
        calls.append(options)
        return fl.lasso_path(*arguments, **options)

    fl.cross_validate(record_call, X, y, 3)
    assert len(calls) == 4


def test_lasso_cv_rejects_an_unknown_option():
    with pytest.raises(TypeError, match="unexpected keyword argument 'tolerance'"):
        fl.lasso_cv(X, y, tolerance=1e-3)


class DoubledSpec(ElasticNetSpec):
    def format_method(self, base_name):
        return f"doubled {base_name}"

    def create_penalty(self, parameters, design, columns):
        return ElasticNetPenalty(parameters._replace(l1=2 * parameters.l1))


@pytest.mark.filterwarnings("ignore:The best alpha")
def test_a_registered_penalty_reaches_fits_and_folds(monkeypatch):
    expected = fl.lasso_cv(X, y, alphas=2 * ALPHAS, tol=1e-12)
    monkeypatch.setattr(registry, "PENALTY_SPECS", [DoubledSpec, *registry.PENALTY_SPECS])
    actual = fl.lasso_cv(X, y, alphas=ALPHAS, tol=1e-12)
    assert actual.path.method == "doubled lasso"
    assert_array_equal(actual.path.n_nonzero, expected.path.n_nonzero)
    assert_allclose(actual.fold_errors, expected.fold_errors, rtol=1e-7)
