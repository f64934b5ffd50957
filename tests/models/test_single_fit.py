"""`lasso` assembles its Fit directly, so it is compared with the model of a path on the same alpha."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal

import fastlasso as fl
from fastlasso._numerics.plan import force_plan

rng = np.random.default_rng(0)
X = rng.standard_normal((50, 6))
Y = X[:, :2] + rng.standard_normal((50, 2))
HASHED_X = sp.hstack([sp.csr_array((50, 50_000)), sp.csr_array(X)], format="csr")


@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (X, Y[:, 0], {}),
        (X, np.ones(50), {}),
        (X, Y, {"solver": "cd"}),
        (X, Y, {"multitask": True}),
        (X, Y[:, 0], {"solver": "lars"}),
        (X, Y[:, 0] > 0, {"family": "binomial", "l1_ratio": 0.5}),
        (HASHED_X, Y[:, 0], {}),
        (HASHED_X, Y, {}),
    ],
)
def test_a_fit_equals_the_model_of_a_path(X, y, options):
    with force_plan(use_gram=False):
        actual = fl.lasso(X, y, 0.05, **options)
        expected = fl.lasso_path(X, y, [0.05], **options)[0]
    for field in dataclasses.fields(expected):
        assert type(getattr(actual, field.name)) is type(getattr(expected, field.name)), field.name
        assert_equal(getattr(actual, field.name), getattr(expected, field.name), field.name)
