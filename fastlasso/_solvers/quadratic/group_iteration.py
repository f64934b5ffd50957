"""The group solver's iteration for one problem: on its Gram, or on its sparse columns alone."""

import math
from abc import ABC, abstractmethod

import numpy as np

from fastlasso._kernels.matrix.sparse_gram import SparseGramProduct, subtract_gram_product
from fastlasso._kernels.quadratic.group_hessian import BlockDiagonal, GroupScratch, GroupSystem, build_group_system
from fastlasso._kernels.quadratic.group_newton import NewtonWorkspace, take_group_newton_step
from fastlasso._kernels.quadratic.group_steps import GroupIterate, sweep_groups
from fastlasso._kernels.quadratic.sparse_group_steps import SparseSweepState, sweep_sparse_groups
from fastlasso._numerics import cost_model
from fastlasso._numerics.memory import allocate_lanes
from fastlasso._solvers.quadratic.group_preconditioner import GroupPreconditioner
from fastlasso._solvers.quadratic.problem import QuadraticProblem, compute_gram_std
from fastlasso._solvers.quadratic.sparse_descent import count_entries, create_sparse_gram
from fastlasso._tolerances import OBJECTIVE_STALL_TOLERANCE, RIDGE_GROUP_GAP_FRACTION
from fastlasso._types import Matrix, Vector

_MIN_RELATIVE_STEP = 1e-3  # a smaller proximal step, relative to its group's norm, is left to Newton's method
_MIN_REDUCTION = 0.06  # of the Newton system's residual in one step, since the next step has another Hessian
_MAX_STALLS = 5  # consecutive iterations without a lower objective or gap that indicate stagnation at machine precision
_REFRESH_INTERVAL = 8  # iterations after which the correlation is computed again, to remove accumulated rounding error
_MAX_SPARSE_ITERATIONS = 100  # of conjugate gradients in one Newton step


class LevenbergDamping:
    """The multiple of the Gram's diagonal that is added to the Hessian.

    Nearly dependent groups give a long Newton direction, which reaches a breakpoint after a short step.
    """

    def __init__(self) -> None:
        self.value = 0.0

    def record_step(self, step: float, has_dropped: bool) -> None:
        """`has_dropped` is whether the line search, which took `step`, stopped a coefficient at 0."""
        if step == 1 or not has_dropped:
            self.value *= 0.3
        elif step < 0.3:
            self.value = min(max(4 * self.value, 1e-3), 0.1)


class GroupNewtonIteration(ABC):
    """Moves `coef` in place. G is `gram` or `sparse`, as in `subtract_gram_product`, with diagonal gram_std^2."""

    def __init__(
        self,
        problem: QuadraticProblem,
        coef: Matrix,
        gram: Matrix,
        sparse: SparseGramProduct | None,
        gram_std: Vector,
        damping: LevenbergDamping,
    ) -> None:
        groups = problem.penalty.group_parameters
        assert groups is not None
        self._groups = groups._replace(column_std=gram_std)
        self._problem = problem
        self._gram = gram
        self._sparse = sparse
        self._damping = damping
        self._gap_tolerance = problem.criteria.gap_tolerance
        if problem.penalty.has_ridge:
            self._gap_tolerance *= RIDGE_GROUP_GAP_FRACTION

        shape = coef.shape
        size = shape[1]
        self._row_indices = np.empty(size, np.int64)
        penalty_hessian = BlockDiagonal(np.zeros(size), radial=np.zeros(shape), labels=np.zeros(size, np.int64))
        self._system = GroupSystem(
            kkt_residual=np.zeros(shape), is_free=np.zeros(shape), penalty_hessian=penalty_hessian
        )
        self._workspace = workspace = NewtonWorkspace(
            direction=np.zeros(shape),
            correlation_change=np.zeros(shape),
            search=np.zeros(shape),
            search_correlation_change=np.zeros(shape),
            product=np.zeros(shape),
            preconditioned=np.zeros(shape),
            jacobi_radial=np.zeros(shape),
            jacobi_diagonal=np.empty(size),
            scratch=GroupScratch(np.empty(size), np.empty(size), self._row_indices),
        )
        # The sweep reuses the scratch space of conjugate gradients, which is then in the cache.
        self._iterate = GroupIterate(coef, correlation=np.zeros(shape), trial=workspace.search)

    @property
    def is_over_budget(self) -> bool:
        return False

    @abstractmethod
    def _sweep_groups(self, alpha: float, can_activate: bool, min_relative_step: float) -> tuple[float, float]:
        """Take proximal steps, as `sweep_groups` does, and return the objective and the gap."""

    @abstractmethod
    def _take_newton_step(self, alpha: float, reduction: float, active_count: int) -> tuple[float, bool]:
        """Choose the arguments of `_run_newton_kernel`, and return its step length and `has_dropped`."""

    def minimise(self, alpha: float) -> int | None:
        """Return the iteration count, or None if it stopped because it `is_over_budget`.

        Least squares is solved to rounding error, as its gap here is only an estimate. One Newton step is always
        taken, since a GLM's gap can require more accuracy than that of its quadratic model.
        """
        criteria = self._problem.criteria
        gap_tolerance = self._gap_tolerance if alpha > 0 else 0.0
        min_objective = math.inf
        min_gap = math.inf
        stall_count = 0
        step = 1.0
        has_dropped = False
        for iteration_count in range(1, criteria.max_iter + 1):
            if iteration_count % _REFRESH_INTERVAL == 1:
                self._refresh_correlation()
            # A group that shortened the last Newton step by dropping out may not return until the others have adjusted.
            # If the step was short for another reason, the quadratic model is poor, so every group takes its own step.
            can_activate = step == 1 or not has_dropped
            min_relative_step = _MIN_RELATIVE_STEP if step == 1 or has_dropped else 0.0
            objective, gap = self._sweep_groups(alpha, can_activate, min_relative_step)
            if objective < min_objective - OBJECTIVE_STALL_TOLERANCE * criteria.null_loss or gap < 0.9 * min_gap:
                stall_count = 0
            elif can_activate:
                stall_count += 1
            if (gap <= gap_tolerance and iteration_count > 1) or stall_count == _MAX_STALLS:
                break
            if self.is_over_budget:
                return None
            min_objective = min(min_objective, objective)
            min_gap = min(min_gap, gap)
            reduction = max(_MIN_REDUCTION, 0.2 * gap_tolerance / max(gap, gap_tolerance, 1e-300))
            coef, correlation, _ = self._iterate
            active_count = build_group_system(self._groups, alpha, coef, correlation, self._damping.value, self._system)
            step, has_dropped = self._take_newton_step(alpha, reduction, active_count)
            self._damping.record_step(step, has_dropped)
        return iteration_count

    def _refresh_correlation(self) -> None:
        coef, correlation, _ = self._iterate
        correlation[:] = self._problem.linear
        subtract_gram_product(self._gram, self._sparse, coef, correlation, self._row_indices)

    def _run_newton_kernel(
        self, alpha: float, preconditioner: GroupPreconditioner, reduction: float, max_iterations: int
    ) -> tuple[int, float, bool]:
        return take_group_newton_step(
            self._gram,
            self._sparse,
            self._groups,
            alpha,
            self._iterate,
            self._system,
            preconditioner.factor,
            preconditioner.woodbury,
            reduction,
            max_iterations,
            self._workspace,
        )


