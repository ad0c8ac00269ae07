"""The scan of points in parts, of which each query searches one."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.jit.decorators import kernel, python_calling_kernel
from nearfit.core.lazy import lazy
from nearfit.core.simd import minimum, prefetch, unsigned
from nearfit.neighbours.collector.result_set import (
    Collector,
    Constraints,
    begin,
    finish,
    is_allowed,
    offer,
    worst,
)
from nearfit.neighbours.methods.base import Cost, SearchMethod, expected_updates
from nearfit.neighbours.methods.sorting import by_part, mean_size
from nearfit.neighbours.metrics.base import BaseMetric, Measure
from nearfit.neighbours.points.base import PointSet

_AHEAD = 8  # queries
_WORTH_SORTING = 200  # nanoseconds a query; a shorter scan gains less from the cache than it pays


class PartScan(SearchMethod):
    """Each query measures all of its part. This serves every metric, and any number of parts."""

    name = "scan"
    has_parts = True
    block = 16_384
    _parts: Ints  # of a batch's queries

    @classmethod
    def build_parts(cls, metric: BaseMetric, points: PointSet, offsets: Ints, threads: int) -> Self:
        return cls(metric, points.owned(threads, True), {"offsets": offsets})

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        return Cost(0, 10 + count * metric.cost + 10 * min(expected_updates(count, k), count))

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        ready = copy.copy(self)
        ready._parts = constraints.parts
        return ready

    def distances_per_query(self) -> float:
        return mean_size(self.arrays["offsets"], self._parts)

    @lazy
    def cost(self) -> float:
        return self.estimate(self.metric, int(self.distances_per_query()), 0, 0, 1).query

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        parts = len(self.arrays["offsets"]) - 1
        is_worth_it = self.cost > _WORTH_SORTING and queries.count > parts
        return by_part(self._parts, parts, threads)[0] if is_worth_it else None

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        rows, constants, _owner = metric.operands(self.points, queries)
        scan = _scan_kernel(metric.measure, metric.holds_gil)
        scan(self.coordinates, self.arrays["offsets"], constants, rows, query_indices, collector)


@cache
def _scan_kernel(measure: Measure, holds_gil: bool) -> Callable[..., None]:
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
            soon = parts[unsigned(query_indices[minimum(i + _AHEAD, last)])]
            prefetch(points, (offsets[unsigned(soon)], 0))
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
