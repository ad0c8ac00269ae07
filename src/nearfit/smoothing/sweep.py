"""LOESS with one predictor in linear time: a sweep over sorted targets, eight at a time.

The rows that all eight windows share form two cores, to the left and to the right of the targets.
A core's power sums slide along with it. The few other rows, the fringes, are summed one by one.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    highest,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    sqrt,
    store,
)
from nearfit.smoothing.layout import ESTIMATE, INFLUENCE, RATIO, VALUE, VARIANCE, WEIGHT, Model, X
from nearfit.smoothing.moments import Sums, no_sums
from nearfit.smoothing.powers import (
    KERNEL_DEGREE,
    Totals,
    add_fringe,
    add_powers,
    add_side,
    is_fresh,
    no_totals,
    settle,
    solve_windows,
)

PADDING = 16
"""Rows end with this many of no weight at x = ∞."""

_RUN = 256  # rows that are summed in plain float64
_MAX_SPREAD = 1.4  # shifting the sums magnifies their rounding by up to this to the 13th power
_MAX_RESCALING = 1e3
_JUST_UNDER_ONE = 1 - 2.0**-52


class Core(NamedTuple):
    """Sums over the rows from `start` to `stop`, of t = (x − anchor)·scale and y − centre."""

    start: int
    stop: int
    first_stop: int  # where it stopped when it was made
    anchor: float
    scale: float
    centre: float
    reach: float  # the largest |x − anchor| that it has held
    totals: Totals


@inline
def _skip(rows: Floats, row: int, z: float, offset: float) -> int:
    """The first row from `row` on that lies at z + offset or beyond."""
    passed = PADDING
    while passed == PADDING:
        passed = popcount(bits(load(rows, (X, row), PADDING) - z < offset))
        row += passed
    return row


@inline
def _slide(core: Core, rows: Floats, start: int, stop: int, zeros: Sums) -> Totals:
    """The core's totals once it holds the rows from `start` to `stop`."""
    totals = core.totals
    for done in range(0, max(start - core.start, stop - core.stop), _RUN):
        sums = zeros
        for first, last, sign in ((core.start, start, -1.0), (core.stop, stop, 1.0)):
            for row in range(first + done, min(first + done + _RUN, last), LANES):
                taken = lane_numbers() < last - row
                t = select(taken, (load(rows, (X, row)) - core.anchor) * core.scale, 0.0)
                weight = select(taken, load(rows, (WEIGHT, row)) * sign, 0.0)
                y = load(rows, (VALUE, row)) - core.centre
                sums = add_powers(sums, t, weight, y, load(rows, (RATIO, row)))
        totals = settle(totals, sums)
    return totals


@inline
def _moved(
    core: Core, rows: Floats, bounds: tuple[int, int], z: Lanes, per: Lanes, zeros: Sums
) -> Core:
    """The core of the rows within `bounds`: slid there if that is accurate, or else made anew."""
    start, stop = bounds
    reach = max(core.reach, rows[X, stop - 1] - core.anchor)
    is_sound = (
        start < core.first_stop
        and highest((abs(z - core.anchor) + reach) * per) <= _MAX_SPREAD
        and 1 / _MAX_RESCALING < core.scale / per[0] < _MAX_RESCALING
    )
    while True:
        if not is_sound:
            reach = (rows[X, stop - 1] - rows[X, start]) / 2
            anchor, centre = rows[X, start] + reach, rows[VALUE, stop - 1]
            reach = max(anchor - rows[X, start], rows[X, stop - 1] - anchor)
            core = Core(start, start, stop, anchor, per[0], centre, reach, no_totals(zeros))
        totals = _slide(core, rows, start, stop, zeros)
        if not is_sound or is_fresh(totals, zeros)[0]:
            anchor, scale, centre = core.anchor, core.scale, core.centre
            return Core(start, stop, core.first_stop, anchor, scale, centre, reach, totals)
        is_sound = False


