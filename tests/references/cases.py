"""Random problems, and transformations that must not change their solutions. `choose(*values)` makes every choice."""

from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

import fastlasso as fl
from fastlasso._numerics.plan import force_plan


def _round_to_dyadic(values):
    """Round to multiples of 2^-10, so that scaling and shifting are exact."""
    return np.round(values * 1024) / 1024


def _draw_columns(choose, rng, n, p):
    rho = choose(0.0, 0.5, 0.98)
    X = np.sqrt(1 - rho) * rng.normal(size=(n, p)) + np.sqrt(rho) * rng.normal(size=(n, 1))
    quantise = choose(_round_to_dyadic, _round_to_dyadic, np.round, lambda X: (X > 0) * 1.0)
    X = quantise(X) * (rng.random((n, p)) < choose(1, 1, 0.3))
    a, b, c = rng.integers(p, size=3)
    if choose(False, False, True):  # a linearly dependent column
        X[:, a] = choose(1, -1) * X[:, b] + choose(0, 1) * X[:, c] + choose(0, 0, 5)
    if choose(False, False, False, True):  # a constant column
        X[:, c] = choose(0.75, 0.0)
    if choose(False, False, False, True):  # a duplicate row
        X[-1] = X[0]
    return X


def _draw_target(choose, rng, X, family):
    signal = X[:, :3] @ np.round(rng.normal(size=min(X.shape[1], 3)) * 2) / 2
    if family == "binomial":
        labels = signal + rng.logistic(size=len(X)) > 0
        labels[:2] = False, True  # both classes occur
        return labels.astype(float)
    if family == "poisson":
        counts = rng.poisson(choose(1, 30) * np.exp(signal.clip(-3, 3))).astype(float)
        counts[0] += 1  # not all zero
        return counts
    return choose(_round_to_dyadic, np.round)(
        signal + choose(1, 1, 1, 0.02, 0) * rng.normal(size=len(X)) + choose(0, 3)
    )


def draw_case(
    choose, family="gaussian", rows=(8, 1, 2, 3, 5, 13, 30, 70), columns=(3, 1, 2, 5, 12, 30, 90), target_count=1
):
    """Return X, y and the shared options. `rows` and `columns` list the sizes to draw from; `units` scales X."""
    rng = np.random.default_rng(choose(*range(1000)))
    n = max(choose(*rows), 1 if family == "gaussian" else 3)
    p = choose(*columns)
    X = _draw_columns(choose, rng, n, p)
    y = np.column_stack([_draw_target(choose, rng, X, family) for _ in range(target_count)])
    units = 2.0 ** np.round(rng.uniform(-1, 1, p) * choose(0, 0, 3, 12))
    options = {
        "fit_intercept": choose(True, True, False),
        "standardize": choose(False, True, False, rng.random(p) < 0.5),
    }
    weights = choose(None, None, rng.integers(0, 4, n) * 1.0, 10 ** rng.uniform(-2, 1, n))
    if weights is not None:
        weights[:2] = np.ceil(weights[:2] + 0.5)
    unpenalised_fraction = min(0.25, 3 / p)
    mixed_factors = rng.choice([0, 0.5, 1, np.inf], p, p=[unpenalised_fraction, 0.3, 0.6 - unpenalised_fraction, 0.1])
    options |= {"sample_weight": weights, "penalty_factor": choose(None, None, rng.uniform(0.2, 3, p), mixed_factors)}
    return SimpleNamespace(X=X * units, y=y if target_count > 1 else y[:, 0], options=options, units=units, rng=rng)


def draw_bounds(choose, case):
    lower, upper = case.rng.choice([0, 0.25, 1, np.inf], (2, len(case.units))) / case.units
    return choose((0.0, np.inf), (-lower, upper))


FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32) if (X.astype(np.float32) == X).all() else X,
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
}
# Without a plan, data this small would always be solved on the full Gram.
WORKING_SET = {"use_gram": False, "candidate_limit": 2}
ROUTES = {
    "cost model": {},
    "Gram": {"use_gram": True},
    "working set": WORKING_SET,
    "knots": WORKING_SET | {"use_knots": True},
    "sketch": {"use_gram": False, "candidate_limit": 8, "use_sketch": True},
    "row blocks": WORKING_SET | {"use_row_blocks": True},
    "iterative": WORKING_SET | {"use_iterative": True},
    "dual": WORKING_SET | {"use_dual": True},
    "row factor": {"use_row_factor": True, "candidate_limit": 2},
}
INEXACT_ROUTES = ("iterative", "dual")  # these stop at `tol`; the others solve a linear system
DENSE_FORMS = ("C", "F", "strided", "float32")
REQUIRED_FORMS = {"sketch": FORMS, "row blocks": DENSE_FORMS, "iterative": ("csr", "csc")}


class TransformedCase:
    """A case that is rescaled, shifted and permuted, with repeated rows for weights, in any storage, on any route.

    `penalty_degree` is the power of the coefficients in the penalty, or None if it mixes powers, which rules out
    rescaling. `keep_rows` and `keep_columns` preserve their order. `allow_moments` lets `Moments` replace the rows.
    `routes` lists the keys of ROUTES to draw from.
    """

    def __init__(
        self, choose, case, penalty_degree=1, keep_rows=False, keep_columns=False, allow_moments=True, routes=ROUTES
    ):
        n, p = case.X.shape
        rng = case.rng
        options = dict(case.options)
        is_gaussian = options.get("family", "gaussian") == "gaussian"
        standardize = options.get("standardize", False)
        self.x_unit = choose(1.0, 2.0**-27, 2.0**27) if penalty_degree and np.ndim(standardize) == 0 else 1.0
        self.y_unit = choose(1.0, 2.0**-27, 2.0**27) if penalty_degree and is_gaussian else 1.0
        self.alpha_unit = self.y_unit if penalty_degree == 1 else 1.0
        if penalty_degree and not np.any(standardize):
            self.alpha_unit *= self.x_unit**penalty_degree
        shift = choose(0, 0, 100, 2**30) * options.get("fit_intercept", False)
        self.x_shift = shift * case.units * rng.integers(0, 2, p)
        self.y_shift = shift if is_gaussian else 0
        rows = np.arange(n) if keep_rows else rng.permutation(n)
        weights = options["sample_weight"]
        if weights is not None and not keep_rows and (weights % 1 == 0).all() and choose(False, True):
            rows = np.repeat(rows, weights[rows].astype(int))
            options["sample_weight"] = None
        self.columns = np.arange(p) if keep_columns else rng.permutation(p)
        for name in ("sample_weight", "offset"):
            if np.ndim(options.get(name)):
                options[name] = options[name][rows]
        for name in ("standardize", "penalty_factor", "groups"):
            if np.ndim(options.get(name)):
                options[name] = options[name][self.columns]
        if "bounds" in options:
            bounds = (np.broadcast_to(bound, p)[self.columns] for bound in options["bounds"])
            options["bounds"] = tuple(bound * self.y_unit / self.x_unit for bound in bounds)
        X = ((case.X + self.x_shift) * self.x_unit)[rows][:, self.columns]
        y = ((case.y + self.y_shift) * self.y_unit)[rows]
        self.route = choose(*routes)
        all_forms = [*FORMS, "moments"] if allow_moments and is_gaussian else FORMS
        self.form = choose(*REQUIRED_FORMS.get(self.route, all_forms))
        if self.form == "moments":
            self.data = fl.Moments.from_arrays(X, y, sample_weight=options.pop("sample_weight")), None
        else:
            self.data = FORMS[self.form](X), y
        self.options = options

    def call(self, function, *arguments, **overrides):
        with force_plan(**ROUTES[self.route]):
            return function(*self.data, *arguments, **self.options | overrides)

    def restore(self, fit):
        """Return `fit` in the original units and order. `intercept_error` bounds the rounding caused by the shift."""
        coef = np.empty(fit.coef.shape)
        coef[..., self.columns] = fit.coef * self.x_unit / self.y_unit
        return SimpleNamespace(
            coef=coef,
            intercept=fit.intercept / self.y_unit - self.y_shift + coef @ self.x_shift,
            alpha=None if fit.alpha is None else fit.alpha / self.alpha_unit,
            gap=fit.gap,
            intercept_error=2e-15 * (self.y_shift + np.max(np.abs(coef) @ self.x_shift)),
        )
