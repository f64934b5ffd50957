"""Reference implementations and checks of least-angle and greedy paths. `problem` is an optimality.Problem."""

import numpy as np
import scipy.sparse as sp

from tests.references.optimality import create_correlated_data


def create_degenerate_problem(seed):
    """Return X with ties, dependent columns and mixed scales, y, and a random subset of the shared options."""
    rng = np.random.default_rng(seed)
    n = rng.choice([2, 5, 12, 40])
    p = rng.choice([1, 5, 12, 40, 1200])
    X, y = create_correlated_data(n, p, seed, rng.choice([0, 0.5, 0.95]))
    if rng.random() < 0.4:
        X = np.round(X) * (rng.random(X.shape) < 0.5)
        y = np.round(y)
    if rng.random() < 0.4 and p > 2:
        X[:, 1] = -X[:, 0]
        X[:, -1] = X[:, 0] + X[:, 2]
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.integers(-2, 3, p)
    unpenalised_fraction = min(0.2, 2 / p)
    options = {
        "fit_intercept": False,
        "standardize": True,
        "sample_weight": np.append(1, rng.integers(0, 4, n - 1)),
        "penalty_factor": rng.choice(
            [0, 0.5, 1, np.inf], p, p=[unpenalised_fraction, 0.3, 0.6 - unpenalised_fraction, 0.1]
        ),
    }
    selected_options = {name: value for name, value in options.items() if rng.random() < 0.35}
    return sp.csr_array(X) if rng.random() < 0.3 else X, y, selected_options


def compute_angle_violation(problem, path, method):
    """Return the largest violation of a least-angle path's conditions, over the column's std and y's RMS.

    No gradient exceeds its threshold, and a column that moves is at its threshold at both ends of the segment:
    under "stagewise", with the sign of its move.
    """
    residuals = problem.y[:, None] - problem.X @ path.coefs.T - path.intercepts
    correlation = (problem.centred.T @ (problem.weights[:, None] * residuals)).T / problem.column_std
    threshold = np.outer(path.alphas, problem.factors * problem.scale / problem.column_std)
    excess = (np.abs(correlation) - threshold) * (problem.lower < problem.upper)
    change = np.diff(path.coefs, axis=0)
    model_sizes = np.abs(path.coefs[1:] * problem.column_std).sum(axis=1, keepdims=True)
    is_active = np.abs(change) * problem.column_std > 1e-11 * model_sizes
    violations = [excess.max(), 0.0]
    for end in (slice(1, None), slice(None, -1)):
        directed_correlation = np.sign(change) * correlation[end] if method == "stagewise" else np.abs(correlation[end])
        violations.append(np.max((threshold[end] - directed_correlation) * is_active, initial=0.0))
    return max(violations) / (np.sqrt(problem.weights @ problem.y**2) or 1.0)


def fit_least_squares(problem, columns):
    """Return the coefficients of all columns and the weighted residual, for least squares on `columns`."""
    sqrt_weights = np.sqrt(problem.weights)
    y = sqrt_weights * (problem.y - problem.fit_intercept * (problem.weights @ problem.y))
    Z = sqrt_weights[:, None] * (problem.centred / problem.column_std)[:, columns]
    coef = np.zeros(len(problem.column_std))
    solution = np.linalg.lstsq(Z, y, rcond=1e-9)[0]
    coef[columns] = solution / problem.column_std[columns]
    return coef, y - Z @ solution


def compute_greedy_scores(problem, method, columns, residual):
    """Return each column's selection score for the weighted `residual`, after least squares on `columns`."""
    Z = np.sqrt(problem.weights)[:, None] * problem.centred / problem.column_std
    orthogonal_norms = np.ones(Z.shape[1])
    if method == "stepwise":
        orthogonal_norms = np.linalg.norm(Z - Z[:, columns] @ np.linalg.lstsq(Z[:, columns], Z, rcond=1e-9)[0], axis=0)
    is_eligible = (problem.factors > 0) & (orthogonal_norms > 1e-6)
    return np.divide(
        np.abs(residual @ Z), orthogonal_norms * problem.factors, out=np.zeros(len(orthogonal_norms)), where=is_eligible
    )


def compute_stagewise_path(problem, step, step_count):
    """Return the coefficients after each step, until one would not lower the loss."""
    unpenalised = np.flatnonzero((problem.factors == 0) & (problem.lower < problem.upper))
    sqrt_weights = np.sqrt(problem.weights)
    penalty_weights = problem.factors * problem.scale
    step_scales = np.divide(1.0, penalty_weights, out=np.zeros(len(penalty_weights)), where=penalty_weights > 0)
    Z = sqrt_weights[:, None] * problem.centred
    y = sqrt_weights * (problem.y - problem.fit_intercept * (problem.weights @ problem.y))
    coef = np.zeros(len(step_scales))
    models = []
    min_rss = np.inf
    for _ in range(step_count + 1):
        coef[unpenalised] += np.linalg.lstsq(Z[:, unpenalised], y - Z @ coef)[0]
        residual = y - Z @ coef
        if residual @ residual >= min_rss:
            break
        min_rss = residual @ residual
        models.append(coef.copy())
        correlation = residual @ Z * step_scales
        j = np.abs(correlation).argmax()
        coef[j] += np.sign(correlation[j]) * step * step_scales[j]
    return np.array(models)
