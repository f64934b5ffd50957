"""A LAPACK routine that fails in a working-set solver changes the method, not the result."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._solvers.quadratic import dual_newton, group_preconditioner
from tests.references.optimality import create_correlated_data


def patch_with_failure(module, routine_name):
    """Make the routine return NaN and info=1, overwriting its input where the real one does."""
    routine = getattr(module, routine_name)

    def fail(*arguments, **keywords):
        output = routine(*arguments, **keywords)[0]
        output[:] = np.nan
        return output, 1

    return mock.patch.object(module, routine_name, side_effect=fail)


@pytest.mark.parametrize("routine_name", ["dpotrf", "dpotrs", "dtrtri"])
def test_dual_newton_solver_falls_back_to_the_active_set(routine_name):
    X, y = create_correlated_data(20, 1200)
    options = {"alphas": 20, "eps": 1e-3, "l1_ratio": 0.01, "tol": 1e-12}
    expected = fl.lasso_path(X, y, **options)
    with patch_with_failure(dual_newton, routine_name) as routine:
        actual = fl.lasso_path(X, y, **options)
    assert routine.called
    assert_allclose(actual.coefs, expected.coefs, atol=1e-6)
    assert_allclose(actual.df, expected.df, atol=1e-4)


@pytest.mark.parametrize(("routine_name", "multitask"), [("dpotrf", False), ("dpotrf", True), ("dpotri", True)])
def test_group_solver_continues_without_a_preconditioner(routine_name, multitask):
    X, y = create_correlated_data(60, 24)
    X = X + 5 * X[:, :1]
    y = np.c_[y, y[::-1]] if multitask else y
    options = {"multitask": True} if multitask else {"groups": np.arange(24) // 3}
    expected = fl.lasso(X, y, 0.01, tol=1e-12, **options)
    with patch_with_failure(group_preconditioner, routine_name) as routine:
        actual = fl.lasso(X, y, 0.01, tol=1e-12, **options)
    assert routine.called
    assert_allclose(actual.coef, expected.coef, atol=1e-6)
