"""The sorted line: the method for points of one coordinate, such as times.

The values are sorted, and `walk` searches them. This serves the metrics that never fall as the gap
grows, and it is the one method that can search in one direction.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import bound
from nearfit.neighbours.collector.result_set import Collector, Constraints
from nearfit.neighbours.methods.base import Cost, SearchMethod
from nearfit.neighbours.methods.duplicates.rows import find_duplicates_in_parts, positions_by_row
from nearfit.neighbours.methods.line.order import sort_parts
from nearfit.neighbours.methods.line.walk import (
    SAME_ROWS,
    TOGETHER,
    Line,
    formulas_of,
    search_kernel,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points.base import PointSet

_NO_RUNS = read_only(np.empty((0, 2), np.int32))
_FEWEST_TO_MARK_RUNS = 8  # queries; for fewer, it takes more than it saves


class SortedLine(SearchMethod):
    name = "tree"
    layout = 2
    block = 1 << 16
    has_parts = True

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        super().__init__(metric, points, arrays)
        self.line = Line(self.coordinates, self.arrays["rows"], self.arrays["offsets"], _NO_RUNS)
        self.kernel = search_kernel(*formulas_of(metric, points))

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        line = cls.build_parts(metric, points, np.array([0, points.count]), threads)
        if borrow or line.line.rows.size:  # sorting or dropping copies has copied the points
            return line
        return cls(metric, points.owned(threads, False), line.arrays)

    @classmethod
    def build_parts(cls, metric: BaseMetric, points: PointSet, offsets: Ints, threads: int) -> Self:
        firsts, next_duplicate = find_duplicates_in_parts(points.array, offsets)
        rows = SAME_ROWS
        if firsts is not None:
            rows, points = firsts.astype(np.int32), points[firsts]
            offsets = firsts.searchsorted(offsets)
        if (ordered := sort_parts(points.array[:, 0], offsets, threads)) is not None:
            values, order = ordered
            rows = order if firsts is None else rows[order]
            points = type(points)(**points.state() | {"array": values[:, None]})
        arrays = {"rows": rows, "offsets": offsets, "next_duplicate": next_duplicate}
        return cls(metric, points.owned(threads, True), arrays)

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        return Cost(2e4 + 20 * count, 10 + math.log2(count + 1) + 4 * k)

    def positions(self) -> Array | None:
        rows = self.line.rows
        return positions_by_row(rows, self.next_duplicate) if rows.size else None

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        """Mark the runs of one group, so that a query can jump over its own."""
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
        return self._replace(line=self.line._replace(runs=read_only(runs)))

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
        scratch = np.empty((3, TOGETHER), np.int64)
        return self.line, constants, rows, query_indices, collector, scratch
