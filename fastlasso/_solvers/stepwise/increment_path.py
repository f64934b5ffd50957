"""The stored models of one target's incremental stagewise path."""

import numpy as np

from fastlasso._data.design import Design
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.path_buffer import PathBuffer
from fastlasso._solvers.stepwise.base import StepwisePath
from fastlasso._solvers.stepwise.interpolation import select_models
from fastlasso._types import Indices


class IncrementPath(StepwisePath):
    """`models` has those at multiples of `stride` and the last one, with their "steps". It may hold others as well.

    The stride is a power of 2, which grows so that the result has at most `max_model_count` models.
    """

    def __init__(self, design: Design, target: int, penalty: Penalty, max_model_count: int) -> None:
        super().__init__(design, target, penalty)
        self.step_count = 0
        self.stride = 1
        self._max_model_count = max_model_count

    def update_stride(self) -> None:
        while self.step_count > self.stride * (self._max_model_count - 1):
            self.stride *= 2

    def discard_excess_models(self) -> None:
        """Keep only the multiples of the stride, once `models` has twice as many as the result may have."""
        if self.models.count > 2 * self._max_model_count:
            steps = self.models["steps"]
            indices = np.flatnonzero(steps % self.stride == 0)
            self.models = select_models(self.models, indices, steps=steps[indices])

    def compute_output_steps(self) -> Indices:
        """Return the multiples of the stride, and the last step."""
        return np.append(np.arange(0, self.step_count, self.stride), self.step_count)

    def select_steps(self, steps: Indices) -> PathBuffer:
        """Return the models at `steps`, which are multiples of the stride. Past its end, the path keeps its last."""
        return select_models(self.models, self.models["steps"].searchsorted(np.minimum(steps, self.step_count)))
