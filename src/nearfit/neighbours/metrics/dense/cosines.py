"""Metrics of direction: cosine and correlation.

Each grows with the straight distance between unit vectors, which is what methods prune by.
"""

from functools import partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import for_kernel, sqrt, widen
from nearfit.neighbours.metrics import formulas
from nearfit.neighbours.metrics.base import LARGEST_FLOAT, NormBound
from nearfit.neighbours.metrics.checks import Role, as_measured, refuse_beyond, refuse_rows
from nearfit.neighbours.metrics.dense.weighted_cosines import weighted_cosine, weighted_directions
from nearfit.neighbours.metrics.formulas import TINY, mean, squared_length
from nearfit.neighbours.metrics.origin import refuse_rounding
from nearfit.neighbours.metrics.weights import Weighted, near_one
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import row_blocks

_WEIGHTED_SIZES = 1e-70, 1e70  # of rows, between which a product of two squared lengths is safe


@inline
def _chord_of_cosine(distance: float, dim: int, constants: Any) -> Any:
    return sqrt(2.0 * distance + (dim + 8) * 2e-15)


@kernel
def _squared_lengths(rows: Array, centred: bool, out: Floats) -> None:
    for i in range(len(rows)):
        row, dim = rows[i], rows.shape[1]
        out[i] = squared_length(row, mean(row, dim) if centred else 0.0, dim)


@kernel
def _normalise(rows: Array, centred: bool, out: Floats) -> None:
    for i in range(len(rows)):
        row, dim = rows[i], rows.shape[1]
        centre = mean(row, dim) if centred else 0.0
        scale = 1.0 / sqrt(squared_length(row, centre, dim))
        for axis in range(dim):
            out[i, axis] = (widen(row[axis]) - centre) * scale


class Cosine(Weighted):
    """1 − the cosine of the angle between two rows. Its name is "cosine".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column, in order or by name.

    Examples
    --------
    >>> nf.distances([[2, 0], [0, 3]], [1, 0], nf.metrics.Cosine())
    array([0., 1.])
    """

    name = "cosine"
    largest = LARGEST_FLOAT
    _is_centred = False

    def configure(self, points: PointSet) -> None:
        self.distance, self.cost = formulas.cosine(self._is_centred), 3 * self.cost
        embedding, rounding = partial(_normalised, self._is_centred), (points.dim + 8) * 1e-15
        if self.w is not None:
            weights = near_one(self.weights(points.dim))
            self.constants = weights, float(weights.sum()) if self._is_centred else 0.0
            self.distance, self.largest = weighted_cosine, _WEIGHTED_SIZES[1]
            embedding = partial(_weighted_units, self.constants)
        self.bound = NormBound(
            formulas.add_square, _chord_of_cosine, embedding=embedding, rounding=rounding
        )

    def check(self, points: PointSet, role: Role) -> PointSet:
        if self._is_centred:
            refuse_rounding(points.array, role, axis=1)
        if self.w is not None:
            return self._check_weighted(super().check(points, role), role)
        rows, squares = np.ascontiguousarray(as_measured(points.array, role)), np.empty(len(points))
        _squared_lengths(for_kernel(rows), self._is_centred, squares)
        # The product of two squared lengths must stay in range. A NaN is suspect too.
        is_suspect = is_extreme = ~((squares > TINY) & (squares < 1 / TINY))
        if self._is_centred:  # a constant row's mean may round, so its length need not be zero
            is_suspect = is_extreme | (rows[:, 0] == rows[:, -1])
        if is_suspect.any():
            self._refuse_suspects(rows, is_suspect, role)
        return DensePoints(_rescaled(rows, is_extreme) if is_extreme.any() else rows)

    def _check_weighted(self, points: PointSet, role: Role) -> PointSet:
        for first, block in row_blocks(points.array):
            rows = first + np.arange(len(block))
            self._refuse_no_direction(block[:, self.constants[0] > 0], rows, role)
            sizes = np.abs(weighted_directions(self.constants, block)).max(axis=1)
            fault = "is so small, once weighted, that products would underflow; scale it up"
            refuse_rows(rows[sizes < _WEIGHTED_SIZES[0]], role, fault)
        return points

    def _refuse_no_direction(self, suspects: Array, rows: Array, role: Role) -> None:
        has_no_direction = (suspects == (suspects[:, :1] if self._is_centred else 0)).all(axis=1)
        what = "constant" if self._is_centred else "zero"
        where = "" if self.w is None else " in the columns that have weight"
        fault = f"is {what}{where}, so it has no {self.name}; drop it"
        refuse_rows(rows[has_no_direction], role, fault)

    def _refuse_suspects(self, rows: Array, is_suspect: Array, role: Role) -> None:
        refuse_beyond(self.largest, rows, role, self)
        for first, block in row_blocks(rows):
            own = np.flatnonzero(is_suspect[first : first + len(block)])
            self._refuse_no_direction(block[own], first + own, role)


class Correlation(Cosine):
    """1 − the correlation of two rows. Its name is "correlation".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column, in order or by name.

    Examples
    --------
    >>> nf.distances([[11, 12, 13], [3, 2, 1]], [1, 2, 3], nf.metrics.Correlation())
    array([0., 2.])
    """

    name = "correlation"
    _is_centred = True


def _rescaled(rows: Floats, is_extreme: Array) -> Floats:
    """Extreme rows, which only float64 can have, scaled into range by an exact power of two."""
    rows, extremes = rows.copy(), rows[is_extreme]
    exponents = np.frexp(np.abs(extremes).max(axis=1, keepdims=True))[1]
    rows[is_extreme] = np.ldexp(extremes, -exponents)
    return rows


def _normalised(centred: bool, rows: Array) -> Floats:
    units = np.empty(rows.shape)
    _normalise(for_kernel(np.ascontiguousarray(rows)), centred, units)
    return units


def _weighted_units(constants: tuple[Floats, float], rows: Array) -> Floats:
    return _normalised(False, weighted_directions(constants, rows))
