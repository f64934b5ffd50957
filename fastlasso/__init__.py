"""Exact, certified and fast solvers for regularised linear regression."""

import importlib.util

from fastlasso._models.constrained import basis_pursuit
from fastlasso._models.cross_validate import cross_validate
from fastlasso._models.forward import forward_path
from fastlasso._models.gradient_descent import gradient_descent
from fastlasso._models.lars import lars_path
from fastlasso._models.lasso import lasso, lasso_path
from fastlasso._models.lasso_cv import lasso_cv
from fastlasso._models.moments import Moments
from fastlasso._models.ols import ols
from fastlasso._models.ridge import ridge
from fastlasso._models.ridge_gcv import ridge_gcv
from fastlasso._models.ridge_path import ridge_path
from fastlasso._models.stagewise import stagewise_path
from fastlasso._results.base import ConvergenceWarning
from fastlasso._results.display import registration as _registration  # noqa: F401 (it implements repr and plot)
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path, Selection
lazy import fastlasso.estimators as estimators
lazy import fastlasso.plot as plot  # noqa: F401 (it needs an extra, so it is not in __all__)
lazy from fastlasso.estimators import ElasticNet as ElasticNet
lazy from fastlasso.estimators import ElasticNetCV as ElasticNetCV
lazy from fastlasso.estimators import ForwardSelection as ForwardSelection
lazy from fastlasso.estimators import GroupLasso as GroupLasso
lazy from fastlasso.estimators import Lars as Lars
lazy from fastlasso.estimators import Lasso as Lasso
lazy from fastlasso.estimators import LassoCV as LassoCV
lazy from fastlasso.estimators import LassoLars as LassoLars
lazy from fastlasso.estimators import LassoLarsIC as LassoLarsIC
lazy from fastlasso.estimators import LinearRegression as LinearRegression
lazy from fastlasso.estimators import LogisticLasso as LogisticLasso
lazy from fastlasso.estimators import LogisticLassoCV as LogisticLassoCV
lazy from fastlasso.estimators import MultiTaskLasso as MultiTaskLasso
lazy from fastlasso.estimators import OrthogonalMatchingPursuit as OrthogonalMatchingPursuit
lazy from fastlasso.estimators import PoissonLasso as PoissonLasso
lazy from fastlasso.estimators import Ridge as Ridge
lazy from fastlasso.estimators import RidgeCV as RidgeCV

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Moments",
    "Path",
    "Selection",
    "basis_pursuit",
    "cross_validate",
    "forward_path",
    "gradient_descent",
    "lars_path",
    "lasso",
    "lasso_cv",
    "lasso_path",
    "ols",
    "ridge",
    "ridge_gcv",
    "ridge_path",
    "stagewise_path",
]


def __dir__() -> list[str]:
    """Return the public names. `help` loads each of them, so those whose extra is not installed are omitted."""
    names = [*__all__, "__version__"]
    if importlib.util.find_spec("sklearn"):
        names += estimators.__all__
    if importlib.util.find_spec("matplotlib"):
        names.append("plot")
    return names
