"""The error of a solution, computed without any solver's code.

A score holds a number per model, in units of the objective at zero. An *objective* is compared with the lowest that
any solver reached; a *violation* is an error by itself.
"""

import numpy as np
from scipy import special

from bench.task import Solution, Task


def compute_group_norms(task: Task, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 2-norm of each penalised group of `rows` (models * targets, columns), and the groups' weights."""
    squares = rows**2
    if task.multitask:
        squares = squares.reshape(len(rows) // task.Y.shape[1], task.Y.shape[1], len(columns)).sum(axis=1)
    if task.groups is None:
        return np.sqrt(squares), np.ones(len(columns))
    labels, starts = np.unique(task.groups[columns], return_index=True)
    return np.sqrt(np.add.reduceat(squares, starts, axis=1)), np.sqrt(np.bincount(task.groups)[labels])


def compute_correlations(task: Task, residual_columns: np.ndarray) -> np.ndarray:
    """X'Sr on the penalty's scale, a row per column of residuals."""
    return (task.matrix.T @ (task.normalised_weights[:, None] * residual_columns)).T / task.scale


def compute_alpha_max(task: Task) -> float:
    """The smallest alpha whose model is empty."""
    gradient = compute_correlations(task, task.Y - task.normalised_weights @ task.Y)
    norms, weights = compute_group_norms(task, gradient, np.arange(task.X.shape[1]))
    return float((norms / weights).max() / task.l1_ratio)


def compute_half_deviance(task: Task, linear_predictors: np.ndarray) -> np.ndarray:
    """Half the weighted mean deviance of each column of linear predictors."""
    y = np.tile(task.Y, linear_predictors.shape[1] // task.Y.shape[1])
    if task.family == "binomial":
        return task.normalised_weights @ (np.logaddexp(0, linear_predictors) - y * linear_predictors)
    if task.family == "poisson":
        return task.normalised_weights @ (np.exp(linear_predictors) - y * linear_predictors + special.xlogy(y, y) - y)
    return task.normalised_weights @ (y - linear_predictors) ** 2 / 2


def compute_null_loss(task: Task) -> np.ndarray:
    """The objective at zero, per target."""
    link = {"gaussian": np.asarray, "binomial": special.logit, "poisson": np.log}[task.family]
    return compute_half_deviance(task, np.broadcast_to(link(task.normalised_weights @ task.Y), task.Y.shape))


def compute_losses(task: Task, columns: np.ndarray, W: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """The loss of each row of W, the coefficients of `columns`."""
    X = task.matrix if len(columns) == task.X.shape[1] else task.matrix[:, columns]
    if task.family != "gaussian" or task.is_sparse or len(W) <= len(columns):
        return compute_half_deviance(task, X @ W.T + intercepts)
    # Many models: a residual is [X, 1, Y] @ v, so its square comes from one Gram.
    k = task.Y.shape[1]
    Z = np.column_stack([X, np.ones(len(X)), task.Y]) * np.sqrt(task.normalised_weights)[:, None]
    V = np.column_stack([W, intercepts, -np.tile(np.eye(k), (len(W) // k, 1))])
    return np.sum(V @ (Z.T @ Z) * V, axis=1) / 2


def compute_objective(task: Task, solution: Solution) -> np.ndarray:
    """The penalised objective of each model. A path that ended early keeps its last model."""
    k = task.Y.shape[1]
    count = len(task.alphas) if task.steps is None else task.steps + 1
    models = np.minimum(np.arange(count), solution.coefs.shape[0] // k - 1)
    rows = (k * models[:, None] + np.arange(k)).ravel()
    columns = np.union1d(solution.coefs.indices, [0])
    W = solution.coefs[:, columns].toarray()[rows]
    loss = compute_losses(task, columns, W, solution.intercepts[rows]).reshape(count, k)
    null_losses = compute_null_loss(task)
    if task.multitask:
        loss = loss.sum(axis=1, keepdims=True)
        null_losses = null_losses.sum()
    norms, weights = compute_group_norms(task, W * task.scale[columns], columns)
    penalty = task.l1_ratio * norms @ weights + (1 - task.l1_ratio) * (norms**2).sum(axis=1) / 2
    return ((loss + task.alphas[:, None] * penalty.reshape(loss.shape)) / null_losses).ravel()


def compute_residuals(task: Task, solution: Solution) -> np.ndarray:
    """y - Xw - b, a column per model."""
    return task.Y - task.matrix @ solution.coefs.toarray().T - solution.intercepts


def compute_feasible_norm(task: Task, solution: Solution) -> np.ndarray:
    """Basis pursuit's objective: the 1-norm after projecting on Xw = y, over that of the least-squares solution."""
    inverse = np.linalg.pinv(task.matrix)
    projected = solution.coefs.toarray().T + inverse @ compute_residuals(task, solution)
    return np.abs(projected).sum(axis=0) / np.abs(inverse @ task.y).sum()


def compute_angle_violation(task: Task, solution: Solution) -> np.ndarray:
    """How far a column that moved in a least-angle step ends below the largest correlation, over the first one."""
    abs_correlations = np.abs(compute_correlations(task, compute_residuals(task, solution)))
    change = np.abs(np.diff(solution.coefs.toarray(), axis=0))
    moved = change > 1e-9 * change.max(axis=1, keepdims=True)
    return (
        np.max(moved * (abs_correlations[1:].max(axis=1, keepdims=True) - abs_correlations[1:]), axis=1)
        / abs_correlations[0].max()
    )


def compute_selected_gap(task: Task, solution: Solution) -> np.ndarray:
    """The duality gap of one lasso or ridge model at the alpha that the solver selected."""
    assert solution.alpha is not None
    alpha = solution.alpha
    w = solution.coefs.toarray()[0] * task.scale
    r = compute_residuals(task, solution)
    c = compute_correlations(task, r)[0]
    if task.l1_ratio == 0:
        return np.sum((c - alpha * w) ** 2) / (2 * alpha) / compute_null_loss(task)
    dual_scale = alpha / max(alpha, np.abs(c).max())
    gap = (1 - dual_scale) ** 2 * (task.normalised_weights @ r**2) / 2 + alpha * np.abs(w).sum() - dual_scale * c @ w
    return gap / compute_null_loss(task)


VIOLATIONS = (compute_angle_violation, compute_selected_gap)
