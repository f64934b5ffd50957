"""Choosing the working set: the active columns, and those likeliest to enter next."""

import numpy as np

from fastlasso._data.design import WorkingSet
from fastlasso._kernels.path.screening import ScreeningState, select_columns
from fastlasso._numerics.cost_model import estimate_candidate_limit
from fastlasso._numerics.plan import get_plan
from fastlasso._penalties.base import Penalty
from fastlasso._types import Indices, Mask, Matrix, Vector


class WorkingSetSelector:
    """Keeps a working set small enough to be cheap, and large enough that few passes over X find a violator.

    `growth_factor` multiplies the number of inactive columns. An engine raises it above 1 while its batches fail early.
    """

    def __init__(self, working_set: WorkingSet) -> None:
        self.working_set = working_set
        self.growth_factor = 1.0
        self._previous_active_count = 0
        column_count = working_set.design.column_count
        if working_set.is_complete:
            self.in_working_set: Mask = np.ones(column_count, bool)
            return
        self.in_working_set = np.zeros(column_count, bool)
        self._state = ScreeningState(
            self.in_working_set,
            np.empty(column_count),
            np.empty(column_count, np.int64),
            np.empty(column_count, np.int64),
        )

    def update_working_set(self, scores: Vector, is_active: Mask, penalty: Penalty) -> Indices | None:
        """Add the columns of highest `scores` and evict the inactive ones of lowest. It overwrites `scores`.

        `is_active` marks the working columns that must stay. Returns the positions that were kept, or None for all.
        """
        columns = self.working_set.columns
        candidate_limit = self._compute_candidate_limit(int(np.count_nonzero(is_active)))
        kept_count, added_count = select_columns(
            scores, columns, is_active, candidate_limit, self.growth_factor > 1, self._state
        )
        kept_positions = None if kept_count == len(columns) else self._state.kept_positions[:kept_count].copy()
        self.add_columns(penalty.expand_to_groups(self._state.added_columns[:added_count].copy()), kept_positions)
        return kept_positions

    def add_columns(self, added_columns: Indices, kept_positions: Indices | None = None) -> None:
        self.in_working_set[added_columns] = True
        self.working_set.update_columns(kept_positions, added_columns)

    def _compute_candidate_limit(self, active_count: int) -> int:
        """Return the number of inactive columns to hold."""
        activated_count = max(active_count - self._previous_active_count, 0)
        self._previous_active_count = active_count
        limit: float | None = get_plan().candidate_limit
        if limit is None:
            design = self.working_set.design
            column_seconds = design.estimate_column_seconds(len(self.working_set) + 100)
            limit = estimate_candidate_limit(active_count, activated_count, design.pass_seconds, column_seconds)
        return max(int(self.growth_factor * limit), 1)


def reindex_coefficients(coef: Matrix, kept_positions: Indices | None, size: int) -> Matrix:
    """Return `coef`, a row per task, for a working set that has kept `kept_positions` and then grown to `size`."""
    kept = coef if kept_positions is None else coef.take(kept_positions, axis=1)
    reindexed = np.zeros((len(coef), size))
    reindexed[:, : kept.shape[1]] = kept
    return reindexed
