"""A new penalty needs only its classes and a registration, even if each model has its own weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlasso as fl
from fastlasso._models.penalty_specs import registry
from fastlasso._models.penalty_specs.elastic_net import ElasticNetSpec
from fastlasso._numerics.plan import force_plan
from fastlasso._penalties.elastic_net import ElasticNetPenalty
from fastlasso._solvers.quadratic.automatic import AutoSolver
from fastlasso._solvers.quadratic.problem import BatchSolution, WorkingSetSolver

GAMMA = 8.0


class MinimaxConcavePenalty(ElasticNetPenalty):
    """Its slope falls from alpha at w = 0 to 0 at |w| = GAMMA * alpha."""

    is_linear_in_alpha = False

    def linearise(self, coef, alpha):
        return self.with_l1_factors(np.maximum(1 - np.abs(coef[0]) / (GAMMA * alpha), 0))


class ReweightedSolver(WorkingSetSolver):
    """Solves the tangent lasso until it is a fixed point."""

    def solve(self, problem, start, alphas):
        coefs = [start]
        for alpha in alphas:
            coef = coefs[-1]
            for _ in range(25):
                tangent = problem._replace(penalty=problem.penalty.linearise(coef, alpha), previous_solution=None)
                coef = AutoSolver().solve(tangent, coef.copy(), np.array([alpha])).coefs[0]
            coefs.append(coef)
        return BatchSolution(np.array(coefs[1:]), np.ones(len(alphas), np.int64))


class MinimaxConcaveSpec(ElasticNetSpec):
    default_solver = ReweightedSolver

    def create_penalty(self, parameters, design, columns):
        return MinimaxConcavePenalty(parameters)


@pytest.mark.parametrize("use_gram", [False, True])
def test_a_registered_concave_penalty_has_a_stationary_path(monkeypatch, use_gram):
    monkeypatch.setattr(registry, "PENALTY_SPECS", [MinimaxConcaveSpec])
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 40))
    y = X[:, :3] @ [3.0, -2.0, 0.5] + rng.normal(size=200)
    with force_plan(use_gram=use_gram, candidate_limit=4):
        path = fl.lasso_path(X, y, 12, 0.03)
    assert path.converged.all()
    assert abs(path[-1].coef[0]) > GAMMA * path.alphas[-1]
    for fit in path:
        gradient = (y - fit.predict(X)) @ X / len(y)
        slopes = np.maximum(fit.alpha - np.abs(fit.coef) / GAMMA, 0)
        assert_allclose(gradient[fit.support], (slopes * np.sign(fit.coef))[fit.support], atol=1e-8)
        assert (np.abs(gradient) <= slopes + 1e-8).all()
