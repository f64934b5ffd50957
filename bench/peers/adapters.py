"""Adapters of the Python peers, each named as its key in PEERS. Only the call that it passes to `timer` is timed.

`tol` is None for the peer's own defaults. Imports are local, since no interpreter needs to have every peer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from bench.task import Solution, Task

Timer = Callable[..., Any]  # timer(fit, multiplier=1) returns fit(), and reports its time times `multiplier`
Tolerance = float | None


def get_stopping_options(tol: Tolerance, limit_name: str = "max_iter") -> dict[str, Any]:
    """Return options under which the tolerance alone stops the peer."""
    return {} if tol is None else {"tol": tol, limit_name: 10**8}


def centre_data(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return dense X and y with the intercept and the weights absorbed."""
    sqrt_weights = np.sqrt(task.normalised_weights * len(task.y))[:, None]
    Y = sqrt_weights * (task.Y - task.normalised_weights @ task.Y)
    return np.multiply(task.X - task.x_mean, sqrt_weights, order="F"), np.asfortranarray(Y.reshape(task.y.shape))


def centre_implicitly(task: Task) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """Return X, y and the options that give an intercept to a path function in scikit-learn's style."""
    if not task.is_sparse:
        return *centre_data(task), {}
    options = {"X_offset": task.x_mean, "X_scale": np.ones_like(task.x_mean)}
    if task.sample_weight is not None:
        options["sample_weight"] = task.normalised_weights * len(task.y)
    return task.X, task.y - task.normalised_weights @ task.y, options


def time_estimator(task: Task, model: Any, timer: Timer, alpha_unit: float = 1.0) -> Solution:
    """Time an estimator's `fit`."""
    options = {} if task.sample_weight is None else {"sample_weight": task.sample_weight}
    timer(lambda: model.fit(task.X, task.y, **options))
    selected_alpha = model.alpha_ / alpha_unit if hasattr(model, "alpha_") else None
    return Solution.from_coefs(task, model.coef_, model.intercept_, selected_alpha)


