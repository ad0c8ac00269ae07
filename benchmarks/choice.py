"""Check the automatic choice of method: `python -m benchmarks.choice [metric]`.

Prints the time of `nf.nearest` over that of the best forced method, for each size of problem.
"""

import sys
import time

import numpy as np

import nearfit as nf

SHAPES = [(1, 1), (3, 3), (6, 6), (9, 9), (14, 14), (40, 40), (40, 3), (200, 200), (200, 6), (1000, 1000)]  # fmt: skip
POINTS, QUERIES = (100, 10_000, 1_000_000), (1, 30, 1000, 100_000)


def best_time(points, queries, metric, method):
    times = []
    while len(times) < 2 or (len(times) < 9 and sum(times) < 0.02):
        start = time.perf_counter()
        nf.nearest(points, queries, 10, metric, method=method)
        times.append(time.perf_counter() - start)
    return min(times)


def main(metric="euclidean"):
    rng = np.random.default_rng(0)
    print("| Columns | Intrinsic | Points |", " | ".join(f"{m:,} queries" for m in QUERIES), "|")
    print("| --- " * (3 + len(QUERIES)) + "|")
    for size, dimension in SHAPES:
        for n in POINTS:
            n = min(n, 20_000_000 // size)
            rows = rng.standard_normal((n + min(QUERIES[-1], 4_000_000 // size), dimension))
            if dimension < size:
                rows = np.einsum("ij,jk", rows, rng.standard_normal((dimension, size)))
            ratios, methods = [], ["scan", "tree", "filter"]
            for m in QUERIES:
                points, queries = rows[:n], rows[n : n + m]
                times = {method: best_time(points, queries, metric, method) for method in methods}
                ratios.append(best_time(points, queries, metric, "auto") / min(times.values()))
                # A method that is far behind once queries dominate will not catch up.
                methods = [
                    each
                    for each in methods
                    if m == 1
                    or times[each] < (5 if m < 1000 else 2.5) * min(times.values())
                    or times[each] < 0.01
                ]
            print(
                f"| {size} | {dimension} | {n:,} |",
                " | ".join(f"{r:.2f}" for r in ratios),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
