"""The two products of dense working columns with a batch of models, on a tile of rows.

`columns` is Z', with a row per column. The other matrices have a row per model, of which `model_count` are used. So
the work is proportional to that count, and a family's kernel reads each model's rows contiguously.
"""

from fastlasso._kernels.jit import kernel
from fastlasso._kernels.simd import WIDTH, load, load_first, splat, splat_at, store, store_first, sum_lanes
from fastlasso._types import Matrix

_BAND_HEIGHT = 384  # rows for which four columns and eight models fit in the first-level cache


@kernel
def multiply_models(
    columns: Matrix, row_start: int, row_count: int, model_count: int, coefs: Matrix, predictors: Matrix
) -> None:
    """predictors[:, :row_count] <- coefs @ columns[:, row_start : row_start + row_count]."""
    for band_start in range(0, row_count, _BAND_HEIGHT):
        band_stop = min(band_start + _BAND_HEIGHT, row_count)
        whole_stop = band_stop - band_stop % WIDTH
        tail_count = band_stop - whole_stop
        for model in range(model_count):
            for i in range(band_start, band_stop, WIDTH):
                store_first(predictors, (model, i), splat(0.0), band_stop - i)
        # Columns that some model uses are collected in j0 to j3, and added four at a time.
        j0 = j1 = j2 = j3 = 0
        collected_count = 0
        for j in range(len(columns)):
            is_used = False
            for model in range(model_count):
                is_used |= coefs[model, j] != 0.0
            if is_used:
                j3 = j2
                j2 = j1
                j1 = j0
                j0 = j
                collected_count += 1
            if collected_count < (4 if j + 1 < len(columns) else 1):
                continue
            for model in range(model_count):
                w0 = splat_at(coefs, (model, j0))
                w1 = splat(coefs[model, j1] if collected_count > 1 else 0.0)
                w2 = splat(coefs[model, j2] if collected_count > 2 else 0.0)
                w3 = splat(coefs[model, j3] if collected_count > 3 else 0.0)
                for i in range(band_start, whole_stop, WIDTH):
                    row = row_start + i
                    total = load(predictors, (model, i)) + w0 * load(columns, (j0, row)) + w1 * load(columns, (j1, row))
                    total = total + w2 * load(columns, (j2, row)) + w3 * load(columns, (j3, row))
                    store(predictors, (model, i), total)
                if tail_count:
                    row = row_start + whole_stop
                    total = load_first(predictors, (model, whole_stop), tail_count)
                    total += w0 * load_first(columns, (j0, row), tail_count)
                    total += w1 * load_first(columns, (j1, row), tail_count)
                    total += w2 * load_first(columns, (j2, row), tail_count)
                    total += w3 * load_first(columns, (j3, row), tail_count)
                    store_first(predictors, (model, whole_stop), total, tail_count)
            collected_count = 0


@kernel
def correlate_models(
    columns: Matrix, row_start: int, row_count: int, model_count: int, residuals: Matrix, gradients: Matrix
) -> None:
    """Add residuals[:, :row_count] @ columns[:, row_start : row_start + row_count].T to `gradients`.

    The tile at row 0 overwrites `gradients`.
    """
    last = len(columns) - 1
    for band_start in range(0, row_count, _BAND_HEIGHT):
        band_stop = min(band_start + _BAND_HEIGHT, row_count)
        whole_stop = band_stop - band_stop % WIDTH
        tail_count = band_stop - whole_stop
        is_first_band = row_start + band_start == 0
        for j0 in range(0, last + 1, 4):
            # Past the last column, repeat it: the same sum is then stored twice.
            j1 = min(j0 + 1, last)
            j2 = min(j0 + 2, last)
            j3 = min(j0 + 3, last)
            for model in range(model_count):
                sum0 = sum1 = sum2 = sum3 = splat(0.0)
                for i in range(band_start, whole_stop, WIDTH):
                    residual = load(residuals, (model, i))
                    sum0 += residual * load(columns, (j0, row_start + i))
                    sum1 += residual * load(columns, (j1, row_start + i))
                    sum2 += residual * load(columns, (j2, row_start + i))
                    sum3 += residual * load(columns, (j3, row_start + i))
                if tail_count:
                    residual = load_first(residuals, (model, whole_stop), tail_count)
                    sum0 += residual * load_first(columns, (j0, row_start + whole_stop), tail_count)
                    sum1 += residual * load_first(columns, (j1, row_start + whole_stop), tail_count)
                    sum2 += residual * load_first(columns, (j2, row_start + whole_stop), tail_count)
                    sum3 += residual * load_first(columns, (j3, row_start + whole_stop), tail_count)
                total0 = sum_lanes(sum0)
                total1 = sum_lanes(sum1)
                total2 = sum_lanes(sum2)
                total3 = sum_lanes(sum3)
                if not is_first_band:
                    total0 += gradients[model, j0]
                    total1 += gradients[model, j1]
                    total2 += gradients[model, j2]
                    total3 += gradients[model, j3]
                gradients[model, j0] = total0
                gradients[model, j1] = total1
                gradients[model, j2] = total2
                gradients[model, j3] = total3
