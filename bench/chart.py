"""Draw the ratios saved by `python -m bench.compare --json FILE` as a bar chart."""

import json
from argparse import ArgumentParser
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bench import report
from bench.compare import match_names
from bench.comparison import Row


def draw_chart(rows: list[Row]) -> Figure:
    """Draw a bar from 1× for each row, on a log scale, so that a ratio below 1 points left."""
    figure = Figure(figsize=(8, 1.4 + 0.22 * len(rows)), layout="constrained")
    ax = figure.subplots()
    for suite in dict.fromkeys(row["suite"] for row in rows):
        suite_rows = [row for row in rows if row["suite"] == suite]
        bars = ax.barh(
            [row["name"] for row in suite_rows], [row["ratio"] - 1 for row in suite_rows], left=1, label=suite
        )
        ax.bar_label(bars, [report.format_ratio(row) for row in suite_rows], padding=3, fontsize=8)
    ratios = [1, *(row["ratio"] for row in rows)]
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(min(ratios) / 2, max(ratios) * 2), ylim=(len(rows) - 0.4, -0.6))
    ax.set_xlabel("Fastest peer's time over fastlasso's, on one thread")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.tick_params(axis="y", labelsize=8, length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, fontsize=8, frameon=False)
    return figure


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("patterns", nargs="*", help="cases to draw; by default all but the variants and baselines")
    arguments = parser.parse_args()
    rows = {row["name"]: row for row in json.loads(arguments.results.read_text()) if row["ratio"]}
    if arguments.patterns:
        names = match_names(rows, arguments.patterns)
    else:
        names = [name for name, row in rows.items() if row["target"] >= 1]
        names = [name for name in names if not name.endswith(("fortran", "weighted"))]
    if not names:
        parser.error("no matching case has a ratio")
    draw_chart([rows[name] for name in names]).savefig(arguments.image, dpi=130)


if __name__ == "__main__":
    main()
