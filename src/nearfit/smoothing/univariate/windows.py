"""Where the windows of a batch of up to eight sorted targets lie among the merged rows."""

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
    trailing_zeros,
)
from nearfit.core.simd.items import item
from nearfit.smoothing.local.layout import HIGH, LOW, RADIUS, VALUE, X
from nearfit.smoothing.univariate.edges import batch_at, next_up

PADDING = 16
"""The merged rows are followed by this many of no weight at x = ∞."""


class WindowBatch(NamedTuple):
    """`size` targets and their windows. The last fills any other lanes."""

    size: int
    z: Lanes
    low: Lanes
    high: Lanes
    radii: Lanes


class Cuts(NamedTuple):
    """The rows at which the fringes and cores of a batch of windows meet, from left to right."""

    outer_low: int  # the first window starts
    inner_low: int  # the last window starts, and with it the left core
    low_middle: int  # the first target
    high_middle: int  # the last target
    inner_high: int  # the first window stops, and with it the right core
    outer_high: int  # the last window stops


class SweepLayout(NamedTuple):
    """How batches are made and cut."""

    size: int  # of the merged rows
    longest_fringe: int
    is_past: bool
    has_one_core: bool  # the kernel is one polynomial over the whole window


@inline
def _skip(rows: Floats, row: int, place: float, is_inclusive: bool) -> int:
    """The first row from `row` on that lies at `place` or beyond; beyond, if `is_inclusive`."""
    passed = PADDING
    while passed == PADDING:
        x = load(rows, (X, row), PADDING)
        passed = popcount(bits(x <= place if is_inclusive else x < place))
        row += passed
    return row


@inline
def _fringe_end(rows: Floats, start: int, layout: SweepLayout) -> float:
    """The x of the row after the longest fringe that may begin at `start`."""
    return float(item(rows, X, minimum(start + layout.longest_fringe, layout.size)))


@inline
def next_batch(
    rows: Floats, layout: SweepLayout, before: Cuts, targets: Floats, edges: Floats, first: int
) -> tuple[WindowBatch, Cuts]:
    """As many targets from `first` on as keep the fringes short, and their cuts.

    For windows of the past, the core depends only on the first target. So no target's arithmetic
    depends on a later one.
    """
    z, low = batch_at(targets, first, len(targets)), load(edges, (LOW, first))
    high, radii = load(edges, (HIGH, first)), load(edges, (RADIUS, first))
    outer_low = _skip(rows, before.outer_low if layout.is_past else before.inner_low, low[0], False)
    low_middle = inner_high = _skip(rows, before.outer_high, high[0], True)
    joins = bits(low <= _fringe_end(rows, outer_low, layout))
    joins &= bits(high < _fringe_end(rows, inner_high, layout))
    if not layout.has_one_core:
        low_middle = _skip(rows, before.high_middle, z[0], False)
        joins &= bits(z <= _fringe_end(rows, low_middle, layout))
    size = minimum(trailing_zeros(~joins), len(targets) - first)
    if size < LANES:
        is_own, last = lane_numbers() < size, first + size - 1
        z, low = select(is_own, z, targets[last]), select(is_own, low, edges[LOW, last])
        high = select(is_own, high, edges[HIGH, last])
        radii = select(is_own, radii, edges[RADIUS, last])

    inner_low, high_middle = outer_low + layout.longest_fringe, low_middle
    if not layout.is_past:
        inner_low = _skip(rows, outer_low, low[LANES - 1], False)
    if not layout.has_one_core:
        high_middle = _skip(rows, low_middle, z[LANES - 1], False)
    outer_high = _skip(rows, inner_high, high[LANES - 1], True)
    inner_low, inner_high = minimum(inner_low, low_middle), maximum(inner_high, high_middle)
    cuts = Cuts(outer_low, inner_low, low_middle, high_middle, inner_high, outer_high)
    return WindowBatch(size, z, low, high, radii), cuts


@inline
def is_empty(rows: Floats, cuts: Cuts, batch: WindowBatch) -> bool:
    """Whether no row lies in any of the windows, nor on their edges."""
    if cuts.outer_low < cuts.outer_high:
        return False
    below = splat(rows[X, cuts.outer_low - 1] if cuts.outer_low else -np.inf)
    is_below = cuts.outer_low == 0 or next_up(below)[0] < batch.low[0]
    return bool(is_below and next_up(batch.high)[LANES - 1] < rows[X, cuts.outer_high])


@inline
def central_y(rows: Floats, cuts: Cuts, batch: WindowBatch, has_one_core: bool) -> Lanes:
    """The y of a row in each window: the nearest, or one in the middle of the only core."""
    start, stop = maximum(cuts.low_middle - 1, 0), cuts.high_middle + 1
    if has_one_core:
        if cuts.inner_low < cuts.inner_high:
            return splat(rows[VALUE, (cuts.inner_low + cuts.inner_high) // 2])
        start, stop = cuts.outer_low, cuts.outer_high
    distance, y, last = splat(np.inf), splat(0.0), maximum(batch.high, batch.z)
    for row in range(start, stop):
        x = splat(item(rows, X, row))
        gap = select(x <= last, abs(batch.z - x), np.inf)
        distance, y = minimum(gap, distance), select(gap < distance, item(rows, VALUE, row), y)
    return y
