"""The Gram of a working set after the unpenalised columns F are regressed out: G - G[:, F] G[F, F]^+ G[F].

The pseudo-inverse gives dependent unpenalised columns the refit of minimum norm, which a pivoted factor would not.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, svd

from fastlasso._data.design import WorkingSet
from fastlasso._numerics.plan import choose_route, get_plan
from fastlasso._penalties.base import Penalty
from fastlasso._solvers.refinement.factored_loss import FactoredLoss, can_factor, factor_loss
from fastlasso._tolerances import MIN_PARTIAL_VARIANCE_FRACTION, PARTIAL_GRAM_RANK_TOLERANCE
from fastlasso._types import Indices, Mask, Matrix, Vector


class PartialGram(NamedTuple):
    columns: Indices
    gram: Matrix
    unpenalised: Indices
    """The positions of F in `columns`."""
    regression: Matrix
    """The coefficients of each column on F, of shape (len(unpenalised), len(columns))."""
    loss: FactoredLoss | None = None
    """If the rows were factored: the loss as a function of the penalised coefficients, with the others refitted."""


def compute_partial_gram(working_set: WorkingSet, penalty: Penalty, target: int) -> PartialGram:
    """Use the Gram if it is accurate or the rows cannot be factored, and otherwise the QR factor of the rows.

    `penalty` covers the working set.
    """
    columns = working_set.columns
    design = working_set.design
    unpenalised = np.flatnonzero(penalty.is_unpenalised)
    if not len(unpenalised):
        return PartialGram(columns, working_set.gram, unpenalised, np.empty((0, len(columns))))
    gram = working_set.gram[: len(columns), : len(columns)]
    partial_gram, is_accurate = _regress_with_gram(gram, columns, unpenalised, penalty.column_std[unpenalised])
    is_usable = penalty.is_usable
    use_row_factor = choose_route(get_plan().use_row_factor, not is_accurate[is_usable].all())
    if not (use_row_factor and can_factor(design, len(columns))):
        return partial_gram
    loss = factor_loss(design, columns[is_usable], np.array([target]))
    return _regress_with_factor(_pad_loss(loss, is_usable), columns, unpenalised)


def _pad_loss(loss: FactoredLoss, is_usable: Mask) -> FactoredLoss:
    """Insert zeros in `matrix` and `sizes` for the constant and excluded columns, which were not factored."""
    matrix = np.zeros((len(loss.matrix), len(is_usable)))
    matrix[:, is_usable] = loss.matrix
    sizes = np.zeros(len(is_usable))
    sizes[is_usable] = loss.sizes
    return loss._replace(matrix=matrix, sizes=sizes)


def _regress_with_gram(
    gram: Matrix, columns: Indices, unpenalised: Indices, unpenalised_std: Vector
) -> tuple[PartialGram, Mask]:
    """Also return the columns for which it is accurate: F must be well conditioned, the others far from its span."""
    scaled_rows = gram[unpenalised] / unpenalised_std[:, None]
    eigenvalues, eigenvectors = eigh(scaled_rows[:, unpenalised] / unpenalised_std)
    is_nonzero = eigenvalues > PARTIAL_GRAM_RANK_TOLERANCE * eigenvalues[-1]
    whitening = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
    projections = whitening.T @ scaled_rows
    partial_gram = gram - projections.T @ projections
    regression = whitening @ projections / unpenalised_std[:, None]
    is_accurate = partial_gram.diagonal() > MIN_PARTIAL_VARIANCE_FRACTION * gram.diagonal()
    is_accurate[unpenalised] = eigenvalues[0] > MIN_PARTIAL_VARIANCE_FRACTION * eigenvalues[-1]
    return PartialGram(columns, partial_gram, unpenalised, regression), is_accurate


def _regress_with_factor(loss: FactoredLoss, columns: Indices, unpenalised: Indices) -> PartialGram:
    """Project the factor M off an orthonormal basis U of M[:, F]. The partial Gram is that of M - U U'M."""
    sizes = loss.sizes[unpenalised]
    basis, singular_values, right_vectors = svd(loss.matrix[:, unpenalised] / sizes, full_matrices=False)
    rank = np.count_nonzero(singular_values > loss.rank_tolerance)
    basis = basis[:, :rank]
    projections = basis.T @ loss.matrix
    regression = (right_vectors[:rank].T / singular_values[:rank]) @ projections / sizes[:, None]
    matrix = loss.matrix - basis @ projections
    matrix[:, unpenalised] = 0.0
    responses = loss.responses - loss.responses @ basis @ basis.T
    partial_loss = loss._replace(matrix=matrix, responses=responses)
    return PartialGram(columns, matrix.T @ matrix, unpenalised, regression, partial_loss)
