"""scikit-learn estimators over the public functions. They need the extra `sklearn`."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError('The estimators need scikit-learn. Install it with: pip install "fastlasso[sklearn]"') from error

from fastlasso.estimators._extended import GroupLasso, LogisticLasso, PoissonLasso
from fastlasso.estimators._forward import ForwardSelection, OrthogonalMatchingPursuit
from fastlasso.estimators._lars import Lars, LassoLars, LassoLarsIC
from fastlasso.estimators._lasso import ElasticNet, Lasso, MultiTaskLasso
from fastlasso.estimators._lasso_cv import ElasticNetCV, LassoCV, LogisticLassoCV
from fastlasso.estimators._ridge import LinearRegression, Ridge
from fastlasso.estimators._ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "ForwardSelection",
    "GroupLasso",
    "Lars",
    "Lasso",
    "LassoCV",
    "LassoLars",
    "LassoLarsIC",
    "LinearRegression",
    "LogisticLasso",
    "LogisticLassoCV",
    "MultiTaskLasso",
    "OrthogonalMatchingPursuit",
    "PoissonLasso",
    "Ridge",
    "RidgeCV",
]
