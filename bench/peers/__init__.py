"""The peers: where each runs, its default tolerance, and the tasks it can take."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.task import Task


@dataclass(frozen=True)
class Peer:
    label: str
    runtime: str  # "python", "adelie" or "R"
    tolerance: float | None = None  # its default; None if it has none to vary
    accepts: Callable[[Task], bool] = lambda task: True


def is_dense(task: Task) -> bool:
    return not task.is_sparse


def is_dense_lasso(task: Task) -> bool:
    return is_dense(task) and task.l1_ratio == 1


def has_few_columns(task: Task) -> bool:
    return task.X.shape[1] <= 5000


def is_dense_or_unweighted(task: Task) -> bool:
    return is_dense(task) or task.sample_weight is None


def is_unweighted(task: Task) -> bool:
    return task.sample_weight is None


# Each key names a function in adapters.py or adapters.R.
PEERS = {
    "glmnet_naive": Peer("glmnet", "R", 1e-7),
    "glmnet_covariance": Peer("glmnet (covariance)", "R", 1e-7, has_few_columns),
    "glmnet_cv": Peer("cv.glmnet", "R", 1e-7),
    "r_stagewise": Peer("R lars", "R", None, is_dense),
    "r_leaps": Peer("R leaps", "R", None, lambda task: is_dense(task) and task.is_tall),
    "adelie_path": Peer("adelie", "adelie", 1e-7),
    "sklearn_cd": Peer("scikit-learn CD", "python", 1e-4),
    "sklearn_lars": Peer("scikit-learn LARS", "python", None, is_dense_lasso),
    "sklearn_lar": Peer("scikit-learn lars_path", "python", None, is_dense),
    "sklearn_omp": Peer("scikit-learn orthogonal_mp", "python", None, is_dense),
    "sklearn_estimator": Peer("scikit-learn estimator", "python", 1e-4),
    "sklearn_cv": Peer("scikit-learn LassoCV", "python", 1e-4),
    "sklearn_lars_cv": Peer(
        "scikit-learn LassoLarsCV", "python", None, lambda task: is_dense(task) and is_unweighted(task)
    ),
    "sklearn_ridge": Peer("scikit-learn Ridge", "python", None, is_dense),
    "sklearn_ridge_cg": Peer("scikit-learn Ridge (CG)", "python", 1e-4),
    "sklearn_ridge_cv": Peer("scikit-learn RidgeCV", "python"),
    "celer_path": Peer("celer", "python", 1e-6, is_dense_or_unweighted),
    "celer_estimator": Peer("celer Lasso", "python", 1e-4, lambda task: is_unweighted(task) and task.l1_ratio == 1),
    "skglm_estimator": Peer("skglm", "python", 1e-4, is_unweighted),
    "spams_fista": Peer("SPAMS fistaFlat (1e-3)", "python", None, is_dense_lasso),
    "scipy_gelsy": Peer("SciPy gelsy", "python", None, is_dense),
    "scipy_linprog": Peer("SciPy linprog", "python"),
    # Baselines, which are timed but not scored.
    "gram": Peer("X.T @ X", "python", None, is_dense),
    "one_path": Peer("one lasso_path", "python"),
    "path_loop": Peer("a loop of lasso_path (4 targets timed, scaled up)", "python"),
}
