"""The estimates by which one method is chosen over another.

They are seconds on one core, computed from sizes and counts of non-zeros and never from a clock, so that results are
reproducible. Only their ratios matter.
"""

from typing import NamedTuple

# Rates shared by all estimates

GEMM_SECONDS_PER_FLOP = 1.2e-11
"""A multiply-add in a large matrix product or a Gram."""
CHOLESKY_SECONDS_PER_CUBE = 1e-11
"""A Cholesky factorisation, per cube of its size."""
DENSE_PASS_SECONDS_PER_ENTRY = 3e-10
"""A product of dense X with one panel of models."""
SPARSE_PASS_SECONDS_PER_ENTRY = 1.5e-9
"""A product of sparse X with one panel of models, or a sweep of coordinate descent."""
COPY_SECONDS_PER_ENTRY = 2e-9
"""Gathering or initialising an entry of a new array."""

BATCH_OVERHEAD_SECONDS = 1e-4
"""The fixed cost of proposing, verifying and accepting one batch of models."""
COLUMN_OVERHEAD_SECONDS = 3e-7
"""The fixed cost of holding a column in the working set for one batch."""
SOLVE_SECONDS_PER_CANDIDATE_ENTRY = 5e-9
"""What an inactive working column adds to one batch's solves, per active column."""

# Passes, Grams and threads

MIN_SECONDS_PER_THREAD = 2e-4
"""Less work than this costs more to hand to another thread than to do."""
LANE_PRODUCT_SECONDS_PER_FLOP = 2e-11
"""A multiply-add in one lane of a product with dense columns."""
DENSE_SUMS_SECONDS_PER_ENTRY = 2e-10
"""The weighted sums of dense columns."""
SPARSE_SUMS_SECONDS_PER_ENTRY = 2e-9
"""The weighted sums of sparse columns."""
CONTIGUOUS_GATHER_SECONDS_PER_ENTRY = 5e-10
"""Copying columns of a column-major matrix."""
STRIDED_GATHER_SECONDS_PER_ENTRY = 3e-9
"""Copying columns of a row-major matrix."""
REQUEST_FRACTION_OF_PASS = 0.2
"""The work on one gradient request before or after the pass, as a fraction of the pass."""
MAX_UNSCANNED_GRAM_SIZE = 64
"""A product with a Gram up to this size costs less than a search for zero coefficients."""
_PASS_SECONDS_PER_OUTPUT_ROW = 1e-8
_GRAM_SECONDS_PER_ENTRY = 3e-9
_SPARSE_SECONDS_PER_PAIR = 2e-9  # two entries in the same row


def estimate_dense_pass_seconds(row_count: int, column_count: int) -> float:
    """Estimate the gradients of one panel of models, with their residuals."""
    overhead = _PASS_SECONDS_PER_OUTPUT_ROW * (row_count + column_count)
    return DENSE_PASS_SECONDS_PER_ENTRY * (row_count * column_count) + overhead


def estimate_sparse_pass_seconds(row_count: int, column_count: int, entry_count: int) -> float:
    """Estimate the gradients of one panel of models, with their residuals."""
    return SPARSE_PASS_SECONDS_PER_ENTRY * entry_count + _PASS_SECONDS_PER_OUTPUT_ROW * (row_count + column_count)


def estimate_sparse_product_seconds(entry_count: int, lane_count: int) -> float:
    """Estimate X' block alone, for a block of `lane_count` lanes."""
    return entry_count * (5e-10 + 5e-11 * lane_count)


def estimate_dense_gram_seconds(row_count: int, column_count: int) -> float:
    """Estimate the Gram of all columns."""
    return (GEMM_SECONDS_PER_FLOP * row_count + _GRAM_SECONDS_PER_ENTRY) * column_count**2


def estimate_sparse_gram_seconds(row_count: int, column_count: int, entry_count: int) -> float:
    """Estimate the Gram of all columns, if the entries are spread evenly over the rows."""
    pair_count = entry_count**2 / row_count
    return _SPARSE_SECONDS_PER_PAIR * pair_count + 1e-8 * entry_count + _GRAM_SECONDS_PER_ENTRY * column_count**2


