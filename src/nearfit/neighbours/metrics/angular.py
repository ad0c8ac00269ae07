"""Metrics of direction: cosine, correlation and distance on a sphere.

Each grows with the straight distance between unit vectors, which is what methods prune by.
"""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name, Row, in_row
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import for_kernel, minimum, sqrt, widen
from nearfit.neighbours.metrics import formulas
from nearfit.neighbours.metrics.base import (
    LARGEST_FLOAT,
    TINY,
    BaseMetric,
    NormBound,
    Role,
    as_measured,
    refuse_beyond,
)
from nearfit.neighbours.metrics.formulas import mean, squared_length
from nearfit.neighbours.metrics.origin import refuse_rounding
from nearfit.neighbours.metrics.tables.weighted_cosines import weighted_cosine, weighted_directions
from nearfit.neighbours.metrics.tables.weights import Weighted, near_one
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import row_blocks

EARTH_RADIUS_KM = 6371.0088
_WEIGHTED_SIZES = 1e-70, 1e70  # of rows, between which a product of two squared lengths is safe


@inline
def _chord_of_cosine(distance: float, dim: int, constants: Any) -> Any:
    return sqrt(2.0 * distance + (dim + 8) * 2e-15)


@inline
def _chord_of_arc(distance: float, dim: int, constants: tuple[float, float]) -> Any:
    return 2.0 * math.sin(minimum(distance / constants[1], math.pi) / 2)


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
            self.constants = weights, float(weights.sum()) * self._is_centred
            self.distance, self.largest = weighted_cosine, _WEIGHTED_SIZES[1]
            embedding = partial(_weighted_units, self.constants)
        self.bound = NormBound(formulas.add_square, _chord_of_cosine, False, embedding, rounding)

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
            for row in rows[sizes < _WEIGHTED_SIZES[0]].tolist():
                end = " is so small, once weighted, that products would underflow; scale it up"
                raise InputError("row ", Row(row), " of ", Name(role.argument), end)
        return points

    def _refuse_no_direction(self, suspects: Array, rows: Array, role: Role) -> None:
        has_no_direction = (suspects == (suspects[:, :1] if self._is_centred else 0)).all(axis=1)
        for row in rows[has_no_direction].tolist():
            fault = "constant" if self._is_centred else "zero"
            where = " in the columns that have weight" * (self.w is not None)
            end = f" is {fault}{where}, so it has no {self.name}; drop it"
            raise InputError("row ", Row(row), " of ", Name(role.argument), end)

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
    """A power of two brings extreme rows into range, and changes no digit. Only float64 has any."""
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


@kernel
def _unit_vectors(places: Floats, to_radians: float, out: Floats) -> None:
    for i in range(len(places)):
        latitude, longitude = places[i, 0] * to_radians, places[i, 1] * to_radians
        out[i, 0] = math.cos(latitude) * math.cos(longitude)
        out[i, 1] = math.cos(latitude) * math.sin(longitude)
        out[i, 2] = math.sin(latitude)


def _on_unit_sphere(full_turn: float, order: int, places: Array) -> Floats:
    units, places = np.empty((len(places), 3)), places[:, ::order]
    _unit_vectors(read_only(np.ascontiguousarray(places, float)), 2 * math.pi / full_turn, units)
    return units


@inline
def _in_the_sky(u: Array, v: Array, dim: int, constants: tuple[float, float]) -> Any:
    return formulas.on_sphere((u[1], u[0]), (v[1], v[0]), dim, constants)  # type: ignore[arg-type]


class _OnSphere(BaseMetric):
    axes: ClassVar[tuple[str, ...]] = "latitude", "longitude"
    obeys_triangle = True
    constants: tuple[float, float]  # a full turn, and the radius
    _pole: float
    _angles: str

    def configure(self, points: PointSet) -> None:
        if points.dim != 2:
            raise InputError(
                f"{self.name} needs 2 columns, {' and '.join(self.axes)}, not {points.dim}",
                argument="points",
            )
        order = 1 if self.axes[0] == "latitude" else -1
        self.distance, self.cost = formulas.on_sphere if order == 1 else _in_the_sky, 40.0
        embedding = partial(_on_unit_sphere, self.constants[0], order)
        self.bound = NormBound(formulas.add_square, _chord_of_arc, False, embedding, 1e-14)

    def check(self, points: PointSet, role: Role) -> PointSet:
        points = super().check(points, role)
        for column, axis in enumerate(self.axes):
            limit = self._pole if axis == "latitude" else 2 * self.constants[0]
            if (is_beyond := np.abs(points.array[:, column]) > limit).any():
                row = int(is_beyond.argmax())
                raise InputError(
                    Name(role.argument),
                    f" has the {axis} {points.array[row, column]:g}",
                    in_row([row]),
                    f", beyond ±{limit:g}; are the columns swapped? The order is "
                    f"{', '.join(self.axes)}, in {self._angles}",
                    column=role.names[column] if role.names else column,
                )
        return points


class GreatCircle(_OnSphere):
    """Kilometres between (latitude, longitude) pairs in degrees. Its name is "great_circle".

    The Earth is taken as a sphere of radius 6371.0088 km.

    Examples
    --------
    >>> oslo, bergen = (59.91, 10.75), (60.39, 5.32)
    >>> nf.distances([oslo], bergen, nf.metrics.GreatCircle()).round()
    array([305.])
    """

    name, unit = "great_circle", "km"
    constants = 360.0, EARTH_RADIUS_KM
    _pole, _angles = 90.0, "degrees"


class Sky(_OnSphere):
    """Degrees between (longitude, latitude) pairs in degrees. Its name is "sky".

    That is the order of right ascension and declination.

    Examples
    --------
    >>> nf.distances([(359.5, 0), (120, 90)], (0.5, 0), nf.metrics.Sky()).round(9)
    array([ 1., 90.])
    """

    name, unit = "sky", "degrees"
    axes = "longitude", "latitude"
    constants = 360.0, 180 / math.pi
    _pole, _angles = 90.0, "degrees"


class Haversine(_OnSphere):
    """Radians between (latitude, longitude) pairs in radians. Its name is "haversine".

    Examples
    --------
    >>> nf.distances([(0, 0.25)], (0, 0.75), nf.metrics.Haversine())
    array([0.5])
    """

    name = "haversine"
    constants = 2 * math.pi, 1.0
    _pole = float(np.float32(math.pi / 2))  # which rounds up
    _angles = "radians (great_circle takes degrees)"
