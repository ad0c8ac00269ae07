"""Distances between sparse rows that follow from a sum over the columns that they share.

A query adds to the sums of just those points that have its columns. It takes its columns in order,
as the formula for one pair does, so each sum has the same bits.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.sparse.formulas import SharedSum, Sides
from nearfit.neighbours.metrics.sparse.rows import SparseMetric
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.sparse import SparsePoints, span

_CHUNK = 1 << 18  # pairs


class _ByColumn(NamedTuple):
    """The points' entries in order of column, and for each entry of a query its run of them."""

    rows: Array
    values: Floats
    starts: Ints
    stops: Ints


def _by_column(points: SparsePoints, queries: SparsePoints) -> _ByColumn:
    rows, asked = SparsePoints.values(points), queries.entries.columns
    if points.dim > rows.nnz:  # as for the grams of text: number the columns that are in use
        used, numbers = np.unique(np.append(rows.indices, asked), return_inverse=True)
        own, asked = np.split(numbers, [rows.nnz])
        rows = csr_array((rows.data, own, rows.indptr), (len(points), len(used)))
    columns = rows.tocsc()
    offsets, indices = columns.indptr.astype(np.int64), columns.indices.astype(np.int32)
    return _ByColumn(indices, columns.data, offsets[asked], offsets[asked + 1])


def sparse_distances(
    metric: BaseMetric, points: PointSet, queries: PointSet, threads: int
) -> Floats | None:
    """The matrix, or None if the metric needs more than the shared columns."""
    assert isinstance(metric, SparseMetric)
    assert isinstance(points, SparsePoints) and isinstance(queries, SparsePoints)
    if metric.shared_sum is None:
        return None
    by_column = _by_column(points, queries)
    spans, sides, _ = metric.operands(points, queries)
    fill_rows, out = _fill_kernel(metric.shared_sum), np.empty((len(queries), len(points)))

    def fill(start: int, stop: int) -> None:
        fill_rows(by_column, read_only(points.array), spans[start:stop], sides, out[start:stop])

    run_chunks(fill, len(queries), _CHUNK // len(points) + 1, threads)
    return out


@cache
def _fill_kernel(shared_sum: SharedSum) -> Callable[..., None]:
    term, distance = shared_sum

    @kernel
    def fill(
        by_column: _ByColumn, points: Floats, queries: Floats, sides: Sides, out: Floats
    ) -> None:
        for query in range(len(queries)):
            sums, (start, stop) = out[query], span(queries, query)
            for row in range(len(points)):
                sums[row] = 0.0
            for entry in range(start, stop):
                value = sides.of_queries.values[entry]
                for at in range(by_column.starts[entry], by_column.stops[entry]):
                    row, other = by_column.rows[unsigned(at)], by_column.values[unsigned(at)]
                    sums[unsigned(row)] += term(value, other, 1.0, 1.0)
            for row in range(len(points)):
                sums[row] = distance(sums[row], queries, query, points, row, sides)

    return fill
