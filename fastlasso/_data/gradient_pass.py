"""The gradients of many requests, from one pass over a Storage.

1. Each request computes its weighted residuals on its working set, and a sketch of them if that saves time.
2. One pass multiplies X' by all blocks. Sketches and narrow blocks are stacked into one, so that they share padding.
3. Each request copies or expands its lanes of the stacked product. A wide block's product is its gradient already.
"""

from collections.abc import Sequence

import numpy as np

from fastlasso._data.design import GradientRequest, GradientResult
from fastlasso._data.gathered_working_set import GatheredWorkingSet, GradientBuffers
from fastlasso._data.sketch import correlate_columns, expand_sketch, sketch_residuals
from fastlasso._kernels.matrix.layout import copy_lanes
from fastlasso._kernels.simd import WIDTH
from fastlasso._numerics.cost_model import REQUEST_FRACTION_OF_PASS, should_repeat_pass, should_stack_block
from fastlasso._numerics.memory import ThreadLaneBuffer
from fastlasso._numerics.plan import get_plan
from fastlasso._numerics.threads import choose_thread_count, map_parallel
from fastlasso._storage.base import Storage
from fastlasso._types import Matrix

_NO_BLOCK = np.empty((0, 0))
_stacked_block_buffer = ThreadLaneBuffer()
_stacked_product_buffer = ThreadLaneBuffer()


def compute_storage_gradients(storage: Storage, requests: Sequence[GradientRequest]) -> list[GradientResult]:
    """Return the result of each request. Their working sets must be GatheredWorkingSets of `storage`."""
    row_count, column_count = storage.shape
    is_shared = len(requests) > 1
    has_repeated_working_set = is_shared and len({id(request.working_set) for request in requests}) < len(requests)
    rank = WIDTH // 2 if is_shared else WIDTH  # a pass takes as long for one lane as for WIDTH
    use_sketch = get_plan().use_sketch
    tasks = []
    stacked_lane_count = 0
    for request in requests:
        task = _GradientTask(storage, request, has_repeated_working_set)
        stacked_lane_count += task.choose_stacked_lanes(stacked_lane_count, rank, use_sketch, is_shared)
        tasks.append(task)

    blocks = []
    products = []
    stacked_block = _NO_BLOCK
    if stacked_lane_count:
        lane_count = max(stacked_lane_count, 2)  # a single lane would have no padding
        stacked_block = _stacked_block_buffer.reserve_block(row_count, lane_count)
        stacked_block.fill(0.0)
        blocks.append(stacked_block)
        products.append(_stacked_product_buffer.reserve_block(column_count, lane_count))

    thread_count = 1
    if is_shared:
        thread_count = choose_thread_count(len(tasks) * REQUEST_FRACTION_OF_PASS * storage.estimate_pass_seconds())
    map_parallel(lambda task: task.prepare_lanes(stacked_block), tasks, thread_count)
    for task in tasks:
        if task.first_lane is None:
            blocks.append(task.residuals)
            products.append(task.result.gradient)
    storage.correlate_all(blocks, products)
    if stacked_lane_count:
        map_parallel(lambda task: task.finish_gradient(products[0]), tasks, thread_count)
    return [task.result for task in tasks]


class _GradientTask:
    """The state of one request between the steps of a pass."""

    first_lane: int | None = None
    """Where its lanes start in the stacked block, or None if its residuals are a block of the pass themselves."""
    residuals: Matrix
    result: GradientResult
    """Its `gradient` is filled last."""
    _mixing: Matrix | None = None
    """Set if it has a sketch."""
    _has_error_bound = False

    def __init__(self, storage: Storage, request: GradientRequest, needs_new_buffers: bool) -> None:
        working_set = request.working_set
        assert isinstance(working_set, GatheredWorkingSet)
        self._storage = storage
        self._request = request
        self._working_set = working_set
        self._buffers = GradientBuffers() if needs_new_buffers else working_set.gradient_buffers

    def choose_stacked_lanes(self, first_lane: int, rank: int, use_sketch: bool | None, is_shared: bool) -> int:
        """Decide whether to use the stacked block from `first_lane` on, and return the number of lanes that it takes.

        `rank` is the size of a sketch, `use_sketch` is from the plan, and `is_shared` is whether others share the pass.
        """
        model_count, size = self._request.coefs.shape
        if self._request.thresholds is not None and model_count > rank:
            if use_sketch is None:
                use_sketch = self._storage.should_sketch(size, model_count, rank)
            if use_sketch:
                self._mixing = self._buffers.mixing.reserve_block(rank + 2, model_count)
                self.first_lane = first_lane
                return rank
        if is_shared and should_stack_block(model_count, WIDTH):
            self.first_lane = first_lane
            return model_count
        return 0

    def prepare_lanes(self, stacked_block: Matrix) -> None:
        """Compute the residuals and losses, and write this request's lanes of `stacked_block`."""
        request = self._request
        row_count, column_count = self._storage.shape
        model_count = len(request.coefs)
        is_padded = self.first_lane is None or self._mixing is not None
        gradient = self._buffers.gradient.reserve_block(column_count, model_count, is_padded)
        self.residuals = self._buffers.residuals.reserve_block(row_count, model_count)
        self.result = self._working_set.compute_residuals(request, self.residuals, gradient)
        if self.first_lane is None:
            return
        if self._mixing is None or request.thresholds is None:
            copy_lanes(self.residuals, 0, model_count, stacked_block, self.first_lane, row_count)
            return
        weights = self._working_set.weights
        self._has_error_bound = sketch_residuals(
            self.residuals, weights, request.thresholds.alphas, self._mixing, stacked_block, self.first_lane
        )

    def finish_gradient(self, stacked_product: Matrix) -> None:
        """Fill the gradient from this request's lanes of stacked_product = X' stacked_block."""
        if self.first_lane is None:
            return
        gradient = self.result.gradient
        thresholds = self._request.thresholds
        if self._mixing is None or thresholds is None:
            copy_lanes(stacked_product, self.first_lane, gradient.shape[1], gradient, 0, len(gradient))
            return
        if self._has_error_bound:
            gathered = self._working_set.gathered
            uncertain_columns = expand_sketch(
                stacked_product, self.first_lane, self._mixing, thresholds, self.residuals, gathered, gradient
            )
            if uncertain_columns is None:
                return
            if not should_repeat_pass(len(gradient), len(uncertain_columns)):
                mean = self._working_set.design.summary.x_mean
                correlate_columns(self._storage, mean, uncertain_columns, self.residuals, gradient)
                return
        self._storage.correlate_all([self.residuals], [gradient])
