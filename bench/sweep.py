"""Compare fastlasso with its peers on random problems that it was not tuned to, worst ratio first."""

from contextlib import closing
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy import sparse

from bench import problems, report
from bench.compare import create_parser, run_comparisons
from bench.comparison import Comparison, Row
from bench.jobs import JOBS
from bench.peers import PEERS
from bench.peers.client import Workers
from bench.task import Task

LONGEST_SIDE = 10**6
# The lasso path is the main job, so it is drawn as often as all others together.
OTHER_JOBS = [name for name in JOBS if name not in ("path", "targets")]
DEFAULT_JOBS = ["path"] * len(OTHER_JOBS) + OTHER_JOBS
GRID_JOBS = {"path", "long-grid", "cv", "binomial", "poisson", "groups", "multitask"}
ELASTIC_JOBS = {"path", "estimator", "binomial", "poisson"}  # not groups: adelie weighs their ridge term by size
SCALED_JOBS = ELASTIC_JOBS | {"groups", "long-grid", "multitask", "lar", "fista", "ridge", "gcv"}
WEIGHTED_JOBS = (SCALED_JOBS | {"cv", "omp", "ols", "loo"}) - {"multitask"}
SPARSE_JOBS = ELASTIC_JOBS | {"groups", "cv", "ridge"}


def draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_shape(rng: np.random.Generator, max_entries: float, is_sparse: bool) -> tuple[int, int]:
    """From 10 x 3 up to `max_entries` cells; a sparse X may have up to `max_entries` / 10 rows and as many columns."""
    if is_sparse:
        longest = min(LONGEST_SIDE, max(max_entries / 10, 30))
        return round(draw_log_uniform(rng, 30, longest)), round(draw_log_uniform(rng, 30, longest))
    cells = draw_log_uniform(rng, 30, max_entries)
    n = round(draw_log_uniform(rng, max(10, cells / LONGEST_SIDE), min(cells / 3, LONGEST_SIDE)))
    return n, max(3, int(cells / n))


def draw_sparse(rng: np.random.Generator, n: int, p: int, max_entries: float) -> tuple[Any, str]:
    per_row = round(draw_log_uniform(rng, 2, max(2, min(200, p / 5, max_entries / n))))
    if rng.random() < 0.5:
        return problems.draw_tf_idf(rng, n, p, per_row), f"tf-idf {per_row}/row"
    cells = np.repeat(np.arange(n), per_row), rng.integers(p, size=n * per_row)
    return sparse.csc_matrix((np.ones(n * per_row), cells), shape=(n, p)), f"counts {per_row}/row"


def draw_dense(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, str]:
    draw_columns = rng.choice([problems.draw_autoregressive, problems.draw_equicorrelated])
    rho = rng.choice([0, 0.3, 0.6, 0.9, 0.99])
    return draw_columns(rng, n, p, rho) + rng.choice([0, 3]), f"{draw_columns.__name__.removeprefix('draw_')} {rho:g}"


def draw_storage(rng: np.random.Generator, X: Any) -> tuple[Any, str]:
    """Return X in a random dtype and layout, and their description."""
    if sparse.issparse(X):
        dtype = rng.choice(["float64", "float32"])
        layout = rng.choice(["csc", "csr", "coo"])
        return X.astype(dtype).asformat(layout), f"{dtype} {layout}"
    dtype = rng.choice(["float64", "float64", "float32", "int16"])
    layout = rng.choice(["C", "F", "strided"])
    X = (4 * X if dtype == "int16" else X).astype(dtype, order="F" if layout == "F" else "C")
    return np.repeat(X, 2, axis=1)[:, ::2] if layout == "strided" else X, f"{dtype} {layout}"


def draw_options(rng: np.random.Generator, job: str, n: int, p: int) -> dict[str, Any]:
    """Include each option that the job and its peers support with probability 1/3."""
    candidates = {
        "eps": (GRID_JOBS, float(rng.choice([1e-1, 1e-2, 1e-3]))),
        "l1_ratio": (ELASTIC_JOBS, float(rng.choice([0.1, 0.5, 0.9]))),
        "standardize": (SCALED_JOBS, True),
        "sample_weight": (WEIGHTED_JOBS, rng.uniform(0.2, 2, n)),
        "penalty_factor": ({"path", "binomial", "poisson"}, rng.uniform(0.5, 2, p)),
    }
    options = {name: value for name, (jobs, value) in candidates.items() if job in jobs and rng.random() < 1 / 3}
    if "penalty_factor" in options:
        options.pop("l1_ratio", None)
    return options


