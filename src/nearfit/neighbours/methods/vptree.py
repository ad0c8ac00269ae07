"""The vantage-point tree: for any metric that obeys the triangle inequality (Yianilos, 1993).

A subtree is a range of positions. Its first point is the vantage point; the nearer half of the
others comes next, then the farther half. Each half knows the shell around that point that holds it.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Translation
from nearfit.core.jit.decorators import inline, kernel, python_calling_kernel
from nearfit.core.simd import for_kernel, select, unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.result_set import Collector, begin, finish, offer, worst
from nearfit.neighbours.collector.sort import Candidates, precedes
from nearfit.neighbours.methods.base import Cost, SearchMethod
from nearfit.neighbours.methods.duplicates.rows import rows_to_hold
from nearfit.neighbours.metrics.base import TRIANGLE_ROUNDING, BaseMetric, Measure
from nearfit.neighbours.points.base import PointSet

_DEEPEST = 64  # levels; each halves the points
_SCRAMBLE = 1_000_000_007  # a prime, which makes the choice of pivots as good as random
_CHUNK = 1e6  # nanoseconds


class VPTree(SearchMethod):
    name = "tree"

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        points = points.owned(threads, borrow)
        held, next_duplicate = rows_to_hold(points.array)
        order, count = held.astype(np.int64), len(held)
        candidates, shells = (np.zeros(count), order), np.zeros((count, 2))
        as_queries = points.decoded()
        prepared = metric.prepare(points, as_queries, count * np.log2(count + 1))
        split = _split_kernel(prepared.measure, prepared.holds_gil)
        coordinates, threads = for_kernel(points.array), 1 if prepared.holds_gil else threads

        def split_some(spans: Ints, start: int, stop: int) -> None:
            vantage_rows = order[spans[start:stop, 0]]
            vantages, constants, _owner = prepared.operands(points, as_queries[vantage_rows])
            with Translation({"queries": "points"}, {"queries": vantage_rows.item}):
                split(coordinates, constants, vantages, spans[start:stop], candidates, shells)

        spans = np.array([[0, count]])  # the subtrees of one level
        while len(spans := spans[spans[:, 1] - spans[:, 0] > 1]):
            chunk = int(_CHUNK * len(spans) / (count * (metric.cost + 20))) + 1
            run_chunks(partial(split_some, spans), len(spans), chunk, threads)
            middles = (spans[:, 0] + 1 + spans[:, 1]) // 2
            spans = np.column_stack([spans[:, 0] + 1, middles, middles, spans[:, 1]]).reshape(-1, 2)
        arrays: dict[str, Array] = {"rows": order.astype(np.int32), "shells": shells}
        return cls(metric, points, arrays | {"next_duplicate": next_duplicate})

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        search = _search_kernel(metric.measure, metric.holds_gil)
        rows, constants, _owner = metric.operands(self.points, queries)
        tree = self.coordinates, self.arrays["rows"], self.arrays["shells"], metric.triangle_margin
        search(*tree, constants, rows, query_indices, collector, np.empty((_DEEPEST, 3)))

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        # The constants are fitted to timings. Visits grow exponentially with the dimension.
        each = 30 + 3 * metric.cost
        unpruned = 25 * 2.2 ** min(intrinsic_dim, 30) * (count / 1e5 * k / 10) ** 0.4
        visits = min(count, unpruned + 2 * k)
        return Cost(1e5 + count * np.log2(count + 1) * (10 + each / 2), visits * each)

    def distances_per_query(self) -> float:
        return float(min(len(self.points), 200 + len(self.points) / 1000))


@inline
def _middle(start: int, stop: int) -> int:
    return (start + 1 + stop) // 2


@inline
def _swap(candidates: Candidates, a: int, b: int) -> None:
    distances, rows = candidates
    a, b = unsigned(a), unsigned(b)
    distances[a], distances[b] = distances[b], distances[a]
    rows[a], rows[b] = rows[b], rows[a]


@inline
def _partition(candidates: Candidates, start: int, stop: int, middle: int) -> None:
    """Bring the nearest of a range before `middle`, in any order: quickselect, without branches."""
    distances, rows = candidates
    while start < middle < stop:
        _swap(candidates, start + (rows[start] + stop) * _SCRAMBLE % (stop - start), stop - 1)
        pivot, pivot_row, nearer = distances[stop - 1], rows[stop - 1], start
        for at in range(start, stop - 1):
            is_nearer = precedes(distances[unsigned(at)], rows[unsigned(at)], pivot, pivot_row)
            _swap(candidates, at, nearer)
            nearer += is_nearer
        _swap(candidates, nearer, stop - 1)
        start, stop = (nearer + 1, stop) if nearer < middle else (start, nearer)


@cache
def _split_kernel(measure: Measure, holds_gil: bool) -> Callable[..., None]:
    def split(
        points: Array,
        constants: Any,
        vantages: Array,
        spans: Ints,
        candidates: Candidates,
        shells: Floats,
    ) -> None:
        """Halve each span by the distance from its vantage point, and note the two shells."""
        distances, order = candidates
        for i in range(len(spans)):
            start, stop = spans[i, 0], spans[i, 1]
            for at in range(start + 1, stop):
                distances[at] = measure(vantages, i, points, order[at], -np.inf, constants)
            middle = _middle(start, stop)
            _partition(candidates, start + 1, stop, middle)
            for first, end in ((start + 1, middle), (middle, stop)):
                if first < end:
                    nearest = farthest = first
                    for at in range(first, end):
                        nearest = select(distances[at] < distances[nearest], at, nearest)
                        farthest = select(distances[at] > distances[farthest], at, farthest)
                    shells[first, 0], shells[first, 1] = distances[nearest], distances[farthest]
                    _swap(candidates, first, farthest)  # a point on the rim makes the best vantage

    return (python_calling_kernel if holds_gil else kernel)(split)


@inline
def _gap(shells: Floats, position: int, distance: float) -> float:
    """How near a query at `distance` from a vantage can be to a point in one of its shells."""
    inner, outer = shells[position, 0], shells[position, 1]
    if not distance + outer < np.inf:
        return 0.0
    rounding = 2 * TRIANGLE_ROUNDING * (distance + outer)
    return float(max(inner - distance, distance - outer) - rounding)


@cache
def _search_kernel(measure: Measure, holds_gil: bool) -> Callable[..., None]:
    def search(
        points: Array,
        order: Array,
        shells: Floats,
        margin: float,
        constants: Any,
        queries: Array,
        query_indices: Ints,
        collector: Collector,
        stack: Floats,  # subtrees to come: the least distance, start and stop
    ) -> None:
        for i in range(query_indices.size):
            begin(collector, 0, query_indices[i], np.inf)
            stack[0, 0], stack[0, 1], stack[0, 2], height = -np.inf, 0, order.size, 1
            while height:
                height -= 1
                least, start, stop = stack[height, 0], int(stack[height, 1]), int(stack[height, 2])
                while start < stop and least <= worst(collector, 0):
                    limit = worst(collector, 0)
                    measured = measure(queries, i, points, order[start], limit, constants)
                    offer(collector, 0, query_indices[i], measured, order[start])
                    middle = _middle(start, stop)
                    if middle == stop:
                        break
                    near = max(least, _gap(shells, start + 1, measured) - margin), start + 1, middle
                    far = max(least, _gap(shells, middle, measured) - margin), middle, stop
                    if measured > shells[middle, 0] or far[0] < near[0]:
                        near, far = far, near
                    stack[height, 0], stack[height, 1], stack[height, 2] = far
                    least, start, stop = near
                    height += 1
            finish(collector, 0, query_indices[i])

    return (python_calling_kernel if holds_gil else kernel)(search)
