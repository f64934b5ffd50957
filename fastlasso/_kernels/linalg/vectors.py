"""Short vector operations that many kernels share."""

from fastlasso._kernels.jit import inner, kernel
from fastlasso._kernels.simd import WIDTH, load, load_first, splat, store, store_first
from fastlasso._types import Indices, Matrix, Vector


@inner
def add_scaled(out: Vector, scale: float, source: Vector) -> None:
    """out += scale * source[:len(out)]."""
    factor = splat(scale)
    remainder = len(out) % WIDTH
    end = len(out) - remainder
    for i in range(0, end, WIDTH):
        store(out, i, load(out, i) + factor * load(source, i))
    if remainder:
        values = load_first(out, end, remainder) + factor * load_first(source, end, remainder)
        store_first(out, end, values, remainder)


@inner
def compute_correlations(gram: Matrix, linear: Vector, coef: Vector, out: Vector) -> None:
    """out <- linear - coef @ gram, reading only the rows of non-zero coefficients. `out` may be `linear`."""
    size = len(out)
    for i in range(0, size, WIDTH):
        store_first(out, i, load_first(linear, i, size - i), size - i)
    # Rows are queued, and subtracted four at a time. The extra iteration flushes the queue.
    row0 = row1 = row2 = row3 = 0
    queued_count = 0
    for j in range(len(coef) + 1):
        if j < len(coef) and coef[j] != 0.0:
            row3 = row2
            row2 = row1
            row1 = row0
            row0 = j
            queued_count += 1
        if queued_count == 4 or (j == len(coef) and queued_count > 0):
            coef0 = splat(coef[row0])
            coef1 = splat(coef[row1] if queued_count > 1 else 0.0)
            coef2 = splat(coef[row2] if queued_count > 2 else 0.0)
            coef3 = splat(coef[row3] if queued_count > 3 else 0.0)
            for i in range(0, size, WIDTH):
                count = size - i
                first = coef0 * load_first(gram, (row0, i), count) + coef1 * load_first(gram, (row1, i), count)
                second = coef2 * load_first(gram, (row2, i), count) + coef3 * load_first(gram, (row3, i), count)
                store_first(out, i, load_first(out, i, count) - first - second, count)
            queued_count = 0


@kernel
def subtract_rows(matrix: Matrix, coef: Vector, out: Vector) -> None:
    """out -= coef @ matrix, skipping zero coefficients."""
    compute_correlations(matrix, out, coef, out)


@inner
def draw_random_index(random_state: Indices, count: int) -> int:
    """Return a random integer from 0 to count - 1, advancing the linear congruential state in random_state[0]."""
    random_state[0] = random_state[0] * 6364136223846793005 + 1442695040888963407
    return ((random_state[0] >> 32) & 0xFFFFFFFF) * count >> 32


@inner
def shuffle_indices(random_state: Indices, order: Indices) -> None:
    """Permute `order` in place, by the Fisher-Yates method."""
    for i in range(1, len(order)):
        other = draw_random_index(random_state, i + 1)
        order[i], order[other] = order[other], order[i]