def draw_task(rng: np.random.Generator, job: str, max_entries: float) -> tuple[Task, str]:
    is_sparse = job in SPARSE_JOBS and rng.random() < 0.3
    n, p = draw_shape(rng, max_entries, is_sparse)
    if job in ("stepwise", "ols", "basis-pursuit"):  # these need a tall X, a tall X and a wide one
        n, p = sorted((max(n, p) + 2, min(n, p)), reverse=job != "basis-pursuit")
    X, columns = draw_sparse(rng, n, p, max_entries) if is_sparse else draw_dense(rng, n, p)
    X, storage = draw_storage(rng, X)
    k = round(draw_log_uniform(rng, 1, min(n / 2, p, 500)))
    snr = draw_log_uniform(rng, 0.3, 30)
    matrix = Task(X, np.zeros(n)).matrix
    y = problems.create_variant(rng, matrix, problems.draw_response(rng, matrix, k, snr), JOBS[job].response)
    options = draw_options(rng, job, n, p)
    option_labels = [f"{name}={value:g}" if isinstance(value, float) else name for name, value in options.items()]
    description = ", ".join([f"{n} × {p}", columns, storage, f"k={k}", f"snr={snr:.2g}", *option_labels])
    return JOBS[job].setup(Task(X, y, **options)), description


def compare_random_task(
    seed: int, index: int, jobs: list[str], max_entries: float, budget: float, workers: Workers | None
) -> Row:
    rng = np.random.default_rng([seed, index])
    name = str(rng.choice(jobs))
    job = JOBS[name]
    task, description = draw_task(rng, name, max_entries)
    comparison = Comparison(job, task, budget)
    try:
        fastlasso_run = comparison.run_fastlasso()
    except Exception as error:
        error.add_note(f" in {name}: {description}")
        raise
    if workers:
        comparison.run_peers(workers, order_peers(job.peers, task), job.at_defaults)
    metadata = {"name": f"{index} {name}: {description}", "suite": name}
    return metadata | comparison.summarise(fastlasso_run, job.at_defaults)


def order_peers(peers: tuple[str, ...], task: Task) -> tuple[str, ...]:
    """Run the likely fastest first, since it bounds the other searches: scikit-learn, on dense tall data."""
    prefers_sklearn = task.is_tall and not task.is_sparse
    return tuple(sorted(peers, key=lambda peer: not (prefers_sklearn and PEERS[peer].label.startswith("scikit"))))


def format_summary(rows: list[Row]) -> str:
    rows = sorted(rows, key=lambda row: row["ratio"] or np.inf)
    ratios: dict[str, list[float]] = {}
    for row in rows:
        if row["ratio"]:
            ratios.setdefault(row["suite"], []).append(row["ratio"])
    means = [
        [
            job,
            str(len(values)),
            f"{report.format_number(geometric_mean(values))}×",
            f"{report.format_number(values[0])}×",
        ]
        for job, values in ratios.items()
    ]
    tables = [report.format_table(report.COMPARISON_HEADER, map(report.format_comparison, rows))]
    if means:
        tables.append(report.format_table(["Job", "Problems", "Geometric mean", "Worst"], means))
    notes = report.format_notes([row | {"name": row["name"].split()[0]} for row in rows])
    return "\n\n".join([*tables, notes]).strip()


def main() -> None:
    parser = create_parser(__doc__, budget=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40, help="how many problems")
    parser.add_argument(
        "--first", type=int, default=0, help="the first problem's number; with --count 1, repeats a row"
    )
    parser.add_argument(
        "--cap", type=float, default=1e6, help="most entries of X; 1e7 reaches a million rows or columns"
    )
    parser.add_argument("--jobs", nargs="+", default=DEFAULT_JOBS, choices=["path", *OTHER_JOBS], metavar="JOB")
    arguments = parser.parse_args()
    if arguments.cap < 30:
        parser.error("--cap must be at least 30")
    indices = range(arguments.first, arguments.first + arguments.count)
    with closing(Workers()) as workers:
        compare = partial(
            compare_random_task,
            arguments.seed,
            jobs=arguments.jobs,
            max_entries=arguments.cap,
            budget=arguments.budget,
            workers=workers if arguments.with_peers else None,
        )
        run_comparisons({str(index): partial(compare, index) for index in indices}, arguments.json, format_summary)


if __name__ == "__main__":
    main()
