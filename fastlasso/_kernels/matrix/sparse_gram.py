"""The Gram of sparse columns as an operator, for working sets too large to form it."""

from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.products import subtract_product
from fastlasso._kernels.matrix.sparse import (
    CscView,
    add_panel_products,
    add_vector_product,
    correlate_panels,
    correlate_vector,
)
from fastlasso._kernels.simd import WIDTH, load, splat, splat_at, store
from fastlasso._types import Indices, Matrix, Vector


class SparseGram(NamedTuple):
    """G = Z'V(Z - centre), with Z = `matrix` and V = diag(row_weights)."""

    matrix: CscView
    row_weights: Vector
    weight_sum: float
    centre: Vector
    diagonal: Vector
    """Of G, and positive."""


class SparseGramProduct(NamedTuple):
    """A `SparseGram` with the scratch space for its products."""

    gram: SparseGram
    row_values: Matrix
    """From `allocate_lanes`, with a row per row of Z and a lane per task. For one task it is transposed."""
    column_values: Matrix
    """The same, with a row per column of Z."""


@inner
def _subtract_vector_product(sparse: SparseGramProduct, coef: Vector, out: Vector) -> None:
    matrix, row_weights, _, centre, _ = sparse.gram
    fitted = sparse.row_values[0]
    products = sparse.column_values[0]
    mean = 0.0
    for j in range(len(coef)):
        mean += centre[j] * coef[j]
    for i in range(len(fitted)):
        fitted[i] = -mean
    add_vector_product(matrix, coef, fitted)
    for i in range(len(fitted)):
        fitted[i] *= row_weights[i]
    correlate_vector(matrix, fitted, products)
    for j in range(len(coef)):
        out[j] -= products[j]


@inner
def _subtract_lane_products(sparse: SparseGramProduct, coef: Matrix, out: Matrix) -> None:
    matrix, row_weights, _, centre, _ = sparse.gram
    _, fitted, column_values = sparse
    column_count, lane_count = column_values.shape
    for j in range(column_count):
        for t in range(len(coef)):
            column_values[j, t] = coef[t, j]
    for lane in range(0, lane_count, WIDTH):
        negated_mean = splat(0.0)
        for j in range(column_count):
            negated_mean -= splat_at(centre, j) * load(column_values, (j, lane))
        for i in range(len(fitted)):
            store(fitted, (i, lane), negated_mean)
    add_panel_products(matrix, column_values, fitted)
    for i in range(len(fitted)):
        for lane in range(0, lane_count, WIDTH):
            store(fitted, (i, lane), splat_at(row_weights, i) * load(fitted, (i, lane)))
    correlate_panels(matrix, fitted, column_values)
    for j in range(column_count):
        for t in range(len(coef)):
            out[t, j] -= column_values[j, t]


@kernel
def subtract_gram_product(
    gram: Matrix, sparse: SparseGramProduct | None, coef: Matrix, out: Matrix, row_indices: Indices
) -> None:
    """out -= coef @ G, where G is `sparse` unless that is None, and else `gram`. `row_indices` is scratch space."""
    if sparse is None:
        subtract_product(gram, coef, out, row_indices)
    elif len(coef) == 1:
        _subtract_vector_product(sparse, coef[0], out[0])
    else:
        _subtract_lane_products(sparse, coef, out)
