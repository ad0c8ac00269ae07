"""Scans that measure every distance, and so serve every metric: of all points, or of a part."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import kernel, python_calling_kernel
from nearfit.core.lazy import lazy
from nearfit.core.simd import bits, load, minimum, prefetch, trailing_zeros, unsigned
from nearfit.neighbours.collector.result_set import (
    Collector,
    Constraints,
    begin,
    finish,
    is_allowed,
    offer,
    worst,
)
from nearfit.neighbours.methods.base import (
    TILE_BYTES,
    Cost,
    SearchMethod,
    begin_all,
    expected_updates,
    finish_all,
)
from nearfit.neighbours.methods.best_first import GROUP, cutoff, first_wanted, offer_cost
from nearfit.neighbours.methods.pairwise import Blocks, blocked_cost, pays_to_block, waits_to_block
from nearfit.neighbours.methods.sorting import by_part, mean_size, run_offsets
from nearfit.neighbours.metrics.base import BaseMetric, Measure
from nearfit.neighbours.points.base import PointSet

_WHOLE = 2 * GROUP  # a matrix's width is a multiple of this, so that it takes whole panels
_MATRIX_SIZE, _MATRIX_WIDTH = 1 << 16, 1024  # distances, which stay in the second-level cache
_AHEAD = 8  # queries to prefetch for
_FEWEST_TO_SORT = 64  # queries
_WORTH_SORTING = 200  # nanoseconds a query; a shorter scan gains less from the cache than it pays


class BruteForce(SearchMethod):
    name = "scan"
    block = 2048
    interleaves = True
    set_up = 7e4  # inflated, since `cost` ignores that blocks are several times as quick
    _rows = 0, 2**62
    """The range that is searched."""
    _may_block = True

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        start, stop = self._rows
        points = self.coordinates[:stop]
        if self._may_block and pays_to_block(metric, len(points) - start, queries.count):
            blocks = Blocks(metric, self.points.dim, _width(len(points) - start))
            span = start, len(points)
            self._search_blocks(metric, blocks, span, queries, query_indices, collector)
            return
        rows, constants, _owner = metric.operands(self.points, queries)
        scan = _scan_kernel(metric.measure, metric.holds_gil)
        scan(points, start, constants, rows, query_indices, collector)

    def _search_blocks(
        self,
        metric: BaseMetric,
        blocks: Blocks,
        span: tuple[int, int],
        queries: PointSet,
        query_indices: Ints,
        collector: Collector,
    ) -> None:
        """Fill a small matrix of distances at a time, and collect from its rows."""
        start, stop = span
        width = _width(stop - start)
        height = min(_MATRIX_SIZE // width, queries.count)
        matrix, minima = np.empty((height, width)), np.empty(width)
        for top in range(0, queries.count, height):
            rows = metric.operands(self.points, queries[top : top + height]).queries
            indices = query_indices[top : top + height]
            for first in range(start, stop, width):
                end = min(first + width, stop)
                blocks.fill(self.coordinates[first:end], rows, matrix, 0)
                matrix[:, end - first :] = np.nan  # which is within no limit
                _collect(matrix, first, first == start, end == stop, minima, indices, collector)

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        pays = pays_to_block(self.metric, self.points.count, queries)
        if not pays or not waits_to_block(self.metric, self.coordinates, queries):
            return self
        return self._replace(_may_block=False)

    @lazy
    def cost(self) -> float:
        return self.points.count * self.metric.cost + 25 * expected_updates(self.points.count, 1)

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        if pays_to_block(metric, count, BruteForce.block):
            later = 40 * math.log(max(count / _MATRIX_WIDTH, 1))
            query = 40 + dim / 3 + blocked_cost(count, dim) + k * (offer_cost(k) + later)
            return Cost(count * dim / 4, query)  # packing the points counts as the build
        return Cost(0, count * metric.cost + 25 * expected_updates(count, k))

    def split(self, count: int) -> list[SearchMethod]:
        size = len(self.points) // count + 1
        return [self._replace(_rows=(at, at + size)) for at in range(0, len(self.points), size)]


class PartScan(BruteForce):
    """Each query measures all of its own part, of which there may be any number."""

    has_parts = True
    block = 16_384
    set_up = SearchMethod.set_up
    # `for_constraints` sets these for a batch.
    _parts: Ints
    _size: float  # of a query's part, on average

    @classmethod
    def build_parts(cls, metric: BaseMetric, points: PointSet, offsets: Ints, threads: int) -> Self:
        return cls(metric, points.owned(threads, True), {"offsets": offsets})

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        return Cost(0, 10 + count * metric.cost + 10 * min(expected_updates(count, k), count))

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        metric, parts = self.metric, constraints.parts
        size = mean_size(self.arrays["offsets"], parts)
        cost = self.estimate(metric, int(size), 0, 0, 1).query
        may_block = pays_to_block(metric, int(size), queries)
        may_block = may_block and not waits_to_block(metric, self.coordinates[: int(size)], queries)
        return self._replace(_parts=parts, _size=size, cost=cost, _may_block=may_block)

    def distances_per_query(self) -> float:
        return self._size

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        if self.cost < _WORTH_SORTING or queries.count < _FEWEST_TO_SORT:
            return None
        return by_part(self._parts, len(self.arrays["offsets"]) - 1, threads)[0]

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        if self._may_block:
            left = self._search_runs(metric, queries, query_indices, collector)
            if len(left) < queries.count:
                queries, query_indices = queries.take(left), query_indices[left]
        if queries.count:
            rows, constants, _owner = metric.operands(self.points, queries)
            scan = _part_scan_kernel(metric.measure, metric.holds_gil)
            offsets = self.arrays["offsets"]
            scan(self.coordinates, offsets, constants, rows, query_indices, collector)

    def _search_runs(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> Ints:
        """Search in blocks for long runs of queries of one part. Returns the places of the rest."""
        parts, offsets = collector.constraints.parts[query_indices], self.arrays["offsets"]
        edges, is_left = run_offsets(parts), np.ones(len(parts), bool)
        starts, stops = offsets[parts[edges[:-1]]], offsets[parts[edges[:-1]] + 1]
        runs = np.column_stack([edges[:-1], edges[1:], starts, stops])
        runs = runs[pays_to_block(metric, stops - starts, np.diff(edges))]
        blocks = Blocks(metric, self.points.dim, _width(int((stops - starts).max()) + 1))
        for first, end, start, stop in runs.tolist():
            asked, is_left[first:end] = (queries[first:end], query_indices[first:end]), False
            self._search_blocks(metric, blocks, (start, stop), *asked, collector)
        return np.flatnonzero(is_left)

    def split(self, count: int) -> list[SearchMethod]:
        return [self]


def _width(count: int) -> int:
    """The width of the matrix of distances to so many points."""
    return min(-(-count // _WHOLE) * _WHOLE, _MATRIX_WIDTH)


@cache
def _part_scan_kernel(measure: Measure, holds_gil: bool) -> Callable[..., None]:
    def scan(
        points: Array,
        offsets: Ints,
        constants: Any,
        queries: Array,
        query_indices: Ints,
        collector: Collector,
    ) -> None:
        parts, last = collector.constraints.parts, query_indices.size - 1
        for i in range(query_indices.size):
            prefetch(offsets, parts[unsigned(query_indices[minimum(i + 2 * _AHEAD, last)])])
            soon = offsets[unsigned(parts[unsigned(query_indices[minimum(i + _AHEAD, last)])])]
            if soon < len(points) and points.size:  # a part may be empty, and objects have no row
                prefetch(points, (soon, 0))
            number = query_indices[i]
            part = parts[unsigned(number)]
            begin(collector, 0, number, np.inf)
            limit = worst(collector, 0)
            for row in range(offsets[unsigned(part)], offsets[unsigned(part + 1)]):
                if is_allowed(collector.constraints, number, row):
                    measured = measure(queries, i, points, row, limit, constants)
                    if measured <= limit:
                        offer(collector, 0, number, measured, row)
                        limit = worst(collector, 0)
            finish(collector, 0, number)

    return (python_calling_kernel if holds_gil else kernel)(scan)


@cache
def _scan_kernel(measure: Measure, holds_gil: bool) -> Callable[..., None]:
    def scan(
        points: Array,
        first: int,
        constants: Any,
        queries: Array,
        query_indices: Ints,
        collector: Collector,
    ) -> None:
        count, dim = points.shape
        tile = max(TILE_BYTES // max(dim * points.itemsize, 1), 8)
        begin_all(collector, query_indices)
        for start in range(first, count, tile):
            for slot in range(query_indices.size):
                limit = worst(collector, slot)
                for row in range(start, min(start + tile, count)):
                    measured = measure(queries, slot, points, row, limit, constants)
                    if measured <= limit:
                        offer(collector, slot, query_indices[slot], measured, row)
                        limit = worst(collector, slot)
        finish_all(collector, query_indices)

    return (python_calling_kernel if holds_gil else kernel)(scan)


@kernel
def _collect(
    matrix: Floats,
    first_row: int,
    is_first: bool,
    is_last: bool,
    minima: Floats,
    query_indices: Ints,
    collector: Collector,
) -> None:
    """Offer each query its row of distances. In the first matrix, the least go first."""
    for slot in range(query_indices.size):
        query, distances, below, up_to = query_indices[slot], matrix[slot], -np.inf, np.inf
        if is_first:
            begin(collector, slot, query, np.inf)
            if collector.output.k:
                up_to = cutoff(distances, distances.size, first_wanted(collector), minima)
        while below < np.inf:  # those up to the cutoff, and then any others within the limit
            for at in range(0, distances.size, GROUP):
                lanes = load(distances, at, GROUP)
                close = bits((lanes > below) & (lanes <= minimum(up_to, worst(collector, slot))))
                while close:
                    column = at + trailing_zeros(close)
                    offer(collector, slot, query, distances[column], first_row + column)
                    close &= close - 1
            below, up_to = up_to if up_to < worst(collector, slot) else np.inf, np.inf
        if is_last:
            finish(collector, slot, query)
