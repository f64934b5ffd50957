"""Small calls that together run every kernel. As a script, it saves their results to the .npz file in argv[1]."""

import sys

import numpy as np
import scipy.sparse as sp

import fastlasso as fl
from fastlasso._numerics.plan import force_plan

PATH_OPTIONS = {"alphas": 4, "eps": 0.1, "tol": 1e-12}


def create_problem(row_count, column_count):
    """Return X with a constant column, y, and five targets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count)) * (rng.random((row_count, column_count)) < 0.6)
    X[:, -1] = 0.0
    Y = X[:, :4] @ rng.normal(size=(4, 5)) + 0.5 * rng.normal(size=(row_count, 5))
    return X, Y[:, 0].copy(), Y


def solve_penalised(X, y, Y):
    groups = np.arange(X.shape[1]) // 3
    yield "lasso", fl.lasso_path(X, y, **PATH_OPTIONS).coefs
    yield "elastic net", fl.lasso_path(X, y, l1_ratio=0.5, bounds=(-0.3, 0.5), **PATH_OPTIONS).coefs
    yield "binomial", fl.lasso_path(X, y > 0, family="binomial", **PATH_OPTIONS).coefs
    yield "poisson", fl.lasso_path(X, np.round(np.abs(y)), family="poisson", **PATH_OPTIONS).coefs
    yield "groups", fl.lasso_path(X, y, groups=groups, sparse_group=0.3, **PATH_OPTIONS).coefs
    yield "multitask", fl.lasso_path(X, Y, multitask=True, **PATH_OPTIONS).coefs


def solve_by_descent(X, y, _):
    for selection in ("cyclic", "random", "greedy"):
        yield selection, fl.lasso(X, y, 0.1, solver="cd", selection=selection, tol=1e-12).coef
    yield "fista", fl.lasso(X, y, 0.1, solver="fista", tol=1e-12).coef
    yield "group ista", fl.lasso(X, y, 0.1, groups=np.arange(X.shape[1]) // 3, solver="ista", tol=1e-12).coef
    yield "gradient descent", fl.gradient_descent(X, y, 1.0, tol=1e-12).coef


def solve_stepwise(X, y, _):
    for method in ("lar", "lasso", "stagewise"):
        yield f"lars {method}", fl.lars_path(X, y, method=method, max_steps=8).coefs
    for method in ("stepwise", "omp", "matching"):
        yield f"forward {method}", fl.forward_path(X, y, method=method, max_steps=5).coefs
    yield "increments", fl.stagewise_path(X, y, step=0.05, max_steps=20).coefs
    yield "interpolated", fl.lasso_path(X, y, solver="lars", **PATH_OPTIONS).coefs


def solve_least_squares(X, y, _):
    yield "ols", fl.ols(X, y).coef
    yield "ridge", fl.ridge(X, y, 0.1).coef
    yield "ridge krylov", fl.ridge(X, y, 0.1, solver="krylov", tol=1e-12).coef
    yield "ridge gcv", fl.ridge_gcv(X, y, alphas=[1.0, 0.1, 0.01]).errors


def solve_special_cases(X, y, _):
    yield "cv", fl.lasso_cv(X, y, 3, alphas=[1.0, 0.03, 1e-4], tol=1e-12).errors
    yield "constant y", fl.lasso_path(X, np.ones(len(y)), **PATH_OPTIONS).coefs
    yield "polynomial", fl.ols(np.linspace(1, 2, len(y))[:, None] ** np.arange(1, 7), y).r2


def solve_ill_conditioned(X, y, Y):
    yield "groups", fl.lasso(X, y, 0.02, groups=np.arange(X.shape[1]) // 3, tol=1e-12).coef
    yield "multitask", fl.lasso(X, Y[:, :2], 0.02, multitask=True, tol=1e-12).coef


def collect_results(label, solve, X, y, Y):
    return {f"{label}: {name}": np.asarray(result) for name, result in solve(X, y, Y)}


def run_working_set_solvers():
    """The plans select, on small data, the methods that are meant for large data."""
    X, y, Y = create_problem(12, 150)
    results = collect_results("wide", solve_stepwise, np.asfortranarray(X, np.float32), y, Y)
    with force_plan(use_sketch=True, candidate_limit=8):
        results["wide: sketch"] = fl.lasso_path(X, y, alphas=40, eps=0.2, tol=1e-12).coefs
    results["wide: dependent columns"] = fl.lasso(X[:8, :60], y[:8], 1e-3, tol=1e-12).coef

    X, y, Y = create_problem(20, 24)
    results |= collect_results("factored", solve_ill_conditioned, X + 5 * X[:, :1], y, Y)
    with force_plan(use_iterative=True):
        results |= collect_results("matrix-free", solve_penalised, sp.csc_array(X), y, Y)
    return results


def run_all_solvers():
    results = {}
    X, y, Y = create_problem(24, 10)
    for solve in (solve_penalised, solve_by_descent, solve_stepwise, solve_least_squares, solve_special_cases):
        results |= collect_results("dense", solve, X, y, Y)
    for solve in (solve_penalised, solve_least_squares):
        results |= collect_results("sparse", solve, sp.csc_array(X), y, Y)

    with force_plan(use_gram=False):
        results |= run_working_set_solvers()
    return results


if __name__ == "__main__":
    np.savez(sys.argv[1], **run_all_solvers())
