"""The order in which the alphas of a grid are solved."""

import bisect
import math
import operator

import numpy as np

from fastlasso._types import Mask, Vector

_MIN_ALPHA_RATIO = 0.4  # one batch, or one step between solves, multiplies alpha by about this at the least
_MIN_CONTINUATION_RATIO = 1e-4  # of alpha_max: below it the active set changes little


class AlphaSchedule:
    """The descending alphas that remain to be solved.

    A solve from a distant alpha activates many columns only to remove them again. With `uses_continuation`, long jumps
    get continuation alphas, which are solved but not returned: `is_requested` is False for them.
    """

    def __init__(self, alphas: Vector, alpha_max: float, uses_continuation: bool) -> None:
        self.alphas = alphas
        self.is_requested: Mask = np.ones(len(alphas), bool)
        self._last_solved_alpha = alpha_max
        if uses_continuation and alphas[-1] < _MIN_ALPHA_RATIO * alpha_max:
            self._insert_continuation_alphas(alpha_max)

    def _insert_continuation_alphas(self, alpha_max: float) -> None:
        alphas = self.alphas
        previous_alphas = np.minimum(np.concatenate(([alpha_max], alphas[:-1])), alpha_max)
        for index in (alphas < _MIN_ALPHA_RATIO**1.5 * previous_alphas).nonzero()[0].tolist()[::-1]:
            ratio = max(alphas[index], _MIN_CONTINUATION_RATIO * alpha_max) / previous_alphas[index]
            step_count = math.ceil(math.log(ratio, _MIN_ALPHA_RATIO) - 0.2)
            inserted = previous_alphas[index] * ratio ** (np.arange(1, step_count) / max(step_count, 1))
            not_requested = np.zeros(len(inserted), bool)
            self.alphas = np.concatenate((self.alphas[:index], inserted, self.alphas[index:]))
            self.is_requested = np.concatenate((self.is_requested[:index], not_requested, self.is_requested[index:]))

    def get_nearby_alphas(self, max_count: int) -> Vector:
        """Return the next alphas, as far as a prediction of the columns that will enter is reliable."""
        upcoming = self.alphas[:max_count].tolist()
        lowest = _MIN_ALPHA_RATIO * min(self._last_solved_alpha, upcoming[0] / math.sqrt(_MIN_ALPHA_RATIO))
        return self.alphas[: max(1, bisect.bisect_right(upcoming, -lowest, key=operator.neg))]

    def advance(self, solved_count: int) -> None:
        self._last_solved_alpha = min(self._last_solved_alpha, float(self.alphas[solved_count - 1]))
        self.alphas = self.alphas[solved_count:]
        self.is_requested = self.is_requested[solved_count:]
