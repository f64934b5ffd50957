"""Every solver on randomly transformed random problems, checked against references on the original problem.

FASTLASSO_CASES sets the number of cases for each property, and FASTLASSO_SEED their seed.
"""

import itertools
import os
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import fastlasso as fl
from tests.references import stepping
from tests.references.cases import INEXACT_ROUTES, ROUTES, TransformedCase, draw_bounds, draw_case
from tests.references.groups import GroupProblem
from tests.references.optimality import Problem
from tests.references.ridge import solve_exact_ridge

SMALL_SIZES = {"rows": (8, 1, 2, 3, 5, 13, 20), "columns": (3, 1, 2, 5, 9, 14)}


def compute_target_rms(problem):
    return np.sqrt(np.sum(problem.weights @ problem.y**2)) or 1.0


def check_and_correct_intercept(problem, fit):
    """Check a Gaussian intercept to within `fit.intercept_error`, then replace it by the exact one."""
    if problem.family == "gaussian" and problem.fit_intercept:
        exact = problem.weights @ (problem.y.reshape(len(problem.weights), -1) - problem.X @ np.atleast_2d(fit.coef).T)
        magnitude = compute_target_rms(problem) + np.max(np.abs(fit.coef) @ np.abs(problem.X).max(axis=0))
        assert_allclose(fit.intercept, exact, rtol=0, atol=fit.intercept_error + 1e-9 * magnitude)
        fit.intercept = exact
        fit.intercept_error = 0.0
    return fit


def compute_null_objective(problem):
    """Return an upper bound on a gap's denominator: the loss at zero coefficients and intercept."""
    if problem.family == "gaussian":
        return compute_target_rms(problem) ** 2 / 2
    y = problem.y.ravel()
    linear_predictor = problem.offset + np.zeros(len(problem.y))
    if problem.family == "binomial":
        return problem.weights @ (np.logaddexp(0, linear_predictor) - y * linear_predictor)
    return problem.weights @ (np.exp(linear_predictor) - y * linear_predictor - y + y * np.log(np.maximum(y, 1)))


def assert_optimal(problem, fit, tolerance):
    relative_coef_size = np.max(np.abs(fit.coef) @ problem.column_std) / compute_target_rms(problem)
    assert problem.compute_kkt_violation(fit) <= tolerance + 1e-12 * relative_coef_size + 100 * fit.intercept_error


def assert_gap_bounds_excess(problem, fit, reference):
    """Check that `reference` does not improve on the objective of `fit` by more than the gap of `fit`."""
    reference = SimpleNamespace(**vars(reference) | {"alpha": fit.alpha})
    tolerance = (
        1e-11
        + 100 * (fit.intercept_error + reference.intercept_error) ** 2
        + 1e-14 * np.max(np.abs(fit.coef) @ problem.column_std)
    )
    excess = problem.compute_objective(fit) - problem.compute_objective(reference)
    assert excess <= (fit.gap + tolerance) * compute_null_objective(problem)


