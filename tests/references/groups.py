"""Reference objectives, KKT violations and duality gaps of the group, sparse-group and multi-task lasso."""

import numpy as np

from tests.references.optimality import INVERSE_LINKS, Problem


def soft_threshold(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


class GroupProblem(Problem):
    """y may have several columns, which then share each group. Without `groups`, each column is its own."""

    def __init__(self, X, y, groups=None, sparse_group=0.0, **options):
        super().__init__(X, y, **options)
        self.y = self.y.reshape(len(self.y), -1)
        self.sparse_group = sparse_group
        columns_by_label = {}
        for column, label in enumerate(range(self.X.shape[1]) if groups is None else groups):
            columns_by_label.setdefault(label, []).append(column)
        usable = self.lower < self.upper
        self.groups = [
            (np.array(columns)[usable[columns]], np.sqrt(len(columns))) for columns in columns_by_label.values()
        ]
        self.groups = [(columns, weight) for columns, weight in self.groups if len(columns)]

    def compute_linear_predictor(self, fit):
        return self.X @ np.atleast_2d(fit.coef).T + fit.intercept + np.reshape(self.offset, (-1, 1))

    def compute_objective(self, fit):
        linear_predictor = self.compute_linear_predictor(fit)
        w = np.atleast_2d(fit.coef) * self.scale
        penalty = self.factors @ (self.l1_ratio * self.sparse_group * np.abs(w) + (1 - self.l1_ratio) * w**2 / 2).sum(
            axis=0
        )
        for columns, weight in self.groups:
            penalty_weight = self.factors[columns[0]] * self.l1_ratio * (1 - self.sparse_group) * weight
            penalty += penalty_weight * np.linalg.norm(w[:, columns])
        if self.family == "gaussian":
            return (self.weights @ (self.y - linear_predictor) ** 2).sum() / 2 + fit.alpha * penalty
        cumulant = np.logaddexp(0, linear_predictor) if self.family == "binomial" else np.exp(linear_predictor)
        return (self.weights @ (cumulant - self.y * linear_predictor)).sum() + fit.alpha * penalty

    def compute_kkt_violation(self, fit):
        """Return the largest distance of a group's gradient from the subdifferential, scaled by X's std and y's RMS."""
        coef = np.atleast_2d(fit.coef)
        residual = self.y - INVERSE_LINKS[self.family](self.compute_linear_predictor(fit))
        assert not coef[:, self.lower == self.upper].any()
        gradient = (residual.T * self.weights) @ self.centred / self.scale
        max_violation = self.fit_intercept * np.abs(self.weights @ residual).max()
        for columns, weight in self.groups:
            w = coef[:, columns] * self.scale[columns]
            penalty_weight = fit.alpha * self.factors[columns[0]]
            l1_threshold = penalty_weight * self.l1_ratio * self.sparse_group
            group_threshold = penalty_weight * self.l1_ratio * (1 - self.sparse_group) * weight
            correlation = gradient[:, columns] - penalty_weight * (1 - self.l1_ratio) * w
            if w.any():
                kkt_residual = np.where(
                    w == 0,
                    soft_threshold(correlation, l1_threshold),
                    correlation - l1_threshold * np.sign(w) - group_threshold * w / np.linalg.norm(w),
                )
                distance = np.linalg.norm(kkt_residual)
            else:
                distance = np.linalg.norm(soft_threshold(correlation, l1_threshold)) - group_threshold
            max_violation = max(max_violation, distance / np.linalg.norm((self.column_std / self.scale)[columns]))
        return max_violation / (np.sqrt((self.weights @ self.y**2).sum()) or 1.0)


def compute_group_gaps(X, y, path, groups=None):
    """Return the duality gaps at the rescaled residuals over the null loss, for a group or multi-task path."""
    X = X.astype(float)
    y = y.reshape(len(y), -1) - y.mean(axis=0)
    group_indices = np.arange(X.shape[1]) if groups is None else np.unique(groups, return_inverse=True)[1]
    weights = np.sqrt(np.bincount(group_indices))
    n = len(y)
    gaps = []

    def compute_group_norms(rows):
        return np.sqrt(np.bincount(group_indices, (rows**2).sum(axis=1)))

    for fit in path:
        w = np.atleast_2d(fit.coef).T
        residual = y - X @ w
        residual -= residual.mean(axis=0)
        primal = (residual**2).sum() / (2 * n) + fit.alpha * weights @ compute_group_norms(w)
        theta = residual * min(1, fit.alpha * n / (compute_group_norms(X.T @ residual) / weights).max())
        gaps.append(primal - ((y**2).sum() - ((y - theta) ** 2).sum()) / (2 * n))
    return np.array(gaps) / ((y**2).sum() / (2 * n))
