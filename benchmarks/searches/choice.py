"""The time of `nf.nearest` with k = 10 over that of the best forced method, on Gaussian points. The
target is at most 1.5. Beyond 6 columns the largest batch is cut to 600,000 coordinates.
"""

import re
import time

import numpy as np

import nearfit as nf

TITLE = "The automatic choice of method"
QUERIES = (1, 30, 1000, 100_000)
COLUMNS = ["Points", "Intrinsic dimension", "1 query", *(f"{m:,} queries" for m in QUERIES[1:])]

SHAPES = [(1, 1), (3, 3), (6, 6), (9, 9), (14, 14), (40, 40), (40, 3), (200, 6), (1000, 1000)]


def best_time(points, queries, method):
    times = []
    time.sleep(0.1 * (points.shape[1] > 16))  # BLAS threads spin for a while after a projection
    while len(times) < 9 and sum(times) < (0.05 if len(times) > 1 else 0.3):
        start = time.perf_counter()
        nf.nearest(points, queries, 10, method=method)
        times.append(time.perf_counter() - start)
    return min(times)


def ratios(points, queries):
    methods, building = ["scan", "tree", "filter"], None
    for m in QUERIES:
        times = {method: best_time(points, queries[:m], method) for method in methods}
        best = min(times.values())
        yield best_time(points, queries[:m], "auto") / best
        building = building or times
        # A method that is far behind in its queries alone will not catch up.
        methods = [each for each in methods if times[each] - building[each] < 2 * best + 1e-3]


def measure(pattern):
    rng = np.random.default_rng(0)
    for size in (1, 3, 40):  # loads the kernels
        list(ratios(*rng.random((2, 2000, size))))
    for size, dimension in SHAPES:
        for n in (100, 5000, min(1_000_000, 20_000_000 // size)):
            if re.search(pattern, work := f"{n:,} × {size:,}"):
                rows = rng.standard_normal((n + min(QUERIES[-1], 600_000 // size), dimension))
                if dimension < size:
                    rows = np.einsum("ij,jk", rows, rng.standard_normal((dimension, size)))
                found = ratios(rows[:n], rows[n:])
                yield [work, f"{dimension:,}", *(f"{r:.2f}{', missed' * (r > 1.5)}" for r in found)]
