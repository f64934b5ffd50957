"""Steepest descent on the ridge objective, with a fixed learning rate or a line search.

The variables are u = scale * w, the coefficients of the standardised columns. The objective is quadratic, so along the
negative gradient g it changes by phi(t) = t (t g'Hg / 2 - g'g). One product with the Hessian H per iteration gives both
numbers and the next gradient, so the cost of a line search does not depend on n or p.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._data.design import Design
from fastlasso._data.row_access import get_row_design
from fastlasso._numerics.cost_model import should_descend_on_gram
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.least_squares import line_search
from fastlasso._solvers.least_squares.dispatch import solve_at_shift
from fastlasso._solvers.least_squares.linalg import compute_relative_sizes, compute_squared_norms
from fastlasso._solvers.least_squares.path_solver import IterationSettings, RidgeSettings
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._solvers.least_squares.solution import Solution, widen_gaps
from fastlasso._solvers.least_squares.standard_form import StandardForm
from fastlasso._solvers.progress_bar import Progress
from fastlasso._tolerances import EPSILON
from fastlasso._types import Matrix, Vector

_LINE_SEARCHES = {
    "fibonacci": line_search.search_fibonacci,
    "golden": line_search.search_golden_section,
    "quadratic": line_search.search_quadratic,
}
STEP_RULES = ("exact", *_LINE_SEARCHES, "wolfe")
_REFERENCE_TOL_RATIO = 1e4
_MAX_DENSE_HESSIAN_SIZE = 100

type _Operator = Callable[[Matrix], Matrix]


class StepRule(NamedTuple):
    step: str | float
    """One of STEP_RULES, or a learning rate in the caller's units."""
    curvature_unit: float
    """The Hessian in the caller's units, over that of the design."""


class _ReferenceSolution:
    """A certified minimiser, against which gaps are measured: without a penalty, no gradient bounds the excess."""

    def __init__(self, problem: RidgeProblem, shift: float, settings: IterationSettings, scale: Vector) -> None:
        design = problem.design
        tight_settings = IterationSettings(tol=settings.tol / _REFERENCE_TOL_RATIO, progress=settings.progress)
        _, solution = solve_at_shift(design, problem.columns, shift, RidgeSettings(iteration=tight_settings))
        self._coefs = solution.coefs[0] * scale
        self._relative_errors = np.sqrt(solution.gaps[0])
        self._null_losses = _compute_null_losses(problem)
        self._column_std = np.sqrt(design.summary.x_variance) * (problem.columns.find_usable(design) / scale)

    def compute_gaps(self, coefs: Matrix, directions: Matrix, includes_rounding: bool) -> Vector:
        """The excess is (u* - u)'g. The recurrence for g has a rounding error of about EPSILON |H| |u|."""
        errors = self._coefs - coefs
        excess = np.abs(np.vecdot(errors, directions))
        if includes_rounding:
            excess += 4 * EPSILON * (np.abs(errors) @ self._column_std) * (np.abs(coefs) @ self._column_std)
        return widen_gaps(compute_relative_sizes(excess, self._null_losses), self._relative_errors)


def prepare_descent(design: Design) -> Design:
    """Return the Gram if products with it cost less than passes over the rows."""
    rows = get_row_design(design)
    if rows is None:
        return design.compute_gram_design()
    is_cheaper = should_descend_on_gram(
        rows.column_count, rows.storage.entry_count, rows.gram_seconds, rows.pass_seconds
    )
    return rows.compute_gram_design() if choose_route(get_plan().use_gram, is_cheaper) else rows


