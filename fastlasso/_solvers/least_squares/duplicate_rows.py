"""Finding rows that repeat another row in both X and y, exactly or nearly.

A copy has the same noise as its original. GCV and leave-one-out treat it as an independent observation that an
interpolating model predicts perfectly, so alpha is chosen on the distinct rows. Rows are compared by a sketch: their
projections on a few random directions.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from fastlasso._data.design import Design
from fastlasso._data.row_access import collect_rows, get_row_design
from fastlasso._data.rows import RowDesign
from fastlasso._penalties.column_options import ColumnOptions
from fastlasso._solvers.least_squares.linalg import compute_squared_norms
from fastlasso._solvers.least_squares.problem import RidgeProblem
from fastlasso._types import Indices, Matrix, Vector

_MAX_ROWS_PER_COLUMN = 16  # a taller X is not searched
_MAX_DISTINCT_ROWS_PER_COLUMN = 3  # with more, least squares is far from interpolation
_MIN_RESIDUAL_DF_FRACTION = 0.25  # fewer copies bias the noise estimate by less than this, and are ignored
_MAX_DISTANCE = 0.15  # between copies, relative to the typical distance between rows, in X and in y
_MIN_SEPARATION = 10.0  # the distance to the next row over the distance between copies
_SUFFICIENT_GAP = 0.2  # or this difference between the two
_TIGHT_DISTANCE = 3e-3  # closer copies make the rows ill conditioned, and are always merged
_EXACT_DISTANCE = 1e-13
_SKETCH_DIMENSION = 7
_SCREENING_COLUMN_COUNT = 256


class DistinctRows(NamedTuple):
    design: Design
    """The representative of each group, with the group's total weight and mean y. The other rows have weight 0."""
    representatives: Indices
    """For each row of X."""
    is_exact: bool
    """Whether every merged copy is exact, so that `design` has the original objective."""
    unmerged_count: int


class _Copies(NamedTuple):
    """For each row of X. A row of weight 0 represents itself."""

    representatives: Indices
    distances: Vector
    """From the representative, relative to the typical distance between rows."""


def load_rows_with_copies(design: Design, columns: ColumnOptions) -> Design:
    """Return the rows of a Dask array in memory if they have copies to merge, and otherwise `design`.

    The search takes one pass. The loaded rows have at most _MAX_ROWS_PER_COLUMN times the size of their Gram.
    """
    if get_row_design(design) is not None or not design.has_rows:
        return design
    problem = RidgeProblem(design, columns)
    if not _should_search(problem):
        return design
    projected = collect_rows(design, _create_sketch_directions(problem, design))
    if _find_copies(problem, projected.storage.copy_tile(slice(None), slice(None)), projected) is None:
        return design
    return collect_rows(design)


def iterate_distinct_rows(problem: RidgeProblem) -> Iterator[DistinctRows]:
    """Yield the design with its tight copies merged, then with all. Yield nothing if the copies do not matter."""
    rows = problem.rows
    if rows is None or not _should_search(problem) or not _can_have_copies(problem, rows):
        return
    directions = _create_sketch_directions(problem, rows)
    copies = _find_copies(problem, rows.storage.multiply(directions), rows)
    if copies is None:
        return
    is_loose = copies.distances > _TIGHT_DISTANCE
    if is_loose.any():
        tight_copies = _Copies(
            np.where(is_loose, np.arange(len(is_loose)), copies.representatives),
            np.where(is_loose, 0.0, copies.distances),
        )
        yield _merge_copies(problem, rows, tight_copies, int(is_loose.sum()))
    yield _merge_copies(problem, rows, copies, 0)


def _should_search(problem: RidgeProblem) -> bool:
    return 2 < problem.design.n_samples <= _MAX_ROWS_PER_COLUMN * len(problem.usable)


