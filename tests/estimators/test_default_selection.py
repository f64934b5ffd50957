"""The cross-validating estimators on columns of unequal scale and on folds with no weight."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import fastlasso as fl


@pytest.mark.parametrize("l1_ratio", [1.0, [0.1, 1.0]])
def test_logistic_lasso_cv_is_unaffected_by_a_large_noise_column(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 5))
    y = X[:, :3] @ [3, -2, 1] > rng.logistic(size=400)
    expected = fl.LogisticLassoCV().fit(X, y).score(X, y)
    X[:, 4] *= 1e6
    model = fl.LogisticLassoCV(l1_ratio=l1_ratio).fit(X, y)
    assert model.score(X, y) == pytest.approx(expected, abs=0.02)
    assert model.loss_path_.shape[:-1] == model.alphas_.shape


def test_ridge_cv_skips_a_fold_of_zero_weight():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 4))
    y = X[:, 0] + rng.standard_normal(60)
    actual = fl.RidgeCV(cv=KFold(4)).fit(X, y, sample_weight=np.arange(60) >= 15)
    expected = fl.RidgeCV(cv=KFold(3)).fit(X[15:], y[15:])
    assert (actual.alpha_, actual.best_score_) == pytest.approx((expected.alpha_, expected.best_score_))
