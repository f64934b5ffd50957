"""The loop in which every path algorithm runs: propose models, verify them all in one pass, accept the correct ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import methodcaller

from fastlasso._data.design import Design, GradientRequest, GradientResult
from fastlasso._numerics.cost_model import estimate_parallel_engine_seconds
from fastlasso._numerics.threads import choose_thread_count, map_parallel
from fastlasso._solvers.progress_bar import Progress


class Engine(ABC):
    """The computation of one path, for one fold and target."""

    is_finished: bool
    completed_count: int
    """The number of models so far, for the progress bar."""

    @abstractmethod
    def propose_models(self) -> GradientRequest:
        """Compute some models on the working set, and request their gradients over all columns."""

    @abstractmethod
    def accept_models(self, result: GradientResult) -> None:
        """Keep the proposed models that `result` shows to be correct, and prepare the next proposal."""


def run_engines(design: Design, engines: Sequence[Engine], progress: Progress | None = None) -> None:
    """Run all `engines` until they finish. They belong to `design` or its folds, and share each pass over it."""
    waiting = [engine for engine in reversed(engines) if not engine.is_finished]
    max_running_count = 1
    thread_count = 1
    if len(waiting) > 1:
        max_running_count = design.paths_per_pass
        thread_count = choose_thread_count(estimate_parallel_engine_seconds(len(waiting), design.pass_seconds))
    running: list[Engine] = []
    while running or waiting:
        while waiting and len(running) < max_running_count:
            running.append(waiting.pop())
        previous_count = _count_completed(running)
        requests = map_parallel(methodcaller("propose_models"), running, thread_count)
        results = design.compute_gradients(requests)
        map_parallel(_accept_result, list(zip(running, results, strict=True)), thread_count)
        if progress is not None:
            progress.update(progress.completed_count + _count_completed(running) - previous_count)
        running = [engine for engine in running if not engine.is_finished]


def _accept_result(pair: tuple[Engine, GradientResult]) -> None:
    engine, result = pair
    engine.accept_models(result)


def _count_completed(engines: list[Engine]) -> int:
    return sum(engine.completed_count for engine in engines)