def run_gradient_descent(
    design: Design, columns: ColumnOptions, shift: float, rule: StepRule, settings: IterationSettings
) -> tuple[Solution, Vector]:
    """Descend from u = 0 for all targets at once. Return the solution, and the summed objective after each step."""
    problem = RidgeProblem(design, columns)
    summary = design.summary
    scale = columns.compute_scale(design)
    inverse_scale = columns.find_usable(design) / scale
    penalties = shift * problem.penalty_weights / scale**2
    apply_hessian = _create_hessian_operator(problem, inverse_scale, penalties)
    reference = _ReferenceSolution(problem, shift, settings, scale)
    max_curvature = float((summary.x_variance * inverse_scale**2 + penalties).max()) or 1.0
    step_guesses = np.full(design.n_targets, 1 / max_curvature)
    coefs = np.zeros(summary.correlations.shape)
    directions = summary.correlations * inverse_scale
    objectives = summary.y_variance / 2
    history: list[float] = []
    with Progress(settings.progress, settings.max_iter, "step") as progress:
        while True:
            is_last = len(history) == settings.max_iter
            gaps = reference.compute_gaps(coefs, directions, includes_rounding=False)
            if is_last or gaps.max() <= settings.tol:
                gaps = reference.compute_gaps(coefs, directions, includes_rounding=True)
            if is_last or gaps.max() <= settings.tol:
                break
            hessian_products = apply_hessian(directions)
            squared_norms = compute_squared_norms(directions)
            curvatures = np.vecdot(directions, hessian_products)
            steps = np.zeros(design.n_targets)
            for target in ((gaps > settings.tol) & (curvatures > 0)).nonzero()[0]:
                unit_curvature = float(curvatures[target] / squared_norms[target])
                _check_stability(rule, unit_curvature, apply_hessian, design.column_count)
                steps[target] = _choose_step(rule, unit_curvature, float(step_guesses[target]))
                step_guesses[target] = steps[target]
            if not steps.any():
                break
            coefs += steps[:, None] * directions
            directions -= steps[:, None] * hessian_products
            objectives = np.maximum(objectives + steps * (steps * curvatures / 2 - squared_norms), 0.0)
            history.append(objectives.sum())
            progress.update(len(history))
    losses = np.maximum(2 * objectives - coefs**2 @ penalties, 0.0)
    return Solution((coefs * inverse_scale)[None], losses[None], gaps[None], len(history)), np.array(history)


def _create_hessian_operator(problem: RidgeProblem, inverse_scale: Vector, penalties: Vector) -> _Operator:
    """Return the product with H = diag(inverse_scale) G diag(inverse_scale) + diag(penalties)."""
    if problem.is_row_form:
        factors = np.divide(1.0, inverse_scale**2, out=np.full(len(penalties), np.inf), where=inverse_scale > 0)
        form = StandardForm(RidgeProblem(problem.design, ColumnOptions(None, factors)))
        return lambda vectors: form.apply_normal(vectors) + penalties * vectors
    hessian = problem.get_gram() * inverse_scale * inverse_scale[:, None] + np.diag(penalties)
    return lambda vectors: vectors @ hessian


def _compute_null_losses(problem: RidgeProblem) -> Vector:
    """Return r'Sr with the unpenalised columns alone, or the variance of y if that is rounding error or the optimum."""
    y_variance = problem.design.summary.y_variance
    if not len(problem.unpenalised) or not len(problem.penalised):
        return y_variance
    factors = np.full(problem.design.column_count, np.inf)
    factors[problem.unpenalised] = 0.0
    _, solution = solve_at_shift(problem.design, ColumnOptions(None, factors), 0.0, RidgeSettings())
    losses = solution.losses[0]
    return np.where(losses > problem.rank_tolerance * y_variance, losses, y_variance)


def _choose_step(rule: StepRule, curvature: float, initial_step: float) -> float:
    """Return the step along a line on which the objective changes in proportion to t (t curvature / 2 - 1)."""
    if not isinstance(rule.step, str):
        return rule.step * rule.curvature_unit
    if rule.step == "exact":
        return 1 / curvature

    def compute_change(step: float) -> float:
        return step * (step * curvature / 2 - 1)

    if rule.step == "wolfe":
        return line_search.search_wolfe(compute_change, lambda step: step * curvature - 1, initial_step)
    return _LINE_SEARCHES[rule.step](compute_change, initial_step)


def _check_stability(rule: StepRule, curvature: float, apply_hessian: _Operator, size: int) -> None:
    """Raise if a learning rate increases the objective. It is stable below 2 / (the largest eigenvalue of H)."""
    if isinstance(rule.step, str) or rule.step * rule.curvature_unit * curvature < 2:
        return
    max_rate = 2 / _compute_max_eigenvalue(apply_hessian, size) / rule.curvature_unit
    raise ValueError(
        f"step={rule.step:g} diverges: the largest stable learning rate is just under {max_rate:.6g}. "
        'Lower it, set standardize=True, or use a line search such as step="exact".'
    )


def _compute_max_eigenvalue(apply_hessian: _Operator, size: int) -> float:
    if size <= _MAX_DENSE_HESSIAN_SIZE:
        return np.linalg.eigvalsh(apply_hessian(np.eye(size)))[-1]
    operator = scipy.sparse.linalg.LinearOperator(
        (size, size), lambda vector: apply_hessian(vector.reshape(1, size))[0], dtype=np.float64
    )
    start = np.random.default_rng(0).standard_normal(size)
    eigenvalues, _ = scipy.sparse.linalg.eigsh(operator, 1, v0=start, tol=1e-8)
    return eigenvalues[0]