def _can_have_copies(problem: RidgeProblem, rows: RowDesign) -> bool:
    """Return False if a sample of the columns of a wide, dense X already separates all rows. That saves a pass."""
    column_count = len(problem.usable)
    if rows.storage.is_sparse or column_count <= 4 * _SCREENING_COLUMN_COUNT:
        return True
    sample = problem.usable[:: column_count // _SCREENING_COLUMN_COUNT]
    directions = _create_sketch_directions(problem, rows, sample)
    return len(_find_close_points(rows.storage.multiply(directions, sample)[rows.sample_weight > 0, 1:])) > 0


def _find_copies(problem: RidgeProblem, sketch: Matrix, rows: RowDesign) -> _Copies | None:
    """Return the groups, or None if merging them is not needed. `rows` gives the weight and y of each sketched row."""
    weighted = rows.sample_weight.nonzero()[0]
    sketch = sketch[weighted]
    typical_y_distance = np.sqrt(2 * problem.design.summary.y_variance.sum()) or 1.0
    targets = rows.centred_y[1].T[weighted] / typical_y_distance
    groups = _split_inconsistent_groups(_group_points(sketch), targets)
    column_count = len(problem.usable)
    distinct_count = np.count_nonzero(groups == np.arange(len(weighted)))
    min_copy_count = _MIN_RESIDUAL_DF_FRACTION * max(len(weighted) - rows.fit_intercept - column_count, 0)
    if len(weighted) - distinct_count <= min_copy_count:
        return None
    if distinct_count > _MAX_DISTINCT_ROWS_PER_COLUMN * column_count:
        return None
    copies = _Copies(np.arange(len(rows.y)), np.zeros(len(rows.y)))
    copies.representatives[weighted] = weighted[groups]
    copies.distances[weighted] = np.sqrt(
        compute_squared_norms(sketch - sketch[groups]) + compute_squared_norms(targets - targets[groups])
    )
    return copies


def _create_sketch_directions(problem: RidgeProblem, design: Design, columns: Indices | None = None) -> Matrix:
    """Return random directions on `columns` or all, scaled so that the typical distance in sketch[:, 1:] is 1.

    Direction 0 weights all columns of X equally, to identify exact copies. In the others, a column smaller than the
    median keeps its relative scale, as it has little effect on the fit, and a larger one is scaled down to the median.
    Reading the summary of `design` also sets the shift of its storage, so that the products do not cancel.
    """
    selected = slice(None) if columns is None else columns
    column_std = np.sqrt(design.summary.x_variance[selected])
    standard_std = column_std * problem.inverse_penalty_scale[selected]
    is_penalised = standard_std > 0
    weights = problem.columns.find_usable(problem.design)[selected].astype(float)
    directions = np.random.default_rng(0).uniform(-1, 1, (1 + _SKETCH_DIMENSION, len(weights)))
    directions[0] *= weights / np.linalg.norm(weights)
    if is_penalised.any():
        weights[is_penalised] = np.minimum(standard_std[is_penalised] / np.median(standard_std[is_penalised]), 1.0)
    directions[1:] *= weights / np.sqrt(2 / 3 * _SKETCH_DIMENSION * (weights @ weights))
    return directions / np.where(column_std > 0, column_std, np.inf)


def _find_close_points(points: Matrix) -> Indices:
    """Return the indices of the points that have another within `_MAX_DISTANCE`."""
    distances = scipy.spatial.KDTree(points).query(points, [2], distance_upper_bound=_MAX_DISTANCE)[0]
    return np.isfinite(distances[:, 0]).nonzero()[0]


def _group_points(sketch: Matrix) -> Indices:
    """Return the index of each row's representative. A group is a cluster that is both tight and isolated."""
    _, first_indices, unique_indices = np.unique(sketch, axis=0, return_index=True, return_inverse=True)
    points = sketch[first_indices, 1:]
    representatives = np.arange(len(points))
    close = _find_close_points(points)
    if len(close):
        distances, neighbours = scipy.spatial.KDTree(points).query(points[close], 2 * _MAX_ROWS_PER_COLUMN)
        inner = distances[:, :-1]
        outer = distances[:, 1:]
        is_boundary = (inner <= _MAX_DISTANCE) & (outer >= np.minimum(_MIN_SEPARATION * inner, inner + _SUFFICIENT_GAP))
        is_member = np.logical_or.accumulate(is_boundary[:, ::-1], axis=1)[:, ::-1]  # up to the last boundary
        representatives[close] = np.minimum(close, np.where(is_member, neighbours[:, :-1], len(points)).min(axis=1))
        while (representatives[representatives] != representatives).any():
            representatives = representatives[representatives]
    return first_indices[representatives[unique_indices]]


def _split_inconsistent_groups(representatives: Indices, targets: Matrix) -> Indices:
    """Dissolve each group whose y differs: its rows are replicates with independent noise, not copies."""
    is_distant = compute_squared_norms(targets - targets[representatives]) > _MAX_DISTANCE**2
    is_inconsistent = np.zeros(len(representatives), bool)
    is_inconsistent[representatives[is_distant]] = True
    return np.where(is_inconsistent[representatives], np.arange(len(representatives)), representatives)


def _merge_copies(problem: RidgeProblem, rows: RowDesign, copies: _Copies, unmerged_count: int) -> DistinctRows:
    members = rows.sample_weight.nonzero()[0]
    representatives = copies.representatives[members]
    design = problem.design
    if (representatives != members).any():
        member_weights = rows.sample_weight[members]
        weights = np.bincount(representatives, member_weights, len(rows.y))
        deviations = rows.y[members] - rows.y[representatives]
        y = rows.y.copy()
        np.add.at(y, representatives, (member_weights / weights[representatives])[:, None] * deviations)
        design = RowDesign(rows.storage, y, weights, rows.fit_intercept, rows.names)
    is_exact = bool(copies.distances.max() <= _EXACT_DISTANCE)
    return DistinctRows(design, copies.representatives, is_exact, unmerged_count)
