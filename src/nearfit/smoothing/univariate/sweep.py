"""The fast path for one predictor: a sweep over sorted targets, eight at a time, in linear time.

The rows that all eight windows share form two cores, to the left and to the right of the targets.
A core's power sums slide along with it. The few other rows, the fringes, are summed one by one.

A careful sweep takes longer, but serves windows whose weight lies far from the target, as beside a
gap. It measures the polynomial from their centroid, cuts cores at seams, and keeps anchors central.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    highest,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from nearfit.core.simd.tracing import VectorTuple, align_stack, room_for
from nearfit.smoothing.local.kernels import Kernel
from nearfit.smoothing.local.layout import (
    EMPTY,
    ESTIMATE,
    INFLUENCE,
    RATIO,
    RECIPE,
    VALUE,
    VARIANCE,
    WEIGHT,
    X,
)
from nearfit.smoothing.local.normal_equations import LocalSums
from nearfit.smoothing.univariate.power_sums import (
    CORE_RUN,
    Compensated,
    add_core,
    add_fringe,
    add_powers,
    add_to_fringe,
    add_to_totals,
    centroid,
    empty_sums,
    is_fresh,
    solve_windows,
    zero_totals,
)
from nearfit.smoothing.univariate.windows import (
    Cuts,
    batch_at,
    find_cuts,
    find_radii,
    is_clear,
    nearest_y,
    weight_at_edges,
)

_PATIENCE = 64  # failed targets in a row, after which a sweep gives way to a careful one
_CORES = 32  # enough for those of a window, however many seams it has
_FRINGE_RUN = 256  # rows that are summed before they are added to the window
# A core is summed anew before its error bound grows large, or its powers leave float64's range.
_MAX_EXTENT = 1.4  # radii, from a target to the anchor and on to the farthest row
_MAX_RESCALING = 1e3
_MAX_OFF_CENTRE = 0.65  # in a careful sweep: from the anchor to any row held so far, in core widths


class SlidingCore(NamedTuple):
    """Sums over the rows from `start` to `stop`, of t = (x − anchor)·scale and y − centre."""

    start: int
    stop: int
    first_stop: int  # where it stopped when it was made
    anchor: float
    scale: float
    centre: float
    half_width: float  # the largest |x − anchor| that it has held
    totals: Compensated


@inline
def _slide(core: SlidingCore, rows: Floats, start: int, stop: int, zeros: LocalSums) -> Compensated:
    """The core's totals once it holds the rows from `start` to `stop`."""
    totals, row, last, sign = core.totals, core.start, start, -1.0
    while True:
        sums = zeros
        for _ in range(CORE_RUN):
            if row >= last and sign < 0:  # those that leave are done; now for those that enter
                row, last, sign = core.stop, stop, 1.0
            taken = lane_numbers() < last - row
            t = select(taken, (load(rows, (X, row)) - core.anchor) * core.scale, 0.0)
            weight = select(taken, load(rows, (WEIGHT, row)) * sign, 0.0)
            y = load(rows, (VALUE, row)) - core.centre
            sums = add_powers(sums, t, weight, y, load(rows, (RATIO, row)))
            row += LANES
            is_done = row >= last and sign > 0
            if is_done:
                break
        totals = add_to_totals(totals, sums)
        if is_done:
            return totals[0], totals[1]


@inline
def _move(
    core: SlidingCore,
    rows: Floats,
    start: int,
    stop: int,
    z: Lanes,
    per_radius: Lanes,
    is_careful: bool,
    zeros: LocalSums,
) -> SlidingCore:
    """The core of the rows from `start` to `stop`: slid there if that is accurate, or else new."""
    low, high = rows[X, start], rows[X, stop - 1]
    half_width = maximum(core.half_width, high - core.anchor)
    can_slide = (
        core.start <= start < core.first_stop
        and core.stop <= stop
        and not (is_careful and half_width > _MAX_OFF_CENTRE * (high - low))
        and highest((abs(z - core.anchor) + half_width) * per_radius) <= _MAX_EXTENT
        and 1 / _MAX_RESCALING < core.scale / per_radius[0] < _MAX_RESCALING
    )
    while True:  # a loop, so that `_slide` is compiled into this only once
        if not can_slide:
            # Targets move to the right, so these anchors stay near them the longest.
            anchor = high if high < z[0] and not is_careful else low + (high - low) / 2
            half_width, totals = maximum(anchor - low, high - anchor), zero_totals(zeros)
            centre = rows[VALUE, stop - 1]
            core = SlidingCore(
                start, start, stop, anchor, per_radius[0], centre, half_width, totals
            )
        totals = _slide(core, rows, start, stop, zeros)
        if not can_slide or is_fresh(totals, zeros)[0]:
            anchor, scale, centre = core.anchor, core.scale, core.centre
            return SlidingCore(
                start, stop, core.first_stop, anchor, scale, centre, half_width, totals
            )
        can_slide = False


