"""Time nearfit beside its peers, and print the ratios as Markdown."""

import argparse
import os
import re
from importlib import import_module

from benchmarks import page
from benchmarks.harness import THREADS, run_row

SUITES = [
    "few_dimensions",
    "many_dimensions",
    "custom_metrics",
    "choice",
    "fits",
    "loess",
    "command",
    "estimators",
    "startup",
    "growth",
]
RACE_COLUMNS = ["Work", "nearfit", "Peers, fastest first", "Ratio", "Target"]


def section(suite, pattern):
    """The lines of one suite's part of the page, as they are measured."""
    columns = getattr(suite, "COLUMNS", RACE_COLUMNS)
    yield from [f"## {suite.TITLE}", "", suite.__doc__.strip(), ""]
    yield from [f"| {' | '.join(columns)} |", "| --- " * len(columns) + "|"]
    if columns is RACE_COLUMNS:
        yield from (run_row(row) for row in suite.ROWS if re.search(pattern, row.work))
    else:
        yield from (f"| {' | '.join(cells)} |" for cells in suite.measure(pattern))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of: {', '.join(SUITES)}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only rows whose work matches")
    parser.add_argument("--write", action="store_true", help="also update docs/benchmarks.md")
    options = parser.parse_args()
    if options.k and options.write:
        parser.error("--write replaces whole tables, so it does not go with -k")
    for library in ("NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "RAYON_NUM", "POLARS_MAX"):
        os.environ[f"{library}_THREADS"] = str(THREADS)
    for name in options.suites:
        lines = []
        for line in section(import_module(f"benchmarks.suites.{name}"), options.k):
            print(line, flush=True)
            lines.append(line)
        print()
        if options.write:
            page.update(name, "\n".join(lines), SUITES)


main()