def draw_lasso(choose, family, grouped=False, **sizes):
    """Return a case with the options of the lasso, and its reference problem."""
    multitask = grouped and family == "gaussian" and choose(False, True)
    case = draw_case(choose, family, target_count=choose(2, 3) if multitask else 1, **sizes)
    n, p = case.X.shape
    options = case.options
    options |= {"family": family, "l1_ratio": choose(1.0, 1.0, 1.0, 0.5, 0.05, 0.0)}
    if family != "gaussian" and choose(False, True):
        options["offset"] = case.rng.normal(size=n) * choose(0.5, 3) + choose(0, 20, -20) * options["fit_intercept"]
    if not grouped:
        if choose(False, False, True):
            options["bounds"] = draw_bounds(choose, case)
        return case, Problem(case.X, case.y, **options)
    options |= {"multitask": multitask, "sparse_group": choose(0.0, 0.0, 0.5, 1.0)}
    if not multitask or choose(False, True):
        options["groups"] = case.rng.integers(max(p // choose(2, 5), 1), size=p)
        if options["penalty_factor"] is not None:
            options["penalty_factor"] = options["penalty_factor"][options["groups"]]
    return case, GroupProblem(case.X, case.y, **options)


def check_penalised_path(choose, family, grouped):
    """The default solver meets the KKT conditions, and its gap and another solver's are both valid bounds."""
    case, problem = draw_lasso(choose, family, grouped)
    penalty_degree = 1 if problem.l1_ratio == 1 else None
    has_exact_solver = family == "gaussian" and not grouped
    first = TransformedCase(choose, case, penalty_degree)
    second = TransformedCase(choose, case, penalty_degree)
    tol = choose(1e-6, 1e-6, 1e-10, 1e-12)
    solvers = [{}, {}, {"solver": "fista", "max_iter": 300}, {"solver": "ista", "max_iter": 30}, {"max_iter": 2}]
    if not grouped:
        solvers.append({"solver": "cd", "selection": choose("cyclic", "random", "greedy"), "max_iter": 300})
    if has_exact_solver and penalty_degree == 1:
        solvers.append({"solver": "lars"})
    solver = choose(*solvers)
    if family != "gaussian" and "max_iter" in solver:
        solver["max_iter"] = 4
    try:
        path = first.call(fl.lasso_path, choose(4, 1, 12), choose(1e-2, 1e-2, 1e-4), tol=tol)
        fits = [check_and_correct_intercept(problem, first.restore(fit)) for fit in path]
        fit = fits[choose(-1, len(fits) // 2)]
        with warnings.catch_warnings():
            if "max_iter" in solver:
                warnings.simplefilter("ignore", fl.ConvergenceWarning)
            other = second.call(fl.lasso, fit.alpha * second.alpha_unit, **solver)
    except ValueError as error:
        assert "separation" in str(error)
        assert family != "gaussian"
        assert (problem.factors == 0).any()
        return
    for checked_fit in (fits[0], fit):
        is_iterative = first.route in INEXACT_ROUTES or not has_exact_solver
        assert_optimal(problem, checked_fit, 30 * np.sqrt(tol) if is_iterative else 1e-7)
    other = check_and_correct_intercept(problem, second.restore(other))
    assert_gap_bounds_excess(problem, fit, other)
    # The gap is 0 by definition if the unpenalised columns interpolate.
    if other.gap or family == "gaussian" or "max_iter" not in solver:
        assert_gap_bounds_excess(problem, other, fit)


def check_lasso(choose):
    check_penalised_path(choose, "gaussian", grouped=False)


def check_glm(choose):
    check_penalised_path(choose, choose("binomial", "poisson"), grouped=False)


def check_groups(choose):
    check_penalised_path(choose, choose("gaussian", "gaussian", "gaussian", "binomial", "poisson"), grouped=True)


def check_unpenalised(choose):
    """alpha = 0 is least squares, within any bounds."""
    case, problem = draw_lasso(choose, "gaussian", choose(False, False, True))
    transformed = TransformedCase(choose, case, None)
    fit = check_and_correct_intercept(problem, transformed.restore(transformed.call(fl.lasso, 0.0)))
    assert_optimal(problem, fit, 1e-2 if transformed.route in INEXACT_ROUTES and "bounds" in case.options else 1e-7)


def restore_path(problem, transformed, path):
    fits = [check_and_correct_intercept(problem, transformed.restore(fit)) for fit in path]
    coefs = np.array([fit.coef for fit in fits])
    intercepts = np.ravel([fit.intercept for fit in fits])
    return fits, SimpleNamespace(coefs=coefs, intercepts=intercepts, alphas=[fit.alpha for fit in fits])


def check_least_angle(choose):
    case = draw_case(choose, columns=(3, 1, 2, 5, 12, 30))
    method = choose("lasso", "lar", "stagewise")
    if method == "lasso" and choose(False, True):
        case.options["bounds"] = draw_bounds(choose, case)
    problem = Problem(case.X, case.y, **case.options)
    transformed = TransformedCase(choose, case)
    fits, path = restore_path(problem, transformed, transformed.call(fl.lars_path, method))
    assert fits[-1].alpha == 0
    checked_fits = fits[:: len(fits) // 4 + 1] + fits[-1:] if method == "lasso" else fits[-1:]
    for fit in checked_fits:
        assert_optimal(problem, fit, 1e-7)
    if "bounds" not in case.options:
        assert stepping.compute_angle_violation(problem, path, method) < 1e-7


def check_radius(choose):
    case = draw_case(choose)
    if choose(False, True):
        case.options["bounds"] = draw_bounds(choose, case)
    problem = Problem(case.X, case.y, **case.options)
    transformed = TransformedCase(choose, case)
    constraint_radius = choose(0.5, 0.0, 3.0, 1e4)
    result = transformed.call(fl.lasso, radius=constraint_radius * transformed.y_unit**2 / transformed.alpha_unit)
    fit = check_and_correct_intercept(problem, transformed.restore(result))
    norm = problem.factors * problem.scale @ np.abs(fit.coef)
    assert norm <= constraint_radius * (1 + 1e-7)
    assert fit.alpha == 0 or norm >= constraint_radius * (1 - 1e-7)
    assert_optimal(problem, fit, 1e-7)


def check_basis_pursuit(choose):
    case = draw_case(choose, **SMALL_SIZES)
    del case.options["fit_intercept"]
    column_count = len(case.units)
    true_coef = case.rng.integers(-2, 3, column_count) * (case.rng.random(column_count) < 0.4)
    case.y = case.X / case.units @ true_coef
    problem = Problem(case.X, case.y, fit_intercept=False, **case.options)
    transformed = TransformedCase(choose, case)
    usable = problem.lower < problem.upper
    rows = problem.weights > 0
    A = (case.X / case.units * usable)[rows]
    cost = problem.factors * problem.scale / case.units
    program = linprog(np.tile(cost, 2), A_eq=np.hstack((A, -A)), b_eq=case.y[rows])
    if program.status == 2:  # infeasible
        with pytest.raises(ValueError, match="no solution"):
            transformed.call(fl.basis_pursuit)
        return
    coef = transformed.restore(transformed.call(fl.basis_pursuit)).coef
    assert_allclose(case.X[rows] @ coef, case.y[rows], atol=1e-6 * compute_target_rms(problem))
    assert cost @ np.abs(coef * case.units) <= program.fun * (1 + 1e-6) + 1e-9 * cost.max()


def check_forward(choose):
    case = draw_case(choose)
    method = choose("stepwise", "omp", "matching")
    problem = Problem(case.X, case.y, **case.options)
    transformed = TransformedCase(choose, case)
    path = transformed.call(fl.forward_path, method, max_steps=8)
    step = choose(*range(8)) % len(path)
    tolerance = 1e-7 * compute_target_rms(problem)
    fit = check_and_correct_intercept(problem, transformed.restore(path[step]))
    refitted = list(np.flatnonzero((problem.factors == 0) & (problem.lower < problem.upper)))
    residual = np.sqrt(problem.weights) * problem.compute_residual(fit)
    if method != "matching":
        refitted += [transformed.columns[column] for column, _ in path.moves[:step]]
        assert_allclose(residual, stepping.fit_least_squares(problem, refitted)[1], atol=tolerance)
    scores = stepping.compute_greedy_scores(problem, method, refitted, residual)
    if step == len(path) - 1:
        assert step == 8 or scores.max() < 10 * tolerance
    else:
        after = transformed.restore(path[step + 1]).coef
        moved = (after != fit.coef) if method == "matching" else (after != 0) & (fit.coef == 0)
        assert scores[moved].max(initial=0) >= scores.max() - tolerance


def check_stagewise(choose):
    """Each step moves the column of largest correlation by the step size, and lowers the loss."""
    case = draw_case(choose)
    step_size = choose(0.03, 0.4)
    problem = Problem(case.X, case.y, **case.options)
    transformed = TransformedCase(choose, case)
    path = transformed.call(fl.stagewise_path, step_size * transformed.y_unit**2 / transformed.alpha_unit, 12)
    fits, _ = restore_path(problem, transformed, path)
    penalty_weights = problem.factors * problem.scale
    for before, after in itertools.pairwise(fits):
        residual = problem.compute_residual(before)
        change = (after.coef - before.coef) * penalty_weights
        correlation = (
            (problem.weights * residual) @ problem.centred / np.where(penalty_weights > 0, penalty_weights, np.inf)
        )
        assert_allclose(np.abs(change).sum(), step_size, rtol=1e-9)
        assert correlation @ change / step_size >= np.abs(correlation).max() * (1 - 1e-6) - 1e-12
        assert problem.weights @ problem.compute_residual(after) ** 2 <= problem.weights @ residual**2 + 1e-12


def solve_reference_ridge(case, problem, alpha):
    """Exclude constant columns, and give unpenalised ones a negligible penalty, since they may be dependent."""
    factors = np.where(problem.factors > 0, problem.factors, 1e-25 / problem.column_std**2) * problem.scale**2
    factors[problem.lower == problem.upper] = np.inf
    return solve_exact_ridge(case.X, case.y, alpha, problem.fit_intercept, case.options["sample_weight"], factors)


def assert_is_ridge(problem, fit, exact, accuracy):
    """The fitted values agree, and so do the coefficients wherever they are unique."""
    change = fit.coef - exact.coef
    tolerance = accuracy * compute_target_rms(problem)
    assert np.sqrt(problem.weights @ (problem.centred @ change) ** 2) <= tolerance
    if np.count_nonzero((problem.factors == 0) & (problem.lower < problem.upper)) < 2:
        unit = np.sqrt(problem.factors) * problem.scale
        absolute_tolerance = 1e-9 * compute_target_rms(problem) * (unit / problem.column_std).max()
        assert np.linalg.norm(change * unit) <= 10 * accuracy * np.linalg.norm(exact.coef * unit) + absolute_tolerance


def check_ridge(choose):
    case = draw_case(choose, **SMALL_SIZES)
    alpha = choose(1.0, 1e-3, 100.0, 1e-8, 0.0)
    entry_point = choose("one", "path", "radius")
    problem = Problem(case.X, case.y, **case.options)
    transformed = TransformedCase(choose, case, 2, allow_moments=alpha >= 1)
    allows_krylov = transformed.form != "moments" and alpha >= 1
    solver = choose("auto", "direct", "krylov") if allows_krylov else choose("auto", "direct")
    if entry_point == "radius":
        constraint_radius = choose(0.3, 2.0)
        unit = transformed.y_unit / np.sqrt(transformed.alpha_unit)
        fit = transformed.restore(transformed.call(fl.ridge, radius=constraint_radius * unit, solver=solver))
        norm = np.linalg.norm(np.sqrt(problem.factors) * problem.scale * fit.coef)
        assert norm <= constraint_radius * (1 + 1e-5)
        assert fit.alpha == 0 or norm >= constraint_radius * (1 - 1e-5)
    elif entry_point == "path":
        path = transformed.call(fl.ridge_path, [7.0, alpha * transformed.alpha_unit], solver=solver)
        fit = transformed.restore(path.at(alpha * transformed.alpha_unit))
    else:
        fit = transformed.restore(transformed.call(fl.ridge, alpha * transformed.alpha_unit, solver=solver))
    assert_is_ridge(
        problem, check_and_correct_intercept(problem, fit), solve_reference_ridge(case, problem, fit.alpha), 1e-6
    )


def check_ridge_scores(choose):
    case = draw_case(choose, **SMALL_SIZES | {"rows": (8, 3, 5, 13, 20)})
    criterion = choose("gcv", "loo")
    if choose(False, True):
        case.options["sample_weight"] = 10 ** case.rng.uniform(-4, 3, len(case.y))
    if not case.options["fit_intercept"]:
        case.X = case.X + choose(0, 2**10, 2**20) * case.units
    if case.options["penalty_factor"] is not None:  # a row of leverage 1 has no leave-one-out residual
        case.options["penalty_factor"] = np.maximum(case.options["penalty_factor"], 0.01)
    problem = Problem(case.X, case.y, **case.options)
    # The iterative route only estimates the trace in GCV. test_ridge.py checks it against its standard error.
    exact_routes = [route for route in ROUTES if route != "iterative"]
    transformed = TransformedCase(choose, case, 2, keep_rows=True, allow_moments=False, routes=exact_routes)
    alphas = choose(None, [choose(1.0, 1e-3, 1e-8) * transformed.alpha_unit])
    result = transformed.call(fl.ridge_gcv, alphas, criterion)
    fit = transformed.restore(result.best)
    exact = solve_reference_ridge(case, problem, fit.alpha)
    weight = 1 if criterion == "loo" or case.options["sample_weight"] is None else case.options["sample_weight"].mean()
    error = result.errors[result.best_index] / transformed.y_unit**2
    assert_allclose(error, getattr(exact, criterion), rtol=1e-4, atol=1e-9 * weight * compute_target_rms(problem) ** 2)


def check_least_squares(choose):
    case = draw_case(choose, **SMALL_SIZES)
    del case.options["standardize"], case.options["penalty_factor"]
    problem = Problem(case.X, case.y, **case.options)
    solver = choose("auto", "qr", "svd")
    transformed = TransformedCase(choose, case, 2, allow_moments=False)
    fit = check_and_correct_intercept(problem, transformed.restore(transformed.call(fl.ols, solver)))
    assert_is_ridge(problem, fit, solve_reference_ridge(case, problem, 0.0), 1e-6)


def check_gradient_descent(choose):
    """The gap bounds the excess objective at any iteration limit."""
    case = draw_case(choose, **SMALL_SIZES)
    alpha = choose(1.0, 0.0, 30.0)
    problem = Problem(case.X, case.y, l1_ratio=0.0, **case.options)
    transformed = TransformedCase(choose, case, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.ConvergenceWarning)
        step = choose("exact", "fibonacci", "golden", "quadratic", "wolfe")
        result = transformed.call(fl.gradient_descent, alpha * transformed.alpha_unit, step, max_iter=25)
    fit = check_and_correct_intercept(problem, transformed.restore(result))
    best = solve_reference_ridge(case, problem, alpha)
    fit.alpha = alpha / (len(case.y) if case.options["sample_weight"] is None else case.options["sample_weight"].sum())
    fit.gap *= 1 + 1e-5
    assert (np.diff(result.history) <= 0).all()
    assert_gap_bounds_excess(
        problem, fit, SimpleNamespace(coef=best.coef, intercept=best.intercept, intercept_error=0.0)
    )


def check_cross_validation(choose):
    """A fold's errors are those of a refit on its training rows. A ridge term makes that model unique."""
    family = choose("gaussian", "gaussian", "gaussian", "poisson", "binomial")
    case, problem = draw_lasso(choose, family, choose(False, False, True), rows=(13, 8, 30), columns=(3, 1, 12, 30))
    options = case.options
    n = len(case.y)
    options["l1_ratio"] = choose(0.5, 0.9)
    if options["penalty_factor"] is not None:
        options["penalty_factor"] = np.maximum(options["penalty_factor"], 0.1)
    weights = np.ones(n) if options["sample_weight"] is None else options["sample_weight"]
    weights[:6] = np.maximum(weights[:6], 1)
    if family != "gaussian":
        case.y[:6] = [0, 0, 0, 1, 1, 1]
    transformed = TransformedCase(choose, case, None, keep_rows=True, allow_moments=False)
    labels = np.arange(n) % 3
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best alpha")
        result = transformed.call(fl.lasso_cv, labels, alphas=3, eps=0.05, loss="mse", tol=1e-11)
    test = labels == choose(0, 1, 2)
    path = fl.lasso_path(case.X, case.y, result.path.alphas, **options | {"sample_weight": weights * ~test}, tol=1e-11)
    residuals = (case.y[:, None] - path.predict(case.X, offset=options.get("offset"))).reshape(n, 3, -1)
    errors = np.average((residuals**2).mean(axis=2), axis=0, weights=weights * test)
    assert_allclose(
        result.fold_errors[labels[test][0]], errors, rtol=2e-3, atol=1e-5 * compute_target_rms(problem) ** 2
    )


PROPERTIES = (
    check_lasso,
    check_glm,
    check_groups,
    check_unpenalised,
    check_least_angle,
    check_radius,
    check_basis_pursuit,
    check_forward,
    check_stagewise,
    check_ridge,
    check_ridge_scores,
    check_least_squares,
    check_gradient_descent,
    check_cross_validation,
)


@pytest.mark.parametrize("check", PROPERTIES)
@seed(int(os.environ.get("FASTLASSO_SEED", "0")))
@settings(
    max_examples=int(os.environ.get("FASTLASSO_CASES", "60")),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_property_holds(check, data):
    check(lambda *values: values[data.draw(st.integers(0, len(values) - 1))])
