"""The table of cases: a job on a problem, with its candidate fastest peers and its target speed ratio."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bench import problems
from bench.jobs import JOBS
from bench.task import Task

load_cached = lru_cache(maxsize=1)(problems.load)


@dataclass(frozen=True)
class Case:
    job: str
    problem: str
    target: float  # the fastest peer's time over fastlasso's
    peers: tuple[str, ...] = ()  # in expected order of speed; by default all of the job's
    variant: str = ""  # "fortran", "weighted" (and standardised) and "enet" change the task; others only name the case
    at_defaults: bool = False  # as in Job
    budget_factor: float = 1  # multiplies the timeout, for a peer that is known to be slow

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.job, self.problem, self.variant)))

    def task(self) -> Task:
        job = JOBS[self.job]
        X, y = load_cached(self.problem, job.response)
        task = Task(np.asfortranarray(X) if self.variant == "fortran" else X, y)
        if self.variant == "weighted":
            task = replace(task, sample_weight=problems.create_weights(len(y)), standardize=True)
        return job.setup(replace(task, l1_ratio=0.5) if self.variant == "enet" else task)


GLMNET = "glmnet_naive"
COVARIANCE = "glmnet_covariance"
ADELIE = "adelie_path"
CD = "sklearn_cd"
LARS = "sklearn_lars"

DENSE_PATHS = [
    Case("path", "wide", 8, (ADELIE, GLMNET)),
    Case("path", "wide-equi", 8, (GLMNET, LARS, ADELIE)),
    Case("path", "square", 4, (ADELIE, GLMNET)),
    Case("path", "golub", 5, (LARS, GLMNET, ADELIE, "celer_path")),
    Case("path", "riboflavin", 5, (LARS, GLMNET, ADELIE, CD)),
    Case("path", "diabetes64", 7, (LARS, COVARIANCE, CD)),
    Case("path", "ames", 25, (CD, COVARIANCE, LARS)),
    Case("path", "diabetes", 1.5, (LARS, COVARIANCE, CD)),
    Case("path", "gasoline", 1.5, (LARS, GLMNET, ADELIE)),
    Case("path", "tall", 1 / 1.3, ("gram",)),
    Case("path", "usps", 3, (CD, LARS, COVARIANCE)),
    Case("path", "mice", 1, (ADELIE,), at_defaults=True, budget_factor=2),
]
SPARSE_PATHS = [
    Case("path", "basehock", 5, (GLMNET, ADELIE)),
    Case("path", "smsspam", 5, (GLMNET, ADELIE)),
    Case("path", "text", 5, (ADELIE, GLMNET)),
    Case("path", "we8there", 1, (GLMNET, ADELIE)),
]


def add_variants(cases: list[Case], *variants: str) -> Iterator[Case]:
    """Yield each case and then its variants, whose targets allow 25% more time."""
    for case in cases:
        yield case
        yield from (replace(case, variant=variant, target=case.target / 1.25) for variant in variants)


def create_cases(job: str, targets: dict[str, float], *peers: str, **settings: object) -> list[Case]:
    return [Case(job, problem, target, peers, **settings) for problem, target in targets.items()]


CASES = {
    case.name: case
    for case in [
        *add_variants(DENSE_PATHS, "fortran", "weighted"),
        Case("path", "tall", 1, (CD, LARS), "peers"),
        *add_variants(SPARSE_PATHS, "weighted"),
        *create_cases("path", {"golub": 2, "wide-equi": 2, "basehock": 2}, GLMNET, ADELIE, variant="enet"),
        *create_cases("lar", {"golub": 2, "wide-equi": 4, "square": 4}),
        *create_cases("long-grid", {"golub": 3, "wide-equi": 6}, LARS),
        *create_cases("omp", {"riboflavin": 1.5, "wide-equi": 3, "square": 2}),
        *create_cases("stagewise", {"diabetes64": 10, "golub": 10, "usps": 10}),
        *create_cases("stepwise", {"diabetes64": 3, "usps": 3}),
        Case("basis-pursuit", "sensing", 20, budget_factor=2),
        *create_cases("gcv", {"usps": 50, "wide-equi": 4, "square": 2}),
        *create_cases("loo", {"usps": 20, "wide-equi": 4, "square": 1.5}),
        Case("ols", "usps", 3),
        *create_cases("ridge", {"diabetes": 1, "usps": 1, "wide-equi": 1, "square": 1, "basehock": 1, "text": 1}),
        *create_cases("fista", {"usps": 1.5, "golub": 5, "square": 5}),
        Case("cv", "diabetes64", 20, ("sklearn_cv",)),
        Case("cv", "tall", 1 / 3, ("one_path",)),
        *create_cases(
            "cv", {"wide-equi": 20, "golub": 8, "riboflavin": 8}, "sklearn_lars_cv", variant="lars", budget_factor=5
        ),
        *create_cases("cv", {"wide-equi": 4, "golub": 3, "riboflavin": 3}, "glmnet_cv", variant="glmnet"),
        *create_cases("estimator", {"diabetes": 1, "usps": 2, "wide-equi": 3, "basehock": 3}),
        Case("targets", "tall", 5),
        *create_cases("binomial", {"golub": 2, "basehock": 2, "wide-equi": 4, "usps": 2}),
        *create_cases("poisson", {"wide-equi": 4, "usps": 2}),
        *create_cases("groups", {"golub": 3, "wide-equi": 3, "usps": 10}),
        Case("multitask", "diabetes64", 3),
        *create_cases(
            "multitask", {"riboflavin": 3, "usps": 3}, GLMNET
        ),  # the others take at least three times as long
    ]
}
