"""Searching sorted values: find a query's place among them, and walk outward from there."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, maximum, minimum, prefetch, select, unsigned, widen
from nearfit.neighbours.collector.result_set import (
    Collector,
    begin,
    finish,
    has_rules,
    is_allowed,
    limit_of,
    offer,
    only_counts,
    worst,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula, accumulated, add_absolute
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.times import TimePoints

TOGETHER = 64
"""How many queries' binary searches take their steps together."""

SAME_ROWS = read_only(np.empty(0, np.int32))
"""Stands for the rows of points that came in order."""

Span = tuple[int, int, int]
"""The positions that a query may find: the first, the query's place among them, and their end."""


class Line(NamedTuple):
    points: Array  # of shape (n, 1): rising within each part
    rows: Array  # by position; empty if the points came in order
    offsets: Ints  # by part: its first position, and then the end of the last
    runs: Array  # by position: the first and last of its run of one group; empty without groups


@inline
def row_at(line: Any, position: int) -> int:
    return as_index(line.rows[unsigned(position)]) if line.rows.size else position


@inline
def _as_float(point: Any, constants: Any) -> Any:
    return widen(point)


@inline
def _as_ticks(point: Any, scale: int) -> Any:
    return point * scale


@inline
def _float_gap(low: float, high: float) -> float:
    return high - low


@inline
def _tick_gap(low: int, high: int) -> Any:
    return unsigned(high) - unsigned(low)


def formulas_of(metric: BaseMetric, points: PointSet) -> tuple[Formula, Callable[..., Any]]:
    """The distance, and what makes a point's coordinate comparable with a query's."""
    if isinstance(points, TimePoints):
        return metric.distance, _as_ticks
    # Along one axis every norm is |gap|, to the last bit, so they share the quickest formula.
    is_norm = metric.length_power == 1
    return accumulated(add_absolute, False) if is_norm else metric.distance, _as_float


@cache
def _locators(like_queries: Callable[..., Any]) -> tuple[Callable[..., Any], ...]:
    @inline
    def value_at(points: Array, position: int, constants: Any) -> Any:
        return like_queries(points[unsigned(position), 0], constants)

    @inline
    def locate(points: Array, queries: Array, constants: Any, places: Ints) -> None:
        """Set each query's place: the number of points below it.

        The range that holds them all is found first, which leaves few steps if they are in order.
        If they are not, their steps overlap, and so do their waits for memory.
        """
        least = greatest = queries[0, 0]
        for i in range(len(queries)):
            least, greatest = minimum(least, queries[i, 0]), maximum(greatest, queries[i, 0])
        low = high = as_index(0)
        size = len(points) + 1  # the number of places that are still possible
        while size > 1:
            half = size >> 1
            low += select(value_at(points, low + half - 1, constants) < least, half, 0)
            high += select(value_at(points, high + half - 1, constants) < greatest, half, 0)
            size -= half
        for i in range(len(queries)):
            places[i] = low
        size = high - low + 1
        while size > 1:
            half = size >> 1
            for i in range(len(queries)):
                is_below = value_at(points, places[i] + half - 1, constants) < queries[i, 0]
                places[i] += select(is_below, half, 0)
            size -= half

    @inline
    def locate_in_parts(
        points: Array, queries: Array, constants: Any, lows: Ints, highs: Ints, places: Ints
    ) -> None:
        """The same where each query has a range of its own."""
        size = 1
        for i in range(len(queries)):
            places[i], size = lows[i], maximum(size, highs[i] - lows[i] + 1)
        while size > 1:
            half = size >> 1
            for i in range(len(queries)):
                probe = maximum(minimum(places[i] + half, highs[i]), 1)
                is_below = value_at(points, probe - 1, constants) < queries[i, 0]
                places[i] = select(is_below, minimum(probe, highs[i]), places[i])
            size -= half

    return value_at, locate, locate_in_parts


