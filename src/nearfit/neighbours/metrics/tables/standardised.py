"""The euclidean distance in units of each column's standard deviation."""

from copy import copy
from fractions import Fraction
from typing import Any, Self

import numpy as np

from nearfit.core import doubledouble
from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import Column, InputError, Name
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import for_kernel, widen
from nearfit.core.storage import State
from nearfit.neighbours.metrics.base import BaseMetric, NormBound, PointSummary
from nearfit.neighbours.metrics.checks import Role, as_measured, refuse_beyond
from nearfit.neighbours.metrics.dense.weighted_norms import refuse_tiny_scaled, weigh_norm
from nearfit.neighbours.metrics.formulas import NO_BOX, TINY, add_square
from nearfit.neighbours.metrics.origin import refuse_rounding
from nearfit.neighbours.metrics.weights import ColumnWeights, per_column
from nearfit.neighbours.points.base import PointSet

_LARGEST = 1e145  # so that the squares of 2³¹ rows can be summed


@kernel
def _add_moments(rows: Array, sums: Floats) -> None:
    """By column, the double-double sums of the offsets from the first row, and of their squares."""
    for row in range(len(rows)):
        for axis in range(rows.shape[1]):
            offset = doubledouble.two_sum(widen(rows[row, axis]), -widen(rows[0, axis]))
            first, second = (sums[0, axis], sums[1, axis]), (sums[2, axis], sums[3, axis])
            sums[0, axis], sums[1, axis] = doubledouble.add(first, offset)
            sums[2, axis], sums[3, axis] = doubledouble.add_product(second, offset, offset)


class Variances(PointSummary):
    """The number of points, and by column the sums of their values and of their squares.

    These are right to some 30 digits of the spread and merge exactly, so the variances round alike
    however the points were partitioned.
    """

    def __init__(self, points: PointSet, role: Role) -> None:
        rows = as_measured(points.array, role)
        refuse_beyond(_LARGEST, rows, role, SEuclidean)
        pairs = np.zeros((4, points.dim))
        _add_moments(for_kernel(np.ascontiguousarray(rows)), pairs)
        self.role, self.count, self.sums = role, len(rows), []
        for column in np.vstack([rows[0], pairs]).T.tolist():
            origin, *parts = map(Fraction, column)
            offsets, squares = parts[0] + parts[1], parts[2] + parts[3]
            total = offsets + self.count * origin
            self.sums.append((total, squares + origin * (offsets + total)))

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.count = self.count + other.count
        both = zip(self.sums, other.sums, strict=True)
        merged.sums = [(ours[0] + theirs[0], ours[1] + theirs[1]) for ours, theirs in both]
        return merged

    def result(self) -> State:
        count, names = self.count, self.role.names
        spreads = (squares - total * total / count for total, squares in self.sums)
        variances = np.array([float(spread / max(count - 1, 1)) for spread in spreads])
        for column in np.flatnonzero(variances < TINY**2).tolist():
            raise InputError(
                "column ",
                Column(names[column] if names else column),
                " of ",
                Name(self.role.argument),
                f" is constant, or varies by under {TINY:g}, so seuclidean cannot scale it; drop "
                "it, or give the variances as the metric's option V",
            )
        return {"V": variances}


class SEuclidean(BaseMetric):
    """√(Σ (uᵢ − vᵢ)² / Vᵢ). Its name is "seuclidean".

    Parameters
    ----------
    V : array_like or mapping, optional
        The variance of each column, in order or by name. By default it is the sample variance of
        an index's first points.

    Examples
    --------
    >>> nf.distances([[0, 0], [1, 10], [2, 20]], [2, 0], nf.metrics.SEuclidean()).round(3)
    array([2.   , 1.414, 2.   ])
    """

    name = "seuclidean"
    column_options = ("V",)
    obeys_triangle = True

    def __init__(self, V: ColumnWeights = None) -> None:
        self.V: Any = V
        self.summary = Variances if V is None else None

    def configure(self, points: PointSet) -> None:
        given = (self.learned or {}).get("V", self.V)
        variances = np.ones(points.dim) if given is None else per_column(given, "V", points.dim)
        if not ((variances >= 1e-300) & (variances <= 1e300)).all():
            raise InputError(Name("V"), f" must hold positive, finite variances; it is {variances}")
        self.constants, self.bound = (2.0, NO_BOX, 1.0), NormBound(add_square)
        weigh_norm(self, read_only(1 / variances))

    def check(self, points: PointSet, role: Role) -> PointSet:
        if not role.are_queries and len(points) > 1:
            refuse_rounding(points.array, role, axis=0)
        points = super().check(points, role)
        refuse_tiny_scaled(self, points.array, role)
        return points
