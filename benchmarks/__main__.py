"""Time nearfit beside its peers, and print the ratios as Markdown."""

import argparse
import os
import pkgutil
import re
from importlib import import_module
from pathlib import Path

from benchmarks.harness import THREADS, run_row

TABLE_HEAD = "| Work | nearfit | Peers, fastest first | Ratio | Target |\n" + "| --- " * 5 + "|"
SUITES = [suite.name for suite in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of: {', '.join(SUITES)}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only rows whose work matches")
    options = parser.parse_args()
    for library in ("NUMBA", "OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = str(THREADS)
    os.environ["POLARS_MAX_THREADS"] = str(THREADS)
    for name in options.suites:
        suite = import_module(f"benchmarks.suites.{name}")
        print(f"\n## {suite.TITLE}\n\n{TABLE_HEAD}")
        for row in suite.ROWS:
            if re.search(options.k, row.work):
                print(run_row(row), flush=True)


main()
