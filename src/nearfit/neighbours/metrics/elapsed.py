"""The time between two dates or durations, counted in whole ticks.

A collector ranks floats, which would round nanoseconds after 104 days. But the bits of positive
floats rise as integers do. So a count of ticks travels as the float that has its bits, its *key*,
which is only ever compared.
"""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.times.read import read_durations
from nearfit.core.inputs.times.units import MOST_TICKS, NAT, duration_type, tick
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import as_index, maximum, minimum, reinterpret, select, unsigned
from nearfit.neighbours.metrics.base import BaseMetric, NormBound, Operands
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.formulas import add_absolute
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.times import TimePoints

_ZERO = 1 << 52  # the key of 0 ticks: smaller keys are subnormal, and may be flushed to 0
_INF = 0x7FF << 52
_TOO_LONG = _INF - _ZERO - 1  # ticks; it stands for all longer times too


@inline
def _elapsed(u: Array, v: Array, dim: int, scale: int) -> float:
    query, point = u[0], v[0] * scale
    # Unsigned, the difference cannot overflow. It turns negative if it needs all 64 bits.
    ticks = as_index(unsigned(maximum(query, point)) - unsigned(minimum(query, point)))
    ticks = select(ticks < 0, _TOO_LONG, minimum(ticks, _TOO_LONG))
    return float(reinterpret(ticks + _ZERO, np.float64))


@inline
def _ticks_of(key: float, dim: int, constants: Any) -> float:
    ticks = reinterpret(key, np.int64) - _ZERO
    return float(ticks) if ticks < _TOO_LONG else np.inf


IN_TICKS = NormBound(add_absolute, _ticks_of, rounding=2.0**-53)
"""A bound for ticks of the queries' unit, once they are rounded to floats."""


class Elapsed(BaseMetric):
    """Any norm, on one column of times. Distances are in the unit of the queries."""

    name = "euclidean"
    point_set = TimePoints
    length_power = 1

    def configure(self, points: PointSet) -> None:
        self.distance, self.learned = _elapsed, {}

    def check(self, points: PointSet, role: Role) -> PointSet:
        if points.array.min(initial=0) == NAT:
            place = role.place(int(points.array.argmin()), 0, 1)
            end = "; drop or fill that row"
            raise InputError(Name(role.argument), " has a missing value (NaT)", place, end)
        return points

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        assert isinstance(points, TimePoints) and isinstance(queries, TimePoints)
        ticks = read_only(np.ascontiguousarray(queries.array))
        return Operands(ticks, points.scale_to(queries.dtype))

    def as_limits(self, limits: Any, argument: str, queries: PointSet) -> Any:
        assert isinstance(queries, TimePoints)
        if isinstance(limits, float | int) and limits in (0, np.inf):  # which need no unit
            return limits or as_keys(np.array(0))
        durations = read_durations(limits, argument)
        ticks = durations.view(np.int64)
        _refuse_limits(ticks < 0, durations, argument, "it must be a duration of at least 0")
        own, theirs = tick(durations.dtype), tick(queries.dtype)
        if own < theirs:  # distances are whole ticks, so a finer limit can be rounded down
            return as_keys(ticks // min(theirs // own, MOST_TICKS))
        scale = own // theirs
        # A limit beyond all differences is no limit. Below that, one with no key is refused.
        is_endless = ticks > min(2**64 // scale, MOST_TICKS - 1)
        is_unclear = (ticks > (_TOO_LONG - 1) // scale) & ~is_endless
        _refuse_limits(is_unclear, durations, argument, f"that is too long for {queries.dtype}")
        return np.where(is_endless, np.inf, as_keys(ticks * ~is_endless * min(scale, MOST_TICKS)))

    def reported(self, distances: Floats, queries: PointSet) -> Array:
        assert isinstance(queries, TimePoints)
        return from_keys(distances, duration_type(queries.dtype))


def as_keys(ticks: Array) -> Floats:
    """The keys of durations or their ticks; inf for NaT."""
    ticks = np.asarray(ticks).view(np.int64)
    return np.where(ticks == NAT, _INF, ticks + _ZERO).view(np.float64)


def from_keys(keys: Floats, dtype: np.dtype[Any]) -> Array:
    """The inverse of `as_keys`, which overwrites them."""
    ticks = keys.view(np.int64)
    ticks -= _ZERO
    if ticks.max(initial=0) >= _TOO_LONG:
        ticks[ticks > _TOO_LONG] = NAT
        if ticks.max() == _TOO_LONG:
            raise InputError(
                f"two times lie too far apart for {dtype}; give them a longer unit, such as "
                "microseconds, or limit the distance"
            )
    return ticks.view(dtype)


def _refuse_limits(are_wrong: Array, durations: Array, argument: str, reason: str) -> None:
    for place in np.argwhere(are_wrong)[:1]:
        raise InputError(Name(argument), f" is {durations[*place]}", in_row(place), f"; {reason}")
