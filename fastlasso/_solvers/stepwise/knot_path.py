"""The knots of one target's least-angle path, with the columns that enter and leave at each."""

import math
from typing import NamedTuple

import numpy as np

from fastlasso._data.design import Design
from fastlasso._kernels.stepwise.step_ratios import LarsMethod
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.path.problem import NullModel
from fastlasso._solvers.stepwise.base import StepwisePath
from fastlasso._tolerances import KNOT_GAP_TOLERANCE
from fastlasso._types import Indices, Mask, Vector


class KnotSettings(NamedTuple):
    """The path ends at the first of `alpha_min`, `max_steps` and `radius` that it reaches."""

    method: LarsMethod = LarsMethod.LASSO
    alpha_min: float = 0.0
    max_steps: int | None = None
    radius: float = math.inf
    """The path ends at a knot whose penalty at alpha = 1 is at least this."""
    gap_tolerance: float = KNOT_GAP_TOLERANCE
    """The relative gap that a lasso knot should reach."""


class KnotPath(StepwisePath):
    """`models` holds the knots, with their "alphas" and, for the lasso, their "gaps". `alpha` is that of `coef`."""

    def __init__(
        self, design: Design, target: int, penalty: Penalty, null_model: NullModel, settings: KnotSettings
    ) -> None:
        super().__init__(design, target, penalty)
        self.null_model = null_model
        self.settings = settings
        self.has_gaps = settings.method == LarsMethod.LASSO
        self.alpha = max(null_model.alpha_max, settings.alpha_min)
        self.coef[:] = null_model.coef[0]
        self._moves: list[tuple[int, int]] = []
        self._move_alphas: list[float] = []

    @property
    def is_inaccurate(self) -> bool:
        if self.has_gaps and self.models["gaps"].max() > self.settings.gap_tolerance:
            return True
        return super().is_inaccurate

    @property
    def has_reached_limit(self) -> bool:
        settings = self.settings
        if self.alpha <= settings.alpha_min:
            return True
        if settings.max_steps is not None and self.models.count > settings.max_steps:
            return True
        return settings.radius < math.inf and bool(np.abs(self.coef) @ self.penalty.l1_weights >= settings.radius)

    def append_moves(self, columns: Indices, alphas: Vector, is_active: Mask) -> None:
        """Record the penalised columns that enter at each of the knots `alphas`, and then those that leave.

        is_active[k, i] is whether columns[i] is active on the segment that leads to knot k.
        """
        changes = (is_active[1:] != is_active[:-1]).ravel().nonzero()[0]
        knots, positions = np.divmod(changes, len(columns) or 1)
        moved_columns = columns[positions]
        is_exit = is_active.take(changes)
        order = np.lexsort((moved_columns, is_exit, knots))
        if self.penalty.has_unpenalised:
            order = order[~self.penalty.is_unpenalised[moved_columns[order]]]
        directions = np.where(is_exit[order], -1, 1)
        self._moves += zip(moved_columns[order].tolist(), directions.tolist(), strict=True)
        self._move_alphas += alphas[knots[order]].tolist()

    def get_moves_above(self, alpha: float) -> list[tuple[int, int]]:
        """Return (column, +1) for each entry and (column, -1) for each exit at a knot above `alpha`."""
        count = len(self._moves)
        while count and self._move_alphas[count - 1] <= alpha:
            count -= 1
        return self._moves[:count]
