"""The terms of an information criterion: deviance / dispersion + complexity."""

from typing import NoReturn

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._tolerances import MIN_RELATIVE_NOISE_VARIANCE
from fastlasso._types import Vector

CRITERIA = ("aic", "aicc", "bic", "ebic")


def compute_complexity(criterion: str, df: Vector, n: int, p: int, fit_intercept: bool) -> Vector:
    """Return the complexity term for models with `df` degrees of freedom, intercept included, on X of shape (n, p).

    AIC adds 2 df; AICc adds 2 df n / (n - df - 1); BIC adds df log n; EBIC adds to that
    2 log C(p, features), the extension of Chen and Chen (2008) with gamma = 1.
    """
    if criterion == "aic":
        return 2 * df
    if criterion == "aicc":
        return np.divide(2 * df * n, n - df - 1, out=np.full(df.shape, np.inf), where=n - df > 1)
    if criterion == "bic":
        return df * np.log(n)
    feature_counts = np.clip(df - fit_intercept, 0, p)
    log_gamma = scipy.special.gammaln
    log_subset_counts = log_gamma(p + 1) - log_gamma(feature_counts + 1) - log_gamma(p - feature_counts + 1)
    return df * np.log(n) + 2 * log_subset_counts


def clip_noise_variance(noise_variance: float | Vector, null_deviance: float | Vector) -> Vector:
    """Return `noise_variance`, raised to a positive value above the rounding error of the deviances."""
    return np.maximum(noise_variance, MIN_RELATIVE_NOISE_VARIANCE * np.asarray(null_deviance) + 1e-300)


def raise_unknown_noise_variance(row_count: int, parameter_count: int) -> NoReturn:
    """Raise the error for a path that has no estimate from least squares on all `parameter_count` parameters."""
    if row_count <= parameter_count:
        reason = f"leaves no residual degrees of freedom ({row_count} rows, {parameter_count} parameters)"
    else:
        reason = "was too large or too ill conditioned to compute"
    raise ValueError(
        f"The noise variance is unknown: least squares on all columns {reason}. "
        "Pass noise_variance=, or choose a model by cross-validation (lasso_cv, cross_validate)."
    )
