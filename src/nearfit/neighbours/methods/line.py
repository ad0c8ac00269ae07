"""The sorted line: the method for points of one coordinate, such as times.

A binary search finds a query's place among the sorted values, and its neighbours are met in order
by walking outward from there. This serves the metrics that never fall as the gap grows.
"""

import copy
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import bound, inline, kernel
from nearfit.core.simd import as_index, maximum, minimum, prefetch, select, unsigned, widen
from nearfit.neighbours.collector.result_set import (
    Collector,
    Constraints,
    begin,
    finish,
    has_rules,
    is_allowed,
    limit_of,
    offer,
    only_counts,
    worst,
)
from nearfit.neighbours.methods.base import Cost, SearchMethod
from nearfit.neighbours.methods.duplicates.rows import find_duplicates, positions_by_row
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula, accumulated, add_absolute
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints

_SAME_ROWS = read_only(np.empty(0, np.int32))
_NO_RUNS = read_only(np.empty((0, 2), np.int32))
_TOGETHER = 64  # queries whose binary searches take their steps together
_FEWEST_TO_MARK_RUNS = 8  # queries; for fewer, it takes more than it saves


class Line(NamedTuple):
    points: Array  # of shape (n, 1), rising
    rows: Array  # by position; empty if the points came in order
    runs: Array  # by position: the first and last of its run of one group; empty without groups