@cache
def search_kernel(distance: Formula, like_queries: Callable[..., Any]) -> Callable[..., None]:
    value_at, locate, locate_in_parts = _locators(like_queries)
    gap = _tick_gap if like_queries is _as_ticks else _float_gap

    @inline
    def is_left_nearer(
        points: Array, query: Array, left: int, right: int, span: Span, constants: Any
    ) -> Any:
        """Which of two positions to take next. One of them may be outside the span."""
        below = gap(value_at(points, maximum(left, span[0]), constants), query[0])
        above = gap(query[0], value_at(points, minimum(right, span[2] - 1), constants))
        return (left >= span[0]) & ((below <= above) | (right >= span[2]))

    @inline
    def take_nearest(
        line: Line, query: Array, span: Span, constants: Any, collector: Collector, number: int
    ) -> bool:
        """Write the k nearest as they are met. Returns False if they are too few, or some tie."""
        points, output, copies = line.points, collector.output, collector.next_duplicate
        left, right, previous = span[1] - 1, span[1], -1.0
        at, end = number * output.k, (number + 1) * output.k
        while right - left <= span[2] - span[0]:
            is_left = is_left_nearer(points, query, left, right, span, constants)
            position = select(is_left, left, right)
            left, right = left - is_left, right + 1 - is_left
            measured = distance(query, points[unsigned(position)], 1, constants)
            if measured <= previous or at == end:
                return measured > previous
            previous, row = measured, row_at(line, position)
            while row >= 0 and at < end:
                output.distances[unsigned(at)], output.rows[unsigned(at)] = measured, row
                at, row = at + 1, as_index(copies[unsigned(row)]) if copies.size else -1
        return at == end

    @inline
    def offer_outward(
        line: Line, query: Array, span: Span, constants: Any, collector: Collector, number: int
    ) -> None:
        points, constraints, left, right = line.points, collector.constraints, span[1] - 1, span[1]
        # A collector that sorts late learns the k-th distance late, so it is tracked here too.
        wanted, kth = collector.output.k, np.inf
        while left >= span[0] or right < span[2]:
            is_left = is_left_nearer(points, query, left, right, span, constants)
            position = select(is_left, left, right)
            measured = distance(query, points[unsigned(position)], 1, constants)
            if measured > minimum(kth, worst(collector, 0)):
                break
            row = row_at(line, position)
            offer(collector, 0, number, measured, row)
            wanted -= is_allowed(constraints, number, row)
            kth = measured if collector.output.k and not wanted else kth
            if line.runs.size and constraints.groups[row] == constraints.query_groups[number]:
                position = as_index(line.runs[position, 1 - is_left])
            left, right = select(is_left, position - 1, left), select(is_left, right, position + 1)

    @inline
    def count_within(points: Array, query: Array, span: Span, constants: Any, limit: float) -> int:
        """Gallop to the limit on each side: double the stride while it fits, then halve it."""
        total, place = 0, span[1]
        for first, step, room in ((place - 1, -1, place - span[0]), (place, 1, span[2] - place)):
            count, stride, is_growing = 0, 1, True
            while stride:
                last = first + step * (count + stride - 1)
                fits = count + stride <= room
                fits = fits and distance(query, points[last], 1, constants) <= limit
                count, is_growing = count + stride * fits, is_growing & fits
                stride = 2 * stride if is_growing else stride >> 1
            total += count
        return total

    @kernel
    def search(
        line: Line,
        constants: Any,
        queries: Array,
        query_indices: Ints,
        collector: Collector,
        scratch: Ints,
    ) -> None:
        points, constraints = line.points, collector.constraints
        is_plain = collector.output.k > 0 and not has_rules(constraints)
        lows, highs, places = scratch[0], scratch[1], scratch[2]
        for start in range(0, query_indices.size, TOGETHER):
            together = queries[start : start + TOGETHER]
            if constraints.parts.size:
                for i in range(len(together)):
                    part = constraints.parts[unsigned(query_indices[start + i])]
                    lows[i] = line.offsets[unsigned(part)]
                    highs[i] = line.offsets[unsigned(part + 1)]
                locate_in_parts(points, together, constants, lows, highs, places)
            else:
                locate(points, together, constants, places)
            for i in range(len(together) if line.rows.size else 0):
                prefetch(line.rows, minimum(places[i], len(points) - 1))
            for i in range(len(together)):
                query, place, number = together[i], places[i], query_indices[unsigned(start + i)]
                low, high = (lows[i], highs[i]) if constraints.parts.size else (0, len(points))
                if constraints.direction < 0:  # points equal to the query count as before it
                    while place < high and value_at(points, place, constants) == query[0]:
                        place += 1
                    high = place
                span = select(constraints.direction > 0, place, low), place, high
                limit = limit_of(collector, number)
                is_open = is_plain and limit == np.inf
                if is_open and take_nearest(line, query, span, constants, collector, number):
                    continue
                begin(collector, 0, number, np.inf)
                if only_counts(collector, number):
                    collector.waiting[0] = count_within(points, query, span, constants, limit)
                else:
                    offer_outward(line, query, span, constants, collector, number)
                finish(collector, 0, number)

    return search