def estimate_sparse_cross_product_seconds(row_count: int, entry_count: int, new_entry_count: int) -> float:
    """Estimate the products of columns that have `entry_count` entries with ones that have `new_entry_count`."""
    return entry_count * (3e-9 + 1e-9 * new_entry_count / row_count)


def estimate_dense_column_seconds(row_count: float, size: int) -> float:
    """Estimate adding a column to a working set of `size` columns: its copy, and its row of the Gram."""
    return row_count * (COPY_SECONDS_PER_ENTRY + LANE_PRODUCT_SECONDS_PER_FLOP * size)


def estimate_sparse_column_seconds(row_count: int, entries_per_column: float, size: int) -> float:
    """Estimate adding a column to a working set of `size` columns: its row of the Gram."""
    return size * (_GRAM_SECONDS_PER_ENTRY + _SPARSE_SECONDS_PER_PAIR * entries_per_column**2 / row_count)


def estimate_sparse_working_gram_seconds(row_count: int, size: int, entry_count: int) -> float:
    """Estimate the Gram of `size` working columns that have `entry_count` entries in total."""
    return entry_count * (6e-9 + 1e-9 * entry_count / row_count) + COPY_SECONDS_PER_ENTRY * size**2


def should_sketch_dense_pass(row_count: int, column_count: int, size: int, lane_count: int, rank: int) -> bool:
    """Whether `rank` lanes in place of `lane_count` save more than the expansion and `size` exact columns cost."""
    saved_flop_count = row_count * (column_count * (lane_count - rank) - 1.5 * size * lane_count)
    return 4e-11 * saved_flop_count > 1e-4 + 8e-9 * column_count


def should_repeat_pass(column_count: int, uncertain_count: int) -> bool:
    """Whether an exact pass costs less than gathering the columns that a sketch left uncertain."""
    return 10 * uncertain_count > column_count


