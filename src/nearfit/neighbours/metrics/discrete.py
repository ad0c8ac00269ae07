"""Metrics that count differences: hamming and jaccard. Zeros and ones are packed into words."""

import numpy as np

from nearfit.core.arrays import Array, read_only
from nearfit.neighbours.metrics import formulas
from nearfit.neighbours.metrics.base import LARGEST_FLOAT, BaseMetric, Operands, Role
from nearfit.neighbours.metrics.origin import refuse_rounding
from nearfit.neighbours.metrics.tables.weights import (
    Weighted,
    near_one,
    weighted_hamming,
    weighted_jaccard,
)
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.packed import PackedPoints, pack

_FOR_HASHES = "number the values from 0, or for hashes pass their bits, from np.unpackbits"


class _Discrete(Weighted):
    obeys_triangle = True
    largest = LARGEST_FLOAT

    def check(self, points: PointSet, role: Role) -> PointSet:
        dtype = points.array.dtype
        is_narrow = dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize < 4)
        return points if is_narrow and self.w is None else super().check(points, role)

    def _on_bits(self, points: PointSet, divisor: int) -> tuple[BaseMetric, PointSet]:
        """`divisor` is that of `formulas.bit_share`."""
        if not isinstance(points, PackedPoints):
            points = PackedPoints(pack(points.array), points.dim)
        cost = 0.2 + points.array.shape[1] / 12
        packed = self.replace(point_set=PackedPoints, constants=float(divisor), cost=cost)
        packed.distance = formulas.packed
        return packed, points


class Hamming(_Discrete):
    """The share of columns that differ. Its name is "hamming".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column, in order or by name.

    Examples
    --------
    >>> nf.distances([[1, 2, 3, 4]], [1, 2, 3, 0], nf.metrics.Hamming())
    array([0.25])
    """

    name = "hamming"

    def configure(self, points: PointSet) -> None:
        self.distance = formulas.hamming
        if self.w is not None:
            weights = near_one(self.weights(points.dim))
            self.distance, self.constants = weighted_hamming, (weights, float(weights.sum()))

    def check(self, points: PointSet, role: Role) -> PointSet:
        refuse_rounding(points.array, role, advice=_FOR_HASHES)
        return super().check(points, role)

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        rows = points.array
        if self.w is not None:
            return self, points
        if isinstance(points, PackedPoints) or rows.dtype == bool:
            return self._on_bits(points, points.dim)
        has_others = _is_not_a_bit(rows[:16]).any() or _is_not_a_bit(rows).any()
        return (self, points) if has_others else self._on_bits(points, points.dim)

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        if not isinstance(points, PackedPoints):
            return super().operands(points, queries)
        words = np.hstack([pack(queries.array), pack(_is_not_a_bit(queries.array))])
        return Operands(read_only(words), self.constants)


class Jaccard(_Discrete):
    """Of the columns that are non-zero in either row, the share that are so in only one.

    Its name is "jaccard".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column, in order or by name.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 0, 0], nf.metrics.Jaccard())
    array([0.5])
    """

    name = "jaccard"

    def configure(self, points: PointSet) -> None:
        if self.w is not None:
            self.distance, self.constants = weighted_jaccard, near_one(self.weights(points.dim))

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        return self._on_bits(points, 0) if self.w is None else (self, points)

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        if self.w is not None:
            return super().operands(points, queries)
        words = pack(queries.array)
        return Operands(read_only(np.hstack([words, np.zeros_like(words)])), self.constants)


def _is_not_a_bit(rows: Array) -> Array:
    return np.asarray((rows != 0) & (rows != 1))
