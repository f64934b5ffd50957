"""A Newton step for the group penalty: preconditioned conjugate gradients, followed by a line search."""

import math
from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.linalg.conjugate_gradient import (
    ConjugateGradientState,
    take_conjugate_step,
    update_search_direction,
)
from fastlasso._kernels.linalg.products import copy_scaled, subtract_product
from fastlasso._kernels.linalg.vectors import add_scaled
from fastlasso._kernels.matrix.sparse_gram import SparseGramProduct, subtract_gram_product
from fastlasso._kernels.penalties.group import GroupParameters
from fastlasso._kernels.quadratic.group_hessian import BlockDiagonal, GroupScratch, GroupSystem, apply_block_diagonal
from fastlasso._kernels.quadratic.group_line_search import LineSearchWorkspace, run_group_line_search
from fastlasso._kernels.quadratic.group_preconditioner import (
    HessianFactor,
    Woodbury,
    build_block_jacobi,
    solve_with_hessian_factor,
    subtract_preconditioned_product,
)
from fastlasso._kernels.quadratic.group_steps import GroupIterate
from fastlasso._types import Matrix, Vector


class NewtonWorkspace(NamedTuple):
    """Scratch space. Each matrix is shaped like the coefficients."""

    direction: Matrix
    correlation_change: Matrix
    """-direction @ G."""
    search: Matrix
    search_correlation_change: Matrix
    """-search @ G."""
    product: Matrix
    preconditioned: Matrix
    jacobi_radial: Matrix
    jacobi_diagonal: Vector
    scratch: GroupScratch


@inner
def _compute_scaled_squared_norm(residual: Matrix, column_std: Vector) -> float:
    """Return the sum of (residual / column_std)^2."""
    squared_norm = 0.0
    for t in range(len(residual)):
        for j in range(len(column_std)):
            squared_norm += residual[t, j] * residual[t, j] / (column_std[j] * column_std[j] + 1e-300)
    return squared_norm


@kernel
def take_group_newton_step(
    gram: Matrix,
    sparse: SparseGramProduct | None,
    groups: GroupParameters,
    alpha: float,
    iterate: GroupIterate,
    system: GroupSystem,
    factor: HessianFactor,
    woodbury: Woodbury | None,
    reduction: float,
    max_iterations: int,
    workspace: NewtonWorkspace,
) -> tuple[int, float, bool]:
    """Solve `system` until its residual has been multiplied by `reduction`, and move `iterate` along the solution.

    Both change in place. Return the iteration count, followed by the result of `run_group_line_search`. `gram` and
    `sparse` are as in `subtract_gram_product`.
    """
    column_std = groups.column_std
    residual, is_free, penalty_hessian = system
    direction, correlation_change, search, search_correlation_change, product, preconditioned = workspace[:6]
    scratch = workspace.scratch
    task_count, size = residual.shape
    jacobi = BlockDiagonal(workspace.jacobi_diagonal, workspace.jacobi_radial, penalty_hessian.labels)
    build_block_jacobi(penalty_hessian, column_std, factor.positions, jacobi, scratch)
    has_factor = len(factor.positions) > 0
    can_skip_gram = has_factor and woodbury is None
    for t in range(task_count):
        for j in range(size):
            direction[t, j] = 0.0
            correlation_change[t, j] = 0.0
            search[t, j] = 0.0
            search_correlation_change[t, j] = 0.0
    state = ConjugateGradientState(residual.size, direction.ravel(), residual.ravel(), search.ravel(), product.ravel())
    tolerance = reduction * reduction * _compute_scaled_squared_norm(residual, column_std)
    residual_dot = math.inf
    descent_rate = 0.0
    iteration_count = 0
    while iteration_count < max_iterations:
        apply_block_diagonal(jacobi, 1.0, residual, preconditioned, scratch)
        if has_factor:
            solve_with_hessian_factor(factor, woodbury, residual, preconditioned, scratch)

        # preconditioned <- its free entries, and product <- -preconditioned @ G
        copy_scaled(product, 0.0, is_free)
        if can_skip_gram:
            subtract_preconditioned_product(
                gram, factor, jacobi.diagonal, is_free[0], residual[0], preconditioned[0], product[0], scratch
            )
        for t in range(task_count):
            for j in range(size):
                preconditioned[t, j] *= is_free[t, j]
        if not can_skip_gram:
            subtract_gram_product(gram, sparse, preconditioned, product, scratch.row_indices)

        # product <- H search, in the free entries
        residual_dot, beta = update_search_direction(state, preconditioned.ravel(), residual_dot)
        for t in range(task_count):
            for j in range(size):
                search_correlation_change[t, j] = product[t, j] + beta * search_correlation_change[t, j]
        apply_block_diagonal(penalty_hessian, -1.0, search, product, scratch)
        for t in range(task_count):
            for j in range(size):
                product[t, j] = is_free[t, j] * (product[t, j] - search_correlation_change[t, j])

        step = take_conjugate_step(state, residual_dot)
        if step == 0.0:
            break
        for t in range(task_count):
            add_scaled(correlation_change[t], step, search_correlation_change[t])
        descent_rate += step * residual_dot
        iteration_count += 1
        if not _compute_scaled_squared_norm(residual, column_std) > tolerance:
            break
    if can_skip_gram:  # the products were correct only in the free columns
        copy_scaled(correlation_change, 0.0, is_free)
        subtract_product(gram, direction, correlation_change, scratch.row_indices)

    line_search = LineSearchWorkspace(
        direction=direction,
        correlation_change=correlation_change,
        trial_change=search,
        correction=preconditioned,
        trial_correlation_change=product,
        row_indices=scratch.row_indices,
    )
    step, has_dropped = run_group_line_search(gram, sparse, groups, alpha, iterate, descent_rate, line_search)
    return iteration_count, step, has_dropped
