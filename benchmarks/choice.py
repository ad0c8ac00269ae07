"""Check the automatic choice of method: `python -m benchmarks.choice [metric]`.

Prints the time of `nf.nearest` over that of the best forced method, for each size of problem.
"""

import sys
import time

import numpy as np

import nearfit as nf

SHAPES = [
    (1, 1),
    (3, 3),
    (6, 6),
    (9, 9),
    (14, 14),
    (40, 40),
    (40, 3),
    (200, 200),
    (200, 6),
    (1000, 1000),
]
POINTS, QUERIES = (100, 10_000, 1_000_000), (1, 30, 1000, 100_000)


def best_time(points, queries, metric, method):
    times = []
    while len(times) < 9 and sum(times) < (0.02 if len(times) > 1 else 0.3):
        start = time.perf_counter()
        nf.nearest(points, queries, 10, metric, method=method)
        times.append(time.perf_counter() - start)
    return min(times)


def ratios(points, queries, metric):
    methods, building = ["scan", "tree", "filter"], None
    for m in QUERIES:
        times = {method: best_time(points, queries[:m], metric, method) for method in methods}
        best = min(times.values())
        yield best_time(points, queries[:m], metric, "auto") / best
        building = building or times
        # A method that is far behind in its queries alone will not catch up.
        methods = [each for each in methods if times[each] - building[each] < 2 * best + 1e-3]


def main(metric="euclidean"):
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 40):  # loads the kernels
        list(ratios(*rng.random((2, 2000, size)), metric))
    print("| Columns | Intrinsic | Points |", " | ".join(f"{m:,} queries" for m in QUERIES), "|")
    print("| --- " * (3 + len(QUERIES)) + "|")
    for size, dimension in SHAPES:
        for most in POINTS:
            n = min(most, 10_000_000 // size)
            rows = rng.standard_normal((n + min(QUERIES[-1], 600_000 // size), dimension))
            if dimension < size:
                rows = np.einsum("ij,jk", rows, rng.standard_normal((dimension, size)))
            cells = " | ".join(f"{ratio:.2f}" for ratio in ratios(rows[:n], rows[n:], metric))
            print(f"| {size} | {dimension} | {n:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
