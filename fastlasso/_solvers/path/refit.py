"""The unpenalised fit on the columns that each model of a path uses, for the relaxed lasso."""

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.validation.validation_set import LinearModels
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.newton.separation import SeparationError
from fastlasso._solvers.normal_equations import solve_minimum_norm
from fastlasso._solvers.path.null_model import fit_unpenalised
from fastlasso._types import Indices, Mask, Matrix, Vector


def refit_models(design: Design, penalty: Penalty, models: LinearModels) -> LinearModels:
    """Fit each distinct support once. A model whose support separates the classes has no refit, and is kept."""
    columns = models.columns
    refitted = LinearModels(columns, models.coefs.copy(), models.intercepts.copy())
    is_unbounded = np.isinf([penalty.lower[columns], penalty.upper[columns]]).all()
    gram = design.compute_gram(columns) if design.response.family.is_least_squares and is_unbounded else None
    for target in range(design.n_targets):
        fits: dict[bytes, tuple[Vector, float] | None] = {}
        for index, support in enumerate(models.coefs[:, target] != 0):
            key = support.tobytes()
            if key not in fits:
                fits[key] = _fit_support(design, penalty, target, columns, support, gram)
            fit = fits[key]
            if fit is not None:
                refitted.coefs[index, target], refitted.intercepts[index, target] = fit
    return refitted


def _fit_support(
    design: Design, penalty: Penalty, target: int, columns: Indices, support: Mask, gram: Matrix | None
) -> tuple[Vector, float] | None:
    """Return the coefficients on `columns` and the intercept. `gram` covers `columns` if the fit is least squares."""
    summary = design.summary
    if gram is not None:
        correlations = summary.correlations[target, columns[support]]
        solution = solve_minimum_norm(gram[np.ix_(support, support)], correlations, summary.y_variance[target])
        if solution is not None:
            coef = np.zeros(len(columns))
            coef[support] = solution
            return coef, summary.y_mean[target] - coef @ summary.x_mean[columns]
    is_fitted = np.zeros(design.column_count, bool)
    is_fitted[columns[support]] = True
    try:
        model = fit_unpenalised(design, target, penalty, is_fitted)
    except SeparationError:
        return None
    return model.coef[0, columns], model.intercept
