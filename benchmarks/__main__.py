"""Time nearfit beside its peers, and print the ratios as Markdown."""

import argparse
import os
import random
import re
from importlib import import_module

from benchmarks import page
from benchmarks.harness import THREADS, run

DRAWN = "searches fits smooths"
SEARCHES = """few_dimensions everyday many_dimensions custom_metrics sparse strings tables series
fingerprints choice"""
JOINS = "conditions as_of one_to_one"
OTHERS = "fits using_fits loess windows many_smooths command estimators kdtree avx2 startup growth"
SUITES = (
    {f"drawn_{name}": f"benchmarks.drawn.{name}" for name in DRAWN.split()}
    | {name: f"benchmarks.searches.{name}" for name in SEARCHES.split()}
    | {name: f"benchmarks.joins.{name}" for name in JOINS.split()}
    | {name: f"benchmarks.suites.{name}" for name in OTHERS.split()}
)
"""The module of each, in the order of the page."""
RACE_COLUMNS = ["Work", "nearfit", "Peers, fastest first", "Ratio", "Target"]


def section(suite, options):
    """The lines of one suite's part of the page, as they are measured."""
    columns = getattr(suite, "COLUMNS", RACE_COLUMNS)
    yield from [f"## {suite.TITLE}", "", suite.__doc__.strip(), ""]
    yield from [f"| {' | '.join(columns)} |", "| --- " * len(columns) + "|"]
    if hasattr(suite, "draw"):
        from benchmarks.drawn import report  # imports NumPy, so only once its threads are set

        yield from report.lines(suite, options.seed, options.cells, options.k)
    elif columns is RACE_COLUMNS:
        yield from (run(row).line() for row in suite.ROWS if re.search(options.k, row.work))
    else:
        yield from (f"| {' | '.join(cells)} |" for cells in suite.measure(options.k))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=[*SUITES], help=f"any of: {', '.join(SUITES)}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only rows whose work matches")
    parser.add_argument("--write", action="store_true", help="also update docs/benchmarks.md")
    drawn = parser.add_argument_group("drawn suites", "to run one cell again: --seed S -k '#12:'")
    drawn.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: fresh")
    drawn.add_argument("--cells", type=int, default=100, help="how many to draw (default: 100)")
    options = parser.parse_args()
    if options.k and options.write:
        parser.error("--write replaces whole tables, so it does not go with -k")
    for library in ("NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "RAYON_NUM", "POLARS_MAX"):
        os.environ[f"{library}_THREADS"] = str(THREADS)
    if options.write and not page.sections() and set(options.suites) != set(SUITES):
        parser.error(
            "the page is from another machine or other versions; name no suite to renew it"
        )
    for name in options.suites:
        lines = []
        for line in section(import_module(SUITES[name]), options):
            print(line, flush=True)
            lines.append(line)
        print()
        if options.write:
            page.update(name, "\n".join(lines), SUITES)


main()
