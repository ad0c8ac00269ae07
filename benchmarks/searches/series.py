"""Queries find their nearest among 5,000 series of 150 steps, under dynamic time warping with a
window of 15. Series are random walks, scaled to a mean of 0 and a variance of 1. Under noise twice
as large as the walk, envelopes rule out almost nothing. The peer is dtaidistance. aeon cannot
be installed beside this Numba, and tslearn is slower.
"""

from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row

TITLE = "Time series"

POINTS, WINDOW = 5000, 15


def standardised(series):
    return (series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True)


def walks(noise, queries):
    rng = np.random.default_rng(0)
    series = standardised(rng.normal(size=(POINTS + queries, 150)).cumsum(axis=1))
    return np.split(standardised(series + noise * rng.normal(size=series.shape)), [POINTS])


def all_pairs(points, queries):
    from dtaidistance.dtw import distance_matrix_fast

    def nearest():
        both, count = np.vstack([queries, points]), len(queries)
        block = (0, count), (count, len(both))
        matrix = distance_matrix_fast(both, window=WINDOW + 1, block=block, compact=True)
        return np.reshape(matrix, (count, POINTS)).min(axis=1)

    return {"dtaidistance, all pairs": nearest}


def pruned(points, queries):
    from dtaidistance.subsequence.dtw import subsequence_search

    def nearest(query):
        options = {"window": WINDOW + 1, "use_c": True}
        return subsequence_search(query, points, options, use_c=True).best_match().distance

    return {"dtaidistance, pruned": lambda: list(map(nearest, queries))}


def race(peers, noise, count, threads):
    points, queries = walks(noise, count)
    metric = nf.metrics.DTW(WINDOW)

    def ours():
        return nf.nearest(points, queries, 1, metric, threads=threads).distances[:, 0]

    return Race(ours, peers(points, queries), np.testing.assert_allclose)


ROWS = [
    row
    for name, noise in [("Random walks", 0), ("Noisy walks", 2)]
    for row in (
        Row(f"{name}, 200 queries", 20, partial(race, all_pairs, noise, 200, THREADS)),
        Row(f"{name}, 20 queries on one thread", 2, partial(race, pruned, noise, 20, 1)),
    )
]
