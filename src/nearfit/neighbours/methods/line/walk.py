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
    Constraints,
    begin,
    finish,
    has_rules,
    is_allowed,
    limit_of,
    offer,
    only_counts,
    wants,
    worst,
)
from nearfit.neighbours.collector.results import EMPTY
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula, accumulated, add_absolute
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.times import TimePoints

TOGETHER = 64
"""How many queries' binary searches take their steps together."""

SAME_ROWS = read_only(np.empty(0, np.int32))

Span = tuple[int, int, int]
"""The positions that a query may find: the first, the first above the query, and their end."""


class Line(NamedTuple):
    points: Array  # of shape (n, 1): within each part by value, and then by row
    rows: Array  # by position; empty if the points came in order
    offsets: Ints  # by part: its first position, and then the end of the last
    runs: Array  # by position: the first and last of its run of one group; empty without groups


@inline
def row_at(line: Any, position: int) -> int:
    return as_index(line.rows[unsigned(position)]) if line.rows.size else position


@inline
def _copies(points: Array, position: int, step: int, room: int) -> int:
    """How many of the `room` points from `position` on, going by `step`, equal the first."""
    value = points[unsigned(position), 0]
    if room == 1 or points[unsigned(position + step), 0] != value:
        return 1
    count, stride, is_growing = 2, 1, True
    while stride:  # gallop: double the stride while it fits, and then halve it
        last = position + step * (count + stride - 1)
        fits = count + stride <= room and points[unsigned(last), 0] == value
        count, is_growing = count + stride * fits, is_growing & fits
        stride = 2 * stride if is_growing else stride >> 1
    return count


@inline
def _is_own_group(line: Line, constraints: Constraints, number: int, position: int) -> bool:
    """Whether a marked run starts or goes on here, all of which the query must leave out."""
    if not line.runs.size:
        return False
    return bool(constraints.groups[row_at(line, position)] == constraints.query_groups[number])


@inline
def _offer_copies(
    line: Line, first: int, end: int, measured: float, collector: Collector, number: int
) -> int:
    """Offer equal points for as long as they could be kept, and count those that are allowed."""
    position, allowed, k = first, 0, collector.output.k
    while position < end and (allowed < k or not k):
        row = row_at(line, position)
        if not wants(collector, 0, measured, row):
            break
        offer(collector, 0, number, measured, row)
        allowed += is_allowed(collector.constraints, number, row)
        if _is_own_group(line, collector.constraints, number, position):
            position = as_index(line.runs[position, 1])
        position += 1
    return allowed


@inline
def _as_float(point: Any, constants: Any) -> Any:
    return widen(point)


@inline
def _as_ticks(point: Any, scale: int) -> Any:
    return point * scale


def formulas_of(metric: BaseMetric, points: PointSet) -> tuple[Formula, Callable[..., Any]]:
    """The distance, and what makes a point's coordinate comparable with a query's."""
    if isinstance(points, TimePoints):
        return metric.distance, _as_ticks
    # Along one axis every norm is |gap|, to the last bit, so they share the quickest formula.
    is_norm = metric.length_power == 1
    return accumulated(add_absolute, False) if is_norm else metric.distance, _as_float


