"""Rows of the hat matrix that many fits share, and their product with y.

A row is zero outside its window, so the matrix is a band. It is held in *tiles* of eight targets,
one in each lane, over the rows that any of their windows holds.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints, aligned_zeros, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, load, minimum, multiply_add, splat, store, total, unsigned
from nearfit.smoothing.local.layout import ONES, VARIANCE, LocalJob, LocalModel
from nearfit.smoothing.univariate.design import UnivariatePoints

SERIES_AT_ONCE = 3
"""As many as keep the processor's multipliers busy without running out of registers."""


class HatRows(NamedTuple):
    """For each target, its coefficients, the row of the first of those, and its results."""

    hat: Floats
    starts: Ints
    results: Floats  # the estimate is NaN if the window determines none


def hat_rows(
    x: Floats, weights: Floats, model: LocalModel, targets: Floats, term: int, threads: int
) -> HatRows:
    """The rows of L at sorted targets, for distinct sorted `x` that all have weight.

    They come from the fallback. The sweep's error bound holds only for the y that it has seen.
    """
    from nearfit.smoothing.univariate.fallback import eliminate, windows_among

    rows = UnivariatePoints(x[:, None], is_stable=False).pack(np.zeros(len(x)), weights, ONES)
    windows = windows_among(x, x, model, targets)
    sizes = windows.stops - windows.starts
    hat = np.zeros((len(targets), max(sizes.max(), 1)))
    results = eliminate(rows.fields, LocalJob(model, term, VARIANCE, threads), windows, hat)
    results[:, sizes <= 0] = np.nan
    return HatRows(hat, np.minimum(windows.starts, len(x) - 1), results)


class Band(NamedTuple):
    """Tile i holds the targets from `firsts[i]` on, and the rows from `starts[i]` on."""

    tiles: Floats  # (tile, row, lane)
    firsts: Ints
    starts: Ints

    @classmethod
    def of(cls, hat: Floats, starts: Ints, rows: int) -> "Band":
        """Tile `hat`, whose lines hold the coefficients from `starts` on, among so many `rows`."""
        firsts, tile_starts, width = tile_layout(starts, hat.shape[1], rows)
        targets, lanes = firsts[:, None] + np.arange(LANES), np.arange(LANES)
        # A last window that is narrower than the widest has zeros that reach beyond the rows.
        tiles = np.zeros((len(firsts), LANES, width + hat.shape[1]))
        runs = np.lib.stride_tricks.sliding_window_view(tiles, hat.shape[1], 2, writeable=True)
        shifts = starts[targets] - tile_starts[:, None]
        runs[np.arange(len(firsts))[:, None], lanes, shifts] = hat[targets]
        band = cls(aligned_zeros((len(firsts), width, LANES), np.float64), firsts, tile_starts)
        band.tiles[:] = tiles[:, :, :width].swapaxes(1, 2)
        return band

    def apply(
        self,
        y: Floats,
        centres: Floats,
        out: Floats,
        steps: tuple[int, int],
        count: int,
        is_value: bool,
    ) -> bool:
        """Fit `count` series, and return whether all estimates are finite.

        They lie one after another in flat arrays, `steps[0]` apart in `y` and `steps[1]` apart in
        the others. For each target, `centres` has the y of a row in its window. Measuring y from
        that keeps the digits of its variation, and it is added back if the estimate `is_value`.
        """
        level = float(is_value)
        return _multiply(*self, read_only(y), read_only(centres), out, steps, count, level)


def tile_layout(starts: Ints, widest: int, rows: int) -> tuple[Ints, Ints, int]:
    """Each tile's first target and first row, and their width. The last overlaps the one before."""
    firsts = np.minimum(np.arange(0, len(starts), LANES), len(starts) - LANES)
    width = min(int((starts[firsts + LANES - 1] - starts[firsts]).max()) + widest, rows)
    return firsts, np.minimum(starts[firsts], rows - width), width


@kernel
def _multiply(
    tiles: Floats,
    firsts: Ints,
    starts: Ints,
    y: Floats,
    centres: Floats,
    out: Floats,
    steps: tuple[int, int],
    count: int,
    level: float,
) -> bool:
    """`level` is the sum of a target's coefficients: 1 for a value, and 0 for a derivative."""
    (y_step, step), zero = steps, splat(0.0)
    for a in range(0, count, SERIES_AT_ONCE):
        b, c = minimum(a + 1, count - 1), minimum(a + 2, count - 1)
        for tile in range(len(tiles)):
            first, start = firsts[tile], starts[tile]
            at_a, at_b, at_c = a * step + first, b * step + first, c * step + first
            row_a, row_b, row_c = a * y_step + start, b * y_step + start, c * y_step + start
            mid_a, mid_b, mid_c = load(centres, at_a), load(centres, at_b), load(centres, at_c)
            sum_a = sum_b = sum_c = splat(0.0)
            for row in range(tiles.shape[1]):
                entries = load(tiles, (tile, row, 0))
                sum_a = multiply_add(entries, y[unsigned(row_a + row)] - mid_a, sum_a)
                sum_b = multiply_add(entries, y[unsigned(row_b + row)] - mid_b, sum_b)
                sum_c = multiply_add(entries, y[unsigned(row_c + row)] - mid_c, sum_c)
            store(out, at_a, sum_a + mid_a * level)
            store(out, at_b, sum_b + mid_b * level)
            store(out, at_c, sum_c + mid_c * level)
            zero += (sum_a + sum_b + sum_c) * 0.0  # or NaN, after an overflow
    return bool(total(zero) == 0)
