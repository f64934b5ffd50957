"""Least-angle regression, with its lasso and stagewise variants."""

from typing import Any

import numpy as np

from fastlasso._data.design import Design
from fastlasso._data.factory import create_design
from fastlasso._inputs import options
from fastlasso._kernels.stepwise.step_ratios import LarsMethod
from fastlasso._models import assemble, stepping
from fastlasso._models.lasso_options import check_bounds
from fastlasso._penalties.base import Penalty
from fastlasso._penalties.column_options import check_column_options
from fastlasso._resampling.path_traits import declare_path_traits
from fastlasso._results.knots import KnotCounts, KnotDeviances, KnotIntercepts, KnotRows, create_knot_index
from fastlasso._results.path import Path
from fastlasso._solvers.path.null_model import fit_null_model
from fastlasso._solvers.path_buffer import PathBuffer, concatenate_buffers
from fastlasso._solvers.progress_bar import Progress
from fastlasso._solvers.stepwise.factored_paths import recompute_knot_path
from fastlasso._solvers.stepwise.interpolation import interpolate_csr_rows
from fastlasso._solvers.stepwise.knot_engine import KnotEngine
from fastlasso._solvers.stepwise.knot_path import KnotPath, KnotSettings
from fastlasso._types import Indices, Vector

_METHODS = {"lar": LarsMethod.LAR, "lasso": LarsMethod.LASSO, "stagewise": LarsMethod.STAGEWISE}
_DISPLAY_NAMES = {"lar": "least angle", "lasso": "lasso", "stagewise": "infinitesimal stagewise"}
_INTERIOR_FRACTION = 1 / np.pi  # not 1 / 2, where a coefficient that changes from w to -w would be 0


@declare_path_traits(accepts_moments=True)
def lars_path(
    X: Any,
    y: Any = None,
    method: str = "lasso",
    max_steps: int | None = None,
    alpha_min: float = 0.0,
    *,
    fit_intercept: bool = True,
    standardize: Any = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    progress: bool | None = None,
) -> Path:
    """The knots of an exact piecewise-linear path, from no penalised feature to least squares.

    At every point, alpha is the largest |x_j'Sr| / (f_j sum s), and the moving columns all attain it.

    Parameters
    ----------
    X : array, sparse matrix, frame or Moments, of shape (n, p)
    y : array of shape (n,) or (n, k)
        Targets are fitted independently. The path then holds the knots of them all, down to the alpha that all reached.
    method : {"lasso", "lar", "stagewise"}
        Under "lar" no column leaves. Under "lasso" one leaves when its coefficient reaches zero. Under
        "stagewise" one stops moving, and keeps its coefficient, when it would move against its correlation.
    max_steps : int
        The maximum number of segments, for each target.
    alpha_min : float
        The path ends exactly here.
    fit_intercept : bool
    standardize : bool or mask of shape (p,)
        Treat these columns as if scaled to unit variance. Coefficients stay in X's units.
    sample_weight : array of shape (n,)
    penalty_factor : array of shape (p,), or callable (X, y, sample_weight) -> array
        0 puts a column in every model, and inf excludes it.
    bounds : (lower, upper)
        For "lasso": limits on the coefficients, containing 0. A column also leaves when it reaches one.
    progress : bool or None
        By default a bar appears after two seconds, in a terminal or notebook.

    Returns
    -------
    Path
        `at(alpha)` is exact between knots. `moves` lists (column, +1 or -1) as penalised columns enter and
        leave, with one such list per target if there are several. Only "lasso" has `gaps`, and "stagewise"
        has no `df`.
    """
    options.check_choice("method", method, tuple(_METHODS))
    alpha_min = options.check_real("alpha_min", alpha_min)
    settings = KnotSettings(_METHODS[method], alpha_min, stepping.check_optional_count("max_steps", max_steps))
    if bounds is not None and method != "lasso":
        raise ValueError(f"bounds are defined for method='lasso' only, not for {method!r}.")
    design = create_design(X, y, sample_weight, fit_intercept)
    column_options = check_column_options(design, standardize, penalty_factor, (X, y, sample_weight))
    checked_bounds = check_bounds(bounds, design)
    design = stepping.choose_design_for_steps(design, settings.max_steps)
    penalty = stepping.create_l1_penalty(design, column_options, checked_bounds)
    paths = compute_knot_paths(design, penalty, settings, progress)
    fields = _assemble_knots(design, [path.models for path in paths], settings.method, checked_bounds)
    if method == "lasso":
        fields |= {"converged": fields["gaps"] <= settings.gap_tolerance, "l1_ratio": 1.0}
        warn_if_inaccurate(fields["gaps"], settings.gap_tolerance, stacklevel=3)
    moves = stepping.unwrap_moves([path.get_moves_above(fields["alphas"][-1]) for path in paths])
    return stepping.create_path(design, _DISPLAY_NAMES[method], penalty, moves=moves, piecewise_linear=True, **fields)


