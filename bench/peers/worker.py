"""Serve the peers of adapters.py, one request per line of standard input. client.py describes the protocol."""

import pickle
import sys
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from bench.peers import adapters
from bench.task import Task
from bench.timing import measure_best_time


def send_reply(status: str, detail: object = "") -> None:
    print(f"\n@{status}", *str(detail).split(), flush=True)


@lru_cache(maxsize=1)
def read_task(directory: str) -> Task:
    return pickle.loads(Path(directory, "task.pickle").read_bytes())


def handle_request(directory: str, peer: str, tol: str, repeat_seconds: str) -> None:
    def time_fit(fit: Callable[[], Any], multiplier: float = 1) -> Any:
        send_reply("started")
        seconds, result = measure_best_time(fit, float(repeat_seconds))
        send_reply("seconds", seconds * multiplier)
        return result

    solution = getattr(adapters, peer)(read_task(directory), None if tol == "NA" else float(tol), time_fit)
    Path(directory, "solution.pickle").write_bytes(pickle.dumps(solution))


def serve_requests() -> None:
    warnings.simplefilter("ignore")  # the harness measures convergence itself
    for line in sys.stdin:
        try:
            handle_request(*line.rstrip("\n").split("\t"))
            send_reply("done")
        except ModuleNotFoundError as error:
            send_reply("missing", error.name)
        except Exception as error:
            send_reply("failed", repr(error))


if __name__ == "__main__":
    serve_requests()
