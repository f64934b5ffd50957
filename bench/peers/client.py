"""Run peers in worker processes, one per runtime, so that a fit that exceeds its timeout can be killed.

A request is one tab-separated line: the task's directory, the peer, its tolerance (NA for its default) and the seconds
to spend on repeats. The worker replies "@started" when its timer starts, "@seconds t" when it stops and "@done" once
the solution is in the directory; or "@missing package", or "@failed reason". Other output is ignored.
Python workers exchange pickles, and R raw float64 files in column-major order.
"""

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
from scipy import sparse

from bench.peers import PEERS
from bench.task import Solution, Task
from bench.timing import ONE_THREAD

PEERS_DIRECTORY = Path(__file__).resolve().parent
SETUP_TIMEOUT_SECONDS = 120  # seconds for a worker to start, read a task, compile, or write a solution


class PeerFailed(RuntimeError):
    """A peer is not installed, raised an error or died."""


class OverBudget(PeerFailed):
    """A fit exceeded its timeout, and its worker was killed."""


def build_command(runtime: str) -> list[str]:
    programs = {"python": sys.executable, "R": "Rscript", "adelie": os.environ.get("FASTLASSO_ADELIE_PYTHON", "")}
    program = programs[runtime]
    if not shutil.which(program):
        raise PeerFailed(f"not installed ({'Rscript on PATH' if runtime == 'R' else 'FASTLASSO_ADELIE_PYTHON'})")
    return [program, str(PEERS_DIRECTORY / "adapters.R")] if runtime == "R" else [program, "-m", "bench.peers.worker"]


class Worker:
    """One child process, and the replies that it has sent."""

    def __init__(self, runtime: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(
            build_command(runtime), cwd=PEERS_DIRECTORY.parents[1], env=os.environ | ONE_THREAD, text=True, **pipes
        )
        self.replies: SimpleQueue[str] = SimpleQueue()
        self.warmed_peers: set[str] = set()  # peers that it has run
        Thread(target=self.read_replies, daemon=True).start()

    def read_replies(self) -> None:
        for line in self.process.stdout:
            if line.startswith("@"):
                self.replies.put(line[1:].strip())
        self.process.wait()
        self.replies.put("failed its process ended")

    def receive(self, timeout: float) -> str:
        try:
            status, _, detail = self.replies.get(timeout=timeout).partition(" ")
        except Empty:
            self.stop()
            raise OverBudget(f"stopped after {timeout:.3g} s") from None
        if status in ("missing", "failed"):
            raise PeerFailed(f"not installed ({detail})" if status == "missing" else detail)
        return detail

    def time_request(self, request: list[object], timeout: float) -> float:
        print(*request, sep="\t", file=self.process.stdin, flush=True)
        self.receive(SETUP_TIMEOUT_SECONDS)
        seconds = float(self.receive(timeout))
        self.receive(SETUP_TIMEOUT_SECONDS)
        return seconds

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def write_for_r(directory: Path, task: Task) -> None:
    X = task.X
    parts = {"values": X.data, "indices": X.indices, "indptr": X.indptr} if task.is_sparse else {"values": X}
    parts |= {"shape": X.shape, "y": task.y, "weights": task.normalised_weights * len(task.y), "folds": task.folds}
    parts |= {"alphas": task.alphas, "l1_ratio": task.l1_ratio, "steps": task.steps or 0}
    (directory / "task").mkdir()
    for name, values in parts.items():
        np.asarray(values, dtype=float).ravel("F").tofile(directory / "task" / name)
    (directory / "family").write_text("mgaussian\n" if task.multitask else f"{task.family}\n")


def read_from_r(directory: Path, p: int) -> Solution:
    names = "models", "columns", "values", "intercepts", "alpha"
    models, columns, values, intercepts, alpha = (np.fromfile(directory / name) for name in names)
    coefs = sparse.csr_matrix((values, (models.astype(int), columns.astype(int))), shape=(len(intercepts), p))
    return Solution(coefs, intercepts, alpha[0] if len(alpha) else None)


class Workers:
    """The workers of one comparison. Each starts when first needed, and again after being stopped."""

    def __init__(self) -> None:
        self.running: dict[str, Worker] = {}

    def get_worker(self, runtime: str) -> Worker:
        if runtime not in self.running or self.running[runtime].process.poll() is not None:
            self.running[runtime] = Worker(runtime)
        return self.running[runtime]

    def close(self) -> None:
        for worker in self.running.values():
            worker.stop()

    @contextmanager
    def open_session(self, task: Task) -> Iterator[TaskSession]:
        with TemporaryDirectory(prefix="fastlasso-bench-") as directory:
            yield TaskSession(self, task, Path(directory))


class TaskSession:
    """A task that is written to a directory once, and then fitted by any peer at any tolerance."""

    def __init__(self, workers: Workers, task: Task, directory: Path) -> None:
        self.workers = workers
        self.task = task.convert_for_peers()
        self.scale = task.scale
        self.directory = directory

    def fit(self, peer: str, tol: float | None, repeat_seconds: float, timeout: float) -> tuple[float, Solution | None]:
        """Return the peer's shortest time and its solution, which is None for a baseline."""
        runtime = PEERS[peer].runtime
        directory = self.directory
        worker = self.workers.get_worker(runtime)
        if runtime == "R" and not (directory / "task").exists():
            write_for_r(directory, self.task)
        elif runtime != "R" and not (directory / "task.pickle").exists():
            (directory / "task.pickle").write_bytes(pickle.dumps(self.task))
        request = [directory, peer, tol or "NA", repeat_seconds]
        seconds = worker.time_request(request, timeout + repeat_seconds)
        if peer not in worker.warmed_peers and seconds < 1:  # a first fit also loads code
            seconds = worker.time_request(request, timeout + repeat_seconds)
        worker.warmed_peers.add(peer)
        if runtime == "R":
            solution = read_from_r(directory, len(self.scale))
        else:
            solution = pickle.loads((directory / "solution.pickle").read_bytes())
        return seconds, solution and solution.unscale(self.scale)
