"""The part of a design in this process that does not depend on X: the weights, the targets and their losses."""

from functools import cached_property

import numpy as np

from fastlasso._data.design import Design
from fastlasso._families.likelihood import Likelihood
from fastlasso._kernels.losses.gaussian import compute_weighted_residuals
from fastlasso._types import Matrix, Vector


class RowResponseDesign(Design):
    """`y` has a column per target, and `sample_weight` is as the caller gave it. Only a GLM has an `offset`."""

    y: Matrix
    sample_weight: Vector
    offset: Vector | None

    @cached_property
    def normalised_weights(self) -> Vector:
        """The weights s, which sum to 1."""
        return self.sample_weight / self.total_weight

    @cached_property
    def centred_y(self) -> tuple[Vector, Matrix]:
        """The mean of each target, and the targets less their means, one per row. With no intercept the means are 0."""
        if not self.fit_intercept:
            return np.zeros(self.n_targets), self.y.T.copy()
        shift = self.y[self.sample_weight.argmax()]  # keeps a constant y exactly constant
        deviations = np.subtract(self.y.T, shift[:, None], order="C")
        correction = np.einsum("ki,i", deviations, self.normalised_weights)
        deviations -= correction[:, None]
        return shift + correction, deviations

    @cached_property
    def likelihoods(self) -> list[Likelihood]:
        """A GLM's loss for each target."""
        weights = self.normalised_weights
        return [Likelihood(self.response.family, y, self.offset, weights, weights @ y) for y in self.y.T]

    def weigh_residuals(self, fitted: Matrix, model_count: int, target: int | slice | None) -> Vector:
        """Replace a padded block of fitted values by the weighted residuals Sr, and return the losses.

        `target` is as in GradientRequest.
        """
        _, targets = self.centred_y
        if target is None:
            y = np.zeros(len(fitted))
        elif isinstance(target, slice):
            fitted[:, :model_count] -= np.tile(targets[target].T, model_count // len(targets[target]))
            y = np.zeros(len(fitted))
        else:
            y = targets[target]
        losses = np.empty(model_count)
        compute_weighted_residuals(fitted, y, self.normalised_weights, self.fit_intercept, losses)
        return losses
