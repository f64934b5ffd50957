"""The kernels that copy, compact and centre matrices, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlasso._kernels.matrix.layout import compact_rows, compact_submatrix, copy_lanes, transpose_to_lanes
from fastlasso._kernels.matrix.scatter import finish_covariance
from fastlasso._numerics.memory import LaneBuffer


def create_matrix(row_count, column_count):
    return np.random.default_rng(0).normal(size=(row_count, column_count))


@pytest.mark.parametrize("count", [2, 8, 13])
def test_transposing_scales_the_rows_and_zeroes_the_padding(count):
    source = create_matrix(20, 5)
    scale = np.arange(1.0, 6.0)
    block = LaneBuffer().reserve_block(5, count)
    block.fill(np.nan)
    transpose_to_lanes(source, 3, 3 + count, scale, block)
    assert_array_equal(block[:, :count], source[3 : 3 + count].T * scale[:, None])
    assert not block[:, count:].any()


@pytest.mark.parametrize("count", [0, 1, 8, 13])
def test_copying_lanes_changes_no_other_entry(count):
    source = create_matrix(6, 15)
    actual = np.zeros((6, 17))
    copy_lanes(source, 2, count, actual, 3, 4)
    expected = np.zeros((6, 17))
    expected[:4, 3 : 3 + count] = source[:4, 2 : 2 + count]
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("keep", [[], [0, 1, 2], [0, 1, 4, 8, 10], [3, 9, 10]], ids=str)
def test_compacting_keeps_the_selected_entries(keep):
    keep = np.array(keep, np.int64)
    original = create_matrix(11, 11)
    rows = original.copy()
    compact_rows(rows, keep)
    assert_array_equal(rows[: len(keep)], original[keep])
    square = original.copy()
    count = compact_submatrix(square, 9, keep)
    assert_array_equal(square[:count, :count], original[np.ix_(keep[keep < 9], keep[keep < 9])])


@pytest.mark.parametrize("first", [0, 5, 20])
def test_finishing_a_covariance_changes_only_the_new_rows_and_columns(first):
    original = create_matrix(40, 40)
    mean = np.arange(37) % 3 / 2
    actual = original.copy()
    finish_covariance(actual, first, mean, 0.5)
    upper = np.triu(original[:37, :37] - 0.5 * np.outer(mean, mean))
    expected = original.copy()
    expected[:37, :37] = upper + np.triu(upper, 1).T
    expected[:first, :first] = original[:first, :first]
    assert_allclose(actual, expected, atol=1e-15)


def test_a_lane_buffer_retains_only_blocks_within_its_limit():
    buffer = LaneBuffer(max_entry_count=100)
    small = buffer.reserve_block(10, 3)
    large = buffer.reserve_block(10, 9)
    assert small.ctypes.data % 64 == large.ctypes.data % 64 == 0
    assert np.shares_memory(small, buffer.reserve_block(12, 8))
    assert not np.shares_memory(large, buffer.reserve_block(10, 9))
