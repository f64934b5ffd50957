"""Each field of Plan changes the route of a call, and not its result."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import fastlasso as fl
from fastlasso._data import gradient_pass
from fastlasso._data.row_blocks.design import BlockDesign
from fastlasso._data.rows import RowDesign
from fastlasso._models import stepping
from fastlasso._numerics import threads
from fastlasso._numerics.plan import Plan, force_plan, get_plan
from fastlasso._solvers.newton.matrix_free import MatrixFreeSolver
from fastlasso._solvers.quadratic.dual_newton import DualNewtonSolver
from fastlasso._solvers.quadratic.group_iteration import SparseIteration
from fastlasso._solvers.quadratic.sparse_descent import SparseDescent
from fastlasso._solvers.refinement import solver as refinement
from fastlasso._solvers.stepwise.long_grid import LongGridEngine
from fastlasso._solvers.working_set_selector import WorkingSetSelector
from tests.references.optimality import create_correlated_data
from tests.spies import spy_on

X, Y = create_correlated_data(40, 120)
SPARSE_X = sp.csc_array(X * (np.abs(X) > 1))
fit_path = partial(fl.lasso_path, alphas=40, eps=0.1, tol=1e-12)
fit_lasso = partial(fit_path, X, Y)
fit_lars = partial(fl.lars_path, X, Y, max_steps=10)


class Route(NamedTuple):
    field: str
    fit: Callable[[], fl.Path]
    marker: tuple[object, str]
    """The owner and name of a function that only this route calls."""


ROUTES = {
    "lasso Gram": Route("use_gram", fit_lasso, (RowDesign, "compute_gram_design")),
    "lars Gram": Route("use_gram", fit_lars, (RowDesign, "compute_gram_design")),
    "knots": Route("use_knots", fit_lasso, (LongGridEngine, "propose_models")),
    "sketch": Route("use_sketch", fit_lasso, (gradient_pass, "sketch_residuals")),
    "row blocks": Route("use_row_blocks", fit_lasso, (BlockDesign, "compute_gradients")),
    "iterative Gaussian": Route("use_iterative", partial(fit_path, SPARSE_X, Y), (SparseDescent, "solve")),
    "iterative binomial": Route(
        "use_iterative", partial(fit_path, SPARSE_X, Y > 3, family="binomial"), (MatrixFreeSolver, "propose_steps")
    ),
    "iterative groups": Route(
        "use_iterative", partial(fit_path, SPARSE_X, Y, groups=np.arange(120) // 3), (SparseIteration, "minimise")
    ),
    "dual": Route("use_dual", partial(fit_lasso, l1_ratio=0.5), (DualNewtonSolver, "solve")),
    "lasso row factor": Route("use_row_factor", fit_lasso, (refinement, "factor_loss")),
    "lars row factor": Route("use_row_factor", fit_lars, (stepping, "factor_loss")),
}


def test_every_field_is_tested():
    tested_fields = {route.field for route in ROUTES.values()} | {"candidate_limit"}
    assert tested_fields == {field.name for field in dataclasses.fields(Plan)}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("is_forced_on", [False, True])
def test_forcing_a_route_selects_it_and_preserves_the_path(route, is_forced_on):
    expected = route.fit()
    # Most routes exist only on a working set.
    with force_plan(**{"use_gram": False, route.field: is_forced_on}), spy_on(*route.marker) as marker:
        actual = route.fit()
    assert marker.called == is_forced_on
    assert actual.converged.all()
    assert_allclose(actual.alphas, expected.alphas, rtol=1e-10)
    assert_allclose(actual.coefs, expected.coefs, atol=1e-6)
    assert_allclose(actual.intercepts, expected.intercepts, atol=1e-6)


def test_candidate_limit_bounds_the_working_set_and_preserves_the_path():
    expected = fit_lasso()
    sizes = {}
    for candidate_limit in (1, 100):
        with (
            force_plan(use_gram=False, candidate_limit=candidate_limit),
            spy_on(WorkingSetSelector, "__init__") as create_selector,
        ):
            assert_allclose(fit_lasso().coefs, expected.coefs, atol=1e-9)
        selector = create_selector.call_args.args[0]
        sizes[candidate_limit] = len(selector.working_set)
    assert expected.n_nonzero[-1] <= sizes[1] < sizes[100]


def test_nested_plans_combine_and_are_restored():
    with force_plan(use_gram=False, use_dual=True):
        with force_plan(use_gram=True):
            assert get_plan() == Plan(use_gram=True, use_dual=True)
        assert get_plan() == Plan(use_gram=False, use_dual=True)
    assert get_plan() == Plan()


def test_plan_applies_on_worker_threads():
    with threadpool_limits(2), force_plan(use_sketch=True):
        assert threads.map_parallel(lambda _: get_plan().use_sketch, range(8), 2) == [True] * 8
