"""Filter and refine: the method for a costly distance that has a cheap lower bound.

Each query bounds all the points, and measures them from the least bound up, until a bound exceeds
the worst distance that it still wants. No order of measuring could stop sooner.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel, python_calling_kernel
from nearfit.core.simd import as_index, unsigned
from nearfit.neighbours.collector.heap import sift_down
from nearfit.neighbours.collector.result_set import (
    Collector,
    begin,
    finish,
    is_allowed,
    offer,
    worst,
)
from nearfit.neighbours.methods.base import Cost, SearchMethod
from nearfit.neighbours.metrics.base import BOUND_ROUNDING, TRIANGLE_ROUNDING, BaseMetric
from nearfit.neighbours.metrics.checks import wrong_bound
from nearfit.neighbours.points.base import PointSet

_USUAL_SHARE = 0.3  # of the time of a scan


class Work(NamedTuple):
    bounds: Floats  # a heap with the least on top
    rows: Ints  # of those bounds
    taken_bounds: Floats  # of the points that are measured together
    taken_rows: Ints
    distances: Floats


class FilterAndRefine(SearchMethod):
    name = "filter"

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        return Cost(0, 100 + (_USUAL_SHARE * count + k) * metric.cost)

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        operands, *functions, width = metric.refinement(self.points, queries)
        sizes = self.points.count, width
        heap, taken = ((np.empty(size), np.empty(size, np.int64)) for size in sizes)
        work = Work(*heap, *taken, np.empty(width))
        search = _search_kernel(*functions, metric.holds_gil)
        rows, constants, _owner = operands
        query, at = search(self.coordinates, constants, rows, query_indices, collector, work)
        if query >= 0:
            raise wrong_bound(query, work.taken_rows[at], work.taken_bounds[at], work.distances[at])


@inline
def _exceeds(bound: float, distance: float, margin: float) -> bool:
    """Whether a bound lies above a distance by more than rounding explains."""
    return bound > distance + TRIANGLE_ROUNDING * abs(distance) + margin


@cache
def _search_kernel(
    start_query: Callable[..., None],
    lower_bound: Callable[..., float],
    measure_rows: Callable[..., None],
    holds_gil: bool,
) -> Callable[..., tuple[int, int]]:
    def search(
        points: Array,
        constants: Any,
        queries: Array,
        query_indices: Ints,
        collector: Collector,
        work: Work,
    ) -> tuple[int, int]:
        """Returns -1, or a query and the place in `work` of a bound that proved to be wrong."""
        heap = work.bounds, work.rows
        for i in range(query_indices.size):
            number, size, margin = query_indices[i], as_index(0), 0.0
            begin(collector, 0, number, np.inf)
            start_query(queries, i, constants)
            for row in range(len(points)):
                if is_allowed(collector.constraints, number, row):
                    bound = lower_bound(queries, i, points, row, constants)
                    work.bounds[unsigned(size)], work.rows[unsigned(size)] = bound, row
                    if abs(bound) < np.inf:
                        margin = max(margin, BOUND_ROUNDING * abs(bound))
                    size += 1
            for at in range(size // 2 - 1, -1, -1):
                sift_down(heap, at, size, work.bounds[at], work.rows[at])
            while True:
                limit, taken = worst(collector, 0), 0
                while size and taken < work.distances.size:
                    if _exceeds(work.bounds[0], limit, margin):
                        break
                    work.taken_bounds[taken], work.taken_rows[taken] = work.bounds[0], work.rows[0]
                    size, taken = size - 1, taken + 1
                    sift_down(heap, as_index(0), size, work.bounds[size], work.rows[size])
                if not taken:
                    break
                rows = work.taken_rows[:taken]
                measure_rows(queries, i, points, rows, limit, constants, work.distances)
                for at in range(taken):
                    if _exceeds(work.taken_bounds[at], work.distances[at], margin):
                        return i, at
                    offer(collector, 0, number, work.distances[at], rows[at])
            finish(collector, 0, number)
        return -1, 0

    return (python_calling_kernel if holds_gil else kernel)(search)
