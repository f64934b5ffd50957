"""Allocation: errors for arrays that cannot fit, and the layouts that kernels need.

A *padded block* is a C-contiguous matrix with a lane (column) per model. It starts on a cache line, and its width is
rounded up to a multiple of WIDTH, unless it has a single lane. The padding lanes hold finite values.
"""

import ctypes
import math
import threading

import numpy as np

from fastlasso._kernels.simd import WIDTH
from fastlasso._types import Matrix, Vector

_CACHE_LINE_BYTES = 64
_MAX_SCRATCH_ENTRIES = 1 << 19  # 4 MB; the work on a larger block takes far longer than its allocation
_EMPTY = np.empty(0)


class TooLargeError(MemoryError, ValueError):
    """The request needs an array that cannot fit in memory."""


def allocate_array(shape: tuple[int, ...], purpose: str, hint: str, zeroed: bool = False) -> Matrix:
    """Return a new float64 array, or raise TooLargeError with the array's `purpose`, its size and a `hint`."""
    try:
        return np.zeros(shape) if zeroed else np.empty(shape)
    except MemoryError, ValueError:
        size = f"{' x '.join(f'{side:,}' for side in shape)} numbers, {8 * math.prod(shape) / 1e9:,.1f} GB"
        raise TooLargeError(f"{purpose} ({size}) cannot fit in memory. {hint}") from None


def _allocate_aligned_vector(size: int, zeroed: bool) -> Vector:
    buffer = allocate_array((size + WIDTH,), "A block of models", "Take fewer targets or models at a time.", zeroed)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size]


def allocate_aligned(row_count: int, width: int, zeroed: bool = True) -> Matrix:
    """Return a new matrix that starts on a cache line."""
    return _allocate_aligned_vector(row_count * width, zeroed).reshape(row_count, width)


def allocate_lanes(row_count: int, lane_count: int, zeroed: bool = True) -> Matrix:
    """Return a new padded block."""
    if lane_count == 1:
        return np.zeros((row_count, 1))
    return allocate_aligned(row_count, -(-lane_count // WIDTH) * WIDTH, zeroed)


def copy_to_lanes(columns: Matrix) -> Matrix:
    """Return a copy of an (n, k) matrix as a padded block."""
    block = allocate_lanes(*columns.shape)
    block[:, : columns.shape[1]] = columns
    return block


class LaneBuffer:
    """Memory for one padded block at a time. Reusing it saves the allocation, the alignment and the page faults.

    A block of over `max_entry_count` entries is allocated for each use, and not retained.
    """

    __slots__ = ("_block", "_max_entry_count", "_memory")

    def __init__(self, max_entry_count: float = _MAX_SCRATCH_ENTRIES) -> None:
        self._max_entry_count = max_entry_count
        self._memory = _EMPTY
        self._block = _EMPTY

    def reserve_block(self, row_count: int, lane_count: int, is_padded: bool = True) -> Matrix:
        """Return an uninitialised block. It invalidates the block of the previous call."""
        width = -(-lane_count // WIDTH) * WIDTH if is_padded and lane_count > 1 else lane_count
        shape = row_count, width
        if shape == self._block.shape:
            return self._block
        size = row_count * width
        if size > len(self._memory):
            if size > self._max_entry_count:
                return allocate_aligned(row_count, width, zeroed=False)
            capacity = min(2 * size, self._max_entry_count) if size < _MAX_SCRATCH_ENTRIES else size
            self._memory = _allocate_aligned_vector(int(capacity), zeroed=False)
        self._block = np.ndarray(shape, np.float64, self._memory)
        return self._block


class ThreadLaneBuffer(threading.local):
    """A LaneBuffer for each thread, for a block that no function holds after it returns."""

    def __init__(self) -> None:
        self.reserve_block = LaneBuffer().reserve_block


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Return a view of `array` that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def compute_capacity(size: int) -> int:
    """Return the side to allocate for a growing square matrix. Reallocating touches new pages, which is slow."""
    return size + 96 + min(size // 2, 128) + size // 32


def allocate_square(size: int) -> Matrix:
    """Return a buffer for a size x size matrix.

    Its rows span an odd number of cache lines, so that a column uses every cache set.
    """
    side = (-(-size // WIDTH) | 1) * WIDTH
    return allocate_array(
        (side, side), "The Gram matrix of the working columns", "Stop at a larger alpha or set max_features."
    )
