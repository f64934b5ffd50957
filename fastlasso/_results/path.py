"""A sequence of models, and a choice among them. The two classes refer to each other, so they share a module."""

import dataclasses
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from fastlasso._families.registry import get_family
from fastlasso._inputs import options
from fastlasso._numerics.memory import make_read_only
from fastlasso._results import criteria, hooks
from fastlasso._results.base import Immutable, Model
from fastlasso._results.coefficients import DenseRows, SparseRows
from fastlasso._results.degrees import ActiveGram
from fastlasso._results.fit import Fit
from fastlasso._results.knots import ExpandingField, KnotRows, KnotValues, interpolate_predictions
from fastlasso._tolerances import ALPHA_MATCH_TOLERANCE
from fastlasso._types import Indices, Mask, Matrix, Vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Path(Model):
    """L models, from the most penalised to the least. It is immutable, can be pickled, and holds no training data.

    With k targets, `intercepts`, `deviances`, `r2` and `df` have shape (L, k).

    Attributes
    ----------
    alphas, gaps : ndarray of shape (L,), or None for a path indexed by step
        With several targets, `gaps` holds the largest.
    steps : ndarray of shape (L,) or None
        The step at which each model was stored, where not every step is.
    intercepts : ndarray of shape (L,)
    deviances : ndarray of shape (L,)
        The weighted residual sum of squares, or a GLM's deviance.
    moves : list of (column, +1 or -1), or None
        The columns entering and leaving, in order, for least-angle and forward paths.
    noise_variance : float or None
        The full least-squares estimate, where the rows outnumber the columns and the whole Gram was formed.
    """

    rows: SparseRows | DenseRows | KnotRows
    intercepts: ExpandingField = ExpandingField()  # noqa: RUF009 (a descriptor, not a default)
    deviances: ExpandingField = ExpandingField()  # noqa: RUF009
    null_deviance: float | Vector
    n_samples: int
    fit_intercept: bool
    alphas: Vector | None = None
    gaps: Vector | None = None
    steps: Indices | None = None
    converged: Mask | None = None
    n_iter: Indices | None = None
    histories: tuple[Vector, ...] | None = None
    moves: Any = None
    piecewise_linear: bool = False
    """Whether the models are knots, between which the exact solution is linear in alpha."""
    noise_variance: float | Vector | None = None
    degrees_of_freedom: Vector | ActiveGram | KnotValues | None = None
    """`df` without the intercept, or the data from which it is computed on first use."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for history in self.histories or ():
            history.setflags(write=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Fit:
        index = operator.index(index)
        model_count = len(self.rows)
        if not -model_count <= index < model_count:
            raise IndexError(f"Index {index} is out of range for a path of {model_count} models.")
        index %= model_count
        stored = vars(self)  # reading the attribute would expand KnotValues for every model
        return Fit(
            coef=self._split_targets(self.rows.get_row(index)),
            intercept=_get_entry(stored["intercepts"], index),
            alpha=_get_entry(self.alphas, index),
            gap=_get_entry(self.gaps, index),
            converged=self.converged is None or bool(self.converged[index]),
            n_iter=0 if self.n_iter is None else int(self.n_iter[index]),
            history=None if self.histories is None else self.histories[index],
            r2=self._compute_r2(_get_entry(stored["deviances"], index)),
            **self.get_shared_fields(),
        )

    def _split_targets(self, coefs: Matrix) -> Matrix:
        """Reshape the last axis from (k * p,) to (k, p), unless k = 1."""
        if self.n_targets == 1:
            return coefs
        return coefs.reshape(*coefs.shape[:-1], self.n_targets, self.n_features)

    @cached_property
    def coefs(self) -> Matrix:
        """Dense coefficients of shape (L, p), or (L, k, p), built on first use."""
        return make_read_only(self._split_targets(self.rows.to_dense()))

    @property
    def sparse_coefs(self) -> sp.csr_array:
        """A new CSR array of shape (L, p), or (L, k * p)."""
        return self.rows.to_csr()

    @property
    def n_nonzero(self) -> Indices:
        """How many features each model uses, for any target."""
        return self.rows.count_features(self.n_features)

    @cached_property
    def r2(self) -> Vector:
        """The fraction of the null deviance that each model explains on the training rows; 0 if there is none."""
        return make_read_only(self._compute_r2(self.deviances))

    def _compute_r2(self, deviances: Any) -> Any:
        """Return 1 - deviances / null_deviance, or 0 where null_deviance is 0. A float gives a float."""
        null_deviance = self.null_deviance
        if self.n_targets > 1:
            return (null_deviance - deviances) / np.where(null_deviance > 0, null_deviance, np.inf)
        null_deviance = float(null_deviance)
        return (null_deviance - deviances) / (null_deviance if null_deviance > 0 else np.inf)

    @cached_property
    def df(self) -> Vector | None:
        """Degrees of freedom, intercept included; None where there is no formula for them."""
        values = self.degrees_of_freedom
        if values is None:
            return None
        if isinstance(values, KnotValues):
            values = values.expanded
        elif isinstance(values, ActiveGram):
            values = self._compute_missing_df(values)
        return make_read_only(values + float(self.fit_intercept))

    def _compute_missing_df(self, gram: ActiveGram) -> Vector:
        """Return `gram.known`, with each NaN replaced by the value that `gram` computes for that model and target."""
        values = np.full((len(self), self.n_targets), np.nan) if gram.known is None else gram.known.copy()
        for index in np.flatnonzero(np.isnan(values).any(axis=1)).tolist():
            coefs = self.rows.get_row(index).reshape(self.n_targets, -1)
            alpha = 0.0 if self.alphas is None else self.alphas[index]
            for target in np.flatnonzero(np.isnan(values[index])):
                values[index, target] = gram.compute_df(coefs[target], alpha)
        return values.reshape(self.intercepts.shape)

    def at(self, alpha: float) -> Fit:
        """The exact model at `alpha`: a stored one, or one between two knots of a least-angle path."""
        alpha = options.check_real("alpha", alpha)
        if self.alphas is None:
            raise ValueError("This path is indexed by step, not by alpha. Use path[step].")
        nearest = int(np.abs(self.alphas - alpha).argmin())
        if abs(self.alphas[nearest] - alpha) <= ALPHA_MATCH_TOLERANCE * alpha:
            return self[nearest]
        if not self.piecewise_linear:
            raise ValueError(
                f"alpha={alpha:g} is not on this path's grid (the nearest is {self.alphas[nearest]!s}), and "
                f"interpolating would be inexact. Call {self._format_refit_call()}, with this path's other options."
            )
        if alpha < self.alphas[-1]:
            raise ValueError(
                f"The path ends at alpha={self.alphas[-1]:g}, above alpha={alpha:g}. "
                "Compute it with a lower alpha_min or a higher max_steps."
            )
        return self._interpolate_knots(self.alphas, alpha)

    def _interpolate_knots(self, knots: Vector, alpha: float) -> Fit:
        """Return the model at `alpha`, between two of the descending `knots`. Above the first, it is the first."""
        end_index = int(np.searchsorted(-knots, -alpha))
        start_index = max(end_index - 1, 0)
        fraction = (knots[start_index] - alpha) / (knots[start_index] - knots[end_index]) if end_index else 0.0
        start = self[start_index]
        end = self[end_index]
        return Fit(
            coef=start.coef + fraction * (end.coef - start.coef),
            intercept=start.intercept + fraction * (end.intercept - start.intercept),
            alpha=alpha,
            gap=None if self.gaps is None else float(self.gaps[[start_index, end_index]].max()),
            converged=start.converged and end.converged,
            **self.get_shared_fields(),
        )

    def _format_refit_call(self) -> str:
        """Return the call that fits this path's method at one alpha."""
        if self.method == "ridge":
            return "ridge(X, y, alpha)"
        arguments = {
            f"l1_ratio={self.l1_ratio}": self.l1_ratio not in (None, 1),
            "groups=groups": "group" in self.method,
            "sparse_group=sparse_group": "sparse" in self.method,
            "multitask=True": "multi" in self.method,
            f"family={self.family!r}": not get_family(self.family).is_least_squares,
            "offset=offset": self.needs_offset,
        }
        keywords = "".join(f"{argument}, " for argument, is_needed in arguments.items() if is_needed)
        if self.gamma not in (None, 1):
            return f"lasso_cv(X, y, alphas=[alpha], {keywords}relax=True), whose candidates hold each gamma"
        return f"lasso(X, y, alpha, {keywords}warm_start=path)"

    def expand_models(self, models: Indices) -> Path:
        """Return the models at the indices `models` of a path with KnotRows, as a path of plain arrays."""
        assert isinstance(self.rows, KnotRows)
        stored = vars(self)
        names = ("intercepts", "deviances", "degrees_of_freedom", "alphas", "gaps", "converged")
        fields = {name: stored[name][models] for name in names if stored[name] is not None}
        return dataclasses.replace(self, rows=self.rows.take_rows(models), **fields)

    def predict(self, X: Any, offset: Any = None, kind: str = "mean") -> Matrix:
        """Predictions of shape (n, L), or (n, L, k). See `Fit.predict`."""
        if isinstance(self.rows, KnotRows):
            columns, coefs = self.rows.knots.compact_columns(self.n_features)
            knot_predictions = self._predict(X, columns, coefs, vars(self)["intercepts"].values, offset, kind)
            return interpolate_predictions(self.rows.index, knot_predictions)
        columns, coefs = self.rows.compact_columns(self.n_features)
        return self._predict(X, columns, coefs, self.intercepts, offset, kind)

    def select(self, criterion: str, noise_variance: float | None = None) -> Selection:
        """Choose a model by "aic", "aicc", "bic" or "ebic": RSS / noise_variance, or the deviance, plus a term in df.

        `noise_variance` defaults to the full least-squares estimate.
        """
        options.check_choice("criterion", criterion, criteria.CRITERIA)
        batches: Iterable[Path] = [self]
        if isinstance(self.rows, KnotRows):  # expanding all models at once takes memory quadratic in the target count
            batches = map(self.expand_models, self.rows.index.split_models())
        errors = np.concatenate([batch._compute_criterion(criterion, noise_variance) for batch in batches])
        return Selection(path=self, criterion=criterion, errors=errors, best_index=int(errors.argmin()))

    def _compute_criterion(self, criterion: str, noise_variance: float | None) -> Vector:
        """Return `criterion` for each model, summed over the targets."""
        if self.df is None:
            raise ValueError(f"This {self.method} path has no degrees of freedom. Choose a model by cross-validation.")
        complexity = criteria.compute_complexity(
            criterion, self.df, self.n_samples, self.n_features, self.fit_intercept
        )
        scores = self.deviances / self._get_dispersion(noise_variance) + complexity
        return scores.reshape(len(self), -1).sum(axis=1)

    def _get_dispersion(self, noise_variance: float | None) -> float | Vector:
        """Return the divisor of the deviance in a criterion: 1 for a GLM, or else the noise variance."""
        if not get_family(self.family).is_least_squares:
            if noise_variance is not None:
                raise ValueError(f"noise_variance must be None for family={self.family!r}, not {noise_variance!r}.")
            return 1.0
        if noise_variance is not None:
            return options.check_real("noise_variance", noise_variance, exclude_low=True)
        if self.noise_variance is None:
            criteria.raise_unknown_noise_variance(self.n_samples, self.n_features + self.fit_intercept)
        return criteria.clip_noise_variance(self.noise_variance, self.null_deviance)

    def to_frame(self) -> Any:
        """A pandas frame with one row per model."""
        return hooks.create_frame(self)

    def plot(
        self, x: str | None = None, ax: Axes | None = None, *, n_labels: int = 7, target: int | None = None
    ) -> Axes:
        """Draw the coefficients along the path, with the largest named. It needs the extra `plot`.

        Parameters
        ----------
        x : {"alpha", "l1", "step"}, optional
            The horizontal axis. By default "alpha" for a grid, "l1" for least-angle knots, and otherwise "step".
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        n_labels : int
            How many features to colour and name.
        target : int, optional
            Which of several targets to draw. By default, each feature's 2-norm across them.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return hooks.draw_result(self, x=x, ax=ax, n_labels=n_labels, target=target)

    def __repr__(self) -> str:
        return hooks.format_result(self)


def _get_entry(values: Vector | KnotValues | None, index: int) -> Any:
    """Return `values[index]`: a float, an array with an entry per target, or None if `values` is None."""
    if values is None:
        return None
    entry = values[index]
    return entry if entry.ndim else float(entry)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Selection(Immutable):
    """A path on all the data, with a score for each model. It is immutable, can be pickled, and holds no training data.

    Attributes
    ----------
    path : Path
    criterion : str
        What `errors` measures.
    errors : ndarray of shape (L,)
        Lower is better.
    standard_errors : ndarray of shape (L,), or None without folds
    fold_errors : ndarray of shape (K, L), or None without folds
    best_index : int
        The index of `best` in `path`.
    candidates : tuple of Selection
        With several `l1_ratio` or `gamma`, the selection for each. The arrays above are those of the best candidate.
    """

    path: Path
    criterion: str
    errors: Vector
    best_index: int
    standard_errors: Vector | None = None
    fold_errors: Matrix | None = None
    candidates: tuple[Selection, ...] = ()
    estimate_errors: Vector | None = None
    """The standard error of `errors` where they are a randomised estimate, as GCV is on large sparse data."""

    @property
    def best(self) -> Fit:
        """The selected model, `path[best_index]`.

        It has the lowest error, except that `ridge_gcv` may reject alphas at which the fit nearly interpolates y.
        """
        return self.path[self.best_index]

    @property
    def best_1se_index(self) -> int:
        """The index of `best_1se` in `path`."""
        if self.standard_errors is None or not np.isfinite(self.standard_errors[self.best_index]):
            raise ValueError("best_1se needs standard errors, which come from two or more folds. Use best.")
        max_error = self.errors[self.best_index] + self.standard_errors[self.best_index]
        return int(np.argmax(self.errors <= max_error))

    @property
    def best_1se(self) -> Fit:
        """The most penalised model whose error is within one standard error of the best."""
        return self.path[self.best_1se_index]

    def predict(self, X: Any, offset: Any = None, kind: str = "mean") -> Matrix:
        """The predictions of `best`."""
        return self.best.predict(X, offset, kind)

    def to_frame(self) -> Any:
        """A pandas frame with one row for every candidate model."""
        return hooks.create_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the errors with their standard errors, and mark the selected models. It needs the extra `plot`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return hooks.draw_result(self, ax=ax)

    def __repr__(self) -> str:
        return hooks.format_result(self)
