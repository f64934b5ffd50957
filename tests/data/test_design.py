"""Every form of Design against plain NumPy."""

from itertools import chain

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._data.design import GradientRequest
from fastlasso._data.factory import create_design
from fastlasso._inputs import arrays
from fastlasso._storage.scatter import merge_scatters

FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "window": lambda X: np.pad(X, 2)[2:-2, 2:-2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "big-endian F": lambda X: np.asfortranarray(X.astype(">f8")),
    "sparse": sp.csr_array,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(1, 3), (5, 1), (40, 1), (37, 21), (2100, 70), (70, 2100)])
@pytest.mark.parametrize("intercept", [True, False])
def test_design_agrees_with_numpy(form, shape, intercept, monkeypatch):
    monkeypatch.setattr(arrays, "_MIN_UNCOPIED_SIZE", 0)
    rng = np.random.default_rng(0)
    n, p = shape
    unshifted_X = np.round(rng.normal(size=shape) * 64) / 64 * (rng.random(shape) < 0.6)
    y = rng.normal(size=(n, 2))
    weights = np.append(1.0, rng.integers(0, 4, n - 1))
    X = unshifted_X + intercept * 1e9 * (np.arange(p) == 0) * (np.ptp(unshifted_X[weights > 0], axis=0) > 0)
    normalised_weights = weights / weights.sum()
    Xc, yc = (
        (unshifted_X - normalised_weights @ unshifted_X, y - normalised_weights @ y) if intercept else (unshifted_X, y)
    )
    row_design = create_design(FORMS[form](X), y, weights, intercept)
    for design in [row_design, row_design.compute_gram_design()] if p < 100 else [row_design]:
        assert_allclose(design.summary.x_variance, normalised_weights @ Xc**2, atol=1e-12)
        assert_allclose(design.summary.correlations, (yc.T * normalised_weights) @ Xc, atol=1e-12)
        working_set = design.create_working_set()
        if not working_set.is_complete:
            working_set.update_columns(None, np.arange(p)[::2][:40])
            assert working_set.gram.ndim == 2
            working_set.update_columns(np.arange(len(working_set))[::3], np.arange(p)[1::2][:30])
        Z = Xc[:, working_set.columns]
        column_count = len(working_set)
        assert_allclose(working_set.gram[:column_count, :column_count], (Z.T * normalised_weights) @ Z, atol=1e-11)
        W = rng.normal(size=(18, column_count))
        requests = [
            GradientRequest(working_set, W, 1),
            GradientRequest(working_set, W[:1], None),
            GradientRequest(working_set, W[:4], slice(2)),
        ]
        residuals = [yc[:, 1:] - Z @ W.T, -Z @ W[:1].T, np.tile(yc, 2) - Z @ W[:4].T]
        results = chain(
            design.compute_gradients(requests), (design.compute_gradients([request])[0] for request in requests)
        )
        for result, residual in zip(results, residuals * 2, strict=True):
            assert_allclose(result.gradient[:, : residual.shape[1]], (Xc.T * normalised_weights) @ residual, atol=1e-10)
            assert_allclose(result.losses, normalised_weights @ residual**2 / 2, atol=1e-10)


@pytest.mark.parametrize("form", ["C", "F", "window"])
@pytest.mark.parametrize("shape", [(301, 13), (45, 1203)])
@pytest.mark.parametrize("function", [fl.lasso_path, fl.ridge_path, fl.lars_path])
def test_float32_is_read_in_place_with_float64_arithmetic(form, shape, function, monkeypatch):
    monkeypatch.setattr(arrays, "_MIN_UNCOPIED_SIZE", 0)
    rng = np.random.default_rng(0)
    X = FORMS[form](rng.normal(5, size=shape).astype(np.float32))
    y = rng.normal(size=shape[0])
    assert_allclose(function(X, y).coefs, function(X.astype(float), y).coefs, atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("target_count", [1, 40])
def test_moments_of_groups_merge_into_those_of_all_rows(form, target_count):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(9000, 30))
    y = rng.normal(size=(9000, target_count))
    weights = rng.random(9000)
    X[:, 3] = 0.7
    labels = rng.integers(0, 4, 9000)
    merged = merge_scatters(
        create_design(FORMS[form](X), y, weights, True).compute_scatters(
            [np.flatnonzero(labels == k) for k in range(4)]
        )
    )
    expected = np.cov(np.c_[X, y].T, aweights=weights, ddof=0)
    assert_allclose(merged.mean, np.average(np.c_[X, y], axis=0, weights=weights), atol=1e-13)
    assert_allclose(merged.covariance, expected[:30, :30], atol=1e-13)
    assert_allclose(merged.cross_covariance, expected[30:, :30], atol=1e-13)
    assert_allclose(merged.y_variance, expected.diagonal()[30:], atol=1e-13)
    assert not merged.covariance[3].any()
    assert not merged.cross_covariance[:, 3].any()
