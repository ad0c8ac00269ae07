"""Quadrature nodes, which let the fallback fit a wide window in logarithmic time.

Blocks of 64, 128, 256, … sorted rows each get a few nodes: rows at Chebyshev points, weighted so
that every polynomial which a fit sums has the same sum over them. A window is covered by a few
blocks of each size. A block is only used where its rounding is small beside what it contributes:
its weight must be well spread, and the kernel must not fall steeply across it.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, load, splat, store, total
from nearfit.smoothing.local.layout import RATIO, VALUE, WEIGHT, LocalJob, X

_SMALLEST = 6  # the smallest blocks hold 2⁶ rows
_MIN_SPREAD = 1e-3  # see `_is_well_spread`
_MIN_WIDTH = 2.0**-42  # relative to x, for the nodes to be distinct floats
_TINY = 2.0**-200  # keeps a row that lies on a node from dividing by zero
_LEAST_WEIGHT = 2.0**-60  # of a node, as a share of the heaviest row's, since y is divided by it


class WindowRange(NamedTuple):
    """The rows from `start` to `stop`, which lie to either side of `middle`, between two edges."""

    start: int
    middle: int
    stop: int
    low_edge: float
    high_edge: float


def make_nodes(rows: Floats, starts: Ints, stops: Ints, job: LocalJob) -> Floats:
    """The nodes of the blocks that lie within any of some runs of rows, given in order.

    They have shape (block, field, node). A block that begins at row i and holds 2ᵏ rows is
    numbered (i + 2ᵏ⁻¹) / 32, its y is measured from that of row i, and its x is NaN unless it
    may be used.
    """
    # A fit sums K times a product of two terms, and its variance K² times one.
    degree = job.model.kernel.degree * (2 if job.with_variance else 1) + 2 * job.model.degree
    size = (degree // LANES + 1) * LANES
    blocks = np.full(((rows.shape[1] >> (_SMALLEST - 1)) + 1, X + 1, size), np.nan)
    points = -np.cos(np.pi * np.arange(size) / (size - 1))
    sources, scratch = np.empty((X + 1, (stops - starts).max() + LANES)), np.empty((X + 2, size))
    _fill_blocks(rows, starts, stops, max(job.model.degree, 2), points, blocks, sources, scratch)
    return blocks


@inline
def _block(start: int, level: int) -> int:
    """The number of the block of 2^level rows that begins at `start`."""
    return (start + (1 << (level - 1))) >> (_SMALLEST - 1)


@inline
def collect(rows: Floats, blocks: Floats, extent: WindowRange, centre: float, out: Floats) -> int:
    """Copy rows, or nodes where they will do, to `out`, with y less `centre`; count them."""
    row, count = extent.start, 0
    while row < extent.stop:
        stop = extent.middle if row < extent.middle else extent.stop
        level, chosen = _SMALLEST, 0
        while len(blocks) and row % (1 << level) == 0 and row + (1 << level) <= stop:
            low, high = rows[X, row], rows[X, row + (1 << level) - 1]
            if min(low - extent.low_edge, extent.high_edge - high) < (high - low) / 2:
                break
            chosen = level if blocks[_block(row, level), X, 0] == low else chosen
            level += 1
        if chosen:
            source, first, size = blocks[_block(row, chosen)], 0, blocks.shape[2]
            y_offset, row = rows[VALUE, row] - centre, row + (1 << chosen)
        else:
            source, first, size = rows, row, min(stop, (row | ((1 << _SMALLEST) - 1)) + 1) - row
            y_offset, row = -centre, row + size
        for field in range(X + 1):
            for done in range(0, size, LANES):
                values = load(source, (field, first + done))
                store(out, (field, count + done), values + y_offset if field == VALUE else values)
        count += size
    return count


@inline
def _interpolate(sources: Floats, count: int, block: Floats, scratch: Floats) -> None:
    """Share each source among the nodes of `block`, by Lagrange's barycentric formula."""
    size, per_width = block.shape[1], 1 / (block[X, -1] - block[X, 0])
    barycentric, lagrange = scratch[X], scratch[X + 1]
    for i in range(size):
        product = 1.0
        for j in range(size):
            product *= (block[X, i] - block[X, j]) * per_width if i != j else 1.0
        barycentric[i] = 1 / product
        scratch[WEIGHT, i] = scratch[VALUE, i] = scratch[RATIO, i] = 0.0
    heaviest = 0
    for row in range(count):
        if sources[WEIGHT, row] > sources[WEIGHT, heaviest]:
            heaviest = row
    unit, centre = sources[WEIGHT, heaviest], sources[VALUE, heaviest]
    for row in range(count):
        whole = splat(0.0)
        for i in range(0, size, LANES):
            share = load(barycentric, i) / (
                (sources[X, row] - load(block, (X, i))) * per_width + _TINY
            )
            store(lagrange, i, share)
            whole += share
        per_whole, weight = 1 / total(whole), sources[WEIGHT, row] / unit
        amounts = weight, weight * (sources[VALUE, row] - centre), weight * sources[RATIO, row]
        for field in range(X):
            for i in range(0, size, LANES):
                added = load(lagrange, i) * per_whole * amounts[field]
                store(scratch, (field, i), load(scratch, (field, i)) + added)
    for i in range(size):
        weight = scratch[WEIGHT, i] if abs(scratch[WEIGHT, i]) > _LEAST_WEIGHT else _LEAST_WEIGHT
        block[WEIGHT, i], block[RATIO, i] = weight * unit, scratch[RATIO, i] / weight
        block[VALUE, i] = centre + scratch[VALUE, i] / weight


