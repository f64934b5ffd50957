"""The jobs: each has a task setup, a fastlasso call, a score and the peers that support it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import fastlasso as fl
from bench import problems, scores
from bench.task import Solution, Task

OPTIONS = ("family", "l1_ratio", "groups", "multitask", "sample_weight", "standardize", "penalty_factor")


def get_options(task: Task, *skipped: str) -> dict[str, Any]:
    """Return the task's options that differ from fastlasso's defaults."""
    values = {name: getattr(task, name) for name in OPTIONS if name not in skipped}
    return {name: value for name, value in values.items() if np.ndim(value) or value != getattr(Task, name)}


def set_grid(task: Task, count: int = 100) -> Task:
    eps = task.eps or (1e-4 if task.is_tall else 1e-2)
    # An explicit eps fixes the depth. A default grid may be deeper than the alphas that the scores use.
    return replace(task, eps=eps, alphas=scores.compute_alpha_max(task) * np.geomspace(1, eps, count))


def set_short_grid(task: Task, **model: Any) -> Task:
    return set_grid(replace(task, eps=task.eps or 1e-2, **model))


def set_groups(task: Task) -> Task:
    return set_short_grid(task, groups=problems.create_groups(task.X.shape[1]))


def set_single_alpha(task: Task) -> Task:
    return replace(task, alphas=np.array([scores.compute_alpha_max(task) / 20]))


def set_step_count(task: Task, max_steps: int) -> Task:
    return replace(task, steps=min(max_steps, min(task.X.shape) // 2))


def set_ridge_alpha(task: Task) -> Task:
    return replace(task, l1_ratio=0.0, alphas=np.array([1 / task.total_weight]))


def set_ridge_grid(task: Task) -> Task:
    return replace(task, l1_ratio=0.0, alphas=np.geomspace(1e2, 1e-4, 100))


def fit_lasso_path(task: Task, **solver_options: Any) -> Any:
    return fl.lasso_path(task.X, task.y, len(task.alphas), eps=task.eps, **get_options(task), **solver_options)


def fit_long_path(task: Task, **solver_options: Any) -> Any:
    path = fit_lasso_path(task, **solver_options)
    _ = path.sparse_coefs  # timed too, since it may be built lazily
    return path


def fit_lasso(task: Task, **solver_options: Any) -> Any:
    return fl.lasso(task.X, task.y, task.alphas[0], **get_options(task), **solver_options)


def fit_estimator(task: Task, **solver_options: Any) -> Any:
    estimator_class = fl.Lasso if task.l1_ratio == 1 else fl.ElasticNet
    model = estimator_class(task.alphas[0], **get_options(task, "sample_weight"), **solver_options)
    return model.fit(task.X, task.y, sample_weight=task.sample_weight)


def fit_lasso_cv(task: Task) -> Any:
    return fl.lasso_cv(task.X, task.y, cv=task.folds, alphas=task.alphas, **get_options(task))


def fit_lars_path(task: Task, method: str) -> Any:
    return fl.lars_path(task.X, task.y, method=method, max_steps=task.steps, **get_options(task))


def fit_forward_path(task: Task, method: str) -> Any:
    return fl.forward_path(task.X, task.y, method=method, max_features=task.steps, **get_options(task))


def fit_basis_pursuit(task: Task) -> Any:
    return fl.basis_pursuit(task.X, task.y)


def fit_ridge(task: Task) -> Any:
    return fl.ridge(task.X, task.y, task.alphas[0] * task.total_weight, **get_options(task, "l1_ratio"))


def fit_ridge_gcv(task: Task, criterion: str) -> Any:
    alphas = task.alphas * task.total_weight
    return fl.ridge_gcv(task.X, task.y, alphas, criterion=criterion, **get_options(task, "l1_ratio"))


def fit_ols(task: Task) -> Any:
    return fl.ols(task.X, task.y, **get_options(task))


def extract_solution(task: Task, result: Any) -> Solution:
    """Convert a Path, Selection, Fit or estimator."""
    if isinstance(result, fl.Path):
        return Solution.from_coefs(task, result.sparse_coefs, result.intercepts)
    if isinstance(result, fl.Fit):
        return Solution.from_coefs(task, result.coef, result.intercept)
    if hasattr(result, "coef_"):
        return Solution.from_coefs(task, result.coef_, result.intercept_)
    unit = task.total_weight if task.l1_ratio == 0 else 1
    return Solution.from_coefs(task, result.best.coef, result.best.intercept, result.best.alpha / unit)


@dataclass(frozen=True)
class Job:
    suite: str
    setup: Callable[[Task], Task]
    call: Callable[..., Any]
    peers: tuple[str, ...]  # in expected order of speed
    score: Callable[[Task, Solution], np.ndarray] = scores.compute_objective
    response: str = "gaussian"  # a variant of problems.load
    takes_tol: bool = False
    at_defaults: bool = False  # peers keep their default tolerance, whatever their error


PATHS = "Lasso and elastic-net paths"
STEPS = "Least angle, forward selection and long grids"
CLASSICAL = "Ridge, least squares and FISTA"
SELECTION = "Cross-validation, estimators and many targets"
MODELS = "Binomial, Poisson, groups and many tasks"

GLM_PEERS = ("glmnet_naive", "adelie_path")
PATH_PEERS = (*GLM_PEERS, "glmnet_covariance", "sklearn_lars", "sklearn_cd", "celer_path")
FIT_PEERS = ("sklearn_estimator", "celer_estimator", "skglm_estimator")
CV_PEERS = ("glmnet_cv", "sklearn_cv", "sklearn_lars_cv")
TASK_PEERS = ("glmnet_naive", "sklearn_cd", "celer_path")

create_path_job = partial(Job, call=fit_lasso_path, takes_tol=True)
create_angle_job = partial(Job, STEPS, partial(set_step_count, max_steps=400), score=scores.compute_angle_violation)
create_forward_job = partial(Job, STEPS, partial(set_step_count, max_steps=200))
create_ridge_cv_job = partial(
    Job, CLASSICAL, set_ridge_grid, peers=("sklearn_ridge_cv",), score=scores.compute_selected_gap
)

JOBS = {
    "path": create_path_job(PATHS, set_grid, peers=PATH_PEERS),
    # scikit-learn's LAR leaves the equiangular path once a coefficient crosses zero, so it is timed as it is.
    "lar": create_angle_job(partial(fit_lars_path, method="lar"), ("sklearn_lar",), at_defaults=True),
    "stagewise": create_angle_job(partial(fit_lars_path, method="stagewise"), ("r_stagewise",)),
    "long-grid": Job(
        STEPS, partial(set_grid, count=10_000), fit_long_path, ("sklearn_lars", "glmnet_naive"), takes_tol=True
    ),
    "omp": create_forward_job(partial(fit_forward_path, method="omp"), ("sklearn_omp",)),
    "stepwise": create_forward_job(partial(fit_forward_path, method="stepwise"), ("r_leaps",)),
    "basis-pursuit": Job(
        STEPS, replace, fit_basis_pursuit, ("scipy_linprog",), scores.compute_feasible_norm, "noiseless"
    ),
    "gcv": create_ridge_cv_job(partial(fit_ridge_gcv, criterion="gcv")),
    "loo": create_ridge_cv_job(partial(fit_ridge_gcv, criterion="loo")),
    "ols": Job(CLASSICAL, replace, fit_ols, ("scipy_gelsy",)),
    "ridge": Job(CLASSICAL, set_ridge_alpha, fit_ridge, ("sklearn_ridge", "sklearn_ridge_cg")),
    "fista": Job(
        CLASSICAL,
        set_single_alpha,
        partial(fit_lasso, solver="fista"),
        ("spams_fista",),
        takes_tol=True,
        at_defaults=True,
    ),
    "cv": Job(SELECTION, set_grid, fit_lasso_cv, CV_PEERS, scores.compute_selected_gap, at_defaults=True),
    "estimator": Job(SELECTION, set_single_alpha, fit_estimator, FIT_PEERS, takes_tol=True),
    "targets": create_path_job(SELECTION, set_grid, peers=("path_loop",), response="targets"),
    "binomial": create_path_job(
        MODELS, partial(set_short_grid, family="binomial"), peers=GLM_PEERS, response="binomial"
    ),
    "poisson": create_path_job(MODELS, partial(set_short_grid, family="poisson"), peers=GLM_PEERS, response="poisson"),
    "groups": create_path_job(MODELS, set_groups, peers=("adelie_path",)),
    "multitask": create_path_job(
        MODELS, partial(set_short_grid, multitask=True), peers=TASK_PEERS, response="multitask"
    ),
}
