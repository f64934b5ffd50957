"""Reference objectives, KKT violations and duality gaps of the elastic net, from their definitions."""

import numpy as np
import scipy.sparse as sp


def to_dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, float)


def compute_lasso_gaps(X, y, path):
    """Return the lasso's duality gap at the rescaled residual over the null loss, for every model of `path`."""
    X = X.astype(float) if sp.issparse(X) else to_dense(X) - to_dense(X).mean(axis=0)
    W = path.sparse_coefs.toarray()
    n = len(y)
    y = y - y.mean()
    R = y[:, None] - X @ W.T
    R -= R.mean(axis=0)
    primal = (R**2).sum(axis=0) / (2 * n) + path.alphas * np.abs(W).sum(axis=1)
    theta = R * np.minimum(1, path.alphas * n / np.abs(X.T @ R).max(axis=0))
    dual = (y @ y - ((y[:, None] - theta) ** 2).sum(axis=0)) / (2 * n)
    return (primal - dual) / (y @ y / (2 * n))


INVERSE_LINKS = {
    "gaussian": lambda linear_predictor: linear_predictor,
    "binomial": lambda linear_predictor: 1 / (1 + np.exp(-linear_predictor)),
    "poisson": np.exp,
}


class Problem:
    """The elastic net with all its options, on dense data."""

    def __init__(
        self,
        X,
        y,
        l1_ratio=1.0,
        fit_intercept=True,
        standardize=False,
        sample_weight=None,
        penalty_factor=None,
        bounds=(-np.inf, np.inf),
        family="gaussian",
        offset=0.0,
        **solver_options,
    ):
        self.X = to_dense(X)
        self.y = np.asarray(y, float)
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.family = family
        self.offset = offset
        n, p = self.X.shape
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        self.weights = weights / weights.sum()
        self.centred = self.X - fit_intercept * (self.weights @ self.X)
        is_constant = np.ptp(self.X[weights > 0], axis=0) == 0 if fit_intercept else ~self.X[weights > 0].any(axis=0)
        self.column_std = np.where(is_constant, 1.0, np.sqrt(self.weights @ self.centred**2))
        self.scale = np.where(standardize, self.column_std, 1.0)
        factors = np.ones(p) if penalty_factor is None else np.asarray(penalty_factor, float)
        is_excluded = np.isinf(factors) | is_constant
        self.factors = np.where(is_excluded, 0.0, factors)
        self.lower, self.upper = (np.where(is_excluded, 0.0, bound) for bound in bounds)

    def compute_residual(self, fit):
        with np.errstate(over="ignore"):
            return self.y - INVERSE_LINKS[self.family](self.X @ fit.coef + fit.intercept + self.offset)

    def compute_objective(self, fit):
        w = fit.coef * self.scale
        linear_predictor = self.X @ fit.coef + fit.intercept + self.offset
        penalty = fit.alpha * self.factors @ (self.l1_ratio * np.abs(w) + (1 - self.l1_ratio) * w**2 / 2)
        if self.family == "gaussian":
            return self.weights @ (self.y - linear_predictor) ** 2 / 2 + penalty
        cumulant = np.logaddexp(0, linear_predictor) if self.family == "binomial" else np.exp(linear_predictor)
        return self.weights @ (cumulant - self.y * linear_predictor) + penalty

    def compute_kkt_violation(self, fit):
        """Return the steepest descent slope along a coordinate, over the column's std and y's root mean square."""
        w = fit.coef
        residual = self.compute_residual(fit)
        assert np.all((self.lower <= w) & (w <= self.upper))
        penalty_weight = fit.alpha * self.factors * self.scale
        correlation = self.centred.T @ (self.weights * residual) - penalty_weight * (1 - self.l1_ratio) * self.scale * w
        increase_violation = (correlation - penalty_weight * self.l1_ratio * np.where(w >= 0, 1, -1)) * (w < self.upper)
        decrease_violation = (-correlation - penalty_weight * self.l1_ratio * np.where(w <= 0, 1, -1)) * (
            w > self.lower
        )
        max_violation = max(
            (np.maximum(increase_violation, decrease_violation) / self.column_std).max(),
            self.fit_intercept * abs(self.weights @ residual),
        )
        return max_violation / (np.sqrt(self.weights @ self.y**2) or 1.0)


def create_correlated_data(n, p, seed=0, rho=0.5, k=5):
    """Return X with equicorrelation `rho`, and a noisy y that depends on its first `k` columns."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - rho) * rng.normal(size=(n, p)) + np.sqrt(rho) * rng.normal(size=(n, 1))
    return X, X[:, :k] @ rng.normal(size=min(k, p)) + rng.normal(size=n) + 3
