"""The peer is the same greedy matching on a SciPy tree: the nearest few of every query at once, a
heap of each query's next candidate, and a deeper search for a query whose candidates are all taken.
"""

import heapq
from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row

TITLE = "One-to-one matching"


def greedy_on_a_tree(points, queries, first=3):
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    distances, rows = (each.tolist() for each in tree.query(queries, first, workers=THREADS))
    heap = [(own[0], query, 0) for query, own in enumerate(distances)]
    heapq.heapify(heap)
    partners, is_taken = [-1] * len(queries), bytearray(len(points))
    while heap:
        _, query, rank = heapq.heappop(heap)
        if not is_taken[row := rows[query][rank]]:
            partners[query], is_taken[row] = row, True
            continue
        if rank + 1 == len(rows[query]):
            deeper = tree.query(queries[query], min(4 * (rank + 1), len(points)))
            distances[query], rows[query] = (each.tolist() for each in deeper)
        heapq.heappush(heap, (distances[query][rank + 1], query, rank + 1))
    return partners


def same_partners(ours, theirs):
    np.testing.assert_array_equal(ours.indices.ravel(), theirs)


def race(points, queries):
    peers = {"SciPy and a heap": partial(greedy_on_a_tree, points, queries)}
    return Race(partial(nf.nearest, points, queries, unique=True), peers, same_partners)


def uniform(n, m, d):
    rng = np.random.default_rng(0)
    return race(rng.random((n, d)), rng.random((m, d)))


def scores(n, m):
    rng = np.random.default_rng(0)
    logits = rng.normal(-1.5, 1, (n, 1)), rng.normal(0.5, 1, (m, 1))
    return race(*(1 / (1 + np.exp(-each)) for each in logits))


ROWS = [
    Row("200k against 1M, 5-D", 10, partial(uniform, 1_000_000, 200_000, 5)),
    Row("20k against 20k, 2-D", 10, partial(uniform, 20_000, 20_000, 2)),
    Row("5k propensity scores against 25k", 10, partial(scores, 25_000, 5_000)),
]
