"""Where the windows of a batch of eight sorted targets lie among the sorted rows."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    select,
    splat,
)
from nearfit.smoothing.local.layout import VALUE, WEIGHT, X

PADDING = 16
"""The merged rows are followed by this many of no weight at x = ∞."""

_JUST_UNDER_ONE = 1 - 2.0**-52
_JUST_OVER_ONE = 1 + 2.0**-48


class Cuts(NamedTuple):
    """The rows at which the fringes and cores of a batch of windows meet, from left to right."""

    outer_low: int  # the first window starts
    inner_low: int  # the last window starts, and with it the left core
    low_middle: int  # the first target
    high_middle: int  # the last target
    inner_high: int  # the first window stops, and with it the right core
    outer_high: int  # the last window stops


@inline
def batch_at(targets: Floats, first: int, end: int) -> Lanes:
    """Eight targets from `first` on, repeating the last if they run out."""
    if first + LANES <= end:
        return load(targets, first)
    z = splat(targets[end - 1])
    for lane in range(end - first):
        z = select(lane_numbers() == lane, targets[first + lane], z)
    return z


@inline
def find_radii(x: Floats, neighbours: int, z: Lanes, left: int) -> tuple[Lanes, int]:
    """Each target's distance to its farthest neighbour, and the last target's first neighbour.

    The neighbours are a run of sorted `x`, which slides on from the row `left`.
    """
    radii = splat(np.inf)
    while True:
        radii = minimum(radii, maximum(z - x[left], x[left + neighbours - 1] - z))
        beyond = left + neighbours
        if beyond == len(x) or z[LANES - 1] - x[left] < x[beyond] - z[LANES - 1]:
            return radii, left
        left += 1


@inline
def nearest_y(rows: Floats, start: int, stop: int, z: Lanes) -> Lanes:
    """The y of the row nearest to each target, among those from `start` to `stop`."""
    distance, y = splat(np.inf), splat(0.0)
    for row in range(start, stop):
        gap = abs(z - rows[X, row])
        distance, y = minimum(gap, distance), select(gap < distance, rows[VALUE, row], y)
    return y


@inline
def _skip(rows: Floats, row: int, z: float, offset: float) -> int:
    """The first row from `row` on that lies at z + offset or beyond."""
    passed = PADDING
    while passed == PADDING:
        passed = popcount(bits(load(rows, (X, row), PADDING) - z < offset))
        row += passed
    return row


@inline
def find_cuts(rows: Floats, before: Cuts, z: Lanes, radii: Lanes) -> Cuts:
    """The cuts for a batch of targets, given those for the one before."""
    last = LANES - 1
    outer_low = _skip(rows, before.inner_low, z[0], -radii[0] * _JUST_UNDER_ONE)
    inner_low = _skip(rows, outer_low, z[last], -radii[last] * _JUST_UNDER_ONE)
    low_middle = _skip(rows, before.high_middle, z[0], 0.0)
    high_middle = _skip(rows, low_middle, z[last], 0.0)
    inner_high = _skip(rows, before.outer_high, z[0], radii[0])
    outer_high = _skip(rows, inner_high, z[last], radii[last])
    inner_low, inner_high = minimum(inner_low, low_middle), maximum(inner_high, high_middle)
    return Cuts(outer_low, inner_low, low_middle, high_middle, inner_high, outer_high)


@inline
def is_clear(rows: Floats, below: int, above: int, z: Lanes, radii: Lanes) -> bool:
    """Whether two rows lie outside all the windows by more than rounding; `below` may be < 0."""
    reach = radii * _JUST_OVER_ONE
    is_below = below < 0 or z[0] - rows[X, below] > reach[0]
    return bool(is_below and rows[X, above] - z[LANES - 1] > reach[LANES - 1])


@inline
def weight_at_edges(rows: Floats, cuts: Cuts, z: Lanes, radii: Lanes, whole: float) -> float:
    """A bound on the weight of the rows that rounding may have left out of a window."""
    if not is_clear(rows, cuts.outer_low - 2, cuts.outer_high + 1, z, radii):
        return whole
    low, high = (
        (maximum(cuts.outer_low - 1, 0), cuts.inner_low),
        (cuts.inner_high, cuts.outer_high + 1),
    )
    weight = 0.0
    for start, stop in low, (cuts.low_middle, cuts.high_middle), high:
        for row in range(start, stop):
            weight += rows[WEIGHT, row]
    return weight
