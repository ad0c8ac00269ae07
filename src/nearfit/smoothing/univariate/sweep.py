"""The fast path for one predictor: a sweep over sorted targets, eight at a time, in linear time.

The rows that all eight windows share form two cores, to the left and to the right of the targets.
Where the kernel is one polynomial throughout, they form one. A core's power sums slide along with
it. The few other rows, the fringes, are summed one by one.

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
    align_stack,
    bits,
    highest,
    lane_numbers,
    load,
    maximum,
    minimum,
    rolled,
    room_for,
    select,
    splat,
    store,
)
from nearfit.core.simd.items import item
from nearfit.core.simd.tracing import VectorTuple
from nearfit.smoothing.local.kernels import Kernel
from nearfit.smoothing.local.layout import (
    EMPTY,
    ESTIMATE,
    INFLUENCE,
    RATIO,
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
    SweepLayout,
    WindowBatch,
    central_y,
    is_empty,
    next_batch,
)

_PATIENCE = 64  # failed targets in a row, after which a sweep gives way to a careful one
# A batch with up to so many rows is summed row by row, which is faster than moving one core or two.
_ALL_FRINGE = 32, 80
_CORES = 32  # enough for those of a window, however many seams it has
# A core is summed anew before its error bound grows large, or its powers leave float64's range.
_MAX_EXTENT = 1.4  # radii, from a target to the anchor and on to the farthest row
_MAX_GROWTH = 40.0  # or more, while the highest power of that extent is no more than this
_MAX_RESCALING = 1e3
# From a central anchor to any row held so far, in core widths. High degrees may need the second.
_MAX_OFF_CENTRE, _STRICTLY_CENTRAL = 0.65, 0.53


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
    limits: tuple[float, float],
    zeros: LocalSums,
) -> SlidingCore:
    """The core of the rows from `start` to `stop`: slid there if that is accurate, or else new.

    The `limits` are its greatest extent, and how far off centre its anchor may be, or 0 if any.
    """
    (max_extent, off_centre), low, high = limits, rows[X, start], rows[X, stop - 1]
    half_width = maximum(core.half_width, high - core.anchor)
    can_slide = (
        core.start <= start < core.first_stop
        and core.stop <= stop
        and not (off_centre and half_width > off_centre * (high - low))
        and highest((abs(z - core.anchor) + half_width) * per_radius) <= max_extent
        and 1 / _MAX_RESCALING < core.scale / per_radius[0] < _MAX_RESCALING
    )
    while True:  # a loop, so that `_slide` is compiled into this only once
        if not can_slide:
            # Targets move to the right, so these anchors stay near them the longest.
            anchor = high if high < z[0] and not off_centre else low + (high - low) / 2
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
    layout: SweepLayout,
    cuts: Cuts,
    batch: WindowBatch,
    frame: VectorTuple,
    as_one: bool,
) -> LocalSums:
    """Add the rows outside the cores. The `frame` is each window's origin, 1/radius and centre.

    Summing the three fringes `as_one` is quicker, but loosens the error bound.
    """
    (origin, per_radius, centre), z, fringe = frame, batch.z, zeros
    starts = cuts.outer_low, cuts.low_middle, cuts.inner_high
    stops, additions = (cuts.inner_low, cuts.high_middle, cuts.outer_high), 0
    for part in range(3):
        start, stop = starts[part], stops[part]
        for row in range(start, stop):
            place = item(rows, X, row), z, origin, batch.low, batch.high, per_radius
            weight, ratio = item(rows, WEIGHT, row), item(rows, RATIO, row)
            y = item(rows, VALUE, row) - centre
            fringe = add_to_fringe(fringe, weighting, place, weight, y, ratio)
        # Later targets lengthen the right fringe, which must not show in a window of the past.
        is_open = layout.is_past and part == 2
        additions += layout.longest_fringe if is_open else maximum(stop - start, 0)
        if part < 2 if as_one else start >= stop:
            continue
        low, high = batch.low, batch.high
        if not (as_one or is_open):
            low = minimum(maximum(item(rows, X, start), batch.low), batch.high)
            high = maximum(minimum(item(rows, X, stop - 1), batch.high), batch.low)
        ends = (low - z) * per_radius, (high - z) * per_radius, (origin - z) * per_radius
        window = add_fringe(window, fringe, weighting, ends, float(additions))
        fringe, additions = zeros, 0
    return window


@inline
def _put(out: Floats, result: int, first: int, end: int, values: Lanes) -> None:
    """Write a batch's values, but none from `end` on, where another thread may be at work."""
    if first + LANES <= end:
        store(out, (result, first), values)
    else:
        for lane in range(end - first):
            rolled()
            out[result, first + lane] = values[lane]


