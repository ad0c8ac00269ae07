"""1M fingerprints of 2,048 bits under `jaccard`, packed in 64-bit words. They are made to resemble
those of molecules: families share a core, some bits are far commoner than others, and about 50 are
set. FPSim2's C++ search is called directly, with its own bounds by bit count and the queries shared
between threads. Times include sorting the fingerprints, except for single queries.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row

TITLE = "Fingerprints"

POINTS, QUERIES, BITS = 1_000_000, 100, 2048
TANIMOTO = 0  # FPSim2's code for it


@cache
def fingerprints():
    rng, count = np.random.default_rng(0), POINTS + QUERIES
    chances = 1 / (rng.permutation(BITS) + 3.0)
    bit_of = rng.choice(BITS, 1 << 20, p=chances / chances.sum())
    cores = bit_of[rng.integers(len(bit_of), size=(count // 20, 70))]
    family, words = rng.integers(len(cores), size=count), np.zeros((count, BITS // 64), np.uint64)
    sizes, novelty = rng.integers(30, 71, len(cores))[family], 0.5 * rng.random(count)
    for column, rows in enumerate(np.flatnonzero(sizes > size) for size in range(70)):
        fresh = bit_of[rng.integers(len(bit_of), size=len(rows))]
        bit = np.where(rng.random(len(rows)) < novelty[rows], fresh, cores[family[rows], column])
        words[rows, bit // 64] |= np.uint64(1) << np.uint64(bit % 64)
    return words[:POINTS], words[POINTS:]


def records(words):
    """FPSim2's layout: an id, the words, and their bit count."""
    sizes = np.bitwise_count(words).sum(axis=1, dtype=np.uint64)
    return np.column_stack([np.arange(len(words), dtype=np.uint64), words, sizes])


def fpsim2(points, radius, k):
    """A function from one query to its distances."""
    from FPSim2.FPSim2lib import GenericSearch
    from FPSim2.io.chem import get_bounds_range

    table = records(points)
    table = table[np.argsort(table[:, -1].astype(np.uint16), kind="stable")]
    sizes, starts = np.unique(table[:, -1], return_index=True)
    bins = list(zip(sizes, zip(starts, [*starts[1:], len(table)], strict=True), strict=True))

    def search(query, share=0, shares=1):
        (record,), least = records(query[None]), 1 - radius - 1e-6
        start, stop = get_bounds_range(record, least, None, None, bins, "tanimoto")
        edges = np.linspace(start, stop, shares + 1).astype(int)[share : share + 2]
        return 1 - GenericSearch(record, table, least, k, TANIMOTO, *edges)["coeff"]

    return search


def race(radius, k, is_single):
    (points, queries), pool = fingerprints(), ThreadPoolExecutor(THREADS)
    metric = nf.metrics.Jaccard(packed=True)

    def ask(index, some):
        return (index.nearest(some, k) if k else index.within(some, radius)).distances.ravel()

    def check(ours, theirs):
        np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-6)

    if not is_single:
        peers = {"FPSim2": lambda: list(pool.map(fpsim2(points, radius, k), queries))}
        return Race(lambda: [ask(nf.Index(points, metric), queries)], peers, check)
    index, search = nf.Index(points, metric), fpsim2(points, radius, k)

    def on_all_threads(query):
        parts = pool.map(partial(search, query, shares=THREADS), range(THREADS))
        return np.sort(np.concatenate(list(parts)))[: k or None]

    peers = {"FPSim2": lambda: list(map(on_all_threads, queries))}
    return Race(lambda: [ask(index, query) for query in queries], peers, check)


ROWS = [
    Row(f"{QUERIES} {how}, {what}", 2, partial(race, radius, k, how == "single queries"))
    for how in ("queries", "single queries")
    for what, radius, k in [("within 0.3", 0.3, 0), ("k = 10", 1, 10)]
]
