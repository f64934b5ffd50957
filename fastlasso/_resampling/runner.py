"""The one loop over resamples, which shares the work on X between them.

Resamples share passes: the engines of a batch of them run in lockstep, so that one product with X serves all.
Or they share Grams: if their test sets partition the rows, one pass gives the moments of each test set, and a
training Gram is the merge of the others.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from fastlasso._data.design import Design
from fastlasso._data.gram import GramDesign
from fastlasso._data.validation.validation_set import MomentValidationSet, ValidationSet
from fastlasso._resampling.resamples import Resamples
from fastlasso._solvers.driver import Engine, run_engines
from fastlasso._solvers.progress_bar import Progress
from fastlasso._storage.scatter import Scatter, merge_complements, merge_scatters


class Job[Result](NamedTuple):
    """The work on one resample."""

    engines: Sequence[Engine]
    """Engines on `ResamplingRunner.get_training_design`, which the runner drives to their end."""
    finish: Callable[[], Result]
    """Called after that. Its result should be small: the engines of a batch are released before the next starts."""


class ResamplingRunner:
    """Runs a job on each of `resamples`. With `use_grams`, every design is a GramDesign.

    Attributes
    ----------
    design : Design
        All rows, in the same form as the training designs.
    validation_sets : list of ValidationSet
        The test rows of each resample.
    """

    def __init__(self, resamples: Resamples, use_grams: bool) -> None:
        self.resamples = resamples
        self.use_grams = use_grams
        self.validation_sets: list[ValidationSet] = [
            resamples.create_validation_set(index) for index in range(len(resamples))
        ]
        self._training_scatters: list[Scatter] | None = None
        self._training_designs: dict[int, Design] = {}
        self.design = self._create_gram_design() if use_grams else resamples.pass_design
        self._batch_size = max(self.design.paths_per_pass // self.design.n_targets, 1)

    def __len__(self) -> int:
        return len(self.resamples)

    @property
    def test_weights(self) -> list[float]:
        """The total weight of each resample's test rows."""
        return [validation_set.total_weight for validation_set in self.validation_sets]

    @property
    def is_single_batch(self) -> bool:
        """Whether all resamples fit in memory together, so that their state may be kept between runs."""
        return len(self) <= self._batch_size

    def get_training_design(self, index: int) -> Design:
        """Return the design with the training weights of resample `index`. It is created on first use."""
        if index not in self._training_designs:
            self._training_designs[index] = self._create_training_design(index)
        return self._training_designs[index]

    def run_jobs[Result](
        self, start_job: Callable[[int], Job[Result]], progress: Progress | None = None
    ) -> list[Result]:
        """Return the result of the job `start_job(index)` for each resample, in order."""
        results = []
        for start in range(0, len(self), self._batch_size):
            indices = range(start, min(start + self._batch_size, len(self)))
            results += self._run_batch([start_job(index) for index in indices], progress)
            if not self.is_single_batch:
                self._training_designs.clear()
        return results

    def run_fits[Result](self, fit: Callable[[int], Result]) -> list[Result]:
        """Return `fit(index)` for each resample, for fits that drive their own passes and can share only Grams."""
        return self.run_jobs(lambda index: Job((), partial(fit, index)))

    def _run_batch[Result](self, jobs: list[Job[Result]], progress: Progress | None) -> list[Result]:
        engines = [engine for job in jobs for engine in job.engines]
        if engines:
            run_engines(self.design, engines, progress)
        return [job.finish() for job in jobs]

    def _create_gram_design(self) -> Design:
        """Return the Gram of all rows. If it comes from the test scatters, derive the other moments from them too."""
        source = self.resamples.design
        test_scatters = self.resamples.compute_test_scatters()
        if test_scatters is None:
            return source.compute_gram_design()
        self._training_scatters = merge_complements(test_scatters)
        self.validation_sets = [
            MomentValidationSet(scatter, source.column_count, rows)
            for scatter, rows in zip(test_scatters, self.validation_sets, strict=True)
        ]
        scatter = merge_scatters(test_scatters)
        return GramDesign(scatter, source.column_count, source.fit_intercept, source.names, source)

    def _create_training_design(self, index: int) -> Design:
        create_view = partial(self.resamples.create_training_design, index)
        if self._training_scatters is not None:
            design = self.design
            scatter = self._training_scatters[index]
            return GramDesign(scatter, design.column_count, design.fit_intercept, design.names, create_view)
        return create_view().compute_gram_design() if self.use_grams else create_view()