@inline
def _is_well_spread(block: Floats, degree: int, scratch: Floats) -> bool:
    """Whether, with x mapped to t in [−1, 1], no tᵏ + … up to `degree` is small at most rows.

    The smallest are the orthogonal polynomials, which Stieltjes's recurrence gives at the nodes.
    """
    t, before, latest = scratch[0], scratch[1], scratch[2]
    for i in range(len(t)):
        t[i] = 2 * (block[X, i] - block[X, 0]) / (block[X, -1] - block[X, 0]) - 1
        before[i], latest[i] = 0.0, 1.0
    least = last_norm = 1.0
    for k in range(degree + 1):
        norm = moment = 0.0
        for i in range(len(t)):
            square = block[WEIGHT, i] * latest[i] * latest[i]
            norm, moment = norm + square, moment + square * t[i]
        # Even rows that are spread evenly lose a factor of four with each degree.
        least = _MIN_SPREAD * norm if k == 0 else least / 4 if k > 2 else least
        if not norm > least:
            return False
        for i in range(len(t)):
            following = (t[i] - moment / norm) * latest[i] - norm / last_norm * before[i]
            before[i], latest[i] = latest[i], following
        last_norm = norm
    return True


@kernel
def _fill_blocks(
    rows: Floats,
    starts: Ints,
    stops: Ints,
    degree: int,
    points: Floats,
    blocks: Floats,
    sources: Floats,
    scratch: Floats,
) -> None:
    """Make the nodes of each block from the nodes or rows of its halves, smallest first."""
    size, level = 1 << _SMALLEST, _SMALLEST
    while size < sources.shape[1]:
        run = start = 0
        while run < len(starts):
            start = max(start, starts[run] + -starts[run] % size)
            if start + size > stops[run]:
                run += 1
                continue
            low, high = rows[X, start], rows[X, start + size - 1]
            if high - low >= _MIN_WIDTH * max(abs(low), abs(high), 2.0**-900):
                halves = WindowRange(start, start + size // 2, start + size, -np.inf, np.inf)
                taken = collect(rows, blocks, halves, rows[VALUE, start], sources)
                block = blocks[_block(start, level)]
                for i in range(len(points)):
                    block[X, i] = min(low + (high - low) * (points[i] + 1) / 2, high)
                _interpolate(sources, taken, block, scratch)
                if not _is_well_spread(block, degree, scratch):
                    block[X, 0] = np.nan
            start += size
        size, level = 2 * size, level + 1