class GramIteration(GroupNewtonIteration):
    """Forms the Gram, and preconditions with a factor of an earlier Hessian."""

    def __init__(
        self, problem: QuadraticProblem, coef: Matrix, preconditioner: GroupPreconditioner, damping: LevenbergDamping
    ) -> None:
        super().__init__(problem, coef, problem.working_set.gram, None, compute_gram_std(problem), damping)
        self._preconditioner = preconditioner

    def _sweep_groups(self, alpha: float, can_activate: bool, min_relative_step: float) -> tuple[float, float]:
        _, linear, _, criteria, _ = self._problem
        return sweep_groups(
            self._gram, linear, self._groups, alpha, criteria, self._iterate, can_activate, min_relative_step
        )

    def _take_newton_step(self, alpha: float, reduction: float, active_count: int) -> tuple[float, bool]:
        max_iterations = self._preconditioner.prepare_step(self._gram, self._system, active_count)
        iteration_count, step, has_dropped = self._run_newton_kernel(
            alpha, self._preconditioner, reduction, max_iterations
        )
        self._preconditioner.record_step(iteration_count, max_iterations)
        return step, has_dropped


class SparseIteration(GroupNewtonIteration):
    """Needs neither Gram nor factor. Its work is counted in products with G, of `product_seconds` each."""

    def __init__(self, problem: QuadraticProblem, coef: Matrix) -> None:
        self._sparse_gram = gram = create_sparse_gram(problem.working_set)
        task_count, size = coef.shape
        row_count = len(gram.row_weights)
        if task_count == 1:
            sparse = SparseGramProduct(gram, np.empty((1, row_count)), np.empty((1, size)))
        else:
            sparse = SparseGramProduct(gram, allocate_lanes(row_count, task_count), allocate_lanes(size, task_count))
        super().__init__(problem, coef, np.empty((0, 0)), sparse, np.sqrt(gram.diagonal), LevenbergDamping())
        self._block_jacobi = GroupPreconditioner(task_count)  # it is never given a factor
        self._sweep_state = SparseSweepState(
            lipschitz_estimates=np.ones(len(self._groups.group_weights)),
            fitted_changes=np.empty((task_count, row_count)),
            fitted_change_sums=np.empty(task_count),
            current_correlation=self._workspace.product,
        )
        entry_count = count_entries(problem.working_set)
        self.product_seconds = cost_model.estimate_sparse_gram_product_seconds(entry_count, row_count, size, task_count)
        self.product_count = 0
        self._max_products = math.inf

    @property
    def is_over_budget(self) -> bool:
        return self.product_count > self._max_products

    def start_budget(self, max_products: float) -> None:
        """Allow `max_products` from now on."""
        self.product_count = 0
        self._max_products = max_products

    def _sweep_groups(self, alpha: float, can_activate: bool, min_relative_step: float) -> tuple[float, float]:
        """Every group takes its step, as most of the cost is that of computing it."""
        _, linear, _, criteria, _ = self._problem
        self.product_count += cost_model.PRODUCTS_PER_GROUP_SWEEP
        return sweep_sparse_groups(
            self._sparse_gram, linear, self._groups, alpha, criteria.null_loss, self._iterate, self._sweep_state
        )

    def _take_newton_step(self, alpha: float, reduction: float, active_count: int) -> tuple[float, bool]:
        max_iterations = int(min(cost_model.estimate_iterations_per_call(self.product_seconds), _MAX_SPARSE_ITERATIONS))
        iteration_count, step, has_dropped = self._run_newton_kernel(
            alpha, self._block_jacobi, reduction, max_iterations
        )
        self.product_count += iteration_count
        return step, has_dropped
