"""The objective of every family and penalty, and its minimum, in 60-digit decimal arithmetic.

The minimiser follows the central path of a barrier method, so it shares no logic with the package.
"""

import decimal
from decimal import Decimal

import numpy as np

from tests.references.optimality import Problem

PRECISION = 60
to_decimal = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])
exp = np.vectorize(lambda value: min(value, Decimal(10_000)).exp(), otypes=[object])
log = np.vectorize(lambda value: value.ln() if value else Decimal(0), otypes=[object])


def solve_positive_definite(matrix, vector):
    """Gaussian elimination, which needs no pivoting here."""
    system = np.column_stack((matrix, vector))
    for row in range(len(system)):
        system[row] = system[row] / system[row, row]
        others = np.arange(len(system)) != row
        system[others] -= np.outer(system[others, row], system[row])
    return system[:, -1]


class ExactProblem:
    """The unknowns are, task by task, the coefficients of the usable columns and then any intercept."""

    def __init__(self, X, y, groups=None, sparse_group=0.0, multitask=False, **options):
        y = np.reshape(y, (len(X), -1))
        problem = Problem(X, y, **options)
        self.family = problem.family
        self.task_count = y.shape[1]
        self.usable = np.flatnonzero(problem.lower < problem.upper)
        self.fit_intercept = problem.fit_intercept
        self.X = to_decimal(np.column_stack([X[:, self.usable], *[np.ones(len(X))] * self.fit_intercept]))
        self.y = to_decimal(y.T)
        self.offset = to_decimal(np.broadcast_to(problem.offset, len(X)))
        self.weights = to_decimal(problem.weights)
        self.lower = self._expand(problem.lower, -np.inf)
        self.upper = self._expand(problem.upper, np.inf)
        self.scale = self._expand(problem.scale, 1.0)
        factors = self._expand(problem.factors, 0.0)
        self.is_penalised = factors > 0
        self.ridge = factors * self.scale**2 * Decimal(1 - problem.l1_ratio)
        labels = np.arange(X.shape[1]) if groups is None else np.asarray(groups)
        l1_fraction = sparse_group if groups is not None or multitask else 1.0
        self.norm_terms = self._list_norm_terms(factors * Decimal(problem.l1_ratio), labels, l1_fraction)

    def _expand(self, values, intercept_value):
        return to_decimal(np.tile([*values[self.usable], *[intercept_value] * self.fit_intercept], self.task_count))

    def _list_norm_terms(self, penalty_weights, labels, l1_fraction):
        """Return (weight, indices) for each term weight * |scale w[indices]|_2 of the penalty at alpha = 1."""
        terms = [(strength * Decimal(l1_fraction), [index]) for index, strength in enumerate(penalty_weights)]
        unknown_labels = np.tile([*labels[self.usable], *[-1] * self.fit_intercept], self.task_count)
        for label in np.unique(labels[self.usable]):
            indices = np.flatnonzero(unknown_labels == label)
            group_size = Decimal(int(np.count_nonzero(labels == label)))
            terms.append((penalty_weights[indices[0]] * Decimal(1 - l1_fraction) * group_size.sqrt(), indices))
        return [(weight, indices) for weight, indices in terms if weight]

    def _evaluate_loss(self, unknowns):
        """Return half the mean deviance, and each row's residual and variance."""
        link = unknowns.reshape(self.task_count, -1) @ self.X.T + self.offset
        y = self.y
        if self.family == "gaussian":
            return (((y - link) ** 2) @ self.weights).sum() / 2, y - link, link * 0 + 1
        rate = exp(link)
        if self.family == "poisson":
            return ((rate - y * link - y + y * log(y)) @ self.weights).sum(), y - rate, rate
        saturated = y * log(y) + (1 - y) * log(1 - y)
        loss = ((log(1 + rate) - y * link + saturated) @ self.weights).sum()
        return loss, y - rate / (1 + rate), rate / (1 + rate) ** 2

    def compute_objective(self, unknowns, alpha):
        norms = sum(
            weight * ((self.scale * unknowns)[indices] ** 2).sum().sqrt() for weight, indices in self.norm_terms
        )
        return self._evaluate_loss(unknowns)[0] + alpha * (norms + self.ridge @ unknowns**2 / 2)

    def _evaluate_barrier(self, unknowns, alpha, mu, is_fixed):
        """Return the value, gradient and Hessian, with c |w| replaced by the minimum of c t - mu log(t^2 - |w|^2)."""
        value, residuals, variances = self._evaluate_loss(unknowns)
        value += alpha * self.ridge @ unknowns**2 / 2
        gradient = alpha * self.ridge * unknowns - ((residuals * self.weights) @ self.X).ravel()
        hessian = np.diag(alpha * self.ridge)
        for task, variance in enumerate(variances):
            block = slice(task * self.X.shape[1], (task + 1) * self.X.shape[1])
            hessian[block, block] += (self.X.T * (variance * self.weights)) @ self.X
        for weight, indices in self.norm_terms:
            metric = (alpha * weight * self.scale[indices]) ** 2
            smoothed_norm = (mu * mu + metric @ unknowns[indices] ** 2).sqrt()
            value += smoothed_norm - mu * (mu + smoothed_norm).ln()
            slopes = metric * unknowns[indices] / (mu + smoothed_norm)
            gradient[indices] += slopes
            hessian[np.ix_(indices, indices)] += (
                np.diag(metric / (mu + smoothed_norm)) - np.outer(slopes, slopes) / smoothed_norm
            )
        for sign, bounds in ((1, self.upper), (-1, self.lower)):
            for index in np.flatnonzero([bound.is_finite() for bound in bounds] & ~is_fixed):
                distance = sign * (bounds[index] - unknowns[index])
                if distance <= 0:
                    return Decimal("Infinity"), gradient, hessian
                value -= mu * distance.ln() - mu * distance * Decimal("1e-30")
                gradient[index] += sign * mu * (1 / distance - Decimal("1e-30"))
                hessian[index, index] += mu / distance**2
        return value, gradient, hessian

    def minimise(self, alpha, is_fixed):
        """Return the least objective with the unknowns `is_fixed` at 0, to about 1e-17 of the empty model's."""
        zeros = to_decimal(np.zeros(len(self.scale)))
        interior_offsets = [
            Decimal("1e-25") * (int(low == 0) - int(high == 0))
            for low, high in zip(self.lower, self.upper, strict=True)
        ]
        unknowns = np.where(is_fixed, zeros, interior_offsets)
        null_objective = self.compute_objective(zeros, alpha)
        for exponent in range(2, 20, 2):
            unknowns = self._follow_newton_steps(unknowns, alpha, null_objective / 10**exponent, is_fixed)
        return self.compute_objective(unknowns, alpha)

    def _follow_newton_steps(self, unknowns, alpha, mu, is_fixed):
        free = np.flatnonzero(~is_fixed)
        value, gradient, hessian = self._evaluate_barrier(unknowns, alpha, mu, is_fixed)
        for _ in range(300 if len(free) else 0):
            system = hessian[np.ix_(free, free)]
            step = unknowns * 0
            step[free] = -solve_positive_definite(
                system + np.diag(system.diagonal() * Decimal("1e-45")), gradient[free]
            )
            if -gradient @ step < mu / 10:
                break
            trial = self._evaluate_barrier(unknowns + step, alpha, mu, is_fixed)
            while not trial[0] <= value + gradient @ step / 10:  # Armijo backtracking
                step = step / 4
                trial = self._evaluate_barrier(unknowns + step, alpha, mu, is_fixed)
            unknowns = unknowns + step
            value, gradient, hessian = trial
        return unknowns

    def compute_relative_excess(self, fit):
        """Return (P - P*) / P0 for the coefficients and intercept exactly as they are stored."""
        with decimal.localcontext(prec=PRECISION):
            alpha = Decimal(fit.alpha)
            parts = [np.atleast_2d(fit.coef)[:, self.usable], *[np.reshape(fit.intercept, -1)] * self.fit_intercept]
            objective = self.compute_objective(to_decimal(np.column_stack(parts).ravel()), alpha)
            optimum = self.minimise(alpha, np.zeros(len(self.scale), bool))
            return float((objective - optimum) / self.minimise(alpha, self.is_penalised))
