"""Preconditioners for the group Newton system, in the notation of group_hessian.py.

A factorisation of an earlier Hessian covers some columns, possibly none. Block Jacobi covers the rest.
"""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.cholesky import solve_cholesky
from fastlasso._kernels.linalg.products import subtract_product
from fastlasso._kernels.linalg.vectors import compute_correlations
from fastlasso._kernels.quadratic.group_hessian import BlockDiagonal, GroupScratch, compute_group_sums
from fastlasso._types import Indices, Matrix, Vector


class HessianFactor(NamedTuple):
    """The factorisation of an earlier Hessian on the working columns at `positions`, which are sorted by group."""

    positions: Indices
    upper: Matrix
    """The Cholesky factor of H for one task, and of the `Woodbury` capacitance matrix for several."""
    penalty_hessian: BlockDiagonal
    """In the order of `positions`, with consecutive labels."""


class Woodbury(NamedTuple):
    """For several tasks, H^-1 = M + M Q C^-1 Q'M. Q has a column q per group, and the capacitance is C = I - Q'MQ."""

    shared_inverse: Matrix
    """M = (G + diag(D))^-1, which all tasks share."""
    negated_input: Matrix
    """Scratch space, with a row per task."""
    output: Matrix
    """The same."""


@kernel
def fill_hessian(gram: Matrix, positions: Indices, penalty_hessian: BlockDiagonal, out: Matrix) -> None:
    """Write the upper triangle of the first task's H at `positions` to `out`. The arguments are as in HessianFactor."""
    diagonal, radial, labels = penalty_hessian
    for a in range(len(positions)):
        gram_row = gram[positions[a]]
        out_row = out[a, a:]
        later_positions = positions[a:]
        for b in range(len(later_positions)):
            out_row[b] = gram_row[later_positions[b]]
        out_row[0] += diagonal[a]
        for b in range(a, len(positions)):
            if labels[b] != labels[a]:
                break
            out[a, b] -= radial[0, a] * radial[0, b]


@kernel
def fill_capacitance(shared_inverse: Matrix, radial_products: Matrix, labels: Indices, out: Matrix) -> None:
    """out <- I - Q'MQ, given radial_products = radial' radial. M's upper triangle is copied to its lower one."""
    for g in range(len(out)):
        for h in range(len(out)):
            out[g, h] = 1.0 if g == h else 0.0
    for a in range(len(labels)):
        for b in range(a):
            shared_inverse[a, b] = shared_inverse[b, a]
        for b in range(len(labels)):
            out[labels[a], labels[b]] -= shared_inverse[a, b] * radial_products[a, b]


@inner
def build_block_jacobi(
    penalty_hessian: BlockDiagonal, column_std: Vector, covered: Indices, out: BlockDiagonal, scratch: GroupScratch
) -> None:
    """out <- the inverse of diag(G + D) - q q', or 0 in the `covered` and excluded columns. Its q q' is added.

    With J the inverse of the diagonal part, that is J + J q q'J / (1 - q'Jq).
    """
    diagonal, radial, labels = penalty_hessian
    inverse_diagonal, inverse_radial, _ = out
    normalisers, group_sums, _ = scratch
    for j in range(len(labels)):
        inverse_diagonal[j] = 1.0 / (column_std[j] * column_std[j] + diagonal[j]) if diagonal[j] > 0.0 else 0.0
    for j in covered:
        inverse_diagonal[j] = 0.0
    for t in range(len(radial)):
        for j in range(len(labels)):
            inverse_radial[t, j] = inverse_diagonal[j] * radial[t, j]
    compute_group_sums(labels, inverse_radial, radial, scratch)
    for j in range(len(labels)):
        normalisers[j] = 1.0 / math.sqrt(1.0 - group_sums[labels[j]])
    for t in range(len(radial)):
        for j in range(len(labels)):
            inverse_radial[t, j] *= normalisers[j]


@inner
def solve_with_hessian_factor(
    factor: HessianFactor, woodbury: Woodbury | None, x: Matrix, out: Matrix, scratch: GroupScratch
) -> None:
    """out <- the earlier Hessian's inverse times x, at `factor.positions` only. `woodbury` is None for one task."""
    positions, upper, (_, radial, labels) = factor
    gathered, group_sums, row_indices = scratch
    if woodbury is None:
        for i in range(len(positions)):
            gathered[i] = x[0, positions[i]]
        solve_cholesky(upper, len(upper), gathered)
        for i in range(len(positions)):
            out[0, positions[i]] = gathered[i]
    else:
        shared_inverse, negated_input, output = woodbury
        for t in range(len(x)):
            for i in range(len(positions)):
                negated_input[t, i] = -x[t, positions[i]]
                output[t, i] = 0.0
        subtract_product(shared_inverse, negated_input, output, row_indices)
        compute_group_sums(labels, radial, output, scratch)
        solve_cholesky(upper, len(upper), group_sums)
        for t in range(len(x)):
            for i in range(len(positions)):
                negated_input[t, i] = -radial[t, i] * group_sums[labels[i]]
        subtract_product(shared_inverse, negated_input, output, row_indices)
        for t in range(len(x)):
            for i in range(len(positions)):
                out[t, positions[i]] = output[t, i]


@inner
def subtract_preconditioned_product(
    gram: Matrix,
    factor: HessianFactor,
    jacobi_diagonal: Vector,
    is_free: Vector,
    residual: Vector,
    preconditioned: Vector,
    out: Vector,
    scratch: GroupScratch,
) -> None:
    """out -= G (is_free * preconditioned) for one task, correct in the free columns only. It reads few rows of G.

    Let y be `preconditioned` on the factor's columns, and 0 elsewhere. It solves (G + diag(D) - q q') y = residual
    there, which gives G y in those columns without reading G. `jacobi_diagonal` is positive in the other columns.
    """
    positions, _, (diagonal, radial, labels) = factor
    vector, group_sums, _ = scratch
    for j in range(len(is_free)):
        vector[j] = 0.0
        group_sums[j] = 0.0
    for i in range(len(positions)):
        vector[positions[i]] = preconditioned[positions[i]]
        group_sums[labels[i]] += radial[0, i] * preconditioned[positions[i]]

    # Subtract G y, with y in `vector`.
    for i in range(len(positions)):
        j = positions[i]
        out[j] -= residual[j] - diagonal[i] * vector[j] + radial[0, i] * group_sums[labels[i]]
    for j in range(len(is_free)):
        if is_free[j] * jacobi_diagonal[j] > 0.0:
            product = 0.0
            for i in range(len(is_free)):
                product += gram[j, i] * vector[i]
            out[j] -= product

    # Subtract G times the remainder, which is mostly 0.
    for j in range(len(is_free)):
        vector[j] = is_free[j] * preconditioned[j] - vector[j]
    compute_correlations(gram, out, vector, out)
