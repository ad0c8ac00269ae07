"""The euclidean distance between rows with gaps."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, multiply_add, select, sqrt
from nearfit.neighbours.metrics.base import BaseMetric, RatioBound
from nearfit.neighbours.metrics.checks import Role, refuse_beyond
from nearfit.neighbours.metrics.formulas import RESCALE, is_safe, summed
from nearfit.neighbours.metrics.origin import IntegerRanges, from_origin, with_origin
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints


@inline
def _square(u: Lanes, v: Lanes, weight: Lanes, scale: float) -> Lanes:
    gap = (u - v) * scale
    return select(gap == gap, gap * gap, 0.0)


@inline
def _presence(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return select((u - v) == (u - v), weight, 0.0)


_sum_of_squares, _count_present = summed(_square), summed(_presence)


@inline
def _nan_euclidean(u: Array, v: Array, dim: int, constants: Any) -> Any:
    """With no column in common this is 0 / 0."""
    squares, scale = _sum_of_squares(u, v, dim, None, 1.0), 1.0
    if not is_safe(squares):
        scale = RESCALE if squares < 1.0 else 1 / RESCALE
        squares = _sum_of_squares(u, v, dim, None, scale)
    return sqrt(squares / _count_present(u, v, dim, None, 0.0) * dim) / scale


@inline
def _add_column(
    top: Lanes, bottom: Lanes, u: float, v: Lanes, weight: float, cap: float
) -> tuple[Lanes, Lanes]:
    gap = u - v
    return (
        select(gap == gap, multiply_add(gap, gap, top), top),
        select(gap == gap, bottom + weight, bottom),
    )


class NanEuclidean(BaseMetric):
    """The straight distance over the columns that both rows have, scaled up to all columns.

    Its name is "nan_euclidean", and it is scikit-learn's: √(columns / shared × Σ (uᵢ − vᵢ)²).
    Rows with no column in common are never neighbours.

    Examples
    --------
    >>> nf.distances([[3, 4, 0, 0], [1, None, None, None]], [0, 0, 0, 0], nf.metrics.NanEuclidean())
    array([5., 2.])
    """

    name = "nan_euclidean"
    summary = IntegerRanges
    takes_gaps = True
    length_power = 1

    def configure(self, points: PointSet) -> None:
        dim = points.dim
        self.distance, self.cost = _nan_euclidean, 3 + 2 * self.cost
        self.ratio_bound = RatioBound(_add_column, 2, np.full(dim, 1 / dim), np.full(dim, np.inf))

    def check(self, points: PointSet, role: Role) -> PointSet:
        rows = from_origin(self.learned or {}, points.array, role, None)
        refuse_beyond(self.largest, rows, role, self)
        return points if rows is points.array else DensePoints(rows)

    def restore(self, points: PointSet, dtype: str | None) -> PointSet:
        return DensePoints(with_origin(self.learned or {}, points.array, None, dtype))
