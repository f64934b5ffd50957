"""Operations on a few row vectors, one per task: a product with a Gram that skips their zeros, and a copy."""

from fastlasso._kernels.jit import inner
from fastlasso._kernels.linalg.vectors import compute_correlations
from fastlasso._kernels.simd import PANEL, WIDTH, load_first, splat_at, store_first
from fastlasso._types import Indices, Matrix

_TILE_ROW_COUNT = 16  # rows of the Gram that stay in the first-level cache while every task reads them
_TASKS_PER_TILE = 4


@inner
def subtract_product(gram: Matrix, coef: Matrix, out: Matrix, row_indices: Indices) -> None:
    """out -= coef @ gram, reading only the rows of `gram` that some task uses. `row_indices` is scratch space.

    Four tasks at a time keep the sums of two vectors of columns, `left` and `right`, in registers. BLAS would need the
    rows to be copied first.
    """
    task_count, size = coef.shape
    tiled_task_count = task_count - task_count % _TASKS_PER_TILE
    for t in range(tiled_task_count, task_count):
        compute_correlations(gram, out[t], coef[t], out[t])
    if tiled_task_count == 0:
        return
    row_count = 0
    for j in range(size):
        for t in range(tiled_task_count):
            if coef[t, j] != 0.0:
                row_indices[row_count] = j
                row_count += 1
                break
    for row_start in range(0, row_count, _TILE_ROW_COUNT):
        for left in range(0, size, PANEL):
            right = min(left + WIDTH, size - 1)
            left_count = size - left
            right_count = size - left - WIDTH
            for t in range(0, tiled_task_count, _TASKS_PER_TILE):
                left0 = load_first(out, (t, left), left_count)
                right0 = load_first(out, (t, right), right_count)
                left1 = load_first(out, (t + 1, left), left_count)
                right1 = load_first(out, (t + 1, right), right_count)
                left2 = load_first(out, (t + 2, left), left_count)
                right2 = load_first(out, (t + 2, right), right_count)
                left3 = load_first(out, (t + 3, left), left_count)
                right3 = load_first(out, (t + 3, right), right_count)
                for j in row_indices[row_start : min(row_start + _TILE_ROW_COUNT, row_count)]:
                    gram_left = load_first(gram, (j, left), left_count)
                    gram_right = load_first(gram, (j, right), right_count)
                    coef0 = splat_at(coef, (t, j))
                    coef1 = splat_at(coef, (t + 1, j))
                    coef2 = splat_at(coef, (t + 2, j))
                    coef3 = splat_at(coef, (t + 3, j))
                    left0 = left0 - gram_left * coef0
                    left1 = left1 - gram_left * coef1
                    left2 = left2 - gram_left * coef2
                    left3 = left3 - gram_left * coef3
                    right0 = right0 - gram_right * coef0
                    right1 = right1 - gram_right * coef1
                    right2 = right2 - gram_right * coef2
                    right3 = right3 - gram_right * coef3
                store_first(out, (t, left), left0, left_count)
                store_first(out, (t, right), right0, right_count)
                store_first(out, (t + 1, left), left1, left_count)
                store_first(out, (t + 1, right), right1, right_count)
                store_first(out, (t + 2, left), left2, left_count)
                store_first(out, (t + 2, right), right2, right_count)
                store_first(out, (t + 3, left), left3, left_count)
                store_first(out, (t + 3, right), right3, right_count)


@inner
def copy_scaled(out: Matrix, scale: float, source: Matrix) -> None:
    """out <- scale * source."""
    for t in range(len(out)):
        for j in range(out.shape[1]):
            out[t, j] = scale * source[t, j]
