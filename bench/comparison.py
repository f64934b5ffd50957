"""Time fastlasso and its peers on one task, at equal accuracy."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench import jobs, scores
from bench.jobs import Job
from bench.peers import PEERS
from bench.peers.client import OverBudget, PeerFailed, TaskSession, Workers
from bench.task import Solution, Task
from bench.timing import TIMING_BUDGET_SECONDS, measure_best_time

ERROR_TOLERANCE = 1e-6
REFERENCE_TOL = 1e-9
Row = dict[str, Any]  # the summary of a comparison, as saved in JSON


@dataclass
class Run:
    peer: str
    tol: float | None  # None is its default
    seconds: float
    score: np.ndarray | None  # None for a baseline


@dataclass
class Comparison:
    """The runs on one task. Errors are measured from the lowest objective that any of them has reached."""

    job: Job
    task: Task
    budget: float
    runs: list[Run] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)  # why a peer was skipped or stopped
    exceeded_timeout: float | None = None  # the shortest timeout that a peer exceeded
    min_objective: np.ndarray | float = np.inf

    def score_solution(self, solution: Solution) -> np.ndarray:
        score = np.nan_to_num(self.job.score(self.task, solution), nan=np.inf)
        self.min_objective = 0.0 if self.job.score in scores.VIOLATIONS else np.minimum(self.min_objective, score)
        return score

    def compute_error(self, run: Run) -> float:
        return 0.0 if run.score is None else float(np.max(run.score - self.min_objective))

    def is_accurate(self, run: Run) -> bool:
        return self.compute_error(run) <= ERROR_TOLERANCE

    def warm_up(self) -> None:
        """Compile fastlasso with a tight fit, which also sets the lowest objective so far."""
        with warnings.catch_warnings(action="ignore"):
            result = self.job.call(self.task, **({"tol": REFERENCE_TOL} if self.job.takes_tol else {}))
        self.score_solution(jobs.extract_solution(self.task, result))

    def run_fastlasso(self) -> Run:
        self.warm_up()
        seconds, result = measure_best_time(lambda: self.job.call(self.task))
        return Run("fastlasso", None, seconds, self.score_solution(jobs.extract_solution(self.task, result)))

    def get_best_seconds(self) -> float:
        """Return the shortest time in which a peer has reached ERROR_TOLERANCE."""
        return min((run.seconds for run in self.runs if self.is_accurate(run)), default=np.inf)

    def run_peer(self, session: TaskSession, peer: str, tol: float | None, repeat_seconds: float = 0) -> Run | None:
        # Restarting a worker costs about two seconds, so a fit may exceed the best time by that much.
        timeout = self.budget if tol is None else min(self.budget, self.get_best_seconds() + 2)
        try:
            seconds, solution = session.fit(peer, tol, repeat_seconds, timeout)
        except PeerFailed as failure:
            self.notes[peer] = f"{failure}" + (f" at tolerance {tol:.0e}" if tol else "")
            if isinstance(failure, OverBudget):
                self.exceeded_timeout = min(timeout, self.exceeded_timeout or timeout)
            return None
        self.runs.append(Run(peer, tol, seconds, solution and self.score_solution(solution)))
        return self.runs[-1]

    def search_tolerance(self, session: TaskSession, run: Run | None, tol: float) -> None:
        """From a run at the default `tol`, find the loosest power of 10 that is accurate enough, unless too slow."""
        should_loosen = run is not None and self.is_accurate(run)
        while (
            run
            and self.is_accurate(run) == should_loosen
            and (should_loosen or run.seconds < 1.5 * self.get_best_seconds())
        ):
            tol = float(f"{tol * (10 if should_loosen else 0.1):.0e}")
            if not 1e-15 <= tol <= 0.1:
                return
            run = self.run_peer(session, run.peer, tol)

    def run_peers(self, workers: Workers, peers: tuple[str, ...], at_defaults: bool) -> None:
        with workers.open_session(self.task) as session:
            for peer in peers:
                if not PEERS[peer].accepts(self.task):
                    continue
                run = self.run_peer(session, peer, None, TIMING_BUDGET_SECONDS / 2)
                default_tol = PEERS[peer].tolerance
                if default_tol and not at_defaults:
                    self.search_tolerance(session, run, default_tol)
            for run in self.find_competitive_runs():
                self.run_peer(session, run.peer, run.tol, TIMING_BUDGET_SECONDS)

    def find_competitive_runs(self) -> list[Run]:
        """Return each peer's best run, if it is so short and close to the fastest that timing noise could matter."""
        max_seconds = min(3 * self.get_best_seconds(), 2 * TIMING_BUDGET_SECONDS)
        competitive = [run for run in self.runs if self.is_accurate(run) and run.seconds < max_seconds]
        return list({run.peer: run for run in sorted(competitive, key=lambda run: -run.seconds)}.values())

    def find_best_run(self, at_defaults: bool) -> Run | None:
        """Return the fastest run that reaches ERROR_TOLERANCE or, if there is none, the most accurate."""
        qualified = [run for run in self.runs if at_defaults or self.is_accurate(run)]
        if qualified:
            return min(qualified, key=lambda run: run.seconds)
        return min(self.runs, key=self.compute_error, default=None)

    def describe_run(self, run: Run) -> Row:
        error = None if run.score is None else self.compute_error(run)
        label = PEERS[run.peer].label if run.peer in PEERS else run.peer
        return {"label": label, "tol": run.tol, "seconds": run.seconds, "error": error}

    def summarise(self, fastlasso_run: Run, at_defaults: bool) -> Row:
        """`ratio` is the best peer's time over fastlasso's: a lower bound if no peer reached ERROR_TOLERANCE."""
        best_run = self.find_best_run(at_defaults)
        seconds = best_run.seconds if best_run else self.exceeded_timeout
        return {
            "fastlasso": self.describe_run(fastlasso_run),
            "best_peer": best_run and self.describe_run(best_run),
            "ratio": seconds and seconds / fastlasso_run.seconds,
            "lower_bound": not (best_run and (at_defaults or self.is_accurate(best_run))),
            "runs": [self.describe_run(run) for run in self.runs],
            "notes": {PEERS[peer].label: note for peer, note in self.notes.items()},
        }