def adelie_path(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    import adelie

    X = adelie.matrix.sparse(task.X) if task.is_sparse else task.X
    loss = getattr(adelie.glm, task.family)(task.y, weights=task.normalised_weights)
    options = get_stopping_options(tol, "max_iters") | ({} if tol is None else {"irls_tol": tol})
    options |= {"alpha": task.l1_ratio, "lmda_path": task.alphas, "early_exit": False, "progress_bar": False}
    if task.groups is not None:
        options["groups"] = np.unique(task.groups, return_index=True)[1]
    state = timer(lambda: adelie.grpnet(X, loss, **options))
    return Solution.from_coefs(task, state.betas, state.intercepts)


def sklearn_cd(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import enet_path

    X, y, options = centre_implicitly(task)
    options |= get_stopping_options(tol) | {"precompute": task.is_tall and not (task.is_sparse or task.multitask)}
    coefs = timer(lambda: enet_path(X, y, l1_ratio=task.l1_ratio, alphas=task.alphas, copy_X=False, **options))[1]
    return Solution.from_coefs(task, np.moveaxis(coefs, -1, 0))


def sklearn_lars(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import lars_path

    X, y = centre_data(task)

    def fit_and_interpolate() -> tuple[np.ndarray, np.ndarray]:
        knots, _, coefs = lars_path(X, y, Gram="auto", method="lasso", alpha_min=task.alphas[-1], max_iter=10**5)
        active_columns = np.flatnonzero(coefs.any(axis=1))
        return active_columns, np.array([np.interp(-task.alphas, -knots, coefs[j]) for j in active_columns])

    active_columns, values = timer(fit_and_interpolate)
    return Solution.from_coefs(
        task, sparse.csr_matrix(values.T) @ sparse.identity(X.shape[1], format="csr")[active_columns]
    )


def sklearn_lar(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import lars_path

    X, y = centre_data(task)
    return Solution.from_coefs(
        task, timer(lambda: lars_path(X, y, Gram="auto", method="lar", max_iter=task.steps))[2].T
    )


def sklearn_omp(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import orthogonal_mp

    X, y = centre_data(task)
    norms = np.linalg.norm(X, axis=0)
    norms[norms == 0] = 1
    X /= norms
    coefs = timer(lambda: orthogonal_mp(X, y, n_nonzero_coefs=task.steps, precompute="auto", return_path=True))
    return Solution.from_coefs(task, np.vstack([np.zeros(len(norms)), coefs.T / norms]))


def sklearn_estimator(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import ElasticNet

    return time_estimator(task, ElasticNet(task.alphas[0], l1_ratio=task.l1_ratio, **get_stopping_options(tol)), timer)


def sklearn_cv(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    return time_estimator(
        task, LassoCV(alphas=task.alphas, cv=PredefinedSplit(task.folds), **get_stopping_options(tol)), timer
    )


def sklearn_lars_cv(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import LassoLarsCV
    from sklearn.model_selection import PredefinedSplit

    return time_estimator(task, LassoLarsCV(cv=PredefinedSplit(task.folds)), timer)


def sklearn_ridge(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import Ridge

    return time_estimator(task, Ridge(task.alphas[0] * task.total_weight), timer)


def sklearn_ridge_cg(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import Ridge

    return time_estimator(
        task, Ridge(task.alphas[0] * task.total_weight, solver="sparse_cg", **get_stopping_options(tol)), timer
    )


def sklearn_ridge_cv(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from sklearn.linear_model import RidgeCV

    return time_estimator(task, RidgeCV(task.alphas * task.total_weight), timer, task.total_weight)


def celer_path(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from celer import homotopy

    X, y, options = centre_implicitly(task)
    options |= {"alphas": task.alphas, "prune": True} | ({} if tol is None else {"tol": tol, "max_iter": 1000})
    if task.multitask:
        coefs = timer(lambda: homotopy.mtl_path(X, y, **options))[1]
    else:
        coefs = timer(lambda: homotopy.celer_path(X, y, "lasso", l1_ratio=task.l1_ratio, **options))[1]
    return Solution.from_coefs(task, np.moveaxis(coefs, -1, 0))


def celer_estimator(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from celer import Lasso

    return time_estimator(task, Lasso(task.alphas[0], **({} if tol is None else {"tol": tol, "max_iter": 1000})), timer)


def skglm_estimator(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    from skglm import ElasticNet

    model = ElasticNet(task.alphas[0], l1_ratio=task.l1_ratio, **get_stopping_options(tol))
    ElasticNet(task.alphas[0], l1_ratio=task.l1_ratio, max_iter=1, max_epochs=20).fit(task.X, task.y)  # compiles
    return time_estimator(task, model, timer)


def spams_fista(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    import spams

    X, y = centre_data(task)
    Y = np.asfortranarray(y[:, None])
    start = np.zeros((X.shape[1], 1), order="F")
    options = {"loss": "square", "regul": "l1", "lambda1": len(y) * task.alphas[0], "compute_gram": task.is_tall}
    options |= {"tol": 1e-3, "it0": 10, "max_it": 10**6, "numThreads": 1}
    return Solution.from_coefs(task, timer(lambda: spams.fistaFlat(Y, X, start, **options)))


def scipy_gelsy(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    X, y = centre_data(task)
    return Solution.from_coefs(task, timer(lambda: linalg.lstsq(X, y, lapack_driver="gelsy"))[0])


def scipy_linprog(task: Task, tol: Tolerance, timer: Timer) -> Solution:
    split = np.hstack([task.X, -task.X])  # w = positive - negative
    result = timer(lambda: optimize.linprog(np.ones(split.shape[1]), A_eq=split, b_eq=task.y))
    positive, negative = result.x.reshape(2, -1)
    return Solution.from_coefs(task, positive - negative, 0.0)


def gram(task: Task, tol: Tolerance, timer: Timer) -> None:
    timer(lambda: task.X.T @ task.X)


def one_path(task: Task, tol: Tolerance, timer: Timer) -> None:
    import fastlasso as fl

    fl.lasso_path(task.X, task.y)  # compiles
    timer(lambda: fl.lasso_path(task.X, task.y))


def path_loop(task: Task, tol: Tolerance, timer: Timer) -> None:
    import fastlasso as fl

    targets = task.Y.T[:4].copy()
    fl.lasso_path(task.X, targets[0])  # compiles
    timer(lambda: [fl.lasso_path(task.X, y, task.alphas) for y in targets], multiplier=task.Y.shape[1] / len(targets))
