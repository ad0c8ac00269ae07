"""Each target's window along one predictor: the least and greatest x that it holds, exactly.

A row within rounding of an edge counts fully or not at all under the uniform kernel, so no
comparison here is left to rounding. This is also where the kinds of window differ:
by neighbours or by radius, and on both sides or in the past.
"""

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.doubledouble import two_sum
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
)
from nearfit.core.simd.items import item
from nearfit.smoothing.local.layout import HIGH, LOW, RADIUS, LocalModel


def find_edges(x: Floats, model: LocalModel, targets: Floats) -> Floats:
    """`LOW`, `HIGH` and `RADIUS` for sorted targets among sorted `x`, and a vector of padding."""
    edges = np.empty((RADIUS + 1, len(targets) + LANES))
    width = model.neighbours, model.widening, model.radius
    fill_edges(x, width, model.is_past, model.kernel.is_flat, model.rounding, targets, edges)
    return edges


@inline
def batch_at(values: Floats, first: int, end: int) -> Lanes:
    """Eight values from `first` on, repeating the last before `end` if they run out."""
    if first + LANES <= end:
        return load(values, first)
    batch = splat(values[end - 1])
    for lane in range(end - first):
        batch = select(lane_numbers() == lane, values[first + lane], batch)
    return batch


@inline
def next_up(x: Lanes) -> Lanes:
    """The next float above x."""
    pattern = reinterpret(x + 0.0, np.int64)  # the sum makes −0 into 0
    return reinterpret(select(x < 0.0, pattern - 1, pattern + 1), np.float64)


@inline
def _slack(rounding: float, ticks: Lanes) -> Lanes:
    """How far rounding may have moved a distance between times of about this many ticks."""
    return select(ticks < 2.0**53, 0.0, rounding * ticks)


@inline
def _farther_by(low: Lanes, z: Lanes, high: Lanes, slack: Lanes) -> Lanes:
    """(z − low) − (high − z), with its exact sign; 0 if it is within `slack`."""
    excess = (z - low) - (high - z)
    if bits(abs(excess) <= slack):
        excess += two_sum(z, -low)[1] - two_sum(high, -z)[1]
        return select(abs(excess) <= slack, 0.0, excess)
    return excess


@inline
def _nearest_rows(
    x: Floats, neighbours: int, z: Lanes, left: int, rounding: float
) -> tuple[Lanes, Lanes, int]:
    """The first and last of each target's neighbours, with ties, and the last target's first row.

    The neighbours are a run of `x`, which slides on from the row `left`.
    """
    low, high = splat(x[left]), splat(x[left + neighbours - 1])
    slack = _slack(4 * rounding, abs(z))
    first = left  # the next target may be the same, so it starts before the ties
    while left + neighbours < len(x):
        beyond = splat(item(x, left + neighbours))
        excess = _farther_by(splat(item(x, left)), z, beyond, slack)
        if excess[LANES - 1] < 0:
            break
        left += 1
        first = left if excess[LANES - 1] > 0 else first
        low, high = select(excess > 0.0, item(x, left), low), select(excess >= 0.0, beyond, high)
    return low, high, first


@inline
def _latest_rows(x: Floats, neighbours: int, z: Lanes, left: int) -> tuple[Lanes, int]:
    """The first of each target's neighbours among the rows up to it, and the last target's."""
    low = splat(x[left])
    while left + neighbours < len(x) and item(x, left + neighbours) <= z[LANES - 1]:
        low, left = select(item(x, left + neighbours) <= z, item(x, left + 1), low), left + 1
    return low, left


@inline
def _least_within(z: Lanes, reach: Lanes, is_closed: bool) -> Lanes:
    """The least float above z − reach, or at it if the window `is_closed`."""
    edge, rest = two_sum(z, -reach)
    return select(rest > 0.0 if is_closed else rest >= 0.0, next_up(edge), edge)


@inline
def _first_left(x: Floats, neighbours: int, z: float, is_past: bool) -> int:
    """A row at or just before z's first neighbour."""
    left, last = 0, len(x) - neighbours
    while left < last:
        middle = (left + last) // 2
        beyond = x[middle + neighbours]
        if beyond <= z if is_past else z - x[middle + 1] > beyond - z:
            left = middle + 1
        else:
            last = middle
    return left


@kernel
def fill_edges(
    x: Floats,
    width: tuple[int, float, float],
    is_past: bool,
    is_flat: bool,
    rounding: float,
    targets: Floats,
    edges: Floats,
) -> None:
    """Rows at exactly the radius are inside only if the kernel `is_flat`."""
    neighbours, widening, radius = width
    left = _first_left(x, neighbours, targets[0], is_past)
    for first in range(0, len(targets), LANES):
        z = batch_at(targets, first, len(targets))
        if radius:
            slack = _slack(rounding, abs(z) + radius)
            reach = radius + slack if is_flat else maximum(radius - slack, radius / 2)
            low = maximum(_least_within(z, reach, is_flat), x[0])
            last = maximum(low, x[-1])  # beyond all the rows, the window must not end at one
            high = z if is_past else minimum(-_least_within(-z, reach, is_flat), last)
        elif is_past:
            (low, left), high = _latest_rows(x, neighbours, z, left), z
        else:
            low, high, left = _nearest_rows(x, neighbours, z, left, rounding if is_flat else 0.0)
        radii = maximum(z - low, high - z) * widening
        if not is_flat and radius:
            radii = splat(radius)
        elif not is_flat and widening == 1:
            excess = splat(1.0) if is_past else _farther_by(low, z, high, splat(0.0))
            low = select(excess >= 0.0, next_up(low), low)
            high = select(excess <= 0.0, -next_up(-high), high)
        store(edges, (LOW, first), low)
        store(edges, (HIGH, first), high)
        store(edges, (RADIUS, first), radii)
