"""When to iterate on sparse columns, in place of forming and factoring their Gram."""

import math

from fastlasso._data.gram_operator import GramOperator
from fastlasso._numerics.cost_model import MAX_CHEAP_COLUMN_COUNT, MAX_FACTORED_COLUMN_COUNT, NEGLIGIBLE_SOLVE_SECONDS
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._numerics.refactor_budget import RefactorBudget

_INITIAL_ITERATION_COUNT = 20.0
_FORCED_ITERATION_LIMIT = 1000.0  # finite, so that a plan cannot prevent convergence on ill-conditioned columns


def is_worth_iterating(column_count: int) -> bool:
    """Whether `column_count` columns are enough for iterating to be considered."""
    return choose_route(get_plan().use_iterative, column_count > MAX_CHEAP_COLUMN_COUNT)


def is_large_and_sparse(operator: GramOperator) -> bool:
    return operator.csc_view is not None and is_worth_iterating(len(operator))


class IterativeBudget:
    """Applies `RefactorBudget` to a series of solves. Call `compute_iteration_limit`, then `record_solve`."""

    def __init__(self) -> None:
        self.is_iterating = False
        """Whether the last solve was completed by iterating, so that any factor is out of date."""
        self._budget = RefactorBudget()
        self._expected_iteration_count = _INITIAL_ITERATION_COUNT
        self._iteration_limit = 0.0
        self._iteration_seconds = 0.0
        self._solve_seconds = 0.0

    def compute_iteration_limit(
        self, column_count: int, iteration_seconds: float, solve_seconds: float, factor_seconds: float
    ) -> float:
        """Return the iteration count after which to fall back on the direct solver, or 0 to select it at once.

        The direct solver takes `factor_seconds` once, and then `solve_seconds` for each solve.
        """
        # The two methods must not alternate, so the one in use is favoured.
        factor_multiplier = 2.0 if self.is_iterating else 1.0
        required_count = (1.0 if self.is_iterating else 1.5) * self._expected_iteration_count
        direct_seconds = solve_seconds + self._budget.compute_remaining_cost(factor_multiplier * factor_seconds)
        use_iterative = get_plan().use_iterative
        if column_count > MAX_FACTORED_COLUMN_COUNT:
            limit = math.inf
        elif use_iterative:
            limit = _FORCED_ITERATION_LIMIT
        else:
            limit = direct_seconds / iteration_seconds
        self.is_iterating = False
        self._iteration_limit = limit
        self._iteration_seconds = iteration_seconds
        self._solve_seconds = solve_seconds
        is_cheaper = limit >= required_count and direct_seconds >= NEGLIGIBLE_SOLVE_SECONDS
        return limit if choose_route(use_iterative, is_cheaper) else 0.0

    def record_solve(self, iteration_count: int | None) -> None:
        """Record the iterations that a solve took, or None if it fell back on the direct solver."""
        self.is_iterating = iteration_count is not None
        self._expected_iteration_count = 2 * self._iteration_limit if iteration_count is None else iteration_count
        self._budget.add_extra_cost(self._expected_iteration_count * self._iteration_seconds - self._solve_seconds)