@cache
def search_kernel(distance: Formula, like_queries: Callable[..., Any]) -> Callable[..., None]:
    @inline
    def is_below(points: Array, position: int, value: Any, constants: Any, or_equal: bool) -> Any:
        point = like_queries(points[unsigned(position), 0], constants)
        return (point < value) | (or_equal & (point == value))

    @inline
    def narrow(points: Array, queries: Array, constants: Any, or_equal: bool) -> tuple[int, int]:
        """The places of the least and the greatest query. If all are in order, those are close."""
        least = greatest = queries[0, 0]
        for i in range(len(queries)):
            least, greatest = minimum(least, queries[i, 0]), maximum(greatest, queries[i, 0])
        low = high = as_index(0)
        size = len(points) + 1  # the number of places that are still possible
        while size > 1:
            half = size >> 1
            low += select(is_below(points, low + half - 1, least, constants, or_equal), half, 0)
            high += select(
                is_below(points, high + half - 1, greatest, constants, or_equal), half, 0
            )
            size -= half
        return low, high

    @inline
    def locate(
        points: Array, queries: Array, constants: Any, or_equal: bool, places: Ints, sizes: Ints
    ) -> None:
        """Move each query's place past the points below it, among the `sizes` possible places.

        The queries' steps overlap, and so do their waits for memory.
        """
        largest = 1
        for i in range(len(queries)):
            largest = maximum(largest, sizes[i])
        while largest > 1:
            largest -= largest >> 1
            for i in range(len(queries)):
                half = sizes[i] >> 1
                probe = maximum(places[i] + half - 1, 0)
                passes = is_below(points, probe, queries[i, 0], constants, or_equal)
                places[i] += select(passes, half, 0)
                sizes[i] -= half

    @inline
    def nearer(
        points: Array, query: Array, left: int, right: int, span: Span, constants: Any
    ) -> tuple[bool, float]:
        """Whether to go on at `left` rather than `right`, and the distance there."""
        below = above = np.inf
        if left >= span[0]:
            below = distance(query, points[unsigned(left)], 1, constants)
        if right < span[2]:
            above = distance(query, points[unsigned(right)], 1, constants)
        return below <= above, minimum(below, above)

    @inline
    def take_nearest(
        line: Line, query: Array, span: Span, constants: Any, collector: Collector, number: int
    ) -> bool:
        """Write the k nearest as they are met. That is the answer, unless different points tie."""
        points, output, limit = line.points, collector.output, limit_of(collector, number)
        left, right, previous = span[1] - 1, span[1], -1.0
        at, end = number * output.k, (number + 1) * output.k
        while True:
            is_left, measured = nearer(points, query, left, right, span, constants)
            if measured <= previous:
                return False
            if at == end or measured > limit or measured == np.inf:
                break
            room = select(is_left, left + 1 - span[0], span[2] - right)
            count = _copies(points, select(is_left, left, right), 1 - 2 * is_left, room)
            position = select(is_left, left + 1 - count, right)
            left, right = left - count * is_left, right + count * (1 - is_left)
            previous, stop = measured, minimum(at + count, end)
            while at < stop:
                output.distances[unsigned(at)] = measured
                output.rows[unsigned(at)] = row_at(line, position)
                at, position = at + 1, position + 1
        while at < end:
            output.distances[unsigned(at)], output.rows[unsigned(at)] = np.inf, EMPTY
            at += 1
        return True

    @inline
    def offer_outward(
        line: Line, query: Array, span: Span, constants: Any, collector: Collector, number: int
    ) -> None:
        points, left, right = line.points, span[1] - 1, span[1]
        wanted, kth = collector.output.k, np.inf  # a collector that sorts late knows the k-th late
        while True:
            is_left, measured = nearer(points, query, left, right, span, constants)
            if measured > minimum(kth, worst(collector, 0)) or measured == np.inf:
                break
            position = select(is_left, left, right)
            if _is_own_group(line, collector.constraints, number, position):
                count = abs(line.runs[position, 1 - is_left] - position) + 1
            else:
                room = select(is_left, left + 1 - span[0], span[2] - right)
                count = _copies(points, position, 1 - 2 * is_left, room)
                first = select(is_left, left + 1 - count, right)
                wanted -= _offer_copies(line, first, first + count, measured, collector, number)
                kth = measured if collector.output.k and wanted <= 0 else kth
            left, right = left - count * is_left, right + count * (1 - is_left)

    @inline
    def count_within(points: Array, query: Array, span: Span, constants: Any, limit: float) -> int:
        """Gallop to the limit on each side."""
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
        is_backward, is_forward = constraints.direction < 0, constraints.direction > 0
        lows, highs, places, sizes = scratch[0], scratch[1], scratch[2], scratch[3]
        for start in range(0, query_indices.size, TOGETHER):
            together = queries[start : start + TOGETHER]
            if constraints.parts.size:
                for i in range(len(together)):
                    part = unsigned(constraints.parts[unsigned(query_indices[start + i])])
                    lows[i], highs[i] = line.offsets[part], line.offsets[unsigned(part + 1)]
                    places[i], sizes[i] = lows[i], highs[i] - lows[i] + 1
            else:
                low, high = narrow(points, together, constants, is_backward)
                for i in range(len(together)):
                    lows[i], highs[i], places[i], sizes[i] = 0, len(points), low, high - low + 1
            locate(points, together, constants, is_backward, places, sizes)
            for i in range(len(together) if line.rows.size else 0):
                prefetch(line.rows, places[i])
            for i in range(len(together)):
                query, place, number = together[i], places[i], query_indices[unsigned(start + i)]
                span = (
                    select(is_forward, place, lows[i]),
                    place,
                    select(is_backward, place, highs[i]),
                )
                if is_plain and take_nearest(line, query, span, constants, collector, number):
                    continue
                begin(collector, 0, number, np.inf)
                if only_counts(collector, number):
                    limit = limit_of(collector, number)
                    collector.waiting[0] = count_within(points, query, span, constants, limit)
                else:
                    offer_outward(line, query, span, constants, collector, number)
                finish(collector, 0, number)

    return search