def should_stack_block(lane_count: int, vector_width: int) -> bool:
    """Whether a block has so much padding that copying its lanes into a shared block saves time in a pass."""
    padded_lane_count = -(-lane_count // vector_width) * vector_width
    return 0 < 3 * lane_count <= 2 * padded_lane_count


def should_skip_zero_columns(column_count: int, nonzero_count: int) -> bool:
    """Whether copying the rows of a Gram that meet non-zero coefficients costs less than multiplying by all rows."""
    return 2 * nonzero_count < column_count


def estimate_dense_path_entries(row_count: int, column_count: int) -> int:
    """Estimate the float64 entries that a path in progress holds: its blocks of lanes, working columns and Gram."""
    return 40 * (row_count + column_count) + 3 * row_count * min(column_count, 2 * row_count)


def estimate_sparse_path_entries(row_count: int, column_count: int) -> int:
    """Estimate the float64 entries that a path in progress holds: its blocks of lanes, Gram and factor."""
    return 40 * (row_count + column_count) + 2 * min(row_count, column_count, 2000) ** 2


def estimate_paths_per_pass(entry_count: int, path_entry_count: int) -> int:
    """Return how many paths together hold less memory than X with `entry_count` entries, or than 240 MB."""
    return max(max(entry_count, 30_000_000) // path_entry_count, 1)


def estimate_max_gram_entries(entry_count: float) -> float:
    """Return the entries of the largest Gram that is in proportion to X with `entry_count` entries."""
    return max(2.0 * entry_count, 1e6)


# Row blocks

_DASK_SECONDS_PER_GRAPH = 0.02
_DASK_SECONDS_PER_BLOCK = 1e-3
_BLOCK_PASS_SECONDS_PER_ENTRY = 3e-9  # includes loading and checking the block
_MERGE_SECONDS_PER_GRAM_ENTRY = 1e-8  # transferring and merging one block's Gram
_ASSUMED_ENTRIES_PER_BLOCK = 1 << 23
_MAX_BLOCK_GRAM_ENTRIES = 4_000**2  # 128 MB from each block
_MIN_ENTRIES_FOR_ROW_BLOCKS = 1 << 25  # 256 MB as float64


def estimate_dask_latency_seconds(block_count: int) -> float:
    """Estimate the scheduler's time for one pass."""
    return _DASK_SECONDS_PER_GRAPH + _DASK_SECONDS_PER_BLOCK * block_count


def estimate_block_row_count(block_count: int, column_count: int) -> float:
    """Estimate the total row count of blocks whose sizes are unknown."""
    return block_count * _ASSUMED_ENTRIES_PER_BLOCK / column_count


def estimate_block_pass_seconds(row_count: float, column_count: int, latency_seconds: float) -> float:
    return latency_seconds + _BLOCK_PASS_SECONDS_PER_ENTRY * row_count * column_count


def estimate_block_gram_seconds(row_count: float, column_count: int, block_count: int) -> float:
    """Estimate what computing and merging the Gram of all columns adds to a pass."""
    return (GEMM_SECONDS_PER_FLOP * row_count + _MERGE_SECONDS_PER_GRAM_ENTRY * block_count) * column_count**2


def estimate_block_column_seconds(row_count: float, size: int, block_count: int) -> float:
    """Estimate adding a column to a working set of `size` columns: its products, and their sum over the blocks."""
    return estimate_dense_column_seconds(row_count, size) + COPY_SECONDS_PER_ENTRY * size * block_count


def estimate_max_block_gram_entries(row_count: float, column_count: int) -> float:
    """Return the entries of the largest Gram that is in proportion to X, and small enough for each block to return."""
    return min(estimate_max_gram_entries(row_count * column_count), _MAX_BLOCK_GRAM_ENTRIES)


def estimate_block_paths_per_pass(column_count: int) -> int:
    """A block handles requests in sequence, so only their gradients accumulate. This limits those to about 128 MB."""
    return min(max((1 << 20) // column_count, 1), 64)


def should_summarise_by_gram(gram_seconds: float, pass_seconds: float) -> bool:
    """Whether the first pass should form the Gram, which includes the column summary, and not the summary alone."""
    return gram_seconds < 3 * pass_seconds


def should_keep_fold_grams(fold_count: int, column_count: int, max_gram_entries: float) -> bool:
    """Whether a Gram for each of `fold_count` folds fits in a few times the memory allowed for one."""
    return fold_count * column_count**2 <= 4 * max_gram_entries


def should_map_row_blocks(row_count: int, column_count: int, entry_count: int) -> bool:
    """Whether a copy of the working columns of a memory map could be too large for the speed that it gives."""
    return entry_count >= _MIN_ENTRIES_FOR_ROW_BLOCKS and row_count >= column_count


def should_prefer_mapped_gram(row_count: int, column_count: int) -> bool:
    """Whether the Gram is so much smaller than the file that it is always preferable: it avoids all further reads."""
    return row_count >= 20 * column_count


# Working sets and grids

TYPICAL_WORKING_SET_SIZE = 150
"""The number of columns that a path is assumed to gather before it is solved."""
GRADIENT_OVERHEAD_SECONDS = 5e-5
"""The cost of verifying a batch on a working set, beyond that on the whole Gram and beyond its pass."""
MAX_NOISE_VARIANCE_COLUMNS = 1000
"""From this column count on, no Gram is formed only to estimate the noise variance."""


def estimate_working_set_path_seconds(
    column_count: int, alpha_count: int, pass_seconds: float, column_seconds: float
) -> float:
    """Return the cost of a path's passes and of its working set's Gram. `column_seconds` is that of adding a column."""
    batch_count = 4 + min(alpha_count, 400) / 10
    batch_seconds = 1.5 * pass_seconds + GRADIENT_OVERHEAD_SECONDS
    return batch_count * batch_seconds + min(column_count, TYPICAL_WORKING_SET_SIZE) * column_seconds


def is_gram_mostly_active(row_count: int, column_count: int, grid_depth: float, pass_seconds: float) -> bool:
    """Return whether most columns will enter, so that a working set would form nearly the whole Gram anyway."""
    # If a pass costs less than half a product with the Gram, descent on the sparse columns beats any factorisation.
    is_very_sparse = pass_seconds < 0.5 * DENSE_PASS_SECONDS_PER_ENTRY * column_count**2
    return grid_depth <= 1e-3 and row_count > column_count and not is_very_sparse


def estimate_candidate_limit(
    active_count: int, activated_count: int, pass_seconds: float, column_seconds: float
) -> float:
    """Return how many inactive columns to hold: more as the model grows, and as a pass costs more than a column.

    `activated_count` is the growth of the model in the last batch, and `column_seconds` the cost of adding a column.
    """
    holding_seconds = COLUMN_OVERHEAD_SECONDS + column_seconds + SOLVE_SECONDS_PER_CANDIDATE_ENTRY * active_count
    affordable_count = min(0.3 * (pass_seconds + BATCH_OVERHEAD_SECONDS) / holding_seconds, 200 + 2 * active_count)
    return 32 + active_count / 4 + 2 * activated_count + affordable_count


def estimate_batch_solve_seconds(pass_seconds: float) -> float:
    """Return the time that one batch's solves may take. A violator wastes those after it, so it is about one pass."""
    return 1.5 * (pass_seconds + 2 * BATCH_OVERHEAD_SECONDS)


def estimate_gram_batch_size(column_count: int, task_count: int) -> int:
    """Return how many alphas to solve at once on the Gram of all columns: about 3e8 multiply-adds of gradients."""
    return int(3e8 / (task_count * column_count**2 + 1e5))


def estimate_panel_count(alpha_count: int, column_count: int) -> int:
    """Return how many panels of models one pass verifies: several on a fine grid, if their gradients stay in cache."""
    return max(1, min(alpha_count // 200, 100_000 // column_count, 8))


def estimate_parallel_engine_seconds(engine_count: int, pass_seconds: float) -> float:
    """Return the work in one round that threads can share. Where a pass is tiny, the engines' time is Python's."""
    return engine_count * pass_seconds if pass_seconds > 0.1 * BATCH_OVERHEAD_SECONDS else 0.0


# Quadratic solvers

MAX_CHEAP_COLUMN_COUNT = 200
"""Up to this many columns, a Gram and its factor always cost little."""
MAX_FACTORED_COLUMN_COUNT = 12_000
"""Beyond this many columns, a Gram and its factor take gigabytes."""
NEGLIGIBLE_SOLVE_SECONDS = 2e-3
"""A direct solve that takes less is preferred to iterating, as its result is exact."""
PRODUCTS_PER_GROUP_SWEEP = 6
"""The products with a sparse Gram that cost as much as a sweep over its groups and a line search."""
_GROUP_CHOLESKY_SECONDS_PER_CUBE = 6e-12
_MAX_SECONDS_PER_CALL = 0.2


class GroupNewtonCosts(NamedTuple):
    """Of an iteration of conjugate gradients with and without a factor, and of computing that factor."""

    factored_iteration_seconds: float
    unfactored_iteration_seconds: float
    factor_seconds: float


def estimate_active_set_step_seconds(active_count: int, column_count: int) -> float:
    """A Newton step of the active-set method, and the correlations of all working columns after it."""
    return 1e-6 + 1.5e-10 * active_count * (active_count + column_count)


def estimate_active_set_solve_seconds(active_count: int, column_count: int, has_ridge: bool) -> float:
    """One alpha of a path, given the last one's factor. A ridge term adds the steps of conjugate gradients."""
    return (8 if has_ridge else 4) * estimate_active_set_step_seconds(active_count, column_count)


def estimate_active_set_factor_seconds(active_count: int, factored_count: int, column_count: int) -> float:
    """Filling the Gram of the working columns, and growing a factor from `factored_count` to `active_count`."""
    cubes = max(active_count**3 - factored_count**3, 0)
    return CHOLESKY_SECONDS_PER_CUBE * cubes + COPY_SECONDS_PER_ENTRY * column_count**2


def estimate_lane_sweep_seconds(entry_count: int, column_count: int) -> float:
    """A sweep of coordinate descent over sparse columns, for one vector of models."""
    return SPARSE_PASS_SECONDS_PER_ENTRY * entry_count + 1e-8 * column_count


def should_solve_dual(active_count: int, row_count: int, is_sparse: bool) -> bool:
    """Whether an elastic net's row_count x row_count dual costs less than its active set or sparse descent."""
    return active_count > 1.5 * row_count + MAX_CHEAP_COLUMN_COUNT / 2 and (row_count <= 1000 or not is_sparse)


def estimate_iterations_per_call(iteration_seconds: float) -> float:
    """The iterations that one kernel call may run, so that Ctrl-C and progress bars work."""
    return 10 + _MAX_SECONDS_PER_CALL / iteration_seconds


def estimate_sparse_gram_product_seconds(entry_count: int, row_count: int, column_count: int, task_count: int) -> float:
    """An iteration of the group solver's conjugate gradients on sparse columns."""
    return 1e-9 * (1 + task_count / 6) * (entry_count + row_count) + 1e-8 * column_count * task_count


def estimate_group_gram_seconds(active_count: int, column_count: int, task_count: int) -> tuple[float, float]:
    """Return the cost of one alpha for the group solver on a Gram, and the cost of changing over to that method."""
    factor_seconds = _GROUP_CHOLESKY_SECONDS_PER_CUBE * active_count**3 * (1 if task_count == 1 else 8)
    solve_seconds = factor_seconds + 4e-9 * active_count * column_count * task_count
    return solve_seconds, COPY_SECONDS_PER_ENTRY * column_count**2 + 10 * factor_seconds


def estimate_group_newton_costs(active_count: int, column_count: int, task_count: int) -> GroupNewtonCosts:
    """With one task, a factor replaces the product with the Gram. With several, it also needs an inverse."""
    column_seconds = max(1e-10, 2e-11 * task_count) * active_count
    vector_seconds = 3e-9 * column_count * task_count + 1e-6
    unfactored_seconds = column_seconds * column_count + vector_seconds
    solve_seconds = 2 * column_seconds * active_count
    factor_seconds = 3e-5 + (COPY_SECONDS_PER_ENTRY + _GROUP_CHOLESKY_SECONDS_PER_CUBE * active_count) * active_count**2
    if task_count == 1:
        return GroupNewtonCosts(solve_seconds + vector_seconds, unfactored_seconds, factor_seconds)
    return GroupNewtonCosts(solve_seconds + unfactored_seconds, unfactored_seconds, 4 * factor_seconds)


# Proximal Newton

LOSS_SECONDS_PER_ROW = 3e-9
"""A family's kernel, per model."""
NEWTON_STEP_OVERHEAD_SECONDS = 1.5e-5
"""The calls that make one step of a batch."""
HESSIAN_OVERHEAD_SECONDS = 5e-5
"""The calls that select the columns of a Hessian, and create it and its solver."""
MIN_EXPENSIVE_STEP_SECONDS = 2e-4
"""From this cost of a step, checking for violators outside the Hessian costs less than the steps that it saves."""
EXACT_NEWTON_STEP_COUNT = 2
"""The steps from an extrapolated starting point with the exact Hessian."""
LOSS_TILE_HEIGHT = 1536
"""Rows for which a batch's predictors and Hessian weights fit in the second-level cache."""


def estimate_loss_seconds(row_count: int, entry_count: int, is_sparse: bool, model_count: int) -> float:
    """The loss and gradient of a batch of models, on working columns with `entry_count` entries."""
    seconds_per_entry = 6e-10 + 2e-10 * model_count if is_sparse else 6e-11 + 8e-11 * model_count
    return seconds_per_entry * entry_count + LOSS_SECONDS_PER_ROW * row_count * model_count


def should_screen_hessian(row_count: int, column_count: int) -> bool:
    """Whether a Hessian on all working columns costs more than selecting some of them."""
    return GEMM_SECONDS_PER_FLOP * (row_count + 500) * column_count**2 > 0.3 * HESSIAN_OVERHEAD_SECONDS


def should_keep_hessian_columns(row_count: int, hessian_size: int) -> bool:
    """Whether a dense Hessian has so many more columns than rows that a solver may do without its Gram."""
    return hessian_size > MAX_CHEAP_COLUMN_COUNT and should_solve_dual(hessian_size, row_count, is_sparse=False)


def estimate_newton_step_seconds(loss_seconds: float, hessian_size: int, model_count: int) -> float:
    """One step of a batch on a factored Hessian."""
    return NEWTON_STEP_OVERHEAD_SECONDS + loss_seconds + model_count * (1.5e-6 + 5e-10 * hessian_size**2)


def is_newton_overhead_dominant(loss_seconds: float) -> bool:
    """Whether the calls of a step cost so much of it that a larger batch is cheaper, although it takes more steps."""
    return loss_seconds < 2 * NEWTON_STEP_OVERHEAD_SECONDS


def estimate_refactor_seconds(gram_seconds: float, hessian_size: int) -> float:
    """A new Hessian and its factor."""
    return HESSIAN_OVERHEAD_SECONDS + gram_seconds + CHOLESKY_SECONDS_PER_CUBE * hessian_size**3


def should_share_ridge_factor(loss_seconds: float, hessian_size: int, model_count: int) -> bool:
    """Whether a factorisation per model and step costs more than the extra steps with one factor for the batch."""
    return model_count * CHOLESKY_SECONDS_PER_CUBE * hessian_size**3 > 0.2 * loss_seconds


def estimate_factored_newton_seconds(row_count: int, entry_count: float, active_count: int, rank: int) -> float:
    """One model on sparse active columns with `entry_count` entries. Their Hessians change quickly with alpha."""
    hessian_entry_count = 1.2 * entry_count  # with the columns that are close to active
    gram_seconds = hessian_entry_count * (6e-9 + 1e-9 * hessian_entry_count / row_count)
    factor_seconds = gram_seconds + CHOLESKY_SECONDS_PER_CUBE * rank**3
    return 1.5 * factor_seconds + 8e-9 * active_count * (active_count + rank)


def estimate_newton_sweep_seconds(entry_count: float, active_count: int, model_count: int) -> float:
    """One sweep of a matrix-free Newton step, over active columns with `entry_count` entries and a few others."""
    model_seconds = 1.2 * SPARSE_PASS_SECONDS_PER_ENTRY * entry_count + 1e-8 * active_count
    return model_seconds if model_count == 1 else 2 * model_seconds


# Least-angle and forward paths

STEP_BATCH_OVERHEAD_SECONDS = 1e-4
"""The interpreter's time for one batch of steps on a working set."""
MIN_ALPHA_COUNT_FOR_KNOTS = 200
"""A shorter grid costs less than the knots at any rank."""
GRID_ALPHAS_PER_KNOT = 0.4
"""The cost of a knot, in alphas of a grid. A path has about as many knots as its rank."""
MAX_CACHED_FACTOR_RANK = 2000
"""Beyond it the Cholesky factor leaves the CPU cache, and a knot's cost grows faster than an alpha's."""
MAX_PREDICTION_ENTRY_COUNT = 1_000_000
"""Dense X with this many entries fits in the CPU cache, where a product costs less than a rejected batch of steps."""
MAX_PREDICTION_ROW_COUNT = 150
"""Up to this many rows, a forward step changes the residual so much that a working set lasts for few steps."""


def should_use_knots(alpha_count: int, max_rank: int) -> bool:
    """Whether the knots of the exact lasso path cost less than solving at `alpha_count` alphas."""
    equivalent_alpha_count = GRID_ALPHAS_PER_KNOT * max_rank * max(1.0, max_rank / MAX_CACHED_FACTOR_RANK)
    return alpha_count >= max(MIN_ALPHA_COUNT_FOR_KNOTS, equivalent_alpha_count)


def should_predict_selection_order(row_count: int, step_count: int) -> bool:
    """Whether to run forward selection on the rows first, if X is within MAX_PREDICTION_ENTRY_COUNT."""
    return row_count <= MAX_PREDICTION_ROW_COUNT and step_count >= 4


def estimate_step_pass_seconds(pass_seconds: float, step_count: int, steps_per_pass: int) -> float:
    """Return the time of the passes that verify `step_count` steps of one target, of which a third are repeated."""
    return (2 + 1.5 * step_count / steps_per_pass) * (pass_seconds + STEP_BATCH_OVERHEAD_SECONDS)


def estimate_extra_gram_seconds(gram_seconds: float, column_count: int, step_count: int) -> float:
    """Return how much longer the whole Gram takes than that of a working set with two columns per step."""
    gathered_fraction = min(1.0, 2 * step_count / column_count)
    return gram_seconds * (1 - gathered_fraction**2)


def estimate_steps_per_call(column_count: int, max_rank: int, flop_limit: float) -> int:
    """Return how many steps on a whole Gram take about `flop_limit` multiply-adds, or complete a typical path."""
    return max(16, min(int(4 * flop_limit / column_count**2), 2 * max_rank + 16))


# Ridge and least squares

MAX_DECOMPOSED_SPARSE_RANK = 4_000
"""The smaller side of a sparse X up to which a ridge path is decomposed by default, in a few seconds."""
MAX_FACTORED_SPARSE_RANK = 12_000
"""The smaller side up to which a direct solver is still used if no iteration applies or converges."""
MIN_RIDGE_ITERATION_BUDGET = 20
"""Conjugate gradients rarely converge in fewer iterations."""
NEGLIGIBLE_RIDGE_ITERATION_SECONDS = 1e-3
"""For this long, conjugate gradients continue beyond their tolerance."""
MAX_NEGLIGIBLE_REFINEMENT_FLOPS = 20_000
"""Multiply-adds in a pass of iterative refinement that cost no more than the call around it."""
MIN_FACTORED_EIGENBASIS_SIZE = 64
"""Below this size, call overhead exceeds what is saved by leaving eigenvectors in factored form."""
MIN_SVD_BY_GRAM_SIZE = 100
"""Below this size, an eigendecomposition is not noticeably faster than an SVD."""
MAX_DESCENT_PASSES_PER_GRAM = 500
"""About the length of a gradient descent, so a Gram that costs more passes saves no time."""


def estimate_ridge_iteration_seconds(shape: tuple[int, int], entry_count: int, target_count: int) -> float:
    """Return the time of one product with X'X for all targets, with the vector work of conjugate gradients."""
    pass_factor = 1 if target_count == 1 else 2 + target_count / 8
    return 7e-10 * entry_count * pass_factor + COPY_SECONDS_PER_ENTRY * target_count * sum(shape) + 1.5e-5


def count_negligible_ridge_iterations(shape: tuple[int, int], entry_count: int, target_count: int) -> float:
    return NEGLIGIBLE_RIDGE_ITERATION_SECONDS / estimate_ridge_iteration_seconds(shape, entry_count, target_count)


def compute_ridge_iteration_budget(
    shape: tuple[int, int], entry_count: int, target_count: int, max_rank: int, unpenalised_count: int
) -> int:
    """Return the iterations on a sparse X that cost as much as a Cholesky solve, or 0 if they are too few to try."""
    gram_seconds = 1e-9 * entry_count**2 / max(shape) + 1e-8 * entry_count
    factor_seconds = 5e-9 * max_rank**2 + 7e-12 * max_rank**3
    projection_seconds = 1e-10 * shape[0] * unpenalised_count**2  # iterating needs a dense basis of those columns
    iteration_seconds = estimate_ridge_iteration_seconds(shape, entry_count, target_count)
    budget = int((gram_seconds + factor_seconds - projection_seconds) / iteration_seconds)
    return budget if budget >= MIN_RIDGE_ITERATION_BUDGET else 0


def should_descend_on_gram(column_count: int, entry_count: int, gram_seconds: float, pass_seconds: float) -> bool:
    """Whether gradient descent is faster with products by the Gram than with two passes over X."""
    return column_count**2 <= 2 * entry_count and gram_seconds < MAX_DESCENT_PASSES_PER_GRAM * pass_seconds
