"""The elastic net's checks of all columns. `gradient` is X'Sr, with a row per column and a lane per model."""

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.penalties.elastic_net import PenaltyParameters
from fastlasso._kernels.simd import PANEL, WIDTH, load_first, maximum, splat, splat_at, store_first
from fastlasso._types import Mask, Matrix, Vector


@kernel
def compute_max_violations(
    gradient: Matrix,
    parameters: PenaltyParameters,
    in_working_set: Mask,
    alphas: Vector,
    allowances: Vector,
    out: Vector,
) -> None:
    """out[k] <- max(0, |g_jk| - alphas[k] l1_j - allowances[k] std_j) over the columns j outside the working set.

    A gradient that points at a bound of 0 counts as 0. Two vectors of lanes share each read of the parameters.
    """
    l1, _, lower, upper, column_std = parameters
    stored_count = gradient.shape[1]
    for first in range(0, len(alphas), PANEL):
        second = first + WIDTH if first + WIDTH < len(alphas) else first
        first_alphas = load_first(alphas, first, len(alphas) - first)
        second_alphas = load_first(alphas, second, len(alphas) - second)
        first_allowances = load_first(allowances, first, len(alphas) - first)
        second_allowances = load_first(allowances, second, len(alphas) - second)
        first_maxima = splat(0.0)
        second_maxima = splat(0.0)
        for j in range(len(in_working_set)):
            if in_working_set[j]:
                continue
            upward = splat(1.0 if upper[j] > 0.0 else 0.0)
            downward = splat(-1.0 if lower[j] < 0.0 else 0.0)
            weight = splat_at(l1, j)
            std = splat_at(column_std, j)
            values = load_first(gradient, (j, first), stored_count - first)
            excess = maximum(values * upward, values * downward) - first_alphas * weight - first_allowances * std
            first_maxima = maximum(first_maxima, excess)
            values = load_first(gradient, (j, second), stored_count - second)
            excess = maximum(values * upward, values * downward) - second_alphas * weight - second_allowances * std
            second_maxima = maximum(second_maxima, excess)
        store_first(out, first, first_maxima, len(alphas) - first)
        store_first(out, second, second_maxima, len(alphas) - second)


@kernel
def update_screening_scores(
    gradient: Matrix,
    last: int,
    earlier: int,
    factor: float,
    parameters: PenaltyParameters,
    alpha: float,
    rounding_error: float,
    scores: Vector,
) -> None:
    """scores <- max(scores, |g| / threshold), where g = g[last] + factor * (g[last] - g[earlier])."""
    l1, _, lower, upper, column_std = parameters
    for j in range(len(scores)):
        value = gradient[j, last] + factor * (gradient[j, last] - gradient[j, earlier])
        correlation = max(value * (upper[j] > 0.0), -value * (lower[j] < 0.0))
        scores[j] = max(scores[j], correlation / (alpha * l1[j] + rounding_error * column_std[j] + 1e-300))


@kernel
def compute_alpha_max(gradient: Matrix, parameters: PenaltyParameters, rounding_error: float) -> float:
    """Return the largest |g_j| / l1_j in the first lane, over the gradients that exceed rounding error."""
    l1, _, lower, upper, column_std = parameters
    alpha_max = 0.0
    for j in range(len(l1)):
        correlation = max(gradient[j, 0] * (upper[j] > 0.0), -gradient[j, 0] * (lower[j] < 0.0))
        if correlation > alpha_max * l1[j] and correlation > rounding_error * column_std[j] and l1[j] > 0.0:
            alpha_max = correlation / l1[j]
    return alpha_max