@cache
def sweep_kernel(degree: int, weighting: Kernel, with_variance: bool) -> Callable[..., int]:
    """The sweep, compiled for one degree and kernel."""
    max_extent = max(_MAX_EXTENT, _MAX_GROWTH ** (1 / max(weighting.degree + 2 * degree, 1)))
    is_high, all_fringe = degree > 2, _ALL_FRINGE[not weighting.is_even]
    needs_middle = is_high or weighting.is_flat

    @kernel
    def sweep(
        rows: Floats,
        layout: SweepLayout,
        seams: Ints,
        targets: Floats,
        edges: Floats,
        settings: tuple[int, int, bool],
        starts: tuple[int, int, int],
        groups: Ints,
        out: Floats,
    ) -> int:
        """Fit the targets from `first` on, leaving NaN where the error bound fails.

        `settings` are (term, last, is_careful), and `starts` are (first, row, shift). No window
        starts before `row`, and the results go to `out` from the column `shift` on. Returns the
        number of targets, or the target at which a careful sweep should take over.

        `groups` is empty, or has a line for each of several groups that are swept in turn: where
        its targets stop, and where its rows start and stop.
        """
        align_stack()
        (term, last, is_careful), (first, row, shift) = settings, starts
        last_success, first_seam, mean, end = first, 0, np.nan, shift + len(targets)
        zeros, no_fringe, no_window = empty_sums(0.0, degree, weighting, with_variance)
        no_core = SlidingCore(row, row, row, 0.0, 1.0, 0.0, 0.0, zero_totals(zeros))
        cores, cuts = room_for(no_core, _CORES), Cuts(row, row, row, row, row, row)
        for slot in range(_CORES):
            cores[slot] = no_core
        off_centre = _STRICTLY_CENTRAL if is_careful and is_high else _MAX_OFF_CENTRE
        limits = max_extent, off_centre if is_careful or is_high else 0.0
        as_one = layout.has_one_core and not (is_careful or is_high)
        group, group_stop = 0, 0 if len(groups) else len(targets)
        while first < len(targets):
            if first == group_stop:
                group_stop, row, size = groups[group, 0], groups[group, 1], groups[group, 2]
                layout = SweepLayout(
                    size, layout.longest_fringe, layout.is_past, layout.has_one_core
                )
                cuts, mean, group = Cuts(row, row, row, row, row, row), np.nan, group + 1

            # Find the next batch of windows, and the origin from which to measure their rows.
            batch, cuts = next_batch(rows, layout, cuts, targets[:group_stop], edges, first)
            z, radii, place, first = batch.z, batch.radii, shift + first, first + batch.size
            if is_empty(rows, cuts, batch):
                _put(out, ESTIMATE, place, end, splat(np.nan))
                _put(out, INFLUENCE, place, end, splat(EMPTY))
                last_success = first - batch.size
                continue
            per_radius, centre = 1.0 / radii, central_y(rows, cuts, batch, layout.has_one_core)
            while seams[first_seam] <= cuts.inner_low:
                first_seam += 1
            if needs_middle or layout.is_past:
                origin = batch.low + (batch.high - batch.low) * 0.5
            else:  # the last centroid that was needed serves as the origin until it fails
                origin = select(abs(mean - z) < radii, mean, z)
            # In windows of the past, only the first target may decide whether the core slides.
            judges = (splat(z[0]), splat(per_radius[0])) if layout.is_past else (z, per_radius)

            parts, stop = cuts, cuts.outer_high
            if stop - cuts.outer_low <= all_fringe and not layout.is_past:
                parts = Cuts(cuts.outer_low, stop, stop, stop, stop, stop)

            # Sum and solve. A careful sweep retries once, with the centroids as the origins.
            may_retry = is_careful
            while True:
                frame, seam = (origin, per_radius, centre), first_seam
                window = _add_fringes(
                    no_window, no_fringe, weighting, rows, layout, parts, batch, frame, as_one
                )
                for is_right in range(2):
                    start = parts.high_middle if is_right else parts.inner_low
                    side_stop = parts.inner_high if is_right else parts.low_middle
                    while start < side_stop:
                        while seams[seam] <= start:
                            seam += 1
                        slot, stop = (seam + is_right) % _CORES, minimum(side_stop, seams[seam])
                        core = _move(
                            cores[slot], rows, start, stop, judges[0], judges[1], limits, zeros
                        )
                        cores[slot], start, side = core, stop, 2.0 * is_right - 1
                        offset = (core.anchor - z) * per_radius
                        away = (core.anchor - origin) * per_radius
                        change = per_radius / core.scale, offset, away, core.centre - centre
                        half_width = core.half_width * per_radius
                        window = add_core(
                            window, core.totals, zeros, weighting, change, side, half_width
                        )
                target = (z - origin) * per_radius
                estimate, influence, variance, polynomial = solve_windows(
                    window, target, float(term)
                )
                has_failed = bits(estimate != estimate) != 0
                if not (has_failed and may_retry):
                    break
                centroids = origin + centroid(window) * radii
                origin = select(estimate == estimate, origin, centroids)
                mean, may_retry = centroids[LANES - 1], False

            for order in range(1, term + 1):  # from a Taylor coefficient to a derivative
                estimate = estimate * (per_radius * order)
            _put(out, ESTIMATE, place, end, estimate if term else estimate + centre)
            if last >= INFLUENCE or has_failed or is_careful:
                _put(out, INFLUENCE, place, end, influence)
            if with_variance:
                recipe = (variance, per_radius, target) + polynomial  # noqa: RUF005 (for Numba)
                for i in range(len(out) - VARIANCE):
                    _put(out, VARIANCE + i, place, end, recipe[i])
            if is_careful or bits(estimate == estimate):
                last_success = first - batch.size
            elif first - last_success > _PATIENCE and not len(groups):
                return first if layout.is_past else last_success
        return first

    return sweep
