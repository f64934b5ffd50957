"""Compare fastlasso with the installed peers at equal accuracy, and print Markdown tables."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench import jobs, report, startup
from bench.cases import CASES, Case
from bench.comparison import Comparison, Row
from bench.peers.client import Workers
from bench.problems import MissingData


def create_parser(description: str | None, budget: float) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--budget", type=float, default=budget, help="seconds allowed to one fit by a peer")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run here")
    parser.add_argument("--no-peers", dest="with_peers", action="store_false", help="time only fastlasso")
    return parser


def run_comparisons(
    comparisons: dict[str, Callable[[], Row]], output_path: Path | None, summarise: Callable[[list[Row]], str]
) -> None:
    """Run each comparison on one thread, logging and saving its row, then print the summary and any failures."""
    rows: list[Row] = []
    failures: list[str] = []
    with threadpool_limits(1):
        for name, run_comparison in comparisons.items():
            try:
                rows.append({"name": name} | run_comparison())
            except MissingData as error:
                print(f"{name} skipped: {error}", file=sys.stderr)
            except Exception as error:  # reported at the end, so that the other comparisons still run
                failures.append(f"{name} failed: {error!r}{''.join(getattr(error, '__notes__', []))}")
            else:
                print(*filter(None, report.format_comparison(rows[-1])), sep=" | ", file=sys.stderr)
                if output_path:
                    output_path.write_text(json.dumps(rows, indent=1))
    print(summarise(rows))
    if failures:
        sys.exit("\n".join(failures))


def match_names(names: Iterable[str], patterns: list[str]) -> list[str]:
    """Return the names that match a pattern, as a whole or in one of their slash-separated parts."""
    return [
        name
        for name in names
        if any(fnmatchcase(part, pattern) for pattern in patterns for part in (name, *name.split("/")))
    ]


def compare_case(case: Case, budget: float, workers: Workers | None, previous: dict[str, Comparison]) -> Row:
    """Run one case. `previous` holds the last comparison, whose peer runs are reused for its Fortran variant."""
    job = jobs.JOBS[case.job]
    task = case.task()
    at_defaults = job.at_defaults or case.at_defaults
    c_order_comparison = previous.get(case.name.removesuffix("/fortran"))
    if c_order_comparison:
        comparison = replace(c_order_comparison, task=task)
    else:
        comparison = Comparison(job, task, budget * case.budget_factor)
    fastlasso_run = comparison.run_fastlasso()
    if workers and not c_order_comparison:
        comparison.run_peers(workers, case.peers or job.peers, at_defaults)
    previous.clear()
    previous[case.name] = comparison
    metadata = {"suite": job.suite, "target": case.target, "is_path": job.call is jobs.fit_lasso_path}
    return metadata | comparison.summarise(fastlasso_run, at_defaults)


def main() -> None:
    parser = create_parser(__doc__, budget=4)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as golub, 'path/wide*' or path/tall/fortran")
    parser.add_argument("--list", action="store_true", help="print the names of the matching cases and stop")
    arguments = parser.parse_args()
    names = match_names(CASES, arguments.patterns)
    startup_names = match_names(startup.CASES, arguments.patterns)
    if not names + startup_names:
        parser.error("no case matches; see --list")
    if arguments.list:
        print(*names, *startup_names, sep="\n")
        return
    with closing(Workers()) as workers:
        compare = partial(
            compare_case, budget=arguments.budget, workers=workers if arguments.with_peers else None, previous={}
        )
        comparisons = {name: partial(compare, CASES[name]) for name in names}
        comparisons |= {name: partial(startup.compare_startup, name, arguments.with_peers) for name in startup_names}
        run_comparisons(comparisons, arguments.json, partial(report.format_suites, with_peers=arguments.with_peers))


if __name__ == "__main__":
    main()
