"""Solving least-squares problems of extreme magnitude in units near 1, and converting the results back.

The solvers form powers up to X^4 y^2 and y^2 / X^4. Units are powers of 2, so a conversion is exact.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.rescaling import rescale_design
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._results.coefficients import DenseRows
from fastlasso._results.fit import Fit
from fastlasso._results.path import Path
from fastlasso._types import Vector

_MAX_EXPONENT = 64  # data between 2^-64 and 2^64 keeps its units
_MAX_SHIFT = 1e280


class Units(NamedTuple):
    """A value in the caller's units is the solver's value times its unit."""

    x: float = 1.0
    y: float = 1.0
    alpha: float = 1.0

    def convert_alphas(self, alphas: int | Vector | None) -> Any:
        """Return explicit alphas in the solver's units, and a count or None as it is."""
        return alphas / self.alpha if isinstance(alphas, np.ndarray) else alphas

    def restore_fit(self, fit: Fit) -> Fit:
        if self is _UNCHANGED_UNITS:
            return fit
        coef_unit = self.y / self.x
        field_units = {
            "coef": coef_unit,
            "standard_errors": coef_unit,
            "alpha": self.alpha,
            "history": self.y**2,
            "intercept": self.y,
            "intercept_standard_error": self.y,
        }
        return replace(fit, **_restore_fields(fit, field_units))

    def restore_path(self, path: Path, alphas: int | Vector | None) -> Path:
        """Return `path` in the caller's units. Explicit `alphas` are kept, as they may underflow in the solver's."""
        if self is _UNCHANGED_UNITS:
            return path
        field_units = dict.fromkeys(("deviances", "null_deviance", "noise_variance"), self.y**2)
        field_units["intercepts"] = self.y
        rows = DenseRows(restore_values("coefs", path.coefs.reshape(len(path), -1), self.y / self.x))
        alphas = alphas.copy() if isinstance(alphas, np.ndarray) else restore_values("alphas", path.alphas, self.alpha)
        return replace(path, rows=rows, alphas=alphas, **_restore_fields(path, field_units))


_UNCHANGED_UNITS = Units()


def restore_values(name: str, values: Any, unit: float) -> Any:
    """Return values * unit, or None for None. Raise ValueError if that overflows."""
    if values is None:
        return None
    with np.errstate(over="ignore"):
        restored = values * unit
    if (np.isinf(restored) & np.isfinite(values)).any():
        raise ValueError(f"The result's {name} would overflow float64. Rescale X and y to magnitudes nearer 1.")
    return restored


def _restore_fields(result: Fit | Path, units: dict[str, float]) -> dict[str, Any]:
    return {name: restore_values(name, getattr(result, name), unit) for name, unit in units.items()}


def get_max_alpha(alphas: int | Vector | None) -> float:
    """Return the first of descending explicit alphas, and 0 for a count or None."""
    return float(alphas[0]) if isinstance(alphas, np.ndarray) else 0.0


def normalise_units(
    design: Design, columns: ColumnOptions, max_alpha: float = 0.0
) -> tuple[Design, ColumnOptions, Units]:
    """Return the equivalent problem in the solver's units, and those units. `design` must hold rows or a Gram."""
    summary = design.summary
    x_exponent = _compute_exponent(summary.x_mean, summary.x_variance)
    y_unit = 2.0 ** _compute_exponent(summary.y_mean, summary.y_variance)
    if x_exponent < 0 and max_alpha > 0:  # alpha / x_unit^2 must stay finite
        limit = math.ceil((math.log2(max_alpha) - math.log2(_MAX_SHIFT * min(design.total_weight, 1.0))) / 2)
        x_exponent = min(max(x_exponent, limit), 0)
    x_unit = 2.0**x_exponent
    if x_unit == y_unit == 1:
        return design, columns, _UNCHANGED_UNITS
    # The penalty on a standardised column does not depend on x_unit. With both kinds, the factors split the difference.
    is_standardised = columns.standardized
    if is_standardised is None or not is_standardised.any():
        alpha_unit = x_unit**2
    elif is_standardised.all():
        alpha_unit = 1.0
    else:
        alpha_unit = x_unit
        multipliers = np.where(is_standardised, x_unit, 1 / x_unit)
        columns = columns._replace(factors=multipliers if columns.factors is None else multipliers * columns.factors)
    return rescale_design(design, x_unit, y_unit), columns, Units(x_unit, y_unit, alpha_unit)


def _compute_exponent(means: Vector, variances: Vector) -> int:
    """Return the binary exponent midway between the smallest and largest column, or 0 if that is moderate."""
    squared_sizes = variances
    smallest = variances[variances.argmin()]  # faster than min on a short array
    if not smallest:  # a constant column has the size of its value
        with np.errstate(over="ignore"):
            squared_sizes = np.where(variances > 0, variances, np.minimum(means * means, 1e300))
        smallest = squared_sizes.min(where=squared_sizes > 0, initial=np.inf)
    if smallest == np.inf:
        return 0
    exponent = round((math.log2(smallest) + math.log2(squared_sizes[squared_sizes.argmax()])) / 4)
    return exponent if abs(exponent) > _MAX_EXPONENT else 0
