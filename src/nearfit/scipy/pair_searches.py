"""The histogram of `pair_counts` under any norm, by searching around each point."""

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.threads import run_chunks
from nearfit.neighbours.functions import distances
from nearfit.neighbours.index import Index
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points.rows import sample_rows
from nearfit.scipy.pair_counts import Weights

_FEW_EDGES = 8  # a search that only counts is about this many times quicker than one that lists
_CROWDED = 0.15  # if this share of the pairs is close, listing them costs more than measuring all
_PAIRS_AT_ONCE = 1 << 20


def by_searching(
    points: Floats,
    index: Index,
    metric: BaseMetric,
    weights: Weights,
    edges: Floats,
    threads: int,
) -> Array:
    """The weight of the pairs in each bin. `index` holds the other side, under `metric`."""
    own, others = weights
    if others is None and len(edges) <= _FEW_EDGES:
        within = np.zeros((len(edges) + 1, len(points)), np.int64)
        for edge in np.flatnonzero(edges >= 0):
            within[edge + 1] = index.count(points, edges[edge], threads=threads)
        by_point = np.diff(within, axis=0)
        return np.asarray(by_point.sum(axis=1) if own is None else by_point @ own)

    def binned(apart: Floats, rows: Array, other_rows: Array) -> Array:
        products = None
        if own is not None or others is not None:
            both = (1 if own is None else own[rows]) * (1 if others is None else others[other_rows])
            products = np.broadcast_to(both, apart.shape).ravel()
        return np.bincount(np.searchsorted(edges, apart.ravel()), products, len(edges) + 1)[:-1]

    radius, sample = edges.max(initial=0), points[sample_rows(len(points), 32)]
    if np.sum(index.count(sample, radius, threads=threads)) > _CROWDED * len(sample) * len(index):
        columns = index.points()

        def measure_all(start: int, stop: int) -> Array:
            apart = distances(columns, points[start:stop], metric, threads=1)
            return binned(apart, np.arange(start, stop)[:, None], np.arange(len(index)))

        parts = run_chunks(measure_all, len(points), _PAIRS_AT_ONCE // len(index) + 8, threads)
    else:
        parts = [
            binned(hits.distances, first + np.arange(len(hits)).repeat(hits.counts), hits.indices)
            for first, hits in index.within_batches(points, radius, threads=threads)
        ]
    return np.asarray(sum(parts, np.zeros(len(edges), int if own is others is None else float)))
