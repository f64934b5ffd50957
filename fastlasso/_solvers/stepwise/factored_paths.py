"""Computing a path again on a QR factor of X, if it needed more digits than a Gram has.

`loss` is the factor of `columns`, which are all the usable ones, for the path's target.
"""

import numpy as np

from fastlasso._solvers.refinement.active_set import Minimum
from fastlasso._solvers.refinement.factored_loss import FactoredLoss
from fastlasso._solvers.refinement.forward import FactoredSelection
from fastlasso._solvers.refinement.homotopy import FactoredHomotopy
from fastlasso._solvers.refinement.solver import certify_minimum
from fastlasso._solvers.stepwise.greedy_path import GreedyPath
from fastlasso._solvers.stepwise.knot_path import KnotPath
from fastlasso._types import Indices


def recompute_knot_path(original: KnotPath, loss: FactoredLoss, columns: Indices) -> KnotPath:
    """Return a new least-angle path with the settings of `original`."""
    settings = original.settings
    null_model = original.null_model
    path = KnotPath(original.design, original.target, original.penalty, null_model, settings)
    penalty = path.penalty.select_columns(columns)
    gap_tolerance = null_model.to_absolute(settings.gap_tolerance)
    active_masks = []
    for knot in FactoredHomotopy(loss, penalty.get_terms(1.0), settings.method).iterate_knots(settings.alpha_min):
        statistics = {"alphas": np.array([knot.alpha])}
        if path.has_gaps:
            minimum = Minimum(knot.coef[None], knot.residuals[None], 0)
            gap = certify_minimum(loss, penalty, knot.alpha, minimum, gap_tolerance).gap
            statistics["gaps"] = null_model.to_relative(np.array([gap]))
        path.append_factored_model(loss, columns, knot.coef, **statistics)
        path.alpha = knot.alpha
        active_masks.append(knot.is_active)
        if path.has_reached_limit:
            break
    path.append_moves(columns, path.models["alphas"], np.array(active_masks))
    return path


def recompute_greedy_path(original: GreedyPath, loss: FactoredLoss, columns: Indices) -> GreedyPath:
    """Return a new forward-selection path for the problem of `original`."""
    problem = original.problem
    path = GreedyPath(problem, original.target)
    selection = FactoredSelection(loss, problem.divisors[columns], problem.method)
    path.forced_count = selection.forced_count
    path.append_factored_model(loss, columns, selection.compute_coef())
    for position in selection.iterate_steps():
        if not path.record_steps([int(columns[position])]):
            break
        path.append_factored_model(loss, columns, selection.compute_coef())
    return path
