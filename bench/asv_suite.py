"""Every case under airspeed velocity: time, memory and the first call."""

import tracemalloc

from bench import startup
from bench.cases import CASES
from bench.jobs import JOBS
from bench.problems import MissingData


class Cases:
    params = tuple(CASES)
    param_names = ("case",)
    timeout = 300
    repeat = (1, 10, 2.0)  # minimum count, maximum count, maximum seconds
    rounds = 1

    def setup(self, name: str) -> None:
        try:
            self.task = CASES[name].task()
        except MissingData as error:
            raise NotImplementedError from error  # asv skips the case on this exception
        self.call = JOBS[CASES[name].job].call
        self.call(self.task)  # compiles

    def time_fit(self, name: str) -> None:
        self.call(self.task)

    def peakmem_fit(self, name: str) -> None:
        """Peak memory of the whole process, including the data and their generation."""
        self.call(self.task)

    def track_allocated(self, name: str) -> int:
        """Return the peak bytes that the call itself allocates."""
        tracemalloc.start()
        self.call(self.task)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_allocated.unit = "bytes"


class FirstCall:
    params = ("empty", "filled")
    param_names = ("cache",)
    unit = "seconds"
    timeout = 300

    def track_import_and_fit(self, cache: str) -> float:
        return startup.time_first_call("fastlasso", is_cache_filled=cache == "filled")