@inline
def _radii(x: Floats, neighbours: int, z: Lanes, left: int) -> tuple[Lanes, int]:
    """Each target's distance to its farthest neighbour, and where the last one's begin."""
    radii = splat(np.inf)
    while True:
        radii = minimum(radii, maximum(z - x[left], x[left + neighbours - 1] - z))
        beyond = left + neighbours
        if beyond == len(x) or z[LANES - 1] - x[left] < x[beyond] - z[LANES - 1]:
            return radii, left
        left += 1


@inline
def _nearest_y(rows: Floats, start: int, stop: int, z: Lanes) -> Lanes:
    distance, y = splat(np.inf), splat(0.0)
    for row in range(start, stop):
        gap = abs(z - rows[X, row])
        distance, y = minimum(gap, distance), select(gap < distance, rows[VALUE, row], y)
    return y


@cache
def sweep_kernel(degree: int, with_variance: bool) -> Callable[..., None]:
    """The sweep, compiled for one degree."""

    @kernel
    def sweep(
        x: Floats,
        rows: Floats,
        model: Model,
        term: int,
        targets: Floats,
        bounds: tuple[int, int, int, int],
        out: Floats,
    ) -> None:
        """Fit the targets from `begin` to `end`, leaving NaN where the result is in doubt.

        Radii are measured in `x`, from `left` on; `rows` are fitted, from `row` on.
        """
        begin, end, left, row = bounds
        zeros = no_sums(0.0, 1, degree, KERNEL_DEGREE, with_variance)
        core = other = Core(row, row, row, 0.0, 1.0, 0.0, 0.0, no_totals(zeros))
        inner_low = high_middle = outer_high = row
        for first in range(begin, end, LANES):
            z = splat(targets[first])
            for lane in range(1, LANES):
                z = select(lane_numbers() == lane, targets[min(first + lane, end - 1)], z)
            radii, left = _radii(x, model.neighbours, z, left)
            radii *= model.stretch
            per, last = 1.0 / radii, LANES - 1

            outer_low = _skip(rows, inner_low, z[0], -radii[0] * _JUST_UNDER_ONE)
            inner_low = _skip(rows, outer_low, z[last], -radii[last] * _JUST_UNDER_ONE)
            low_middle = _skip(rows, high_middle, z[0], 0.0)
            high_middle = _skip(rows, low_middle, z[last], 0.0)
            inner_high = _skip(rows, outer_high, z[0], radii[0])
            outer_high = _skip(rows, inner_high, z[last], radii[last])
            lower = min(inner_low, low_middle), low_middle
            upper = high_middle, max(high_middle, inner_high)

            centre = _nearest_y(rows, max(low_middle - 1, 0), high_middle + 1, z)
            extent = maximum(z - rows[X, outer_low], rows[X, max(outer_high - 1, 0)] - z)
            spread = minimum(extent * per, 1.0)
            window = no_sums(0.0, 1, degree, 0, with_variance)
            for held, side in ((lower, -1.0), (upper, 1.0)):
                if held[0] < held[1]:
                    core = _moved(core, rows, held, z, per, zeros)
                    change = per / core.scale, (core.anchor - z) * per, core.centre - centre
                    reach = abs(change[1]) + core.reach * per
                    window = add_side(window, core.totals, zeros, change, side, reach)
                    spread = maximum(spread, reach)
                core, other = other, core

            fringes = (outer_low, lower[0]), (lower[1], upper[0]), (upper[1], outer_high)
            wear = 2.0 + sqrt(
                float(max(lower[0] - outer_low + upper[0] - lower[1] + outer_high - upper[1], 0))
            )
            for start, stop in fringes:
                for row in range(start, stop):
                    u, y = (rows[X, row] - z) * per, rows[VALUE, row] - centre
                    window = add_fringe(window, u, rows[WEIGHT, row], y, rows[RATIO, row], wear)

            estimate, influence, variance = solve_windows(window, spread, float(term))
            store(out, (ESTIMATE, first), estimate * per if term else estimate + centre)
            store(out, (INFLUENCE, first), influence)
            if with_variance:
                store(out, (VARIANCE, first), variance)

    return sweep
