"""Racing freshly drawn cells, and summing them up."""

import itertools
import re
import statistics
import sys
from dataclasses import replace

import numpy as np

from benchmarks.harness import format_ratio, format_target, run

_QUICKEST_PEER = 2e-4  # seconds; quicker cells time little but the call itself
_MEAN_TARGET = 4
_WORST_SHOWN = 5
_BUDGET = 0.05  # seconds of repeats for each runner


def cells(suite, seed):
    """Rows without end. Each depends on the seed and its number alone, so it can be run again."""
    for number in itertools.count(1):
        row = suite.draw(np.random.default_rng([seed, number]))
        yield replace(row, work=f"#{number}: {row.work}")


def lines(suite, seed, count, pattern):
    """The table's rows: the geometric mean, then the worst cells. All cells go to stderr."""
    print(f"seed {seed}", file=sys.stderr)
    timings = []
    for row in itertools.islice(cells(suite, seed), count):
        if re.search(pattern, row.work):
            timings.append(run(row, _BUDGET))
            print(timings[-1].line(), file=sys.stderr, flush=True)
    counted = [each for each in timings if each.fastest_peer >= _QUICKEST_PEER]
    if not counted:
        return
    mean = statistics.geometric_mean(each.ratio for each in counted)
    losses = sum(each.ratio < 1 for each in counted)
    work = f"Geometric mean of {len(counted)} cells from seed {seed}, of which {losses} lost"
    yield f"| {work} | | | {format_ratio(mean)} | {format_target(mean, _MEAN_TARGET)} |"
    yield from (each.line() for each in sorted(counted, key=lambda t: t.ratio)[:_WORST_SHOWN])
