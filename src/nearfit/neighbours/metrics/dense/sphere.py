"""Distances on a sphere. Methods prune by the chord between unit vectors, which grows with them."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import maximum, minimum, sqrt, widen
from nearfit.neighbours.metrics.base import BaseMetric, NormBound
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.formulas import add_square
from nearfit.neighbours.points.base import PointSet

EARTH_RADIUS_KM = 6371.0088


@inline
def _on_sphere(u: Array, v: Array, dim: int, constants: tuple[float, float]) -> Any:
    """The great-circle distance, accurate for close and for opposite points alike."""
    full_turn, radius = constants
    to_radians = 2.0 * math.pi / full_turn
    latitude, east = widen(v[0]), abs(u[1] - widen(v[1]))
    while east > full_turn / 2:
        east = abs(east - full_turn)
    # The latitudes' cosines, as sines of the angle from the pole so that they are exactly 0 there.
    narrowing = math.sin((full_turn / 4 - abs(u[0])) * to_radians) * math.sin(
        (full_turn / 4 - abs(latitude)) * to_radians
    )
    near = math.sin(abs(u[0] - latitude) * to_radians / 2) ** 2
    near += narrowing * math.sin(east * to_radians / 2) ** 2
    if near <= 0.5:
        return 2.0 * radius * math.asin(sqrt(maximum(near, 0.0)))
    # Beyond a quarter turn asin loses digits, so measure to the opposite point instead.
    far = math.sin(abs(u[0] + latitude) * to_radians / 2) ** 2
    far += narrowing * math.sin((full_turn / 2 - east) * to_radians / 2) ** 2
    return 2.0 * radius * math.acos(sqrt(maximum(far, 0.0)))


@inline
def _chord_of_arc(distance: float, dim: int, constants: tuple[float, float]) -> Any:
    return 2.0 * math.sin(minimum(distance / constants[1], math.pi) / 2)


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
    return _on_sphere((u[1], u[0]), (v[1], v[0]), dim, constants)  # type: ignore[arg-type]


class _OnSphere(BaseMetric):
    axes: ClassVar[tuple[str, ...]] = "latitude", "longitude"
    obeys_triangle = True
    constants: tuple[float, float]  # a full turn, and the radius
    _pole: float  # the largest latitude
    _angles: str  # their unit, for errors

    def configure(self, points: PointSet) -> None:
        if points.dim != 2:
            raise InputError(
                f"{self.name} needs 2 columns, {' and '.join(self.axes)}, not {points.dim}",
                argument="points",
            )
        order = 1 if self.axes[0] == "latitude" else -1
        self.distance, self.cost = _on_sphere if order == 1 else _in_the_sky, 40.0
        embedding = partial(_on_unit_sphere, self.constants[0], order)
        self.bound = NormBound(add_square, _chord_of_arc, embedding=embedding, rounding=1e-14)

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
    _pole = float(np.float32(math.pi / 2))  # a little over π/2, so that float32 poles pass
    _angles = "radians (great_circle takes degrees)"
