"""Moments from the caller's sums of products, checked for symmetry and positive semi-definiteness."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastlasso._storage.scatter import Scatter
from fastlasso._tolerances import EPSILON
from fastlasso._types import Matrix, Vector


class _SecondMoments(NamedTuple):
    """X'X / n, y'X / n with a row per target, and the diagonal of y'y / n."""

    xx: Matrix
    yx: Matrix
    yy: Vector


class _Precision(NamedTuple):
    """The rounding error of the moment of two columns is at most `relative_error` times their root mean squares."""

    relative_error: float
    x_rms: Vector
    y_rms: Vector


def create_scatter(arguments: dict[str, np.ndarray], n: int, centred: bool) -> Scatter:
    """Return the Scatter of `n` rows, from `arguments` XtX, Xty and yty, and optionally x_mean and y_mean.

    `centred` is whether the products were taken about those means.
    """
    for name, values in arguments.items():
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity.")
    moments = _check_products(arguments["XtX"], arguments["Xty"], arguments["yty"], n)
    precision = _estimate_precision(arguments, moments, n)
    moments = moments._replace(xx=_symmetrise_gram(moments.xx, precision))
    _check_semidefinite(moments, precision, "XtX")
    x_mean = _check_mean("x_mean", arguments.get("x_mean"), len(moments.xx))
    y_mean = _check_mean("y_mean", arguments.get("y_mean"), len(moments.yy))
    mean = np.concatenate((x_mean, y_mean))
    if mean.any() and not centred:
        _subtract_means(moments, x_mean, y_mean)
        hint = " If the products were taken about the means, pass centred=True."
        _check_semidefinite(moments, precision, "XtX - n x_mean x_mean'", hint)
    _zero_constant_columns(moments, precision)
    return Scatter(n, float(n), mean, moments.xx, moments.yx, moments.yy)


def _check_products(XtX: np.ndarray, Xty: np.ndarray, yty: np.ndarray, n: int) -> _SecondMoments:
    """Check the shapes, and return the products divided by `n`, as new float64 arrays."""
    if XtX.ndim != 2 or XtX.shape[0] != XtX.shape[1] or not XtX.size:
        raise ValueError(f"XtX must be a square matrix, not of shape {XtX.shape}.")
    p = len(XtX)
    if Xty.ndim not in (1, 2) or len(Xty) != p or not Xty.size:
        raise ValueError(f"Xty must have shape ({p},) or ({p}, k) to match XtX, not {Xty.shape}.")
    Xty = Xty.reshape(p, -1)
    k = Xty.shape[1]
    if np.atleast_1d(yty).shape not in ((k,), (k, k)):
        raise ValueError(f"yty must hold a sum of squares for each of the {k} target(s), not shape {yty.shape}.")
    sums_of_squares = yty.diagonal() if yty.ndim == 2 else np.atleast_1d(yty)
    return _SecondMoments(
        xx=np.ascontiguousarray(XtX, np.float64) / n,
        yx=np.ascontiguousarray(Xty.T, np.float64) / n,
        yy=np.ascontiguousarray(sums_of_squares, np.float64) / n,
    )


def _estimate_precision(arguments: dict[str, np.ndarray], moments: _SecondMoments, n: int) -> _Precision:
    """The error of a sum of `n` terms grows as sqrt(n), in units of the least precise dtype among `arguments`."""
    epsilons = [float(np.finfo(values.dtype).eps) for values in arguments.values() if values.dtype.kind == "f"]
    relative_error = max([EPSILON, *epsilons]) * (8 + min(math.sqrt(n), 1e3))
    return _Precision(relative_error, np.sqrt(np.abs(moments.xx.diagonal())), np.sqrt(np.abs(moments.yy)))


def _symmetrise_gram(gram: Matrix, precision: _Precision) -> Matrix:
    """Return (gram + gram') / 2. Raise if the two differ by more than rounding error."""
    is_asymmetric = np.abs(gram - gram.T) > precision.relative_error * np.outer(precision.x_rms, precision.x_rms)
    if is_asymmetric.any():
        i, j = np.argwhere(is_asymmetric)[0]
        raise ValueError(f"XtX is not symmetric: its entries ({i}, {j}) and ({j}, {i}) differ.")
    return (gram + gram.T) / 2


def _check_mean(name: str, values: np.ndarray | None, count: int) -> Vector:
    """Return `values` broadcast to `count` float64 entries, or zeros for None."""
    if values is None:
        return np.zeros(count)
    if values.shape not in ((), (count,)):
        raise ValueError(f"{name} must be a number or have shape ({count},), not {values.shape}.")
    return np.full(count, values, np.float64)


def _subtract_means(moments: _SecondMoments, x_mean: Vector, y_mean: Vector) -> None:
    """Convert `moments` about 0 to moments about the means, in place."""
    xx, yx, yy = moments
    xx -= np.outer(x_mean, x_mean)
    yx -= np.outer(y_mean, x_mean)
    yy -= y_mean * y_mean


def _check_semidefinite(moments: _SecondMoments, precision: _Precision, gram_name: str, hint: str = "") -> None:
    """Raise unless data with these moments exists: the Gram is positive semi-definite and no loss is negative."""
    x_scale = np.where(precision.x_rms > 0, precision.x_rms, 1.0)
    y_scale = np.where(precision.y_rms > 0, precision.y_rms, 1.0)
    column_count = len(x_scale)
    tolerance = precision.relative_error * (column_count + 1)
    try:
        factor = np.linalg.cholesky(moments.xx / np.outer(x_scale, x_scale) + tolerance * np.eye(column_count))
    except np.linalg.LinAlgError:
        raise ValueError(f"{gram_name} is not positive semi-definite, so it is not a Gram matrix.{hint}") from None
    projections = solve_triangular(factor, moments.yx.T / np.outer(x_scale, y_scale), lower=True)
    explained = (projections**2).sum(axis=0)
    if (explained > moments.yy / (y_scale * y_scale) + tolerance).any():
        raise ValueError(f"yty is too small for XtX and Xty: together they are not positive semi-definite.{hint}")


def _zero_constant_columns(moments: _SecondMoments, precision: _Precision) -> None:
    """Set to 0, in place, the moments of each column or target whose variance is below its rounding error."""
    is_constant_column = moments.xx.diagonal() <= precision.relative_error * precision.x_rms * precision.x_rms
    moments.xx[is_constant_column] = 0.0
    moments.xx[:, is_constant_column] = 0.0
    moments.yx[:, is_constant_column] = 0.0
    is_constant_target = moments.yy <= precision.relative_error * precision.y_rms * precision.y_rms
    moments.yx[is_constant_target] = 0.0
    moments.yy[is_constant_target] = 0.0
