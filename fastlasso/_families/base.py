"""The interface of a family: everything that the package needs to know about a loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from fastlasso._inputs.arrays import read_targets
from fastlasso._kernels.losses.rows import ResponseRows
from fastlasso._types import Matrix, Vector

type Classes = tuple[Any, Any] | None
"""The labels that y = 0 and y = 1 stand for, or None if y is numeric."""


class Family(ABC):
    """A convex loss l(y, eta) of the linear predictor eta, with the checks and scores that go with it.

    An instance holds no data, and is pickled to Dask workers. Each row has one predictor. The kernel's arrays have a
    row per model, so a family with K predictors would take K consecutive rows for each.
    """

    name: str
    """The value of the `family` argument, which results store."""
    is_least_squares = False
    """Whether l = (y - eta)^2 / 2. Moments then determine the fit, and the intercept follows from the means."""
    has_canonical_link = False
    """Whether -dl/deta = y - mean. The gradient of the intercept-only model is then the least-squares one."""
    is_row_separable = True
    """Whether the loss is a sum over rows, so that its kernel may be given a tile of them."""
    has_classes = False
    """Whether y may hold labels, which `read_response` encodes."""
    has_strata = False
    """Whether `compute_strata` depends on y."""
    metric_names: tuple[str, ...] = ("deviance", "mse", "mae")
    """The values of `loss` that cross-validation accepts."""

    def read_response(self, y: Any, row_count: int) -> tuple[Matrix, Classes]:
        """Check y, and return it with a column per target, and its classes."""
        try:
            targets = read_targets(y, row_count)
        except TypeError as error:
            if y is None:
                raise
            hint = 'If y holds class labels, pass family="binomial" to lasso, lasso_path or lasso_cv.'
            raise TypeError(f"{error} {hint}") from None
        self.check_range(targets)
        return targets, None

    def check_range(self, targets: Matrix) -> None:  # noqa: B027
        """Raise ValueError if a finite value in `targets` is outside the family's range."""

    @abstractmethod
    def compute_null_intercept(self, y_mean: float) -> float:
        """Return the link of `y_mean`: the intercept of the model with no column and no offset.

        Raise ValueError if it is infinite.
        """

    @abstractmethod
    def compute_mean(self, linear_predictor: Matrix) -> Matrix:
        """Apply the inverse link."""

    @abstractmethod
    def compute_losses(self, y: Matrix, linear_predictor: Matrix) -> Matrix:
        """Return l(y, eta) elementwise, with broadcasting."""

    @abstractmethod
    def compute_saturated_losses(self, y: Matrix) -> Matrix:
        """Return the infimum of l(y, eta) over eta, elementwise."""

    def compute_deviances(self, y: Matrix, linear_predictor: Matrix) -> Matrix:
        return 2 * (self.compute_losses(y, linear_predictor) - self.compute_saturated_losses(y))

    def evaluate_loss(
        self, rows: ResponseRows, intercepts: Vector, predictors: Matrix, hessian_weights: Matrix, sums: Matrix
    ) -> None:
        """Compute the loss, gradient and Hessian weights of a batch of models: see `_kernels/losses/rows.py`.

        Every family but least squares calls its kernel here.
        """
        raise NotImplementedError

    def compute_strata(self, y: Matrix) -> Matrix | None:
        """Return the columns by which folds are stratified, most important first."""
        return None

    def select_fittable_folds[Key](self, training_means: Mapping[Key, Vector], classes: Classes) -> list[Key]:
        """Return the folds with a finite intercept, given the mean of each target in their training rows."""
        return list(training_means)
