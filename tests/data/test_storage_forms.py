"""A storage form that is defined outside the package, and the routes of the data layer that a plan can force."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data import gradient_pass
from fastlasso._data.design import GradientRequest
from fastlasso._data.factory import create_design
from fastlasso._data.row_blocks.mapped import MappedDesign
from fastlasso._inputs import arrays
from fastlasso._numerics.plan import force_plan
from fastlasso._storage.base import StorageForm
from fastlasso._storage.tiled import TiledStorage

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


class QuantisedMatrix:
    """One byte per entry, and a scale per column. NumPy cannot convert it."""

    ndim = 2

    def __init__(self, codes, scales):
        self.codes = codes
        self.scales = scales
        self.shape = codes.shape


class QuantisedStorage(TiledStorage):
    def __init__(self, matrix):
        super().__init__(matrix.shape)
        self._matrix = matrix

    def read_tile(self, rows, columns):
        return self._matrix.codes[rows][:, columns] * self._matrix.scales[columns]


@pytest.fixture
def quantised_form(monkeypatch):
    form = StorageForm(lambda X: isinstance(X, QuantisedMatrix), QuantisedStorage)
    monkeypatch.setattr(arrays, "STORAGE_FORMS", [*arrays.STORAGE_FORMS, form])


def create_data(shape):
    """Return a QuantisedMatrix, the same values as an array, and y."""
    rng = np.random.default_rng(0)
    matrix = QuantisedMatrix(rng.integers(-100, 100, shape, np.int8), rng.uniform(0.01, 0.02, shape[1]))
    X = matrix.codes * matrix.scales
    return matrix, X, X[:, :4] @ [2.0, -1.0, 1.0, 0.5] + rng.normal(size=shape[0])


FITS = {
    "lasso": lambda X, y: fl.lasso_path(X, y, tol=1e-11).coefs,
    "logistic": lambda X, y: fl.lasso_path(X, y > 0, family="binomial", alphas=20, eps=0.1, tol=1e-11).coefs,
    "cross-validation": lambda X, y: fl.lasso_cv(X, y, 3, alphas=20, tol=1e-11).fold_errors,
    "least angle": lambda X, y: fl.lars_path(X, y).coefs,
    "ridge": lambda X, y: fl.ridge_path(X, y).coefs,
    "prediction": lambda X, y: fl.lasso(X, y, 0.1).predict(X),
}


@pytest.mark.usefixtures("quantised_form")
@pytest.mark.parametrize("shape", [(300, 12), (40, 2500)])
@pytest.mark.parametrize("name", FITS)
def test_a_registered_form_gives_the_results_of_an_array(name, shape):
    matrix, X, y = create_data(shape)
    assert_allclose(FITS[name](matrix, y), FITS[name](X, y), rtol=1e-6, atol=1e-7)


@pytest.mark.usefixtures("quantised_form")
def test_a_registered_form_is_checked_like_an_array():
    matrix, _, y = create_data((30, 5))
    with pytest.raises(ValueError, match="X has no rows"):
        fl.lasso_path(QuantisedMatrix(matrix.codes[:0], matrix.scales), y[:0])
    matrix.scales[3] = np.nan
    with pytest.raises(ValueError, match=r"NaN .* at row 0, column 3"):
        fl.lasso_path(matrix, y)


def test_a_tiled_storage_can_be_divided():
    matrix, X, _ = create_data((30, 5))
    assert_allclose(
        QuantisedStorage(matrix).divide_values(4.0).copy_tile(slice(2, 9), np.array([1, 4])), X[2:9, [1, 4]] / 4
    )


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("use_sketch", [False, True])
def test_the_plan_decides_whether_to_sketch(convert, use_sketch, monkeypatch):
    _, X, y = create_data((40, 300))
    expected = fl.lasso_path(X, y, tol=1e-11).coefs
    calls = []
    sketch_residuals = gradient_pass.sketch_residuals

    def record_call(*arguments):
        calls.append(arguments)
        return sketch_residuals(*arguments)

    monkeypatch.setattr(gradient_pass, "sketch_residuals", record_call)
    with force_plan(use_sketch=use_sketch, use_gram=False):
        assert_allclose(fl.lasso_path(convert(X), y, tol=1e-11).coefs, expected, atol=1e-6)
    assert bool(calls) == use_sketch


@pytest.mark.parametrize("name", ["lasso", "logistic", "cross-validation"])
@pytest.mark.parametrize("shape", [(300, 12), (30, 80)])
def test_the_plan_decides_whether_to_read_row_blocks(name, shape):
    _, X, y = create_data(shape)
    expected = FITS[name](X, y)
    assert not isinstance(create_design(X, y, None, True), MappedDesign)
    with force_plan(use_row_blocks=True):
        assert isinstance(create_design(X, y, None, True), MappedDesign)
        assert not isinstance(create_design(sp.csc_array(X), y, None, True), MappedDesign)
        assert_allclose(FITS[name](X, y), expected, rtol=1e-5, atol=1e-6)


def test_repeated_requests_reuse_the_memory_of_their_gradient():
    _, X, y = create_data((40, 2500))
    design = create_design(X, y, None, True)
    working_set = design.create_working_set()
    working_set.update_columns(None, np.arange(4))
    request = GradientRequest(working_set, np.ones((16, 4)), 0)
    (result,) = design.compute_gradients([request])
    tracemalloc.start()
    design.compute_gradients([request])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < result.gradient.nbytes / 10
