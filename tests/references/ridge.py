"""Ridge by the normal equations in 120-digit arithmetic, where the squared condition number is harmless."""

import decimal
from typing import NamedTuple

import numpy as np


class RidgeSolution(NamedTuple):
    coef: np.ndarray
    intercept: float
    df: float
    rss: float
    gcv: float
    loo: float


def _to_decimals(values):
    return np.vectorize(decimal.Decimal, [object])(np.asarray(values, float))


def _solve_linear_system(matrix, right_hand_sides):
    augmented = np.hstack((matrix, right_hand_sides))
    size = len(matrix)
    for j in range(size):
        augmented[j] = augmented[j] / augmented[j, j]
        others = np.arange(size) != j
        augmented[others] -= np.outer(augmented[others, j], augmented[j])
    return augmented[:, size:]


def compute_exact_gap(X, y, alpha, fit):
    """Return the fit's excess objective g' inv(H) g over the null objective, for an unweighted fit with intercept."""
    with decimal.localcontext(prec=120):
        Z = _to_decimals(np.c_[np.ones(len(y)), X])
        ridge = _to_decimals(np.r_[0, np.ones(X.shape[1])]) * decimal.Decimal(alpha or 1e-60)
        solution = _to_decimals(np.r_[fit.intercept, fit.coef])
        gradient = Z.T @ (_to_decimals(y) - Z @ solution) - ridge * solution
        excess = gradient @ _solve_linear_system(Z.T @ Z + np.diag(ridge), gradient[:, None])[:, 0]
    return float(excess) / (len(y) * y.var())


def solve_exact_ridge(
    X, y, alpha, fit_intercept=True, sample_weight=None, penalty_factor=None, standardize=False
) -> RidgeSolution:
    """Solve with the explicit hat matrix. alpha = 0 is a limit, which gives the minimum-norm solution."""
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    X = np.asarray(X, float)[weights > 0]
    y = y[weights > 0]
    weights = weights[weights > 0]
    factors = np.ones(X.shape[1]) if penalty_factor is None else np.array(penalty_factor, float)
    if standardize:
        factors *= np.average((X - fit_intercept * np.average(X, 0, weights)) ** 2, 0, weights)
    is_included = np.isfinite(factors)
    with decimal.localcontext(prec=120, traps=[]):  # a single row has no leave-one-out error: NaN
        Z = _to_decimals(np.c_[np.ones((len(y), int(fit_intercept))), X[:, is_included]])
        target = _to_decimals(y)
        decimal_weights = _to_decimals(weights)
        ridge = _to_decimals(np.r_[[0.0] * fit_intercept, factors[is_included]]) * decimal.Decimal(alpha or 1e-60)
        solution_operator = _solve_linear_system((Z.T * decimal_weights) @ Z + np.diag(ridge), Z.T * decimal_weights)
        solution = solution_operator @ target
        leverages = (Z * solution_operator.T).sum(axis=1) + decimal.Decimal(0)
        residuals = target - Z @ solution
        df = leverages.sum()
        rss = decimal_weights @ residuals**2
        gcv = len(y) * rss / (len(y) - df) ** 2
        loo = decimal_weights @ (residuals / (1 - leverages)) ** 2 / decimal_weights.sum()
    coef = np.zeros(X.shape[1])
    coef[is_included] = solution[int(fit_intercept) :]
    return RidgeSolution(coef, float(solution[0]) if fit_intercept else 0.0, *map(float, (df, rss, gcv, loo)))