@inline
def _add_fringes(
    window: LocalSums,
    zeros: LocalSums,
    weighting: Kernel,
    rows: Floats,
    cuts: Cuts,
    place: VectorTuple,
    centre: Lanes,
) -> LocalSums:
    """Add the rows outside the cores, with y measured from each window's `centre`."""
    (z, origin, radii, per_radius), middle = place, (cuts.low_middle, cuts.high_middle)
    cores = cuts.low_middle - cuts.inner_low + cuts.inner_high - cuts.high_middle
    runs = (cuts.outer_high - cuts.outer_low - cores) / _FRINGE_RUN
    for start, stop in (cuts.outer_low, cuts.inner_low), middle, (cuts.inner_high, cuts.outer_high):
        for first in range(start, stop, _FRINGE_RUN):
            fringe, last = zeros, minimum(first + _FRINGE_RUN, stop)
            for row in range(first, last):
                at, y = (rows[X, row], z, origin, radii, per_radius), rows[VALUE, row] - centre
                weight, ratio = rows[WEIGHT, row], rows[RATIO, row]
                fringe = add_to_fringe(fringe, weighting, at, weight, y, ratio)
            low, high = (rows[X, first] - z) * per_radius, (rows[X, last - 1] - z) * per_radius
            ends = low, high, (origin - z) * per_radius
            additions = last - first + runs
            window = add_fringe(window, fringe, weighting, ends, additions)
    return window


@cache
def sweep_kernel(degree: int, weighting: Kernel, with_variance: bool) -> Callable[..., int]:
    """The sweep, compiled for one degree and kernel."""

    @kernel
    def sweep(
        x: Floats,
        rows: Floats,
        seams: Ints,
        targets: Floats,
        settings: tuple[float, int, float, int, int, bool],
        bounds: tuple[int, int, int, int],
        out: Floats,
    ) -> int:
        """Fit the targets from `begin` to `end`, leaving NaN where the error bound fails.

        Radii are measured among `x`, from `left` on. `rows` are fitted, from `row` on, and have
        the weight `whole`. Returns `end`, or where a careful sweep should take over.
        """
        align_stack()
        whole, neighbours, widening, term, last, is_careful = settings
        begin, end, left, row = bounds
        last_success, first_seam, mean = begin, 0, np.nan
        zeros, no_fringe, no_window = empty_sums(0.0, degree, weighting, with_variance)
        no_core = SlidingCore(row, row, row, 0.0, 1.0, 0.0, 0.0, zero_totals(zeros))
        cores, cuts = room_for(no_core, _CORES), Cuts(row, row, row, row, row, row)
        for slot in range(_CORES):
            cores[slot] = no_core
        for first in range(begin, end, LANES):
            z = batch_at(targets, first, end)
            radii, left = find_radii(x, neighbours, z, left)
            radii *= widening
            per_radius, cuts = 1.0 / radii, find_cuts(rows, cuts, z, radii)
            low, high = cuts.outer_low, cuts.outer_high
            if low == high and is_clear(rows, low - 1, high, z, radii):
                store(out, (ESTIMATE, first), splat(np.nan))
                store(out, (INFLUENCE, first), splat(EMPTY))
                last_success = first
                continue
            centre = nearest_y(rows, maximum(cuts.low_middle - 1, 0), cuts.high_middle + 1, z)
            weight = weight_at_edges(rows, cuts, z, radii, whole) if is_careful else whole
            while seams[first_seam] <= cuts.inner_low:
                first_seam += 1

            # The last centroid that was needed serves as the origin until it fails.
            origin, may_retry = select(abs(mean - z) < radii, mean, z), is_careful
            while True:
                place, seam = (z, origin, radii, per_radius), first_seam
                window = _add_fringes(no_window, no_fringe, weighting, rows, cuts, place, centre)
                for is_right in range(2):
                    start = cuts.high_middle if is_right else cuts.inner_low
                    side_stop = cuts.inner_high if is_right else cuts.low_middle
                    while start < side_stop:
                        while seams[seam] <= start:
                            seam += 1
                        slot, stop = (seam + is_right) % _CORES, minimum(side_stop, seams[seam])
                        core = _move(
                            cores[slot], rows, start, stop, z, per_radius, is_careful, zeros
                        )
                        cores[slot], start, side = core, stop, 2.0 * is_right - 1
                        offset = (core.anchor - z) * per_radius
                        shift = (core.anchor - origin) * per_radius
                        change = per_radius / core.scale, offset, shift, core.centre - centre
                        half_width = core.half_width * per_radius
                        window = add_core(
                            window, core.totals, zeros, weighting, change, side, half_width
                        )
                target = (z - origin) * per_radius
                solved = solve_windows(window, weighting, weight, target, float(term))
                estimate, influence, variance, polynomial = solved
                has_failed = bits(estimate != estimate) != 0
                if not (has_failed and may_retry):
                    break
                origin += centroid(window) * radii
                mean, may_retry = origin[LANES - 1], False

            store(out, (ESTIMATE, first), estimate * per_radius if term else estimate + centre)
            if last >= INFLUENCE or has_failed or is_careful:
                store(out, (INFLUENCE, first), influence)
            if with_variance:
                store(out, (VARIANCE, first), variance)
                recipe = (per_radius, target) + polynomial  # noqa: RUF005 (Numba cannot unpack)
                for i in range(len(out) - RECIPE):
                    store(out, (RECIPE + i, first), recipe[i])
            last_success = first if is_careful or bits(estimate == estimate) else last_success
            if first - last_success >= _PATIENCE:
                return last_success
        return end

    return sweep