def compute_knot_paths(
    design: Design, penalty: Penalty, settings: KnotSettings, progress: bool | None
) -> list[KnotPath]:
    """Return the least-angle path of each target."""

    def create_engine(target: int) -> KnotEngine:
        return KnotEngine(KnotPath(design, target, penalty, fit_null_model(design, target, penalty), settings))

    max_knot_count = None if settings.max_steps is None else (settings.max_steps + 1) * design.n_targets
    with Progress(progress, max_knot_count, "knot") as bar:
        paths = stepping.run_targets(design, create_engine, bar)
    stepping.refine_paths(paths, recompute_knot_path)
    return paths


def warn_if_inaccurate(gaps: Vector, gap_tolerance: float, stacklevel: int) -> None:
    """Warn if any of `gaps` exceeds `gap_tolerance`. `stacklevel` counts from this function."""
    hint = "Some columns of X are linearly dependent to within rounding error: remove them, or stop at a larger alpha."
    assemble.warn_unconverged(gaps, gaps <= gap_tolerance, gap_tolerance, stacklevel + 1, hint)


def _assemble_knots(
    design: Design, buffers: list[PathBuffer], method: LarsMethod, bounds: tuple[Vector, Vector] | None
) -> dict[str, Any]:
    """Return the fields of Path that have an entry per model, given the knots of each target in `buffers`."""
    knots = buffers[0] if len(buffers) == 1 else concatenate_buffers(buffers)
    fields = {
        "alphas": knots["alphas"],
        "rows": assemble.join_coefficient_rows([knots], knots.count, design.column_count),
        "intercepts": knots["intercepts"],
        "deviances": 2 * design.total_weight * knots["losses"],
    }
    if method != LarsMethod.STAGEWISE:
        fields["degrees_of_freedom"] = _count_active(knots["values"], knots["columns"], knots["counts"], bounds)
    if method == LarsMethod.LASSO:
        fields["gaps"] = knots["gaps"]
    return fields if len(buffers) == 1 else _merge_targets(fields, buffers, bounds)


def _merge_targets(
    knot_fields: dict[str, Any], buffers: list[PathBuffer], bounds: tuple[Vector, Vector] | None
) -> dict[str, Any]:
    """Convert the targets' concatenated `knot_fields` to fields that interpolate each target at the knots of all."""
    index = create_knot_index(knot_fields["alphas"], np.array([buffer.count for buffer in buffers]))
    fields = {
        "alphas": index.alphas,
        "rows": KnotRows(index, knot_fields["rows"]),
        "intercepts": KnotIntercepts(index, knot_fields["intercepts"]),
        "deviances": KnotDeviances(index, knot_fields["deviances"]),
    }
    if "degrees_of_freedom" in knot_fields:
        segment_counts = np.concatenate([_count_active_on_segments(buffer, bounds) for buffer in buffers])
        fields["degrees_of_freedom"] = KnotCounts(index, knot_fields["degrees_of_freedom"], segment_counts)
    if "gaps" in knot_fields:
        fields["gaps"] = index.compute_maxima(knot_fields["gaps"])
    return fields


def _count_active_on_segments(knots: PathBuffer, bounds: tuple[Vector, Vector] | None) -> Vector:
    """Return the number of active columns inside each segment, and at the last knot."""
    fractions = np.append(np.full(knots.count - 1, _INTERIOR_FRACTION), 0.0)
    values, columns, counts = interpolate_csr_rows(
        knots["values"], knots["columns"], knots["counts"], np.arange(knots.count), fractions
    )
    return _count_active(values, columns, counts, bounds)


def _count_active(values: Vector, columns: Indices, counts: Indices, bounds: tuple[Vector, Vector] | None) -> Vector:
    """Count the entries of each CSR row that are strictly within `bounds`. Their columns are independent."""
    if bounds is not None:
        lower, upper = bounds
        is_active = (lower[columns] < values) & (values < upper[columns])
        counts = np.bincount(np.repeat(np.arange(len(counts)), counts)[is_active], minlength=len(counts))
    return counts.astype(np.float64)
