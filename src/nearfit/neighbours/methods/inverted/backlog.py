"""Rows that wait to be measured. By then the limit has fallen, and rules most of them out."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, minimum, never_inline, prefetch, rolled, unsigned
from nearfit.neighbours.collector.result_set import Collector, offer, worst
from nearfit.neighbours.metrics.sparse.formulas import Sides
from nearfit.neighbours.metrics.sparse.rows import Overlap
from nearfit.neighbours.points.sparse import span


class Backlog(NamedTuple):
    rows: Ints
    products: Floats  # the most that each can have with the query
    sizes: Floats


class Rows(NamedTuple):
    """What a metric's `measure` takes."""

    queries: Floats
    points: Floats
    sides: Sides


class SparseQuery(NamedTuple):
    row: int  # of `Rows.queries`
    number: int  # by which the collector knows it
    size: float


def make_backlog(k: int, overlap: Overlap) -> Backlog:
    # Where estimates give no good upper bound, only measuring brings the limit down.
    room = 4 * k + (16 if overlap.power == 1 else 2048)
    return Backlog(np.empty(room, np.int64), np.empty(room), np.empty(room))


@inline
def append(backlog: Backlog, listed: int, row: int, product: float, size: float) -> int:
    at = unsigned(listed)
    backlog.rows[at], backlog.products[at], backlog.sizes[at] = row, product, size
    return listed + 1


@cache
def measuring_kernel(overlap: Overlap) -> Callable[..., int]:
    measure, least_product = overlap.measure, overlap.least_product

    @kernel
    def measure_listed(
        backlog: Backlog,
        listed: int,
        limit: float,
        rows: Rows,
        query: SparseQuery,
        collector: Collector,
    ) -> Any:
        """Offer the listed rows that may lie within `limit`. Returns the new `listed`, 0."""
        never_inline()
        (queries, points, sides), kept = rows, as_index(0)
        alpha, beta = least_product(limit, query.size)
        for at in range(listed):
            row, product, size = backlog.rows[at], backlog.products[at], backlog.sizes[at]
            append(backlog, kept, row, product, size)
            kept += not product < alpha + beta * size  # NaN, for an infinite size, keeps the row
        for at in range(kept):
            rolled()
            prefetch(points, (backlog.rows[at], 0))
        for at in range(kept):  # the first few cache lines of each row's entries
            start, stop = span(points, backlog.rows[at])
            for entry in range(start, minimum(stop, start + 32), 7):
                rolled()
                prefetch(sides.of_points.columns, entry)
                prefetch(sides.of_points.values, entry)
        for at in range(kept):
            alpha, beta = least_product(worst(collector, 0), query.size)
            if not backlog.products[at] < alpha + beta * backlog.sizes[at]:
                row = backlog.rows[at]
                distance = measure(queries, query.row, points, row, np.inf, sides)
                offer(collector, 0, query.number, distance, row)
        return as_index(0)

    return measure_listed
