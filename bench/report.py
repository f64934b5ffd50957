"""Markdown tables of comparison results."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from bench.comparison import Row


def format_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in (header, ["---"] * len(header), *lines))


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_duration(run: Row | None) -> str:
    return f"{format_number(1000 * run['seconds'])} ms" if run else ""


def format_error(run: Row | None) -> str:
    return f"{run['error']:.0e}" if run and run["error"] is not None else ""


def format_ratio(row: Row) -> str:
    return f"{'> ' * row['lower_bound']}{format_number(row['ratio'])}×" if row["ratio"] else ""


def format_comparison(row: Row) -> list[str]:
    best_run = row["best_peer"]
    peer = best_run["label"] + (f", tolerance {best_run['tol']:.0e}" if best_run["tol"] else "") if best_run else "none"
    return [
        row["name"],
        format_duration(row["fastlasso"]),
        format_error(row["fastlasso"]),
        peer,
        format_duration(best_run),
        format_error(best_run),
        format_ratio(row),
    ]


COMPARISON_HEADER = ("Case", "fastlasso", "Error", "Fastest peer", "Its time", "Its error", "Ratio")


def format_target(row: Row) -> str:
    is_missed = row["ratio"] and row["ratio"] < row["target"]
    return f"{row['target']:.2g}×" + (" (missed)" if is_missed else "")


def format_defaults_table(rows: list[Row]) -> str:
    """Tabulate each peer's time and error at its default tolerance."""
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        for run in sorted(row["runs"], key=lambda run: -run["seconds"]):
            if run["tol"] is None and run["error"] is not None and not row["name"].endswith(("fortran", "weighted")):
                cells.setdefault(
                    row["name"], {"fastlasso": f"{format_duration(row['fastlasso'])}, {format_error(row['fastlasso'])}"}
                )
                cells[row["name"]][run["label"]] = f"{format_duration(run)}, {format_error(run)}"
    labels = list(dict.fromkeys(label for line in cells.values() for label in line))
    lines = ([name, *(line.get(label, "") for label in labels)] for name, line in cells.items())
    return f"Time and error at default tolerances:\n\n{format_table(['Case', *labels], lines)}" if cells else ""


def format_notes(rows: list[Row]) -> str:
    """Return a line for each peer that was skipped or stopped."""
    cases: dict[str, list[str]] = {}
    for row in rows:
        for peer, note in row["notes"].items():
            cases.setdefault(f"{peer}: {note}", []).append(row["name"])
    return "\n".join(f"- {note}, in {', '.join(names)}." for note, names in cases.items())


def format_suites(rows: list[Row], with_peers: bool) -> str:
    """Return a section per suite."""
    parts = []
    for suite, suite_rows in groupby(rows, key=lambda row: row["suite"]):
        group = list(suite_rows)
        parts.append(f"## {suite}")
        if not with_peers:
            parts.append(format_table(COMPARISON_HEADER[:3], (format_comparison(row)[:3] for row in group)))
            continue
        parts.append(
            format_table(
                (*COMPARISON_HEADER, "Target"), ([*format_comparison(row), format_target(row)] for row in group)
            )
        )
        parts += [format_defaults_table([row for row in group if row.get("is_path")]), format_notes(group)]
    return "\n\n".join(filter(None, parts))
