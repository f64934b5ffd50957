"""A forward-selection problem, which all targets share, and the path of one target."""

from functools import cached_property

import numpy as np

from fastlasso._data.design import Design
from fastlasso._kernels.stepwise.greedy_scores import ColumnState, GreedyMethod
from fastlasso._numerics.cost_model import MAX_PREDICTION_ENTRY_COUNT, should_predict_selection_order
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.stepwise.base import StepwisePath
from fastlasso._tolerances import MIN_UNEXPLAINED_FRACTION
from fastlasso._types import Matrix, Vector


class GreedyProblem:
    """Column j's correlation is divided by l1_j / std_j of `penalty`, which is a lasso penalty.

    Its unpenalised columns are forced: they are fitted before the first model, and count towards neither limit.
    """

    def __init__(
        self, design: Design, penalty: Penalty, method: GreedyMethod, max_features: int, max_steps: int
    ) -> None:
        self.design = design
        self.penalty = penalty
        self.method = method
        self.max_features = max_features
        self.max_steps = max_steps
        is_usable = penalty.is_usable
        column_std = penalty.column_std
        self.divisors = np.divide(penalty.l1_weights, column_std, out=np.ones(len(column_std)), where=is_usable)
        self.unpenalised_count = int(np.count_nonzero(penalty.is_unpenalised))
        self.max_rank = min(max_steps + self.unpenalised_count, design.max_rank)
        """The most columns that a path can refit."""
        self._variances = column_std * column_std
        self._usable_variances = design.summary.x_variance * is_usable
        self.dependence_thresholds = np.where(is_usable, MIN_UNEXPLAINED_FRACTION * self._variances, -np.inf)
        """The unexplained variance at or below which a usable column counts as dependent on the selected ones."""

    def create_column_state(self, target: int) -> ColumnState:
        """Return the state at the empty model, with its own gradient and unexplained variances."""
        gradient = self.design.summary.correlations[target].copy()
        return ColumnState(gradient, self._usable_variances.copy(), self._variances, self.divisors)

    @cached_property
    def prediction_data(self) -> tuple[Matrix, Vector] | None:
        """The centred X' and the normalised weights, or None if the selection order should not be predicted."""
        if self.method == GreedyMethod.MATCHING:
            return None
        if not should_predict_selection_order(self.design.n_samples, self.max_steps):
            return None
        return self.design.gather_dense_columns(MAX_PREDICTION_ENTRY_COUNT)


class GreedyPath(StepwisePath):
    """`models` holds the model of the forced columns, and then one per step."""

    def __init__(self, problem: GreedyProblem, target: int) -> None:
        super().__init__(problem.design, target, problem.penalty)
        self.problem = problem
        self.step_count = 0
        self.forced_count = 0
        """The rank of the forced columns."""
        self._selected_columns: dict[int, None] = {}  # an ordered set

    @property
    def moves(self) -> list[tuple[int, int]]:
        """(column, +1) for each column, in the order of first selection."""
        return [(column, 1) for column in self._selected_columns]

    def record_steps(self, columns: list[int]) -> int:
        """Count a step along each of `columns` while `max_steps` and `max_features` allow, and return how many."""
        selected_columns = self._selected_columns
        count = 0
        for column in columns[: self.problem.max_steps - self.step_count]:
            if len(selected_columns) == self.problem.max_features and column not in selected_columns:
                break
            selected_columns[column] = None
            count += 1
        self.step_count += count
        return count
