"""Each job at its usual size and at ten times that. Memory is the peak that the job allocates
beyond its input, results included, as `tracemalloc` counts it.
"""

import re
import time
import tracemalloc

import numpy as np

import nearfit as nf
from benchmarks.harness import format_time

TITLE = "Growth"
COLUMNS = ["Work", "Rows", "Time", "Memory", "Time at 10×", "Memory at 10×"]


def search(rng, n):
    points, queries = rng.random((2, n, 3))
    return lambda: nf.Index(points).nearest(queries, 5)


def embeddings(rng, n):
    points = rng.standard_normal((n, 128), np.float32)
    return lambda: nf.Index(points).nearest(points[:1000] + 1, 10)


def fit(rng, n):
    x, y = rng.random((2, n))
    return lambda: nf.fit(x, y, 3).stderr


def stream(rng, n):
    x, y = rng.random((2, 100_000))

    def accumulate():
        accumulator = nf.Accumulator(3)
        for chunk in range(n // len(x)):
            accumulator.update(x + chunk, y)
        return accumulator.fit()

    return accumulate


def smooth(rng, n):
    x, y = rng.random((2, n))
    return lambda: nf.loess(x, y, span=0.3).interval(x)


JOBS = [
    ("3-D search, as many queries, k = 5", search, 1_000_000),
    ("128-D search, 1,000 queries, k = 10", embeddings, 100_000),
    ("Cubic fit", fit, 5_000_000),
    ("Streamed cubic fit", stream, 10_000_000),
    ("LOESS with bands", smooth, 1_000_000),
]


def cost(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = []
    for _ in range(2):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return format_time(min(times)), f"{peak / 1e6:,.1f} MB"


def measure(pattern):
    rng = np.random.default_rng(0)
    for work, prepare, n in JOBS:
        if re.search(pattern, work):
            prepare(rng, n)()  # loads the kernels
            yield [work, f"{n:,}", *cost(prepare(rng, n)), *cost(prepare(rng, 10 * n))]
