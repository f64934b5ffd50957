"""The models between the knots of a least-angle path."""

from typing import Any

import numpy as np

from fastlasso._kernels.stepwise.interpolation import interpolate_rows
from fastlasso._numerics.memory import allocate_array, make_read_only
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._types import Indices, Mask, Matrix, Vector


class KnotInterpolator:
    """Locates each of `alphas` among the descending `knot_alphas`. One beyond either end takes the knot at that end.

    Alpha i lies `fractions[i]` of the way from knot `start_knots[i]` to knot `end_knots[i]`, which are equal if it is a
    knot itself. If `knot_alphas` concatenates several paths, pass `start_knots`: for each alpha, the last knot of its
    path at or above it, or else the first. No alpha may then be below the end of its path.
    """

    def __init__(self, knot_alphas: Vector, alphas: Vector, start_knots: Indices | None = None) -> None:
        if start_knots is None:
            alphas = np.maximum(alphas, knot_alphas[-1])
            start_knots = (-knot_alphas[1:]).searchsorted(-alphas, "right")
        start_alphas = knot_alphas[start_knots]
        is_interior = alphas < start_alphas
        self.start_knots = start_knots
        self.end_knots = start_knots + is_interior
        end_alphas = knot_alphas[self.end_knots]
        self.fractions = _divide_where(start_alphas - alphas, start_alphas - end_alphas, is_interior)
        self._squared_alpha_fractions = self.fractions * _divide_where(
            start_alphas + alphas, start_alphas + end_alphas, is_interior
        )

    def interpolate_linear(self, values: Matrix) -> Matrix:
        """Interpolate `values`, which have a row per knot and are linear in alpha, as intercepts are."""
        return self._interpolate(values, self.fractions)

    def interpolate_losses(self, losses: Matrix) -> Matrix:
        """On a segment the active gradient is alpha times a fixed vector, so the loss is linear in alpha squared."""
        return self._interpolate(losses, self._squared_alpha_fractions)

    def interpolate_coefs(self, knots: PathBuffer) -> tuple[Vector, Indices, Indices]:
        """Return the values, columns and entry counts of the CSR row at each alpha."""
        return interpolate_csr_rows(
            knots["values"], knots["columns"], knots["counts"], self.start_knots, self.fractions
        )

    def append_models(self, knots: PathBuffer, out: PathBuffer, **statistics: Any) -> None:
        """Append the lasso model at each alpha to `out`, with its gap, loss, intercept and the given `statistics`."""
        values, columns, counts = self.interpolate_coefs(knots)
        gaps = np.maximum(knots["gaps"][self.start_knots], knots["gaps"][self.end_knots])
        losses = self.interpolate_losses(knots["losses"])
        intercepts = self.interpolate_linear(knots["intercepts"])
        out.append_compressed(values, columns, counts, gaps=gaps, losses=losses, intercepts=intercepts, **statistics)

    def _interpolate(self, values: Matrix, fractions: Vector) -> Matrix:
        start_values = values[self.start_knots]
        return start_values + ((values[self.end_knots] - start_values).T * fractions).T


def _divide_where(numerators: Vector, denominators: Vector, mask: Mask) -> Vector:
    """Return the quotients where `mask` is True, and 0 elsewhere."""
    return np.divide(numerators, denominators, out=np.zeros(len(mask)), where=mask)


def interpolate_csr_rows(
    values: Vector, columns: Indices, counts: Indices, start_rows: Indices, fractions: Vector
) -> tuple[Vector, Indices, Indices]:
    """Return the CSR rows that lie `fractions` of the way from rows `start_rows` to the next ones.

    Both matrices are given by their values, their columns and the entry count of each row.
    """
    index_type: Any = np.int32 if columns.max(initial=0) < 2**31 else np.int64
    # Read-only views, so that the kernel compiles once for both the engines' arrays and those of a Path.
    values = make_read_only(values)
    columns = make_read_only(columns.astype(np.int64, copy=False))
    row_starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=row_starts[1:])
    out_counts = np.empty(len(start_rows), np.int64)
    interpolate_rows(
        values, columns, row_starts, start_rows, fractions, np.empty(0), np.empty(0, index_type), out_counts
    )
    out_values = allocate_array((int(out_counts.sum()),), "The path's coefficients", "Request fewer alphas.")
    out_columns = np.empty(len(out_values), index_type)
    interpolate_rows(values, columns, row_starts, start_rows, fractions, out_values, out_columns, out_counts)
    entry_count = out_counts.sum()
    return out_values[:entry_count], out_columns[:entry_count], out_counts


def select_models(models: PathBuffer, indices: Indices, **statistics: Any) -> PathBuffer:
    """Return the `models` at `indices`, with their losses and intercepts, and the given `statistics`."""
    values, columns, counts = interpolate_csr_rows(
        models["values"], models["columns"], models["counts"], indices, np.zeros(len(indices))
    )
    losses = models["losses"][indices]
    intercepts = models["intercepts"][indices]
    selected = PathBuffer(models.column_count)
    selected.append_compressed(values, columns, counts, losses=losses, intercepts=intercepts, **statistics)
    return selected