class SortedLine(SearchMethod):
    name = "tree"
    block = 1 << 16

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        super().__init__(metric, points, arrays)
        self.line = Line(self.coordinates, self.arrays["rows"], _NO_RUNS)
        # Along one axis every norm is |gap|, to the last bit, so they share the quickest formula.
        distance = accumulated(add_absolute, False) if metric.length_power == 1 else metric.distance
        self.kernel = _search_kernel(distance)

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        representatives, next_duplicate = find_duplicates(points.array)
        values = points.array[:, 0] if representatives is None else points.array[representatives, 0]
        if representatives is None and (values[:-1] <= values[1:]).all():
            rows, points = _SAME_ROWS, points.owned(threads, borrow)
        else:
            order = np.argsort(values)
            rows = (order if representatives is None else representatives[order]).astype(np.int32)
            points = DensePoints(values.take(order)[:, None])
        return cls(metric, points, {"rows": rows, "next_duplicate": next_duplicate})

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        return Cost(2e4 + 20 * count, 10 + math.log2(count + 1) + 4 * k)

    def positions(self) -> Array | None:
        rows = self.line.rows
        return positions_by_row(rows, self.next_duplicate) if rows.size else None

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        groups, rows = constraints.groups, self.line.rows
        if not groups.size or queries < _FEWEST_TO_MARK_RUNS:
            return self
        labels = groups[rows] if rows.size else groups[: self.points.count]
        starts_run = np.ones(len(labels) + 1, bool)
        starts_run[1:-1] = labels[1:] != labels[:-1]
        if self.next_duplicate.size:  # copies of several groups make a run of their own
            positions = positions_by_row(rows, self.next_duplicate)
            mixed = positions[groups[: len(positions)] != labels[positions]]
            starts_run[mixed] = starts_run[mixed + 1] = True
        starts = np.flatnonzero(starts_run).astype(np.int32)
        sizes = np.diff(starts)
        if int(sizes.max()) * queries < len(labels):  # walking through them all is quicker
            return self
        runs = np.repeat(np.column_stack([starts[:-1], starts[1:] - 1]), sizes, axis=0)
        marked = copy.copy(self)
        marked.line = self.line._replace(runs=read_only(runs))
        return marked

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        self.kernel(*self._arguments(queries, query_indices, collector))

    def bind(
        self, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> Callable[[], None]:
        return bound(self.kernel, *self._arguments(queries, query_indices, collector))

    def _arguments(
        self, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> tuple[Any, ...]:
        rows, constants, _ = self.metric.operands(self.points, queries)
        return self.line, constants, rows, query_indices, collector, np.empty(_TOGETHER, np.int64)


@inline
def _locate(points: Array, queries: Floats, places: Ints) -> None:
    """Set each query's place: the number of points below it.

    The range that holds them all is found first, which leaves few steps if they are in order. If
    they are not, their steps overlap, and so do their waits for memory.
    """
    least = greatest = queries[0, 0]
    for i in range(len(queries)):
        least, greatest = minimum(least, queries[i, 0]), maximum(greatest, queries[i, 0])
    low = high = as_index(0)
    size = len(points) + 1  # the number of places that are still possible
    while size > 1:
        half = size >> 1
        low += select(points[unsigned(low + half - 1), 0] < least, half, 0)
        high += select(points[unsigned(high + half - 1), 0] < greatest, half, 0)
        size -= half
    for i in range(len(queries)):
        places[i] = low
    size = high - low + 1
    while size > 1:
        half = size >> 1
        for i in range(len(queries)):
            places[i] += select(points[unsigned(places[i] + half - 1), 0] < queries[i, 0], half, 0)
        size -= half


@inline
def _row_at(line: Line, position: int) -> int:
    return as_index(line.rows[unsigned(position)]) if line.rows.size else position


@inline
def _is_left_nearer(points: Array, value: float, left: int, right: int) -> Any:
    """Which of two positions to take next. One of them may be off the end."""
    last = len(points) - 1
    below = value - widen(points[unsigned(maximum(left, 0)), 0])
    above = widen(points[unsigned(minimum(right, last)), 0]) - value
    return (left >= 0) & ((below <= above) | (right > last))


@cache
def _search_kernel(distance: Formula) -> Callable[..., None]:
    @inline
    def take_nearest(
        line: Line, query: Floats, place: int, constants: Any, collector: Collector, number: int
    ) -> bool:
        """Write the k nearest as they are met. That is the answer, unless different points tie."""
        points, output, copies = line.points, collector.output, collector.next_duplicate
        left, right, previous = place - 1, place, -1.0
        at, end = number * output.k, (number + 1) * output.k
        while right - left <= len(points):
            is_left = _is_left_nearer(points, query[0], left, right)
            position = select(is_left, left, right)
            left, right = left - is_left, right + 1 - is_left
            measured = distance(query, points[unsigned(position)], 1, constants)
            if measured <= previous or at == end:
                return measured > previous
            previous, row = measured, _row_at(line, position)
            while row >= 0 and at < end:
                output.distances[unsigned(at)], output.rows[unsigned(at)] = measured, row
                at, row = at + 1, as_index(copies[unsigned(row)]) if copies.size else -1
        return at == end

    @inline
    def offer_outward(
        line: Line, query: Floats, place: int, constants: Any, collector: Collector, number: int
    ) -> None:
        points, constraints, left, right = line.points, collector.constraints, place - 1, place
        wanted, kth = collector.output.k, np.inf  # a collector that sorts late knows the k-th late
        while right - left <= len(points):
            is_left = _is_left_nearer(points, query[0], left, right)
            position = select(is_left, left, right)
            measured = distance(query, points[unsigned(position)], 1, constants)
            if measured > minimum(kth, worst(collector, 0)):
                break
            row = _row_at(line, position)
            offer(collector, 0, number, measured, row)
            wanted -= is_allowed(constraints, number, row)
            kth = measured if collector.output.k and not wanted else kth
            if line.runs.size and constraints.groups[row] == constraints.query_groups[number]:
                position = as_index(line.runs[position, 1 - is_left])
            left, right = select(is_left, position - 1, left), select(is_left, right, position + 1)

    @inline
    def count_within(points: Array, query: Floats, place: int, constants: Any, limit: float) -> int:
        """Gallop to the limit on each side: double the step while it fits, then halve it."""
        total = 0
        for first, direction, room in ((place - 1, -1, place), (place, 1, len(points) - place)):
            count, step, is_growing = 0, 1, True
            while step:
                last = first + direction * (count + step - 1)
                fits = count + step <= room and distance(query, points[last], 1, constants) <= limit
                count, is_growing = count + step * fits, is_growing & fits
                step = 2 * step if is_growing else step >> 1
            total += count
        return total

    @kernel
    def search(
        line: Line,
        constants: Any,
        queries: Floats,
        query_indices: Ints,
        collector: Collector,
        places: Ints,
    ) -> None:
        points, constraints = line.points, collector.constraints
        is_plain = collector.output.k > 0 and not has_rules(constraints)
        for start in range(0, query_indices.size, _TOGETHER):
            together = queries[start : start + _TOGETHER]
            _locate(points, together, places)
            for i in range(len(together) if line.rows.size else 0):
                prefetch(line.rows, minimum(places[i], len(points) - 1))
            for i in range(len(together)):
                query, place, number = together[i], places[i], query_indices[unsigned(start + i)]
                limit = limit_of(collector, number)
                is_open = is_plain and limit == np.inf
                if is_open and take_nearest(line, query, place, constants, collector, number):
                    continue
                begin(collector, 0, number, np.inf)
                if only_counts(collector, number):
                    collector.waiting[0] = count_within(points, query, place, constants, limit)
                else:
                    offer_outward(line, query, place, constants, collector, number)
                finish(collector, 0, number)

    return search
