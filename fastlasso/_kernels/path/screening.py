"""Choosing the next working set from each column's screening score: its predicted gradient over its threshold."""

from typing import NamedTuple

from fastlasso._kernels.jit import inner, kernel, optimise_for_size
from fastlasso._types import Indices, Mask, Vector

MIN_SCREENING_SCORE = 0.7
"""A column below this score is too far from entering to be worth holding."""
_RETENTION_FACTOR = 1.7  # an inactive column stays while it ranks within this many times the candidate limit
_MIN_EVICTED_FRACTION = 0.2  # compacting the Gram for fewer columns costs more than it saves


class ScreeningState(NamedTuple):
    """Arrays with an entry per column of X, which one selector reuses."""

    in_working_set: Mask
    ranked_scores: Vector
    """Scratch space."""
    kept_positions: Indices
    added_columns: Indices


@inner
def _select_largest(values: Vector, count: int, rank: int) -> float:
    """Return the `rank`-th largest of values[:count], counting from 1, by Hoare's quickselect. It permutes them."""
    optimise_for_size()
    target = rank - 1
    low = 0
    high = count - 1
    while low < high:
        pivot = values[(low + high) // 2]
        left = low
        right = high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if target <= right:
            high = right
        elif target >= left:
            low = left
        else:
            break
    return values[target]


@kernel
def select_columns(
    scores: Vector,
    columns: Indices,
    is_active: Mask,
    candidate_limit: int,
    samples_violators: bool,
    state: ScreeningState,
) -> tuple[int, int]:
    """Choose the working `columns` to keep and the columns to add, and return how many of each.

    It fills `state.kept_positions` and `state.added_columns`, both ascending, and updates `state.in_working_set`.
    The `candidate_limit` best inactive columns are added. With `samples_violators`, so are as many of all those that
    score above 1, evenly spaced: the best may be near copies of each other. It sets the active columns' scores to 0.
    """
    optimise_for_size()
    in_working_set, ranked_scores, kept_positions, added_columns = state
    for position in range(len(columns)):
        if is_active[position]:
            scores[columns[position]] = 0.0
    candidate_count = 0
    violator_count = 0
    for j in range(len(scores)):
        if scores[j] > MIN_SCREENING_SCORE:
            added_columns[candidate_count] = j
            ranked_scores[candidate_count] = scores[j]
            candidate_count += 1
            violator_count += 1 if scores[j] > 1.0 else 0

    addition_score = MIN_SCREENING_SCORE
    retention_score = MIN_SCREENING_SCORE
    if candidate_count > candidate_limit:
        retained_count = min(int(_RETENTION_FACTOR * candidate_limit), candidate_count)
        retention_score = _select_largest(ranked_scores, candidate_count, retained_count)
        addition_score = _select_largest(ranked_scores, retained_count, candidate_limit)

    sample_stride = violator_count // candidate_limit + 1
    added_count = 0
    best_count = 0
    violator_index = 0
    for candidate in range(candidate_count):
        j = added_columns[candidate]
        is_sampled = samples_violators and scores[j] > 1.0 and violator_index % sample_stride == 0
        violator_index += 1 if scores[j] > 1.0 else 0
        if in_working_set[j]:
            continue
        is_best = scores[j] >= addition_score and best_count < candidate_limit
        best_count += 1 if is_best else 0
        if is_best or is_sampled:
            added_columns[added_count] = j
            added_count += 1

    kept_count = 0
    for position in range(len(columns)):
        if is_active[position] or scores[columns[position]] >= retention_score:
            kept_positions[kept_count] = position
            kept_count += 1
    if kept_count >= (1.0 - _MIN_EVICTED_FRACTION) * len(columns):
        return len(columns), added_count
    for j in columns:
        in_working_set[j] = False
    for position in kept_positions[:kept_count]:
        in_working_set[columns[position]] = True
    return kept_count, added_count
